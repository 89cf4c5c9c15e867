"""The features as the search sees them: sorted once, centred, scaled and rounded to float32."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import FLOAT32, FLOAT64, INT64, Array
from numkern._runtime.threads import spread
from numkern._simd.exponents import binade
from numkern._simd.views import AnyMatrix, AnyVector, Integers, Vector
from numkern.estimators.clusters import clusters
from numkern.estimators.terms import Factor

#: In a scaled column, the product of two smaller entries would underflow float32.
_NEGLIGIBLE = 2.0**-60
_FEW = 16


class Features(NamedTuple):
    """A row of `values` for each feature. The rest lists two halves for each, all laid end to end: its rows
    from each end of its range inwards."""

    values: AnyMatrix
    order: AnyVector
    x: AnyVector
    #: The places of knots, counted from the start of their half.
    knots: Integers
    #: Where each half starts in `order` and `x`, and in `knots`.
    first_row: Integers
    first_knot: Integers


@kernel
def to_singles(values: Vector, out: AnyVector) -> None:
    """Scale by a power of two to a size near 1, and round to float32."""
    peak = 0.0
    for i in range(len(values)):
        peak = max(peak, abs(values[i]))
    scale = binade(peak)[1]
    for i in range(len(values)):
        scaled = values[i] * scale
        out[i] = scaled if abs(scaled) >= _NEGLIGIBLE else 0.0


@kernel
def _few_levels(column: Vector, distinct: Vector, level: Integers) -> int:
    """`_levels` without a sort, which is slowest on ties. Gives up with 0 at more than `_FEW` values."""
    levels = 0
    for row in range(len(column)):
        value, place, is_new = column[row], 0, True
        for k in range(levels):
            place, is_new = place + (distinct[k] < value), is_new & (distinct[k] != value)
        if is_new:
            if levels == _FEW:
                return 0
            for k in range(levels, place, -1):
                distinct[k] = distinct[k - 1]
            for earlier in range(row):
                level[earlier] += level[earlier] >= place
            distinct[place], levels = value + 0.0, levels + 1
        level[row] = place
    return levels


@kernel
def _levels(column: Vector, ascending: Integers, distinct: Vector, level: Integers) -> int:
    """List the distinct values, and each row's place among them. Returns their number."""
    levels = 0
    for i in range(len(column)):
        value = column[ascending[i]]
        if i == 0 or value != distinct[levels - 1]:
            distinct[levels], levels = value + 0.0, levels + 1
        level[ascending[i]] = levels - 1
    return levels


@kernel
def _order_by(level: Integers, free: Integers, order: AnyVector) -> None:
    """A stable order, since NumPy's quick sort orders ties differently on different CPUs. `free` is zeros."""
    for row in range(len(level)):
        free[level[row] + 1] += 1
    for k in range(1, len(free)):
        free[k] += free[k - 1]
    for row in range(len(level)):
        order[free[level[row]]] = row
        free[level[row]] += 1


@kernel
def _fold(values: AnyVector, ascending: AnyVector, order: AnyVector, x: AnyVector) -> int:
    """List the rows up to the middle of the range, then the others from the top. Returns how many are first.

    Beside the linear term, a hinge and its mirror are equivalent. The smaller loses less to rounding.
    """
    last = len(values) - 1
    middle, lower = (values[ascending[0]] + values[ascending[last]]) / 2, 0
    while lower <= last and values[ascending[lower]] <= middle:
        lower += 1
    for i in range(len(values)):
        order[i] = ascending[i if i < lower else last - (i - lower)]
        x[i] = values[order[i]]
    return lower


@kernel
def _choose_knots(order: AnyVector, x: AnyVector, counts: Vector, spacing: float, places: Integers) -> int:
    """List the places where the value changes, at least `spacing` counts apart. Returns how many."""
    found, passed = 0, spacing
    for i in range(1, len(order)):
        passed += counts[order[i - 1]]
        if x[i] != x[i - 1] and passed >= spacing:
            places[found], found, passed = i, found + 1, 0.0
    return found


def _each(task: Callable[[int], Any], count: int, nanoseconds: float, threads: int | None) -> list[Any]:
    pieces = spread(lambda start, stop: [task(j) for j in range(start, stop)], count, nanoseconds, threads)
    return [result for piece in pieces for result in piece]


def sort_features(X: Array, threads: int | None) -> tuple[list[Factor], Array]:
    """The linear factors to search, and each feature's rows in ascending order.

    They are each feature less its minimum, and then the same for each feature clipped to each cluster.
    """
    orders = np.empty(X.T.shape, np.int32)

    def factors(j: int) -> list[Factor]:
        column, distinct = X[:, j].astype(FLOAT64, copy=False), np.empty(len(X))
        level = np.empty(len(X), INT64)
        levels = _few_levels(column, distinct, level) or _levels(
            column, column.argsort().astype(INT64, copy=False), distinct, level
        )
        _order_by(level, np.zeros(levels + 1, INT64), orders[j])
        clipped = [Factor(j, low, 0, low, high) for low, high in clusters(distinct[:levels])]
        return [Factor(j, float(distinct[0]), 0), *clipped]

    found = _each(factors, X.shape[1], 20.0 * X.size, threads)
    return [forms[0] for forms in found] + [form for forms in found for form in forms[1:]], orders


def lay_out(
    X: Array, lines: Sequence[Factor], orders: Array, counts: Array, spacing: float, threads: int | None
) -> Features:
    """The inputs of `lines`, with knots `spacing` counts apart."""
    shape = len(lines), len(X)
    values, order, x = np.empty(shape, FLOAT32), np.empty(shape, np.int32), np.empty(shape, FLOAT32)

    def halves(j: int) -> list[tuple[int, Array]]:
        ascending, places = orders[lines[j].feature], np.empty(len(X), np.int64)
        halved = np.multiply(lines[j].inputs(X), 0.5, dtype=FLOAT64)
        to_singles(halved - halved[ascending[len(X) // 2]], values[j])
        lower, found = _fold(values[j], ascending, order[j], x[j]), []
        for half in slice(0, lower), slice(lower, len(X)):
            count = _choose_knots(order[j, half], x[j, half], counts, spacing, places)
            found.append((j * len(X) + half.start, places[:count].copy()))
        return found

    pairs = _each(halves, len(lines), 8.0 * values.size, threads)
    starts, knots = zip(*(half for pair in pairs for half in pair))
    first_row, first_knot = (
        np.array([*starts, values.size], np.int64),
        np.cumsum([0, *map(len, knots)], dtype=np.int64),
    )
    return Features(values, order.ravel(), x.ravel(), np.concatenate(knots), first_row, first_knot)
