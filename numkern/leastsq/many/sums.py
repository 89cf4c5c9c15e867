"""The double-double sums of one problem in each lane.

A *slot* holds one two-word number for each lane: the high words, and then the low ones. A row is a slot for
each column of [ones, design, targets], of which the first n are unknowns. The sums are n + 2 such rows: the
upper triangle of the Gram matrix beside the cross term, the targets' squares, and each column's magnitude.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.lanes import Lanes, Shape, full, lane_numbers, select
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.twoword import TwoWord, exact_sum, subtract_product
from numkern._simd.views import DenseMatrix, DenseStack, DenseVector, Integers, Matrix, dense, scratch

#: Two registers hide the latency of the long chains in a solve.
LANES = Shape(1, 2 * WIDTH)
SLOT = 2 * LANES.width
#: The rows of the sums beyond those of the unknowns.
EXTRA_ROWS = 2


class Data(NamedTuple):
    design: Matrix
    target: Matrix
    #: The rows in the order in which problems take them, or empty for their own order.
    order: Integers


@kernel(inline=True)
def get(slot: DenseVector) -> TwoWord:
    return TwoWord(load_whole(slot, LANES), load_whole(slot[LANES.width :], LANES))


@kernel(inline=True)
def put(slot: DenseVector, x: TwoWord) -> None:
    store_whole(slot, x.high)
    store_whole(slot[LANES.width :], x.low)


@kernel(inline=True)
def high(slot: DenseVector) -> Lanes:
    return load_whole(slot, LANES)


@kernel
def clear(slots: DenseStack) -> None:
    for i in range(len(slots)):
        for j in range(slots.shape[1]):
            store_whole(slots[i, j], full(LANES, 0.0))
            store_whole(slots[i, j, LANES.width :], full(LANES, 0.0))


@kernel
def load_rows(
    rows: DenseStack, data: Data, first: Integers, skip: int, end: Integers, origin: DenseMatrix
) -> None:
    """Each lane's rows from ``first + skip`` on, less `origin`, exactly. From `end` on they are zero."""
    design, target, order = data
    m, width, places = design.shape[1], rows.shape[1], scratch(1, LANES.width, np.int64)[0]
    lead = width - m - target.shape[1]
    for k in range(len(rows)):
        for lane in range(LANES.width):
            place = max(0, min(first[lane] + skip + k, end[lane] - 1))
            places[lane] = order[place] if len(order) else place
        for j in range(lead, width):
            column = design[:, j - lead] if j < lead + m else target[:, j - lead - m]
            for lane in range(LANES.width):
                rows[k, j, lane] = column[places[lane]]
    for k in range(len(rows)):
        present = load_whole(dense(first), LANES) + (skip + k) < load_whole(dense(end), LANES)
        if lead:
            put(rows[k, 0], TwoWord(select(present, 1.0, 0.0), 0.0))
        for j in range(lead, width):
            shift = high(origin[j])
            put(rows[k, j], exact_sum(select(present, high(rows[k, j]), shift), -shift))


@kernel(inline=True)
def _add_product(out: DenseVector, earlier: DenseVector, a: TwoWord, b: TwoWord) -> None:
    total = subtract_product(get(earlier), -a, b)
    put(out, exact_sum(total.high, total.low))


@kernel
def add_row(out: DenseStack, earlier: DenseStack, row: DenseMatrix) -> None:
    """The `earlier` sums with one more row. They may be `out`."""
    n = len(out) - EXTRA_ROWS
    for j in range(len(row)):
        x = get(row[j])
        for i in range(min(j, n) + 1):
            _add_product(out[i, j], earlier[i, j], get(row[i if i < n else j]), x)
        store_whole(out[n + 1, j], high(earlier[n + 1, j]) + abs(x.high))


@kernel
def add_sums(out: DenseStack, other: DenseStack, first: int, count: int) -> None:
    """Add `count` lanes of `other`, from `first` on, to the first lanes of `out`. It reads past `other`."""
    n, wanted = len(out) - EXTRA_ROWS, lane_numbers(LANES) < count
    for j in range(out.shape[1]):
        for i in range(min(j, n) + 1):
            x = get(other[i, j, first:])
            put(out[i, j], get(out[i, j]) + TwoWord(select(wanted, x.high, 0.0), select(wanted, x.low, 0.0)))
        store_whole(out[n + 1, j], high(out[n + 1, j]) + select(wanted, high(other[n + 1, j, first:]), 0.0))


@kernel
def add_rows(
    sums: DenseStack, data: Data, first: Integers, end: Integers, rows: DenseStack, origin: DenseMatrix
) -> None:
    """Start `sums` anew with each lane's rows from `first` to `end`. `rows` is room for a few of them."""
    longest = 0
    for lane in range(LANES.width):
        longest = max(longest, end[lane] - first[lane])
    clear(sums)
    for done in range(0, longest, len(rows)):
        some = rows[: longest - done]
        load_rows(some, data, first, done, end, origin)
        for k in range(len(some)):
            add_row(sums, sums, some[k])
