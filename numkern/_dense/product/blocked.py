"""The product of operands that are too large for the cache, through packed blocks (Goto and van de Geijn)."""

from typing import Any

from numkern._dense.product.tiled import ASSIGN, CONTINUE, ends_on_output, finish, starts_from_output, sweep
from numkern._simd.flow import panels, span, when
from numkern._simd.grids import Grid, either
from numkern._simd.sums import Sums, load
from numkern._simd.tile import FLAT_TILE, TALL_TILE, TILE, VECTOR
from numkern._simd.traceable import separately, traceable
from numkern._simd.tracing import larger, select, smaller, traced
from numkern._simd.workspace import LINE

# A packed block of b stays in the second cache level, and a strip of a in the first.
_DEPTH, _COLUMNS, _ROWS = 256, 192, 1008
#: The items that are turned at once for a few rows.
_TURNED = 4096
_COMPACT = 512


def _is_compact(rows: Grid) -> Any:
    """Whether rows lie so close that a copy would be no easier to read."""
    return (rows.strides[0] > 0) & (rows.strides[0] < _COMPACT) & (rows.strides[1] == 8)


def _packed_if(wanted: Any, room: Grid, source: Grid) -> Grid:
    copy = room[: source.shape[0], : source.shape[1]]
    with when(wanted):
        copy[()] = source
    return either(wanted, copy, source)


def _blocks(c: Grid, a: Grid, b: Grid, mode: Any, diagonal: Any, fused: bool) -> None:
    """Row i leaves out the whole cache lines of columns before column ``i + diagonal``."""
    (m, n), k, height = c.shape, b.shape[0], TALL_TILE.rows
    depth, few_rows, columns = smaller(k, _DEPTH), m <= 2 * height, smaller(n, _COLUMNS)
    # With few rows, each item of b is used too seldom to repay a copy, unless it must be turned.
    turned = smaller(columns, larger(FLAT_TILE.width, _TURNED // depth & -FLAT_TILE.width))
    columns = select(few_rows & ~b.is_dense, turned, columns)
    staged = (k > _DEPTH) & ends_on_output(mode)  # then sums must wait apart from c between two depths
    room = c.new(depth + select(staged, m, 0), columns)
    strip = either(a.is_dense, c.new(height, depth), c.new(depth, height).T)
    for j, right in panels(n, columns):
        block, bottom = c[:, j:right], smaller(m, j + columns - diagonal)
        sums = either(staged, room[depth:, : right - j], block)
        with when(bottom > 0):
            for p, q in panels(k, _DEPTH):
                source = b[p:q, j:right]
                panel = _packed_if(~(source.is_dense & (few_rows | _is_compact(source))), room, source)
                step = select((k == depth) | starts_from_output(mode), mode, select(p > 0, CONTINUE, ASSIGN))
                for i in span(0, bottom, height):
                    left, first = a[i : smaller(i + height, m), p:q], larger(0, i + diagonal - j) & -LINE
                    wanted = (columns > 2 * TILE.width) & ~(few_rows | _is_compact(left.T))
                    sweep(sums[i:, first:], _packed_if(wanted, strip, left), panel[:, first:], step, fused)
        with when(staged):
            for i in span(m):
                for q in span(0, right - j, VECTOR.width):
                    finish(block[i : i + 1, q:], Sums(VECTOR, load(sums[i, q:], VECTOR)), mode)


def _blocked(c: Grid, a: Grid, b: Grid, mode: Any, upper: Any, fused: bool) -> None:
    for i, bottom in panels(c.shape[0], _ROWS):
        _blocks(c[i:bottom], a[i:bottom], b, mode, select(upper != 0, i, -c.shape[0]), fused)


@traceable
def blocked_product(c: Any, a: Any, b: Any, mode: Any, upper: bool, fused: bool) -> None:
    """For operands that are not empty. `upper` leaves squares of `LINE` below the diagonal unspecified."""
    separately(_blocked, c.strided(), a.strided(), b.strided(), traced(mode), traced(int(upper)), fused)
