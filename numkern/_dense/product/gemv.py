"""Products with a few rows, such as a vector times a matrix. The matrix is read once, where it lies."""

import numpy as np

from numkern._compile.decorators import Constant, kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.tiled import meet, start
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape
from numkern._simd.memory import load, load_whole, prefetch, prefetch_span, store_whole
from numkern._simd.tile import SQUARE, tile_product
from numkern._simd.views import AnyMatrix, DenseMatrix, Matrix, View, dense, is_dense, reshape, scratch, sized
from numkern._simd.workspace import LINE

#: Eight sums hide the adder's latency, at the speed at which the matrix can arrive.
ONE_ROW, TWO_ROWS, FOUR_ROWS = (Shape(rows, max(WIDTH, 8 // rows)) for rows in (1, 2, 4))
_HALF_SQUARE = Shape(WIDTH, min(WIDTH, 4))
#: The sums that wait in cache, and the rows that are read side by side meanwhile.
_STAGED, _STREAMS = 16384, 4
#: Up to this many bytes the matrix is expected in some cache.
_CACHED = 16 << 20
_BYTES_AHEAD = 384


@kernel(inline=True)
def _is_stream(rows: View, size: int) -> bool:
    """From main memory, one stream through the next rows beats a stream in each row."""
    return size > _CACHED and rows.strides[0] == rows.shape[1] * rows.itemsize


@kernel(inline=True)
def _fetch(rows: View, p: int, step: int, stream: bool, ahead: int) -> None:
    """Prefetch for a loop that reads `step` columns of `rows` at a time, and is at column `p`.

    Without a `stream`, each row is fetched `ahead` bytes on.
    """
    if stream:
        prefetch_span(rows[len(rows) :], len(rows) * p * rows.itemsize, len(rows) * step * rows.itemsize)
    else:
        for row in range(len(rows)):
            prefetch(rows[row, p:], ahead)


@kernel(inline=True)
def _turn(square: View, a: View) -> None:
    for lane in range(0, square.shape[1], WIDTH):
        store_whole(square[:, lane:], load(a[min(lane, len(a) - 1) :], SQUARE).T)


@kernel(inline=True)
def _turned_product(sums: Lanes, x: View, a: View, fused: Constant) -> Lanes:
    """Add ``x @ a.T`` to a few rows of sums. Squares of `a` are transposed on the way."""
    square = scratch(WIDTH, sums.shape.width, np.float64)
    edge = a.shape[1] & -WIDTH
    for p in range(0, edge, WIDTH):
        _turn(square, sized(a[:, p:], (len(a), WIDTH)))
        sums = tile_product(sums, x[:, p:], square, fused)
    if edge < a.shape[1]:
        _turn(square, a[:, edge:])
        sums = tile_product(sums, x[:, edge:], square[: a.shape[1] - edge], fused)
    return sums


@kernel(inline=True)
def _meet_either_way(c: Matrix, sums: Lanes, mode: int) -> None:
    if 1 < sums.shape.rows <= _HALF_SQUARE.width and sums.shape.width == WIDTH and is_dense(c.T):
        square = scratch(WIDTH, WIDTH, np.float64)
        store_whole(square, sums)
        store_whole(square, load_whole(square, SQUARE).T)
        meet(dense(c.T), load_whole(square, _HALF_SQUARE), mode)
    else:
        meet(c, sums, mode)


@kernel(lazy=True)
def _by_rows(c: Matrix, x: Matrix, b: View, size: int, mode: int, tile: Shape, fused: Constant) -> None:
    """Add a few rows of `b` at a time to the waiting sums. The last ones meet `c` on the way."""
    staging = reshape(scratch(1, _STAGED, np.float64), (tile.rows, _STAGED // tile.rows))
    weights, stream = scratch(tile.rows, _STREAMS, np.float64), _is_stream(b, size)
    edge = b.shape[1] & -tile.width
    last = (len(b) - 1) & -_STREAMS if len(b) > 2 * _STREAMS else 0
    if last:
        for q in range(0, b.shape[1], tile.width):
            store_whole(staging[:, q:], start(c[:, q:], mode, tile))
    for p in range(0, last, _STREAMS):
        rows = sized(b[p:], (_STREAMS, b.shape[1]))
        for k in range(_STREAMS):
            store_whole(weights[:, k:], load(x[:, p + k :], tile.column))
        for q in range(0, edge, tile.width):
            _fetch(rows, q, tile.width, stream, _STREAMS * b.strides[0] if size > _CACHED else _BYTES_AHEAD)
            whole = sized(rows[:, q:], (_STREAMS, tile.width))
            store_whole(staging[:, q:], tile_product(load_whole(staging[:, q:], tile), weights, whole, fused))
        if edge < b.shape[1]:
            ragged = tile_product(load_whole(staging[:, edge:], tile), weights, rows[:, edge:], fused)
            store_whole(staging[:, edge:], ragged)
    for q in range(0, b.shape[1], tile.width):
        sums = load_whole(staging[:, q:], tile) if last else start(c[:, q:], mode, tile)
        _meet_either_way(c[:, q:], tile_product(sums, x[:, last:], b[last:, q:], fused), mode)


@kernel(lazy=True)
def _by_columns(c: Matrix, x: DenseMatrix, a: View, mode: int, tile: Shape, fused: Constant) -> None:
    stream = _is_stream(a, a.size * a.itemsize)
    for j in range(0, len(a), tile.width):
        sums, rows = start(c[:, j:], mode, tile), sized(a[j:], (tile.width, LINE))
        edge = a.shape[1] & -LINE if len(a) - j >= tile.width else 0
        for p in range(0, edge, LINE):
            _fetch(rows, p, LINE, stream, _BYTES_AHEAD)
            sums = _turned_product(sums, x[:, p:], sized(rows[:, p:], rows.shape), fused)
        if edge < a.shape[1]:
            sums = _turned_product(sums, x[:, edge:], a[j:, edge:], fused)
        _meet_either_way(c[:, j:], sums, mode)


@kernel
def flat_product(c: Matrix, x: Matrix, b: AnyMatrix, mode: int, tile: Shape, fused: Constant) -> None:
    """For a `c` of at most the rows of `tile`, and a `b` that is dense one way or the other."""
    if is_dense(b):
        pieces = -(-c.shape[1] * tile.rows // _STAGED)
        span = -(-c.shape[1] // (pieces * tile.width)) * tile.width
        for j in range(0, c.shape[1], span):
            _by_rows(c[:, j : j + span], x, dense(b)[:, j : j + span], b.size * b.itemsize, mode, tile, fused)
    elif is_dense(x):
        _by_columns(c, dense(x), dense(b.T), mode, tile, fused)
    else:
        rows = np.empty(x.shape)
        copy(rows, x)
        _by_columns(c, rows, dense(b.T), mode, tile, fused)
