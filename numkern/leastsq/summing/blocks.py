"""The sums of one packed block.

A *node* holds the sums of some rows, as an array (words, n + 3, width) for an augmented matrix of
`width` columns, of which the first n are unknowns. Its rows are the upper triangle of the Gram matrix
beside the cross term, then each column's sum of squares, then its count of blocks that hold a nonzero,
and last the count of rows. There is one word, two for double-double, or three for both.
"""

from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.across import any_lane
from numkern._simd.formulas import formula
from numkern._simd.lanes import Lanes, Shape, full, lane_numbers, select, sqrt
from numkern._simd.lookahead import fetch_more
from numkern._simd.memory import load, load_whole, prefetch_span, store, store_whole
from numkern._simd.numbers import fma
from numkern._simd.sums import tile_product
from numkern._simd.tile import TILE, VECTOR
from numkern._simd.twoword import TwoWord, exact_sum
from numkern._simd.views import (
    DenseMatrix,
    DenseStack,
    DenseVector,
    View,
    scratch,
    sized,
)
from numkern.leastsq.summing.in_order import add_outer_products
from numkern.leastsq.summing.packing import (
    PANEL,
    columns_from,
)

AUTO, ROW, PAIRWISE, DOUBLE_DOUBLE = SUMMATIONS = "auto", "row", "pairwise", "double-double"
#: Where a node of `AUTO` holds each of its two sums.
WORDS_OF_AUTO = {PAIRWISE: slice(0, 1), DOUBLE_DOUBLE: slice(1, 3)}
SQUARES, NONZERO, COUNT = range(-3, 0)

