"""From the sums to a solution with an error estimate, or to a refusal that names its remedy.

A system that is clearly of full rank takes the blocked Cholesky factorisation. All others, and all in
double-double, take the pivoted one in `deficient`. Both are invariant under column scaling.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from numkern._core.compiler import jittable, kernel
from numkern._core.errors import FactorError
from numkern._core.inputs import Array
from numkern._core.lanes import sqrt
from numkern._core.threads import is_brief
from numkern._core.views import Matrix, Vector
from numkern._dense.cholesky import factor, solve_factored, substitute
from numkern._dense.copying import copy, fill
from numkern.leastsq.blocks import DOUBLE_DOUBLE, SQUARES
from numkern.leastsq.deficient import least_norm
from numkern.leastsq.system import TOLERANCE, Solution, Sums, conclude, measure, solution

_INVERTED_AT_ONCE = 192


class Fit(NamedTuple):
    solution: Solution
    #: The unknowns of the shifted rows, a column for each target.
    shifted: Array


class PrecisionError(FactorError):
    """The sums do not hold the digits that the solution needs."""


@kernel
def _set_up(gram: Matrix, cross: Matrix, norms: Vector, ridge: float, m: int, u: Matrix, x: Matrix) -> int:
    """Copy the system, in which a zero column gets a unit pivot. Returns the number of other columns."""
    n = nonzero = len(x)
    copy(u[:n], gram[:n, :n])
    copy(x, cross)
    fill(u[n:], 0.0)
    for j in range(n):
        nonzero -= norms[j] == 0.0
        u[j, j] = 1.0 if norms[j] == 0.0 else u[j, j] + (ridge if j < m else 0.0)
    return nonzero


@kernel
def _set_roots(block: Matrix, norms: Vector) -> None:
    fill(block, 0.0)
    for j in range(min(block.shape)):
        block[j, j] = sqrt(norms[j])


@kernel
def _add_squares(block: Matrix, sums: Vector) -> None:
    for i in range(len(block)):
        for j in range(block.shape[1]):
            sums[j] += block[i, j] * block[i, j]


@kernel
def _total(terms: Vector) -> float:
    total = 0.0
    for j in range(len(terms)):
        total += terms[j]
    return total


@jittable()
def _full_rank(
    gram: Any, cross: Any, norms: Any, ridge: float, m: int, u: Any, x: Any, inverse: Any, threads: Any
) -> Any:
    """Solve into `x`. Returns the rank, and the trace of the scaled inverse: infinite if there is none."""
    n = len(x)
    rank = _set_up(gram, cross, norms, ridge, m, u, x)
    if factor(u[:n], u[n], threads) < n:
        return rank, math.inf
    solve_factored(u[:n], x, threads)
    for j in range(0, n, inverse.shape[1]):
        _set_roots(inverse[j:], norms[j:])
        substitute(u[j:n, j:].T, inverse[j:], threads)
        _add_squares(inverse[j:, : n - j], u[n, j:])
    return rank, _total(u[n, :n])


@kernel
def _full_rank_serially(
    gram: Matrix, cross: Matrix, norms: Vector, ridge: float, m: int, u: Matrix, x: Matrix, inverse: Matrix
) -> tuple[int, float]:
    return _full_rank(gram, cross, norms, ridge, m, u, x, inverse, None)


def try_full_rank(
    gram: Array, cross: Array, norms: Array, ridge: float, m: int, threads: int | None
) -> tuple[Any, ...]:
    """The solution as a stack of one, and what `_full_rank` returns. `gram` is read above its diagonal."""
    n, p = cross.shape
    span = min(n, _INVERTED_AT_ONCE)
    x, u, inverse = np.empty((1, n, p)), np.empty((n + 1, n | 8)), np.empty((n, span))
    if is_brief(threads, 0.01 * n * n * (n + p)):
        return x, *_full_rank_serially(gram, cross, norms, ridge, m, u[:, :n], x[0], inverse)
    return x, *_full_rank(gram, cross, norms, ridge, m, u[:, :n], x[0], inverse, threads)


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
    n = node.shape[1] + SQUARES
    m, columns = n - (len(origin) > 0), np.empty((2, node.shape[2]))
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
