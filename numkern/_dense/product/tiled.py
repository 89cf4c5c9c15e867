"""Covering an output with register tiles, for operands that are in cache."""

import numpy as np

from numkern._compile.decorators import Constant, kernel
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape, full
from numkern._simd.memory import load, prefetch_span, store, store_whole
from numkern._simd.tile import FLAT_TILE, NARROW_TILE, SMALL_TILE, TALL_TILE, TILE, VECTOR, tile_product
from numkern._simd.views import Matrix, View, dense, is_dense, scratch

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


@kernel(inline=True)
def start(c: View, mode: int, shape: Shape) -> Lanes:
    """What the sums of the top left tile of `c` start from."""
    sums = full(shape, 0.0)
    if mode == CONTINUE or mode == DEDUCT:
        sums = load(c, shape) * (-1.0 if mode == DEDUCT else 1.0)
    return sums


@kernel(inline=True)
def meet(c: View, sums: Lanes, mode: int) -> None:
    """Finish as much of a tile as `c` has room for."""
    if mode == ADD or mode == SUBTRACT:
        sums = load(c, sums.shape) + sums * (1.0 if mode == ADD else -1.0)
    elif mode == DEDUCT:
        sums = 0.0 - sums
    if len(c) >= sums.shape.rows and c.shape[1] >= sums.shape.width and is_dense(c):
        store_whole(dense(c), sums)
    else:
        store(c, sums)


@kernel(inline=True)
def update_tile(c: View, a: View, b: View, mode: int, shape: Shape, fused: Constant) -> None:
    """The product for the top left tile of `c`."""
    meet(c, tile_product(start(c, mode, shape), a, b, fused), mode)


@kernel(inline=True)
def _fetch(c: Matrix, ahead: int) -> None:
    for i in range(min(len(c), TALL_TILE.rows)):
        prefetch_span(c[i], ahead, 8 * TILE.width)


@kernel
def sweep(out: Matrix, a: Matrix, b: View, mode: int, fused: Constant) -> None:
    """The product for as many rows as both `out` and `a` have. `b` is dense."""
    c, i, columns = out[: len(a)], 0, out.shape[1]
    while len(c) - i > SMALL_TILE.rows:
        if 0 < c.strides[0] <= _CLOSE:
            prefetch_span(c[i], _CLOSE_AHEAD, TALL_TILE.rows * c.strides[0])
        j = 0
        while columns - j > NARROW_TILE.width:
            if c.strides[0] > _FAR_APART:
                below = len(out) - i > TALL_TILE.rows
                _fetch(out[i + below * TALL_TILE.rows :, j:], 0 if below else _BYTES_AHEAD)
            update_tile(c[i:, j:], a[i:], b[:, j:], mode, TALL_TILE, fused)
            j += TILE.width
        if j < columns:
            update_tile(c[i:, j:], a[i:], b[:, j:], mode, NARROW_TILE, fused)
        i += TALL_TILE.rows
    if i < len(c):
        j, few_columns = 0, (2 if len(c) - i <= FLAT_TILE.rows else 3) * VECTOR.width
        while columns - j > few_columns:
            for last in range(i, len(c), FLAT_TILE.rows):
                update_tile(c[last:, j:], a[last:], b[:, j:], mode, FLAT_TILE, fused)
            j += FLAT_TILE.width
        for right in range(j, columns, SMALL_TILE.width):
            update_tile(c[i:, right:], a[i:], b[:, right:], mode, SMALL_TILE, fused)


@kernel
def turned_sweep(c: Matrix, a: Matrix, b: Matrix, mode: int, fused: Constant) -> None:
    """`sweep` for a `b` of any layout, and of at most `TURNED_SIDE` rows and columns."""
    turned = scratch(TURNED_SIDE, TURNED_SIDE, np.float64)[: len(b), : b.shape[1]]
    copy(turned, b)
    sweep(c, a, turned, mode, fused)