#: A block's sum of squares has a partial sum for every fourth row.
CHAINS = Shape(4, VECTOR.width)
#: Two words for each sum leave room for half a tile.
_PAIR_TILE = Shape(TILE.rows // 2, TILE.width)
_HALF_TILE = Shape(TILE.rows, VECTOR.width)
#: Equal rows round alike, so a low word would grow with every row, and its own errors with it.
#: It is folded into the high word after this many. Results depend on it.
_UNFOLDED = 16
_ONE = Shape(1, 1)
#: Rows between two requests for the next block, which is fetched only while both fit the cache.
STRETCH, WIDEST_FETCHED = 32, 160
#: The design and the target each have a cursor for those requests.
INPUTS = 2


@kernel(inline=True)
def _column_sums(high: DenseMatrix, count: int, columns: int) -> tuple[Lanes, Lanes]:
    """The sums of squares of some columns, and 1 for each with a nonzero, whose square may underflow."""
    chains, stored = full(CHAINS, 0.0), scratch(CHAINS.rows, VECTOR.width, np.float64)
    for k in range(0, count, CHAINS.rows):
        x = load_whole(high[k:], CHAINS)
        chains = fma(x, x, chains)
    store_whole(stored, chains)
    first, second = load_whole(stored[0], VECTOR), load_whole(stored[1], VECTOR)
    squares = (first + second) + (load_whole(stored[2], VECTOR) + load_whole(stored[3], VECTOR))
    nonzero = squares != 0.0
    if any_lane(~nonzero & (lane_numbers(VECTOR) < columns)):
        for k in range(count):
            nonzero |= load_whole(high[k], VECTOR) != 0.0
    return squares, select(nonzero, 1.0, 0.0)


@kernel(inline=True)
def _carry(sums: Lanes, earlier: DenseStack, node: DenseStack, i: int, j: int, end: int) -> None:
    """Add the finished subtrees on the left, from the last, and store as much as fits above row `end`."""
    for level in range(len(earlier) - 1, -1, -1):
        sums = load(earlier[level, i:, j:], sums.shape) + sums
    store(node[0, i:end, j:], sums)


@kernel(inline=True)
def _carry_pair(sums: TwoWord, earlier: DenseStack, node: DenseStack, i: int, j: int, end: int) -> None:
    shape = sums.high.shape
    for level in range(len(earlier) - 2, -1, -2):
        high, low = load(earlier[level, i:, j:], shape), load(earlier[level + 1, i:, j:], shape)
        sums = TwoWord(high, low) + sums
    store(node[0, i:end, j:], sums.high)
    store(node[1, i:end, j:], sums.low)


@kernel(inline=True)
def _tile(
    panels: DenseVector,
    count: int,
    earlier: DenseStack,
    node: DenseStack,
    i: int,
    j: int,
    ahead: View,
    shape: Shape,
) -> None:
    n, a, b = node.shape[1] + SQUARES, columns_from(panels, i).T, columns_from(panels, j)[:count]
    sums = full(shape, 0.0)
    if n > WIDEST_FETCHED:
        for level in range(len(earlier) + 1):
            far = earlier[level] if level < len(earlier) else node[0]
            for row in range(i, i + shape.rows):
                prefetch_span(far[row, j:], 0, 8 * shape.width + 56)
    for k in range(0, count, STRETCH):
        for cursor in range(INPUTS):
            fetch_more(ahead[cursor])
        rows = b[k : k + STRETCH]
        sums = tile_product(
            sums, sized(a[:, k:], (shape.rows, STRETCH)), sized(rows, (len(rows), shape.width)), True
        )
    _carry(sums, earlier, node, i, j, n)


@kernel(inline=True)
def _add_column_sums(
    panels: DenseVector, count: int, counted: int, earlier: DenseStack, node: DenseStack
) -> None:
    """The node's last three rows."""
    n, width = node.shape[1] + SQUARES, node.shape[2]
    for j in range(0, width, VECTOR.width):
        squares, nonzero = _column_sums(columns_from(panels, j), count, width - j)
        _carry(squares, earlier, node, n, j, n + 1)
        _carry(nonzero, earlier, node, n + 1, j, n + 2)
    _carry(full(_ONE, float(counted)), earlier, node, n + 2, 0, n + 3)


@kernel
def add_pairwise(
    panels: DenseMatrix, count: int, counted: int, earlier: DenseStack, node: DenseStack, ahead: View
) -> None:
    n, width = node.shape[1] + SQUARES, node.shape[2]
    _add_column_sums(panels[0], count, counted, earlier, node)
    for j in range(0, width, TILE.width):
        right = j + _HALF_TILE.width
        for i in range(0, min(n, j + TILE.width), TILE.rows):
            if width <= right or i >= right:  # half the tile is past the edge, or below the diagonal
                _tile(panels[0], count, earlier, node, i, j if width <= right else right, ahead, _HALF_TILE)
            else:
                _tile(panels[0], count, earlier, node, i, j, ahead, TILE)


@kernel
def add_in_order(panels: DenseMatrix, count: int, counted: int, node: DenseStack) -> None:
    """Continue the node's running sums, by the product that `accumulate` uses."""
    n, width = node.shape[1] + SQUARES, node.shape[2]
    _add_column_sums(panels[0], count, counted, node, node)
    for j in range(0, width, PANEL):
        right = columns_from(panels[0], j)[:count, : width - j]
        for i in range(0, min(n, j + PANEL), PANEL):
            left = columns_from(panels[0], i)[:count, : n - i]
            add_outer_products(node[0, i : i + left.shape[1], j : j + PANEL], left, right)


@formula
def _exact_term(total: TwoWord, a: Any, b: Any) -> TwoWord:
    """Add ``a * b`` to a sum that a bias keeps within a factor of two, so that its step is exact."""
    raised = fma(a, b, total.high)
    return TwoWord(raised, total.low + fma(a, b, total.high - raised))


@formula
def _low_terms(total: TwoWord, a: TwoWord, b: TwoWord) -> TwoWord:
    total = _exact_term(total, a.high, b.high)
    return TwoWord(total.high, total.low + fma(a.high, b.low, a.low * b.high))


@formula
def _folded(total: TwoWord) -> TwoWord:
    """Move what the high word can hold out of the low one, exactly."""
    raised = total.high + total.low
    return TwoWord(raised, total.low - (raised - total.high))


@kernel
def add_exactly(
    panels: DenseMatrix, count: int, counted: int, earlier: DenseStack, node: DenseStack, roots: DenseMatrix
) -> None:
    """The block in double-double. By Cauchy and Schwarz no partial sum exceeds a quarter of its bias."""
    n, width, rounded = node.shape[1] + SQUARES, node.shape[2], len(panels) > 1
    high, low, zero = panels[0], panels[len(panels) - 1], full(VECTOR, 0.0)
    for j in range(0, width, VECTOR.width):
        b, b_low = columns_from(high, j), columns_from(low, j)
        squares, nonzero = _column_sums(b, count, width - j)
        store_whole(roots[0, j:], 2.0 * sqrt(squares))
        sums = TwoWord(4.0 * squares, zero)
        for k in range(count):
            x = TwoWord(load_whole(b[k], VECTOR), load_whole(b_low[k], VECTOR) if rounded else zero)
            sums = _low_terms(sums, x, x)
            if k % _UNFOLDED == _UNFOLDED - 1:
                sums = _folded(sums)
        _carry_pair(exact_sum(sums.high - 4.0 * squares, sums.low), earlier, node, n, j, n + 1)
        _carry_pair(TwoWord(nonzero, zero), earlier, node, n + 1, j, n + 2)
    _carry_pair(TwoWord(full(_ONE, float(counted)), 0.0), earlier, node, n + 2, 0, n + 3)
    column, row = _PAIR_TILE.column, _PAIR_TILE.row
    for j in range(0, width, _PAIR_TILE.width):
        b, b_low = columns_from(high, j), columns_from(low, j)
        for i in range(0, min(n, j + _PAIR_TILE.width), _PAIR_TILE.rows):
            a, a_low = columns_from(high, i).T, columns_from(low, i).T
            total = TwoWord(load_whole(roots.T[i:], column) * load_whole(roots[0, j:], row), 0.0)
            for start in range(0, count, _UNFOLDED):
                stop = min(start + _UNFOLDED, count)
                if rounded:
                    for k in range(start, stop):
                        left = TwoWord(load_whole(a[:, k:], column), load_whole(a_low[:, k:], column))
                        total = _low_terms(
                            total, left, TwoWord(load_whole(b[k], row), load_whole(b_low[k], row))
                        )
                else:
                    for k in range(start, stop):
                        total = _exact_term(total, load_whole(a[:, k:], column), load_whole(b[k], row))
                total = _folded(total)
            bias = load_whole(roots.T[i:], column) * load_whole(roots[0, j:], row)
            _carry_pair(exact_sum(total.high - bias, total.low), earlier, node, i, j, n)


@kernel
def add_nodes(left: DenseStack, right: DenseStack, out: DenseStack) -> None:
    """``left + right`` in two words."""
    for i in range(out.shape[1]):
        for j in range(0, out.shape[2], VECTOR.width):
            sums = TwoWord(load(right[0, i, j:], VECTOR), load(right[1, i, j:], VECTOR))
            _carry_pair(sums, left, out, i, j, i + 1)
