"""The matrix product at every size. Each output adds its terms in ascending k, however it is blocked."""

from typing import Any

import numpy as np

from numkern._core.compiler import Constant, by_type, kernel
from numkern._core.lanes import Lanes, Shape, full
from numkern._core.memory import load, load_whole, prefetch, store, store_whole
from numkern._core.threads import spread
from numkern._core.tile import FLAT_TILE, NARROW_TILE, SQUARE, TILE, VECTOR, tile_product
from numkern._core.views import DenseMatrix, DenseVector, Matrix, View, dense, is_dense, scratch, sized
from numkern._dense.copying import carve, copy, room_for

#: How a product meets its output. The first three sum from +0.0 and meet it once.
#: The last two start from it, and add or subtract each term in turn.
ASSIGN, ADD, SUBTRACT, CONTINUE, DEDUCT = range(5)

#: Rough nanoseconds for one multiplication and addition.
TERM_COST = 0.02

# A packed block of b stays in the second cache level, and a strip of a in the first.
_DEPTH, _COLUMNS, _ROWS = 256, 192, 1024
_FITS_UNPACKED, _SMALL = 104 * 104, 56
_ROW_SPAN, _ROW_STREAMS, _LONG_ROW, _CACHED = 4096, 8, 64, 1 << 20
#: The hardware does not foresee the next rows of an output when they are this many bytes apart.
_FAR_APART = 2500


@kernel(inline=True)
def meet(c: View, sums: Lanes, mode: int) -> None:
    """Finish as much of a tile as `c` has room for."""
    if mode == ADD:
        sums = load(c, sums.shape) + sums
    elif mode == SUBTRACT:
        sums = load(c, sums.shape) - sums
    elif mode == DEDUCT:
        sums = 0.0 - sums
    store(c, sums)


@kernel(inline=True)
def update_tile(c: View, a: View, b: View, mode: int, shape: Shape, fused: Constant) -> None:
    """The product for the top left tile of `c`."""
    sums = full(shape, 0.0)
    if mode >= CONTINUE:
        sums = load(c, shape) * (-1.0 if mode == DEDUCT else 1.0)
    meet(c, tile_product(sums, a, b, fused), mode)


@kernel(inner=True)
def sweep(c: Matrix, a: Matrix, b: View, mode: int, fused: Constant) -> None:
    """The product of operands that are in cache, where they lie. `b` is dense."""
    i, columns = 0, c.shape[1]
    flat_rows = TILE.rows // 2 if columns > TILE.width else FLAT_TILE.rows if columns > VECTOR.width else 0
    while len(c) - i > flat_rows:
        j = 0
        while columns - j > NARROW_TILE.width:
            for below in range(TILE.rows, 2 * TILE.rows if c.strides[0] > _FAR_APART else 0):
                for offset in range(0, 8 * TILE.width, 64):
                    prefetch(c[i + below :, j:], offset)
            update_tile(c[i:, j:], a[i:], b[:, j:], mode, TILE, fused)
            j += TILE.width
        if j < columns:
            update_tile(c[i:, j:], a[i:], b[:, j:], mode, NARROW_TILE, fused)
        i += TILE.rows
    for last in range(i, len(c), FLAT_TILE.rows):
        for j in range(0, columns, FLAT_TILE.width):
            update_tile(c[last:, j:], a[last:], b[:, j:], mode, FLAT_TILE, fused)


@kernel(inline=True)
def turned_product(sums: Lanes, x: Matrix, a: View, fused: Constant) -> Lanes:
    """Add ``x @ a.T`` to one register, for one row `x`. Squares of `a` are transposed on the way."""
    square = scratch(SQUARE.rows, SQUARE.width, np.float64)
    edge = a.shape[1] & -SQUARE.width
    for p in range(0, edge, SQUARE.width):
        for row in range(SQUARE.rows if a.shape[1] > _LONG_ROW else 0):
            prefetch(a[row:, p:], 8 * _LONG_ROW)
        store_whole(square, load(sized(a[:, p:], (len(a), SQUARE.width)), SQUARE).T)
        sums = tile_product(sums, x[:, p:], square, fused)
    if edge < a.shape[1]:
        store_whole(square, load(a[:, edge:], SQUARE).T)
        sums = tile_product(sums, x[:, edge:], square[: a.shape[1] - edge], fused)
    return sums


@kernel(inline=True)
def _one_row(c: Matrix, x: Matrix, b: Matrix, mode: int, fused: Constant) -> None:
    """A vector times a matrix, which is read once in the order of its memory."""
    staging = scratch(1, _ROW_SPAN, np.float64)
    for j in range(0, c.shape[1], _ROW_SPAN):
        span, sums = c[:, j : j + _ROW_SPAN], staging[:, : c.shape[1] - j]
        for q in range(0, sums.shape[1], VECTOR.width):
            start = load(span[:, q:], VECTOR) if mode >= CONTINUE else full(VECTOR, 0.0)
            start = start * (-1.0 if mode == DEDUCT else 1.0)
            if not is_dense(b):
                start = turned_product(start, x, dense(b.T)[j + q :], fused)
            store_whole(sums[:, q:], start)
        for p in range(0, len(b) if is_dense(b) else 0, _ROW_STREAMS):
            for q in range(0, sums.shape[1], FLAT_TILE.width):
                for row in range(p, p + _ROW_STREAMS if b.size > _CACHED else p):
                    for offset in range(0, 8 * FLAT_TILE.width, 64):
                        prefetch(b[row:, j + q :], 8 * _LONG_ROW + offset)
                some = load_whole(sums[:, q:], FLAT_TILE.row)
                store_whole(
                    sums[:, q:], tile_product(some, x[:, p:], dense(b)[p : p + _ROW_STREAMS, j + q :], fused)
                )
        for q in range(0, sums.shape[1], VECTOR.width):
            meet(span[:, q:], load_whole(sums[:, q:], VECTOR), mode)


