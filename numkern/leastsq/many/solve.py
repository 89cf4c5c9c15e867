"""The least-norm solution of the sums in each lane, by Cholesky's factorisation in double-double.

Lanes cannot pivot, so columns are kept or dropped in their own order. A lane whose answer might depend on
that order, or might lack digits, is marked for `lstsq`. No lane's result depends on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.across import any_lane
from numkern._simd.lanes import Lanes, full, larger, select, sqrt
from numkern._simd.memory import store_whole
from numkern._simd.twoword import TwoWord, exact_sum, reciprocal_root, subtract_product
from numkern._simd.views import DenseMatrix, DenseStack, DenseVector, Integers, Matrix, Stack, Vector, scratch
from numkern.leastsq.many.sums import EXTRA_ROWS, LANES, add_row, clear, get, high, put
from numkern.leastsq.solving.rule import CUTS
from numkern.leastsq.system import EPS, HIGHEST_SQUARE, LOWEST_TWO_WORD_SQUARE

#: In place of a rank: the problem is left to `lstsq`, or its rows hold NaN or infinity.
UNSOLVED, NOT_FINITE = -1, -2
#: What is noted for each column: its squared norm, the squared rounding noise of its inputs beside that,
#: the least pivot for which it is kept, its pivot, and its entry on the diagonal of the scaled inverse.
_NORM, _BLUR, _FLOOR, _PIVOT, _INVERSE = range(NOTES := 5)
#: `lstsq` drops a column with a smaller scaled pivot, in any order.
_FINEST_PIVOT = 2.0**-80
_FIRST_CUT = CUTS[0]
#: The largest error bound that is accepted. It assumes that all rows round the same way.
_ACCEPTED = 2.0**-24
#: Columns must clear the noise of their inputs by this factor, even if they come last.
_CLEARANCE = 16.0


class Answers(NamedTuple):
    """With an entry for each problem."""

    coef: Stack
    intercept: Matrix
    rank: Integers
    rss: Matrix


@kernel(inline=True)
def _where(kept: Lanes, x: TwoWord) -> TwoWord:
    return TwoWord(select(kept, x.high, 0.0), select(kept, x.low, 0.0))


@kernel
def _less_products(out: DenseVector, a: DenseMatrix, b: DenseMatrix) -> None:
    total = get(out)
    for k in range(len(a)):
        total = subtract_product(total, get(a[k]), get(b[k]))
    put(out, exact_sum(total.high, total.low))


@kernel
def _solve_in_place(a: DenseStack, notes: DenseStack, most: DenseVector) -> None:
    """Write each column as weights on the kept columns before it, of which there are at most `most`.

    The diagonal gets the reciprocal pivots, or zero for a dropped column, and the targets' squares lose what
    the fit explains.
    """
    n, width, rank = len(a) - EXTRA_ROWS, a.shape[1], full(LANES, 0.0)
    for i in range(n):
        for j in range(i, width):
            _less_products(a[i, j], a[:i, i], a[:i, j])
        pivot = get(a[i, i])
        kept = (pivot.high > high(notes[_FLOOR, i])) & (rank < high(most))
        scale, rank = _where(kept, reciprocal_root(pivot)), rank + select(kept, 1.0, 0.0)
        store_whole(notes[_PIVOT, i], pivot.high)
        put(a[i, i], scale)
        for j in range(i + 1, width):
            put(a[i, j], get(a[i, j]) * scale)
    for j in range(width - 1, -1, -1):
        if j >= n:
            _less_products(a[n, j], a[:n, j], a[:n, j])
        end = min(j, n)
        for i in range(end - 1, -1, -1):
            _less_products(a[i, j], a[i, i + 1 : end], a[i + 1 : end, j])
            put(a[i, j], get(a[i, j]) * get(a[i, i]))
    for i in range(n):
        squares = high(a[i, i]) * high(a[i, i])
        for j in range(i + 1, n):
            entry = high(a[i, j]) * high(a[j, j])
            squares += entry * entry
        store_whole(notes[_INVERSE, i], squares * high(notes[_NORM, i]))


@kernel(inline=True)
def _root(slot: DenseVector) -> Lanes:
    return sqrt(larger(high(slot), 0.0))


@kernel(lazy=True)
def _to_least_norm(
    a: DenseStack, spare: DenseStack, notes: DenseStack, lead: int, noise: DenseVector, error: DenseVector
) -> None:
    """Move the solutions along the dependencies, as `solving.deficient` does, and raise `error` to suit."""
    n, zero = len(a) - EXTRA_ROWS, TwoWord(full(LANES, 0.0), 0.0)
    doubt, magnified = sqrt(high(noise) * high(error)), zero.high
    for d in range(n):
        root = _root(notes[_NORM, d])
        dropped = (high(a[d, d]) == 0.0) & (root > 0.0)
        unexplained = _root(notes[_PIVOT, d]) / root
        reach, blurred = full(LANES, 1.0), _root(notes[_BLUR, d]) + unexplained
        for i in range(d):
            weight = abs(high(a[i, d])) * _root(notes[_NORM, i]) / root
            reach, blurred = reach + weight, blurred + weight * _root(notes[_BLUR, i])
        cut = select(unexplained > _CLEARANCE * EPS * reach, _FIRST_CUT, 0.0)
        for i in range(d):
            ratio, needed = root / _root(notes[_NORM, i]), dropped
            if i >= lead:
                negligible = _root(notes[_INVERSE, i]) * (doubt * reach + blurred) + cut
                needed &= abs(high(a[i, d])) > ratio * negligible
                magnified = larger(select(needed, reach * larger(ratio, 1.0), 0.0), magnified)
            put(a[i, d], _where(needed, get(a[i, d])))
        for j in range(d + 1):
            put(a[d, j], zero)

    # The shares t of the dropped columns minimise |solution − weights t|² + |t|².
    clear(spare)
    for i in range(n):
        store_whole(spare[i, i], full(LANES, 1.0))
    for i in range(lead, n):
        add_row(spare, spare, a[i])
    for i in range(n):
        store_whole(notes[_NORM, i], high(spare[i, i]))
        store_whole(notes[_FLOOR, i], zero.high)
    unlimited = scratch(1, LANES.width, np.float64)[0]
    store_whole(unlimited, full(LANES, np.inf))
    _solve_in_place(spare, notes, unlimited)
    bound = high(error)
    for i in range(n):
        bound += high(noise) * select(high(spare[i, i]) > 0.0, high(notes[_INVERSE, i]), np.inf)
        for j in range(n, a.shape[1]):
            _less_products(a[i, j], a[i, :n], spare[:n, j])
            put(a[i, j], get(a[i, j]) + get(spare[i, j]))
    store_whole(error, select(magnified > 0.0, bound * magnified * magnified, high(error)))


@kernel(inline=True)
def _scatter(out: Vector, places: Integers, values: Lanes) -> None:
    stored = scratch(1, LANES.width, np.float64)[0]
    store_whole(stored, values + 0.0)  # a neighbour's longer path may change the sign of a zero
    for lane in range(LANES.width - 1, -1, -1):
        out[places[lane]] = stored[lane]


@kernel
def solve(
    a: DenseStack,
    spare: DenseStack,
    notes: DenseStack,
    origin: DenseMatrix,
    counts: DenseVector,
    answers: Answers,
    places: Integers,
) -> None:
    """Destroy the sums `a` of `counts` rows less `origin`, and write each lane's answer to its place.

    Where lanes have one place, the first of them counts.
    """
    n, width, count = len(a) - EXTRA_ROWS, a.shape[1], high(counts)
    lead, lanes = n - answers.coef.shape[1], scratch(3, LANES.width, np.float64)
    noise, error, ranks = lanes[0], lanes[1], lanes[2]
    finite = sound = full(LANES, True)
    for j in range(width):
        norm, magnitude = high(a[min(j, n), j]), high(a[n + 1, j])
        finite &= magnitude < np.inf
        sound &= (norm < HIGHEST_SQUARE) & ((norm >= LOWEST_TWO_WORD_SQUARE) | (magnitude == 0.0))
        shift = EPS * high(origin[j]) if j >= lead else full(LANES, 0.0)
        blur = select(norm > 0.0, EPS * EPS + shift * shift * count / norm, 0.0)
        store_whole(notes[_NORM, j], norm)
        store_whole(notes[_BLUR, j], blur)
        store_whole(notes[_FLOOR, j], norm * larger(blur, _FINEST_PIVOT))
    _solve_in_place(a, notes, counts)

    rank = trace = blurred = full(LANES, 0.0)
    dependent = full(LANES, False)
    for i in range(n):
        kept, inverse = high(a[i, i]) > 0.0, high(notes[_INVERSE, i])
        rank, dependent = rank + select(kept, 1.0, 0.0), dependent | (~kept & (high(notes[_NORM, i]) > 0.0))
        trace, blurred = trace + inverse, blurred + inverse * high(notes[_BLUR, i])
    store_whole(noise, 4 * EPS * EPS * (16.0 + count))
    store_whole(error, high(noise) * trace)
    if any_lane(dependent):
        _to_least_norm(a, spare, notes, lead, noise, error)
    sound &= (high(error) <= _ACCEPTED) & (_CLEARANCE * blurred <= 1.0)

    for j in range(n, width):
        intercept = get(a[0, j]) + high(origin[j]) if lead else TwoWord(full(LANES, 0.0), 0.0)
        for i in range(lead, n):
            intercept = subtract_product(intercept, get(a[i, j]), high(origin[i]))
            _scatter(answers.coef[:, i - lead, j - n], places, high(a[i, j]))
        sound &= abs(intercept.high + intercept.low) < np.inf
        _scatter(answers.intercept[:, j - n], places, intercept.high + intercept.low)
        _scatter(answers.rss[:, j - n], places, select(rank < count, larger(high(a[n, j]), 0.0), 0.0))
    store_whole(ranks, select(sound, rank, select(finite, float(UNSOLVED), float(NOT_FINITE))))
    for lane in range(LANES.width - 1, -1, -1):
        answers.rank[places[lane]] = int(ranks[lane])
