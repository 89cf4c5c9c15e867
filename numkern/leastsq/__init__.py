"""Least squares over more rows than memory holds, with one answer for every chunking.

`NormalEquations` accumulates G = DᵀD and B = DᵀR in an order that depends on row numbers alone, so
chunks, threads and machines can share the work without changing a bit. `lstsq` drives it, and raises
the precision by itself when the problem needs that. `regress` adds standard errors, and `by_group` and
`rolling` make many small fits at once.

>>> import numpy as np
>>> from numkern import leastsq
>>> x = np.arange(1000.0)[:, None]
>>> y = 3 * x[:, 0] + 2
>>> stream = leastsq.NormalEquations(1, 1, intercept=True)
>>> for start in range(0, 1000, 7):
...     stream.accumulate(x[start : start + 7], y[start : start + 7])
>>> stream.solve().coef.tobytes() == leastsq.lstsq(x, y, intercept=True).coef.tobytes()
True
"""

from numkern.leastsq.accumulator import NormalEquations
from numkern.leastsq.fitting import lstsq
from numkern.leastsq.gram import accumulate
from numkern.leastsq.inference.regress import regress
from numkern.leastsq.inference.regression import Regression
from numkern.leastsq.many.groups import GroupFits, by_group
from numkern.leastsq.many.windows import RollingFits, rolling
from numkern.leastsq.system import Solution

__all__ = [
    "GroupFits",
    "NormalEquations",
    "Regression",
    "RollingFits",
    "Solution",
    "accumulate",
    "by_group",
    "lstsq",
    "regress",
    "rolling",
]
