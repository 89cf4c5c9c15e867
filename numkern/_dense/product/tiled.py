"""Covering an output with register tiles, for operands that are in cache."""

from functools import partial
from typing import Any

from numkern._simd.flow import Variable, first_of, span, when, while_
from numkern._simd.grids import Grid
from numkern._simd.lanes import Shape
from numkern._simd.sums import Sums, load, store
from numkern._simd.tile import FLAT_TILE, NARROW_TILE, SMALL_TILE, TALL_TILE, TILE, VECTOR
from numkern._simd.traceable import separately, traceable
from numkern._simd.tracing import all_of, select, smaller, traced

#: What a product does to its output. The first three sum from +0.0, and then assign, add or subtract.
#: The last two start from it, and add or subtract each term in turn.
ASSIGN, ADD, SUBTRACT, CONTINUE, DEDUCT = range(5)
#: The sides of a matrix that is transposed on the stack.
TURNED_SIDE = 56

#: The hardware does not foresee the next rows of an output when they are this many bytes apart.
_FAR_APART = 2500
_BYTES_AHEAD = 512
#: Nor does it follow the masked stores of short rows.
_CLOSE, _CLOSE_AHEAD = 256, 4096


def starts_from_output(mode: Any) -> Any:
    return (mode == CONTINUE) | (mode == DEDUCT)


def ends_on_output(mode: Any) -> Any:
    return (mode == ADD) | (mode == SUBTRACT)


def _signed(x: Any, mode: Any) -> Any:
    return x * select((mode == DEDUCT) | (mode == SUBTRACT), -1.0, 1.0)


def start(c: Grid, mode: Any, shape: Shape) -> Sums:
    """What the sums of the top left tile of `c` start from."""
    sums = Sums(shape)
    first_of((starts_from_output(mode), lambda: sums.update(lambda _, x: _signed(x, mode), load(c, shape))))
    return sums


def finish(c: Grid, sums: Sums, mode: Any, checked: bool = True) -> None:
    """Put as much of a tile into `c` as that has room for. Without `checked` it must have room for all."""
    shape = sums.shape
    first_of(
        (
            ends_on_output(mode),
            lambda: sums.update(lambda x, old: old + _signed(x, mode), load(c, shape, checked)),
        ),
        (mode == DEDUCT, lambda: sums.update(lambda x: 0.0 - x)),
    )
    whole = checked and all_of([c.shape[0] >= shape.rows, c.shape[1] >= shape.width, c.is_dense])
    first_of(
        (whole, lambda: store(c.dense(), shape, sums.registers, checked=False)),
        (True, lambda: store(c, shape, sums.registers, checked)),
    )


def update_tile(c: Grid, a: Grid, b: Grid, mode: Any, shape: Shape, fused: bool) -> None:
    """The product for the top left tile of `c`."""
    sums = start(c, mode, shape)
    sums.add_products(a, b, fused)
    finish(c, sums, mode)


def _fetch_next_tile(out: Grid, i: Any, j: Any) -> None:
    below = out.shape[0] - i > TALL_TILE.rows
    later = out[i + select(below, TALL_TILE.rows, 0) :, j:]
    for row in span(smaller(later.shape[0], TALL_TILE.rows)):
        later[row].prefetch(select(below, 0, _BYTES_AHEAD), 8 * TILE.width)


def _sweep(out: Grid, a: Grid, b: Grid, mode: Any, fused: bool) -> None:
    c, top = out[: smaller(out.shape[0], a.shape[0])], Variable(0)
    (rows, columns), step = c.shape, c.strides[0]

    def tile(i: Any, j: Any, shape: Shape) -> None:
        update_tile(c[i:, j:], a[i:], b[:, j:], mode, shape, fused)

    with while_(lambda: rows - top.value > SMALL_TILE.rows):
        i, left = top.value, Variable(0)
        with when((step > 0) & (step <= _CLOSE)):
            c[i].prefetch(_CLOSE_AHEAD, TALL_TILE.rows * step)
        for j in span(0, columns - NARROW_TILE.width, TILE.width):
            with when(step > _FAR_APART):
                _fetch_next_tile(out, i, j)
            tile(i, j, TALL_TILE)
            left.value = j + TILE.width
        with when(left.value < columns):
            tile(i, left.value, NARROW_TILE)
        top.value = i + TALL_TILE.rows
    with when(top.value < rows):
        i, left = top.value, Variable(0)
        for j in span(0, columns - select(rows - i <= FLAT_TILE.rows, 2, 3) * VECTOR.width, FLAT_TILE.width):
            for last in span(i, rows, FLAT_TILE.rows):
                tile(last, j, FLAT_TILE)
            left.value = j + FLAT_TILE.width
        for j in span(left.value, columns, SMALL_TILE.width):
            tile(i, j, SMALL_TILE)


@traceable
def sweep(out: Any, a: Any, b: Any, mode: Any, fused: bool) -> None:
    """The product for as many rows as both `out` and `a` have. `b` must be dense."""
    separately(_sweep, out.strided(), a.strided(), b.dense(), traced(mode), fused)


def _turned_sweep(c: Grid, a: Grid, b: Grid, mode: Any, fused: bool) -> None:
    room = Grid.on_stack((TURNED_SIDE, TURNED_SIDE), 0.0).stored(blocked=True)[: b.shape[0], : b.shape[1]]
    room[()] = b
    sweep(c, a, room, mode, fused)


#: `sweep` for a `b` of any layout, and of at most `TURNED_SIDE` rows and columns.
turned_sweep = partial(separately, _turned_sweep)
