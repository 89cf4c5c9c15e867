"""NumPy's linear algebra for stacks of small matrices, with the same bits everywhere.

The functions take the arguments of `numpy.linalg` and give its results, for real and complex matrices of any
size. They also work inside ``@njit`` and `numkern.vectorize`. `eig` and `eigvals` are the exception:
they take real matrices, from Python. Three keywords are added:

out : ndarray, optional
    Where there is one result. It must have the result's shape and dtype, and overlap no input.
errors : {"raise", "nan"}
    With "raise", the exception names the first matrix that fails, and holds its position as `.index`.
    With "nan", that matrix's results are NaN. Inside ``@njit`` the default is "nan".
threads : int, optional
    By default, all usable cores once the work repays them.

>>> from numkern import linalg as la
>>> la.solve([[[2, 0], [0, 4]], [[1, 2], [2, 4]]], [2, 2], errors="nan")
array([[1. , 0.5],
       [nan, nan]])
"""

from numpy.linalg import LinAlgError

from numkern.linalg.definite import cholesky, solve_spd
from numkern.linalg.determinants import SlogdetResult, det, slogdet
from numkern.linalg.fitting import lstsq, pinv
from numkern.linalg.general_eigen import EigResult, eig, eigvals
from numkern.linalg.orthogonal import QRResult, qr
from numkern.linalg.products import matmul, matvec
from numkern.linalg.spectra import EighResult, SVDResult, eigh, eigvalsh, svd, svdvals
from numkern.linalg.systems import inv, solve, solve_triangular

__all__ = [
    "EigResult",
    "EighResult",
    "LinAlgError",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matvec",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_spd",
    "solve_triangular",
    "svd",
    "svdvals",
]
