"""The product of operands that are too large for the cache, through packed blocks (Goto and van de Geijn)."""

import numpy as np

from numkern._compile.decorators import Constant, kernel
from numkern._dense.product.tiled import ADD, ASSIGN, CONTINUE, DEDUCT, SUBTRACT, meet, sweep
from numkern._simd.copying import copy
from numkern._simd.memory import load
from numkern._simd.tile import FLAT_TILE, TALL_TILE, TILE, VECTOR
from numkern._simd.views import DenseVector, Matrix, dense, is_dense, strided
from numkern._simd.workspace import LINE, carve, room_for

# A packed block of b stays in the second cache level, and a strip of a in the first.
_DEPTH, _COLUMNS, _ROWS = 256, 192, 1008
#: The items that are turned at once for a few rows.
_TURNED = 4096
_COMPACT = 512


@kernel(inline=True)
def _is_compact(rows: Matrix) -> bool:
    """Whether rows lie so close that a copy would be no easier to read."""
    return 0 < rows.strides[0] < _COMPACT and rows.strides[1] == 8


@kernel(inline=True)
def _is_staged(b: Matrix, mode: int) -> bool:
    """Whether sums must wait apart from `c` between two depths."""
    return len(b) > _DEPTH and (mode == ADD or mode == SUBTRACT)


@kernel(inline=True)
def _blocks(
    c: Matrix, a: Matrix, b: Matrix, mode: int, diagonal: int, work: DenseVector, fused: Constant
) -> None:
    """Row i leaves out the whole cache lines of columns before column ``i + diagonal``."""
    m, k, n, height = len(c), len(b), c.shape[1], TALL_TILE.rows
    depth, few_rows = min(k, _DEPTH), m <= 2 * height
    columns = min(n, _COLUMNS)
    # With few rows, each item of b is used too seldom to repay a copy, unless it must be turned.
    if few_rows and not is_dense(b):
        columns = min(columns, max(FLAT_TILE.width, _TURNED // depth & -FLAT_TILE.width))
    packed, work = carve(work, depth, columns)
    by_rows, work = carve(work, height, depth)
    by_columns, work = carve(work, depth, height)
    strip = strided(by_rows) if is_dense(a) else by_columns.T
    staged = _is_staged(b, mode)
    staging = carve(work, min(m, _ROWS), columns)[0]
    for j in range(0, n, columns):
        block = c[:, j : j + columns]
        sums = strided(staging[:m, : block.shape[1]]) if staged else block
        bottom = min(m, j + columns - diagonal)
        if bottom <= 0:
            continue
        for p in range(0, k, _DEPTH):
            source = b[p : p + depth, j : j + columns]
            panel = dense(source)
            if not (is_dense(source) and (few_rows or _is_compact(source))):
                panel = packed[: len(source), : source.shape[1]]
                copy(panel, source)
            step = mode if k == depth or mode == CONTINUE or mode == DEDUCT else CONTINUE if p else ASSIGN
            for i in range(0, bottom, height):
                left, first = a[i : i + height, p : p + depth], max(0, i + diagonal - j) & -LINE
                if columns > 2 * TILE.width and not (few_rows or _is_compact(left.T)):
                    copy(strip[: len(left), : len(source)], left)
                    left = strip[: len(left)]
                sweep(sums[i:, first:], left, panel[:, first:], step, fused)
        if staged:
            for i in range(m):
                for q in range(0, block.shape[1], VECTOR.width):
                    meet(block[i:, q:], load(sums[i, q:], VECTOR), mode)


@kernel
def blocked_product(c: Matrix, a: Matrix, b: Matrix, mode: int, upper: bool, fused: Constant) -> None:
    """For operands that are not empty. `upper` leaves squares of `LINE` below the diagonal unspecified."""
    depth, columns, height = min(len(b), _DEPTH), min(c.shape[1], _COLUMNS), TALL_TILE.rows
    staged = min(len(c), _ROWS) if _is_staged(b, mode) else 0
    work = np.empty(
        room_for(depth + staged, columns) + room_for(height, depth) + room_for(depth, height) + LINE
    )
    for i in range(0, len(c), _ROWS):
        _blocks(c[i : i + _ROWS], a[i : i + _ROWS], b, mode, i if upper else -len(c), work, fused)
