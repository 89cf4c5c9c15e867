"""From the sums to a solution with an error estimate, or to a refusal that names its remedy.

A system that is clearly of full rank takes the blocked Cholesky factorisation. All others, and all in
double-double, take the pivoted one in `deficient`. Both are invariant under column scaling.
"""

import math
from typing import NamedTuple

import numpy as np

from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import Array
from numkern.leastsq.solving.deficient import least_norm
from numkern.leastsq.solving.full_rank import (
    try_full_rank,
)
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE
from numkern.leastsq.system import TOLERANCE, Solution, Sums, conclude, measure, solution


class Fit(NamedTuple):
    solution: Solution
    #: The unknowns of the shifted rows, a column for each target.
    shifted: Array


class PrecisionError(FactorError):
    """The sums do not hold the digits that the solution needs."""


def _refuse_range(column: int, m: int, n: int, size: float) -> None:
    name = (
        f"design column {column}" if column < m else "the weights" if column < n else f"target {column - n}"
    )
    raise FactorError(
        f"the squares of {name} {'underflow' if size < 1 else 'overflow'}: rescale it towards 1"
    )


def solve_sums(sums: Sums, ridge: float, threads: int | None, full_rank_within: float | None = None) -> Fit:
    """With `full_rank_within`, refuse all but a system of full rank whose error is at most that."""
    node, origin, noise, exact = sums.node, sums.origin, sums.noise, sums.summation == DOUBLE_DOUBLE
    (m, n), columns = sums.unknowns, np.empty((2, node.shape[2]))
    if (column := measure(node, origin, ridge, noise, columns)) >= 0:
        _refuse_range(column, m, n, columns[0, column])
    norms, unshifted = columns[0], columns[1]
    if m < n and not norms[m]:
        raise FactorError("no row with a positive weight has been given, so there is no intercept")
    if not np.count_nonzero(norms[:n]) and not (ridge and n == 0):
        raise FactorError("the design is empty or all zero: add rows, a ridge or an intercept")

    error, tolerance = math.inf, full_rank_within or TOLERANCE
    if not exact and n:
        x, rank, trace = try_full_rank(node[0], node[0, :n, n:], norms, ridge, m, threads)
        error = 2 * noise * trace
    if not error <= tolerance and not full_rank_within:
        x, rank, error = least_norm(sums, norms, unshifted, ridge, threads)
    # An origin far from the rows spends digits on the distance.
    lost = noise / unshifted[:n].min() if m < n else 0.0
    error = error / math.sqrt(unshifted[n:].min(initial=1.0)) + lost if m < n else error
    if not error <= tolerance:
        remedy = f"remove or centre the nearly dependent columns, or use a {'larger ' * (ridge > 0)}ridge"
        if lost > TOLERANCE or unshifted.min() < 1e-6:
            remedy = "use an origin among the rows, such as by putting a typical row first"
        remedy = remedy if exact else f'use summation="double-double" or lstsq, or {remedy}'
        estimate = f"an error of {error:.0e}" if error < 1 else "no correct digit"
        raise PrecisionError(f"the problem is too ill-conditioned: expect {estimate}. To solve it, {remedy}")

    out = np.empty((2, x.shape[2]))
    if not conclude(node, x, origin, norms, ridge, noise, out):
        raise FactorError("the solution overflows: rescale the design or the target")
    if rank == sums.counted and not ridge:  # the fit passes through every row
        out[1] = 0.0
    return Fit(solution(x[0, :m].copy(), out, rank, error, sums.vector), x[0])
