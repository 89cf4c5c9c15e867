"""Kernels for a run of products whose sizes are small or constant. Each takes the run and the mode."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numkern._compile.target import WIDTH
from numkern._dense.product.dots import dots
from numkern._dense.product.tiled import ASSIGN, update_tile
from numkern._dense.product.unrolled import fixed_product
from numkern._runtime.inputs import FLOAT32
from numkern._runtime.stacks.loops import Run, Stack, in_lanes
from numkern._runtime.stacks.operation import Operation
from numkern._simd.flow import first_of, span
from numkern._simd.gathering import Layout
from numkern._simd.grids import Grid
from numkern._simd.lanes import Shape
from numkern._simd.sums import load, store
from numkern._simd.tile import NARROW_TILE, fitted_tiles
from numkern._simd.tracing import is_traced, traced, width_of

_TURNED = {
    Layout.ROWS: Layout.COLUMNS,
    Layout.COLUMNS: Layout.ROWS,
    Layout.PACKED_ROWS: Layout.PACKED_COLUMNS,
    Layout.PACKED_COLUMNS: Layout.PACKED_ROWS,
}


def turned(stack: Stack) -> Stack:
    return stack._replace(first=stack.first.T, layout=_TURNED.get(stack.layout, Layout.ANY))


def transposed_run(run: Run) -> Run:
    """The same products as cᵀ = bᵀ aᵀ, which have the same bits."""
    a, b, c = map(turned, run.stacks)
    return run._replace(stacks=(b, a, c))


@dataclass(frozen=True, eq=False)
class _InLanes(Operation):
    mode: int
    reads_first_once: bool = False
    signature = "a(m,k) b(k,n) -> (m,n)"
    only_reads = True

    @property
    def accumulates(self) -> bool:
        return self.mode != ASSIGN

    def keeps_real(self, place: int) -> bool:
        return True

    def compute(self, a: Grid, b: Grid, c: Grid | None = None) -> tuple[list[Grid], bool]:
        if c is None:
            like = a.like * b.like * traced(0.0, width_of(a.like, b.like))
            c = Grid.empty((a.shape[0], b.shape[1]), like)
        dots(c, a, b, self.mode)
        return [c], True


def across_lanes(run: Run, mode: int) -> None:
    in_lanes(_InLanes(mode), run)


def in_scalars(run: Run, mode: int) -> None:
    for number in span(run.count):
        a, b, c = (stack.at(number) for stack in run.stacks)
        dots(c, a, b, mode)


def in_one_tile(run: Run, mode: int) -> None:
    for number in span(run.count):
        a, b, c = (stack.at(number) for stack in run.stacks)
        update_tile(c, a, b.dense(), mode, NARROW_TILE, False)


def row_by_row(run: Run, mode: int) -> None:
    """A tall matrix times a narrow one is a stack of rows. A wide product is the transpose of that."""
    m, n = run.stacks[2].first.shape
    tall = m >= n if is_traced(m) == is_traced(n) else is_traced(m)
    first_of(
        (tall, partial(_rows_in_lanes, run, mode)), (True, partial(_rows_in_lanes, transposed_run(run), mode))
    )


def _rows_in_lanes(run: Run, mode: int) -> None:
    for number in span(run.count):
        a, b, c = (stack.at(number) for stack in run.stacks)
        left, result = (
            Stack(x[:1], x.strides[0], Layout.PACKED_ROWS if _has_dense_rows(stack) else Layout.ANY)
            for x, stack in ((a, run.stacks[0]), (c, run.stacks[2]))
        )
        rows = Run((left, Stack(b, 0, shared=True), result), c.shape[0], {})
        first_of(
            (is_traced(b.shape[1]) and b.shape[1] == 1, partial(in_lanes, _InLanes(mode, True), rows)),
            (True, partial(across_lanes, rows, mode)),
        )


def _has_dense_rows(stack: Stack) -> bool:
    return stack.layout in (Layout.ROWS, Layout.PACKED_ROWS) and stack.first.shape[1] != 1


def _prefetch(run: Run, number: Any, share: Any, shares: int) -> None:
    for stack in run.stacks:
        stack.prefetch(number, 1, share, shares)


def _widened(a: Grid) -> Grid:
    """A small float32 matrix in float64, converted by whole registers and not an entry at a time."""
    rows = a if a.is_known_dense else a.T
    if a.storage.dtype != FLOAT32 or is_traced(*a.shape) or not rows.is_known_dense:
        return a
    row = Shape(1, rows.shape[1])
    padded = Shape(1, sum(row.registers[-1][1:]))
    room = Grid.on_stack((rows.shape[0], padded.width), 0.0)[:, : row.width]
    for i in span(traced(rows.shape[0])):
        store(room[i], padded, load(rows[i], row, checked=False), checked=False)
    return room if rows is a else room.T


def shaped(run: Run, mode: int) -> None:
    """Tiles that fit the constant sizes exactly, with lanes along the output's memory."""
    (m, n), left = run.stacks[2].first.shape, run.stacks[0]
    if m > 1 and (left.layout.by_columns if n == 1 else run.stacks[2].layout.by_columns):
        run, m, n = transposed_run(run), n, m
    right, several_tiles = run.stacks[1], fitted_tiles(m, n)[0].rows < m
    room = None
    if (
        not (right.first.is_known_dense or is_traced(*right.first.shape))
        and n > 1
        and (right.shared or (n >= WIDTH and several_tiles))
    ):
        room = Grid.empty(right.first.shape, right.first.like, blocked=True)
        if right.shared:
            room[()] = right.first
    for number in span(run.count):
        a, b, c = (stack.at(number) for stack in run.stacks)
        if room is not None and not right.shared:
            room[()] = b.stored(blocked=True)
        fixed_product(
            c, _widened(a), b if room is None else room, mode, False, partial(_prefetch, run, number)
        )