@kernel(inline=True)
def _blocked(c: Matrix, a: Matrix, b: Matrix, mode: int, work: DenseVector, fused: Constant) -> None:
    m, k, n = len(c), len(b), c.shape[1]
    depth, few_rows = min(k, _DEPTH), m <= 2 * TILE.rows
    # With few rows, each item of b is used too seldom to repay a copy, unless it must be turned.
    columns = min(n, FLAT_TILE.width if few_rows and not is_dense(b) else _COLUMNS)
    packed, work = carve(work, depth, columns)
    by_rows, work = carve(work, TILE.rows, depth)
    by_columns, work = carve(work, depth, TILE.rows)
    strip = by_rows.T.T if is_dense(a) else by_columns.T
    staged = k > depth and mode in (ADD, SUBTRACT)
    staging = carve(work, min(m, _ROWS), columns)[0]
    for j in range(0, n, columns):
        block = c[:, j : j + columns]
        sums = staging[:m, : block.shape[1]].T.T if staged else block
        for p in range(0, k, _DEPTH):
            source = b[p : p + depth, j : j + columns]
            panel = dense(source)
            if not (few_rows and is_dense(source)):
                panel = packed[: len(source), : source.shape[1]]
                copy(panel, source)
            step = mode if k == depth or mode >= CONTINUE else CONTINUE if p else ASSIGN
            for i in range(0, m, TILE.rows):
                left = a[i : i + TILE.rows, p : p + depth]
                if columns > 2 * TILE.width and not few_rows:
                    copy(strip[: len(left), : len(source)], left)
                    left = strip[: len(left)]
                sweep(sums[i : i + TILE.rows], left, panel, step, fused)
        for i in range(m if staged else 0):
            for q in range(0, block.shape[1], VECTOR.width):
                meet(block[i, q:], load(sums[i, q:], VECTOR), mode)


@kernel(inline=True)
def _multiply(c: Matrix, a: Matrix, b: Matrix, mode: int, fused: Constant) -> None:
    """The product of any size and layout. `c` overlaps neither operand."""
    if c.size == 0:
        return
    if len(c) > 1 and (c.shape[1] == 1 or (is_dense(c.T) and not is_dense(c))):
        c, a, b = c.T, b.T, a.T  # lanes run along the output's memory; a product commutes exactly
    if len(c) == 1 and (c.shape[1] > VECTOR.width if is_dense(b) else is_dense(b.T)):
        _one_row(c, a, b, mode, fused)
        return
    if len(b) == 0 or (is_dense(b) and b.size <= _FITS_UNPACKED):
        sweep(c, a, dense(b), mode, fused)
        return
    if max(b.shape) <= _SMALL:
        turned = scratch(_SMALL, _SMALL, np.float64)[: len(b), : b.shape[1]]
        copy(turned, b)
        sweep(c, a, turned, mode, fused)
        return
    depth, columns = min(len(b), _DEPTH), min(c.shape[1], _COLUMNS)
    staged = min(len(c), _ROWS) if len(b) > depth and mode in (ADD, SUBTRACT) else 0
    work = np.empty(
        room_for(depth + staged, columns) + room_for(TILE.rows, depth) + room_for(depth, TILE.rows) + 8
    )
    for i in range(0, len(c), _ROWS):
        _blocked(c[i : i + _ROWS], a[i : i + _ROWS], b, mode, work, fused)


@kernel
def sweep_fused(c: Matrix, a: Matrix, b: DenseMatrix, mode: int) -> None:
    sweep(c, a, b, mode, True)


@kernel
def multiply_fused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, True)


@kernel
def multiply_unfused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, False)


def inner(a: Any, b: Any) -> float:
    """A dot product from Python, as one fused chain."""
    out = np.empty((1, 1))
    multiply_fused(out, a[None], b[:, None], ASSIGN)
    return float(out[0, 0])


def shared_product(c: Any, a: Any, b: Any, mode: int, threads: int | None) -> None:
    """`multiply_fused` on several threads. Compiled code runs it on one, so a driver can serve both."""
    cost = TERM_COST * c.size * len(b)
    if c.shape[0] > c.shape[1]:
        spread(lambda i, j: multiply_fused(c[i:j], a[i:j], b, mode), len(c), cost, threads, TILE.rows)
    else:
        spread(
            lambda i, j: multiply_fused(c[:, i:j], a, b[:, i:j], mode), c.shape[1], cost, threads, TILE.width
        )


by_type(
    lambda c, a, b, mode, threads: lambda c, a, b, mode, threads: multiply_fused(c, a, b, mode),
    shared_product,
)
