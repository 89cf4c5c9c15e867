"""Fewer rows than columns. If the rows are independent, x = Dᵀ (D Dᵀ)⁻¹ y fits them with the least norm."""

import contextlib
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import add_column_squares, product
from numkern._runtime.inputs import FLOAT64, Array, converted
from numkern._runtime.threads import checked_threads
from numkern._simd.lanes import sqrt
from numkern._simd.views import Matrix, Vector
from numkern.leastsq.solving.full_rank import try_full_rank
from numkern.leastsq.summing.blocks import PAIRWISE, SQUARES
from numkern.leastsq.summing.chunks import ABSENT, as_columns, check_values
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import Solution, solution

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
    add_column_squares(design, squares)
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
            if not (_is_moderate(wanted) and largest * plain < np.inf):
                return np.inf
            worst = max(worst, largest * plain / max(weighted, wanted))
    return sqrt(worst)


def _solve(rows: Array, right: Array, threads: int | None) -> tuple[Array, float]:
    """The coefficients and their estimated error, which is infinite where this way fails."""
    n, m = rows.shape
    columns = Chunk(rows.T, np.empty((m, 0)), ABSENT, ABSENT)
    sums = Stream(n, 0, PAIRWISE, False).sums_at_once(columns, False, threads)
    norms = sums.node[0, SQUARES]
    if not _in_range(norms):
        return right, np.inf
    z, _, trace = try_full_rank(sums.node[0], right, norms, 0.0, n, threads)
    x = product(rows.T, z[0], threads)
    return x, 2 * sums.noise * trace * max(1.0, _spread(rows, x, right))


def interpolate(design: Any, target: Any, tolerance: float, threads: int | None) -> Solution | None:
    """The solution, if its estimated error is within `tolerance`."""
    rows, given = converted(design, FLOAT64, "design"), converted(target, FLOAT64, "target")
    right = as_columns(given, "target")
    checked_threads(threads)
    with contextlib.suppress(ValueError):  # it would name a bad value by its transposed place
        x, error = _solve(rows, right, threads)
        if error <= tolerance:
            return solution(x, np.zeros((2, x.shape[1])), len(rows), error, given.ndim == 1)
    check_values(Chunk(rows, right, ABSENT, ABSENT), 0, 0)
    return None
