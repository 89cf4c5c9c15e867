"""Products with a few rows, such as a vector times a matrix. The matrix is read once, where it lies."""

from typing import Any

from numkern._compile.target import WIDTH
from numkern._dense.product.tiled import finish, start
from numkern._simd.flow import first_of, panels, span, when
from numkern._simd.grids import Grid, either
from numkern._simd.lanes import Shape
from numkern._simd.sums import Sums, load, store, turned
from numkern._simd.tile import SQUARE
from numkern._simd.traceable import separately
from numkern._simd.tracing import select, smaller, traced
from numkern._simd.workspace import LINE

#: Eight sums hide the adder's latency, at the speed at which the matrix can arrive.
ONE_ROW, TWO_ROWS, FOUR_ROWS = (Shape(rows, max(WIDTH, 8 // rows)) for rows in (1, 2, 4))
_HALF_SQUARE = Shape(WIDTH, min(WIDTH, 4))
#: The sums that wait in cache, and the rows that are read side by side meanwhile.
_STAGED, _STREAMS = 16384, 4
#: Up to this many bytes the matrix is expected in some cache.
_CACHED = 16 << 20
_BYTES_AHEAD = 384


def _is_large(matrix: Grid) -> Any:
    return matrix.shape[0] * matrix.shape[1] * matrix.itemsize > _CACHED


def _is_stream(rows: Grid, large: Any) -> Any:
    """From main memory, one stream through the next rows beats a stream in each row."""
    return large & (rows.strides[0] == rows.shape[1] * rows.itemsize)


def _fetch(rows: Grid, p: Any, step: int, stream: Any, ahead: Any) -> None:
    """Prefetch for a loop that reads `step` columns of `rows` at a time, and is at column `p`."""
    count = rows.shape[0]

    def each_row() -> None:
        for row in range(count):
            rows[row, p:].prefetch(ahead)

    first_of(
        (stream, lambda: rows[count:].prefetch(count * rows.itemsize * p, count * rows.itemsize * step)),
        (True, each_row),
    )


def _finish_either_way(c: Grid, sums: Sums, mode: Any) -> None:
    def transposed() -> None:
        square = Grid.on_stack((WIDTH, WIDTH), 0.0)
        store(square, SQUARE, turned((sums.registers * WIDTH)[:WIDTH]), checked=False)
        finish(c.T.dense(), Sums(_HALF_SQUARE, load(square, _HALF_SQUARE, checked=False)), mode)

    fits = 1 < sums.shape.rows <= _HALF_SQUARE.width and sums.shape.width == WIDTH
    first_of((fits and c.T.is_dense, transposed), (True, lambda: finish(c, sums, mode)))


def _through_rows(c: Grid, x: Grid, b: Grid, large: Any, mode: Any, tile: Shape, fused: bool) -> None:
    """Add a few rows of `b` at a time to the waiting sums. The last ones go to `c` on the way."""
    staging, weights = (Grid.on_stack((tile.rows, width), 0.0) for width in (_STAGED // tile.rows, _STREAMS))
    (k, n), stream, ahead = (
        b.shape,
        _is_stream(b, large),
        select(large, _STREAMS * b.strides[0], _BYTES_AHEAD),
    )
    edge, last = n & -tile.width, select(k > 2 * _STREAMS, (k - 1) & -_STREAMS, 0)

    def add(q: Any, rows: Grid) -> None:
        sums = Sums(tile, load(staging[:, q:], tile, checked=False))
        sums.add_products(weights, rows, fused)
        store(staging[:, q:], tile, sums.registers, checked=False)

    for q in span(0, n, tile.width):
        store(staging[:, q:], tile, start(c[:, q:], mode, tile).registers, checked=False)
    for p in span(0, last, _STREAMS):
        rows = b[p:][:_STREAMS]
        for i, j in weights.indices():
            weights[i, j] = x[smaller(i, x.shape[0] - 1), p + j]
        for q in span(0, edge, tile.width):
            _fetch(rows, q, tile.width, stream, ahead)
            add(q, rows[:, q:][:, : tile.width])
        with when(edge < n):
            add(edge, rows[:, edge:])
    for q in span(0, n, tile.width):
        sums = Sums(tile, load(staging[:, q:], tile, checked=False))
        sums.add_products(x[:, last:], b[last:, q:], fused)
        _finish_either_way(c[:, q:], sums, mode)


def _by_rows(c: Grid, x: Grid, b: Grid, mode: Any, tile: Shape, fused: bool) -> None:
    n = c.shape[1]
    pieces = (n * tile.rows + (_STAGED - 1)) // _STAGED * tile.width
    for j, right in panels(n, (n + pieces - 1) // pieces * tile.width):
        _through_rows(c[:, j:right], x, b[:, j:right], _is_large(b), mode, tile, fused)


def _add_turned(sums: Sums, x: Grid, a: Grid, fused: bool) -> None:
    """Add ``x @ a.T`` for an `a` of at most a register's columns, which is transposed on the way."""
    square = Grid.on_stack((WIDTH, sums.shape.width), 0.0)
    for lane in range(0, sums.shape.width, WIDTH):
        store(
            square[:, lane:], SQUARE, turned(load(a[smaller(lane, a.shape[0] - 1) :], SQUARE)), checked=False
        )
    sums.add_products(x, square[: a.shape[1]], fused)


def _by_columns(c: Grid, given: Grid, a: Grid, mode: Any, tile: Shape, fused: bool) -> None:
    (n, k), stream = a.shape, _is_stream(a, _is_large(a))
    room = given.new(select(given.is_dense, 0, given.shape[0]), k)
    room[()] = given[: room.shape[0]]
    x = either(given.is_dense, given, room).dense()
    for j in span(0, n, tile.width):
        sums, rows = start(c[:, j:], mode, tile), a[j:][: tile.width]
        edge = select(n - j >= tile.width, k & -LINE, 0)
        for p in span(0, edge, LINE):
            _fetch(rows, p, LINE, stream, _BYTES_AHEAD)
            for part in range(0, LINE, WIDTH):
                _add_turned(sums, x[:, p + part :], rows[:, p + part :][:, :WIDTH], fused)
        for p, q in panels(k - edge, WIDTH):
            _add_turned(sums, x[:, edge + p :], a[j:, edge + p : edge + q], fused)
        _finish_either_way(c[:, j:], sums, mode)


def flat_product(c: Grid, x: Grid, b: Grid, mode: Any, tile: Shape, fused: bool) -> None:
    """For a `c` of at most the rows of `tile`, and a `b` that is dense one way or the other."""
    operands, how = (c.strided(), x.strided()), (traced(mode), tile, fused)
    first_of(
        (b.is_dense, lambda: separately(_by_rows, *operands, b.dense(), *how)),
        (True, lambda: separately(_by_columns, *operands, b.T.dense(), *how)),
    )
