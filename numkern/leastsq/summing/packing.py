"""Bringing one block of rows into cache as the augmented matrix [design, ones, targets].

The copy is cut into panels of a few columns, each contiguous, which is how the tiles read it.
"""

from typing import NamedTuple

from numkern._compile.decorators import Constant, kernel
from numkern._simd.lanes import full, lane_numbers, select
from numkern._simd.memory import load, load_whole, prefetch, prefetch_span, store, store_whole
from numkern._simd.tile import SQUARE, TILE, VECTOR
from numkern._simd.twoword import exact_sum
from numkern._simd.views import (
    AnyMatrix,
    DenseMatrix,
    DenseVector,
    Integers,
    Vector,
    View,
    dense,
    is_dense,
    reshape,
)

#: Rows in one leaf of the summation tree. Results depend on it.
BLOCK = 256
PANEL = max(TILE.rows, TILE.width)
#: The spare rows keep panels in different cache sets.
PANEL_SIZE = (BLOCK + 4) * PANEL
_ROWS_AT_ONCE, _BYTES_AHEAD = 16, 256


class Chunk(NamedTuple):
    """Rows as the user gave them. An absent `gate` or `weight` is empty."""

    design: AnyMatrix
    target: AnyMatrix
    gate: Vector
    weight: Vector


@kernel(inline=True)
def columns_from(panels: DenseVector, column: int) -> DenseMatrix:
    """All rows of the packed block, from `column` to the end of its panel."""
    return reshape(panels[column // PANEL * PANEL_SIZE :], (BLOCK, PANEL))[:, column % PANEL :]


@kernel(inline=True)
def open_rows(gate: Vector, count: int, rows: Integers) -> int:
    """List the rows whose gate is not zero, and count them."""
    if len(gate) == 0:
        return count
    kept = 0
    for k in range(count):
        rows[kept] = k
        kept += gate[k] != 0.0
    return kept


@kernel(inline=True)
def fetch_rows(source: AnyMatrix, rows: Integers) -> None:
    """Ask for scattered rows all at once, since the hardware cannot foresee them."""
    if is_dense(source):
        for k in range(len(rows)):
            prefetch_span(source[rows[k]], 0, min(source.shape[1] * source.itemsize + 56, 2 * _BYTES_AHEAD))


@kernel(inner=True)
def gather(panels: DenseVector, first_column: int, source: AnyMatrix, rows: Integers, count: int) -> None:
    """Copy all rows of `source`, or `count` listed ones, to the columns from `first_column` on."""
    whole, width = count == len(source), source.shape[1]
    turn = whole and not is_dense(source) and is_dense(source.T)
    step = BLOCK if turn or width <= PANEL else _ROWS_AT_ONCE  # whatever reads memory most nearly in order
    for start in range(0, count, step):
        j, stop = 0, min(start + step, count)
        while j < width:
            lanes = min(VECTOR.width - (first_column + j) % VECTOR.width, width - j)
            slot, part = columns_from(panels, first_column + j)[:, :lanes], source[:, j : j + lanes]
            if whole and lanes == 1:
                for k in range(start, stop):
                    slot[k, 0] = part[k, 0]
            elif turn:
                for k in range(0, count, SQUARE.rows):
                    for coming in range(SQUARE.rows, 2 * SQUARE.rows):
                        prefetch(part[k:, coming:], 0)
                    store(slot[k:], load(dense(part.T)[:, k:], SQUARE).T)
            elif whole and lanes == VECTOR.width and is_dense(part):
                for k in range(start, stop):
                    prefetch(part[k], _BYTES_AHEAD)
                    store_whole(slot[k], load_whole(dense(part)[k], VECTOR))
            else:
                for k in range(start, stop):
                    store(slot[k], load(part[k if whole else rows[k]], VECTOR))
            j += lanes


@kernel(inline=True)
def prepare(
    panels: View, width: int, m: int, gates: DenseVector, roots: DenseVector, origin: Vector, exact: Constant
) -> None:
    """Gate, shift and weight the packed rows. `gates` may be empty, and `roots` are those of the weights.

    If `exact`, the second row of `panels` takes what rounding takes from the shift and the weight.
    """
    for j in range(0, width, VECTOR.width):
        high, low = columns_from(panels[0], j), columns_from(panels[len(panels) - 1], j)
        in_design = lane_numbers(VECTOR) + j < m
        shift = load(origin[j:], VECTOR) if len(origin) else full(VECTOR, 0.0)
        for k in range(len(roots)):
            x = load_whole(high[k], VECTOR)
            if len(gates):
                x = select(in_design, x * gates[k], x)
            if exact:
                words = exact_sum(x, -shift) * roots[k]
                store_whole(low[k], words.low)
                store_whole(high[k], words.high)
            else:
                store_whole(high[k], (x - shift) * roots[k])
