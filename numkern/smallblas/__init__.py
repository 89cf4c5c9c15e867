"""Products and solves of small matrices, singly or in stacks.

Every product forms each output as ((0.0 + a₀b₀) + a₁b₁) + ..., unfused and in ascending k, and only
then assigns, adds or subtracts it. So all layouts, batches and functions give the plain loop's bits.

>>> import numpy as np
>>> from numkern import smallblas
>>> a = np.arange(8.0).reshape(2, 2, 2)
>>> smallblas.matmul(a.transpose(0, 2, 1), a)[1]
array([[52., 62.],
       [62., 74.]])
"""

from numkern.smallblas.fixed import fixed_matmul, fixed_matvec
from numkern.smallblas.products import matmul, matvec
from numkern.smallblas.spd import cholesky, solve_spd
from numkern.smallblas.tiles import mmm_1x4, mtm_1x4, mtv_4x1, mvm_4x1

__all__ = [
    "cholesky",
    "fixed_matmul",
    "fixed_matvec",
    "matmul",
    "matvec",
    "mmm_1x4",
    "mtm_1x4",
    "mtv_4x1",
    "mvm_4x1",
    "solve_spd",
]
