"""Fewer rows than columns. If the rows are independent, x = Dᵀ (D Dᵀ)⁻¹ y fits them with the least norm."""

import math

import numpy as np

from numkern._core.compiler import kernel
from numkern._core.inputs import FLOAT64, Array, converted
from numkern._core.lanes import sqrt
from numkern._core.views import Matrix, Vector
from numkern._dense.arrays import product
from numkern.leastsq.blocks import PAIRWISE, SQUARES
from numkern.leastsq.chunks import ABSENT, check_values
from numkern.leastsq.packing import Chunk
from numkern.leastsq.solving import try_full_rank
from numkern.leastsq.stream import Stream

#: Squared norms outside these are left to the general solve, which scales or refuses them.
_LOWEST, _HIGHEST = 2.0**-400, 2.0**400


@kernel(inline=True)
def _is_moderate(squares: float) -> bool:
    return _LOWEST < squares < _HIGHEST


@kernel
def _in_range(norms: Vector) -> bool:
    sound = True
    for i in range(len(norms)):
        sound &= _is_moderate(norms[i])
    return sound


@kernel
def _spread(design: Matrix, x: Matrix, target: Matrix) -> float:
    """The most by which an error relative to ‖x‖ grows when it is measured with the column norms S."""
    squares, largest, worst = np.zeros(len(x)), 0.0, 0.0
    for i in range(len(design)):
        for j in range(len(x)):
            squares[j] += design[i, j] * design[i, j]
    for j in range(len(x)):
        largest = max(largest, squares[j])
    for t in range(x.shape[1]):
        plain = weighted = wanted = size = 0.0
        for j in range(len(x)):
            plain += x[j, t] * x[j, t]
            weighted += x[j, t] * x[j, t] * squares[j]
        for i in range(len(target)):
            wanted += target[i, t] * target[i, t]
            size += abs(target[i, t])
        if size != 0.0:
            if not (_is_moderate(wanted) and plain < np.inf):
                return np.inf
            worst = max(worst, largest * plain / max(weighted, wanted))
    return sqrt(worst)


def interpolate(design: Array, target: Array, threads: int | None) -> tuple[Array | None, float]:
    """The coefficients and their estimated error, which is infinite where this way fails."""
    rows, right = converted(design, FLOAT64, "design"), converted(target, FLOAT64, "target")
    n, m = rows.shape
    columns = Chunk(rows.T, np.empty((m, 0)), ABSENT, ABSENT)
    try:
        sums = Stream(n, 0, PAIRWISE, False).sums_at_once(columns, False, threads)
    except ValueError:  # refuse it with rows and columns the right way round
        check_values(Chunk(rows, right, ABSENT, ABSENT), 0, 0)
        raise
    norms = sums.node[0, SQUARES]
    if not _in_range(norms):
        return None, math.inf
    z, _, trace = try_full_rank(sums.node[0], right, norms, 0.0, n, threads)
    x = product(rows.T, z[0], threads)
    return x, 2 * sums.noise * trace * max(1.0, _spread(rows, x, right))
