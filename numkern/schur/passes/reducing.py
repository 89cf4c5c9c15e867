"""The passes over the block rows of S."""

import functools
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.tiled import ADD, SUBTRACT
from numkern._simd.lanes import full
from numkern._simd.memory import prefetch, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import (
    DenseIntegers,
    DenseMatrix,
    DenseStack,
    DenseVector,
    Matrix,
    reshape,
    restride,
    scratch,
    sized,
)
from numkern._simd.workspace import LINE, aligned
from numkern.schur.layout import Layout, block_at, first_row, map_columns, panel
from numkern.schur.passes.blocks import (
    AHEAD,
    Kind,
    ahead,
    as_row,
    fetch,
    product,
    tiles_for,
    weighed,
    whole_registers,
)
from numkern.schur.structure import Structure


class Sums(NamedTuple):
    """For each kept block of one kind."""

    rhs: DenseMatrix
    #: Of S before elimination.
    diagonal: DenseMatrix


#: The rows of a tile whose few terms the compiler still unrolls.
_UNROLLED = 5
#: The most entries of a block that are worth keeping in registers.
_HELD = 64


class Slots(NamedTuple):
    """Where one task sums the blocks of a row of S before they go to their places.

    In S the rows of a block straddle cache lines, and each ends in a register that is mostly empty. A slot
    holds the block's transpose in aligned rows, with its last few columns turned back to save registers.
    """

    memory: DenseVector
    #: For each kept block, its slot or -1.
    of_block: DenseIntegers
    #: For each slot that is in use, its kept block.
    blocks: DenseIntegers


def _cut(size: int) -> tuple[int, int, int, int]:
    """A block's size, the columns that a slot does not turn, and the room for a row of either part."""
    edge = size % WIDTH
    main = size - edge if size > WIDTH and edge * whole_registers(size) < size * WIDTH else size
    return size, main, whole_registers(main), whole_registers(size)


def _room(size: int) -> int:
    size, main, main_room, edge_room = _cut(size)
    return size * main_room + (size - main) * edge_room


def slots_for(size: int, blocks: int, most_in_a_row: int) -> Slots:
    count = min(blocks, most_in_a_row)
    return Slots(
        np.empty(count * _room(size) + LINE), np.full(blocks, -1, np.int64), np.empty(count, np.int64)
    )


@kernel(inline=True)
def _parts(slot: DenseVector, cut: Any) -> tuple[DenseMatrix, DenseMatrix]:
    size, main, main_room, edge_room = cut
    edge = restride(slot[size * main_room :], (size - main, size), (8 * edge_room, 8))
    return restride(slot, (size, main), (8 * main_room, 8)), edge


@kernel(inline=True)
def _add(slot: DenseVector, a: DenseMatrix, b: DenseMatrix, mode: int, cut: Any, tiles: Any) -> None:
    """The slot gains or loses aᵀb."""
    main, edge = _parts(slot, cut)
    product(main, a.T, b[:, : main.shape[1]], mode, tiles[0])
    if len(edge):
        product(edge, b[:, main.shape[1] :].T, a, mode, tiles[1])


@kernel(inline=True)
def _diagonal(slot: DenseVector, j: int, cut: Any) -> DenseVector:
    """The slot's memory from its diagonal entry j on."""
    main, edge = _parts(slot, cut)
    return main[j, j:] if j < main.shape[1] else edge[j - main.shape[1], j:]


@kernel(inline=True)
def _open(slots: Slots, sums: DenseMatrix, slot: int, block: int) -> None:
    slots.of_block[block], slots.blocks[slot] = slot, block
    for j in range(0, sums.shape[1], WIDTH):
        store_whole(sums[slot, j:], full(VECTOR, 0.0))


@kernel(inline=True)
def _unpack(block: Matrix, slot: DenseVector, cut: Any) -> None:
    main, edge = _parts(slot, cut)
    for i in range(len(main)):
        for j in range(main.shape[1]):
            block[i, j] = main[i, j]
        for j in range(len(edge)):
            block[i, main.shape[1] + j] = edge[j, i]


@kernel(inline=True)
def _block_row(layout: Layout, s: DenseVector, position: int, column_of: DenseIntegers) -> DenseMatrix:
    """The panel from this block's first row on. The last item of `column_of` is the node that it maps."""
    node = layout.node_of[position]
    if column_of[len(column_of) - 1] != node:
        map_columns(layout, node, column_of)
        column_of[len(column_of) - 1] = node
    return panel(layout, s, node)[layout.block_starts[position] - first_row(layout, node) :]


@kernel(inline=True)
def _fetch_cells(where: Structure, cells: DenseStack, h: DenseMatrix, at: int) -> None:
    """Ask for what later cells of a block row need. Some addresses come from what was asked for before."""
    far, near = ahead(where.f_cells, at + AHEAD), ahead(where.f_cells, at)
    prefetch(where.cell_e[far:], 0)
    prefetch(where.cell_f[far:], 8)
    prefetch(where.e_cell_starts[where.cell_e[near] :], 8)
    prefetch(h[where.cell_e[near]], 8)
    fetch(cells[near], 2 * cells[near].size)


@kernel(inline=True)
def _held(block: DenseMatrix, stack: DenseVector) -> DenseMatrix:
    """A small block as a copy on the stack, which no store can change, so that it stays in registers."""
    if block.size > _HELD:
        return block
    copy = reshape(stack, block.shape)
    for i in range(len(block)):
        for j in range(block.shape[1]):
            copy[i, j] = block[i, j]
    return copy


@functools.cache
def reducing(rows: int, e_size: int, f_size: int) -> Any:
    cut, room, f_row = _cut(f_size), _room(f_size), tiles_for(1, f_size)
    tiles = tiles_for(f_size, cut[1], _UNROLLED), tiles_for(max(1, f_size - cut[1]), f_size)

    @kernel
    def reduce(
        kind: Kind,
        b: DenseMatrix,
        weight: Matrix,
        damping: DenseMatrix,
        h: DenseMatrix,
        out: Sums,
        layout: Layout,
        s: DenseVector,
        spare: DenseVector,
        slots: Slots,
        start: int,
        stop: int,
    ) -> None:
        """Fill the zeroed `out` and `s` for a range of kept blocks, as far as their own kind goes."""
        where, sums = kind.where, reshape(aligned(slots.memory), (len(slots.blocks), room))
        cells = reshape(kind.z, (len(kind.z), e_size, f_size))
        for i in range(start, stop):
            right, used = as_row(out.rhs[i], f_size), 1
            _open(slots, sums, 0, i)
            for j in range(f_size):
                _diagonal(sums[0], j, cut)[0] = damping[i, j] * damping[i, j]
            for at in range(where.f_starts[i], where.f_starts[i + 1]):
                r, later = where.f_rows[at], ahead(where.f_rows, at)
                fetch(kind.f[later], rows * f_size)
                fetch(b[later:], 1)
                f = reshape(kind.f[r], (rows, f_size))
                _add(sums[0], f, weighed(f, weight, r, spare), ADD, cut, tiles)
                product(right, weighed(reshape(b[r], (rows, 1)), weight, r, spare).T, f, ADD, f_row)
            for j in range(f_size):
                out.diagonal[i, j] = _diagonal(sums[0], j, cut)[0]
            for at in range(where.f_cell_starts[i], where.f_cell_starts[i + 1]):
                _fetch_cells(where, cells, h, at)
                cell = where.f_cells[at]
                p, z = where.cell_e[cell], _held(cells[cell], scratch(1, _HELD, np.float64)[0])
                product(right, as_row(h[p], e_size), z, SUBTRACT, f_row)
                for other in range(cell, where.e_cell_starts[p + 1]):
                    j = where.cell_f[other]
                    if slots.of_block[j] < 0:
                        _open(slots, sums, used, j)
                        used += 1
                    _add(sums[slots.of_block[j]], cells[other], z, SUBTRACT, cut, tiles)
            for slot in range(used):
                j = slots.blocks[slot]
                _unpack(block_at(layout, s, where.positions[i], where.positions[j]).T, sums[slot], cut)
                slots.of_block[j] = -1

    return reduce


@functools.cache
def crossing(rows: int, e_size: int, f_size: int, other_size: int) -> Any:
    tiles = tiles_for(f_size, other_size)

    @kernel
    def cross(
        kind: Kind,
        other: Kind,
        weight: Matrix,
        layout: Layout,
        s: DenseVector,
        column_of: DenseIntegers,
        spare: DenseVector,
        start: int,
        stop: int,
    ) -> None:
        """Fill the zeroed `s` where a range of kept blocks meets later ones of another kind."""
        where, there = kind.where, other.where
        for i in range(start, stop):
            own = where.positions[i]
            strip = _block_row(layout, s, own, column_of)
            for at in range(where.f_starts[i], where.f_starts[i + 1]):
                r, later = where.f_rows[at], ahead(where.f_rows, at)
                fetch(kind.f[later], rows * f_size)
                fetch(other.f[later], rows * other_size)
                position = there.positions[there.row_f[r]] if there.row_f[r] >= 0 else -1
                if position > own:
                    block = sized(strip[:, column_of[position] :], (f_size, other_size))
                    f = weighed(reshape(kind.f[r], (rows, f_size)), weight, r, spare)
                    product(block, f.T, reshape(other.f[r], (rows, other_size)), ADD, tiles)
            for at in range(where.f_cell_starts[i], where.f_cell_starts[i + 1]):
                fetch(kind.z[ahead(where.f_cells, at)], e_size * f_size)
                p, z = where.cell_e[where.f_cells[at]], reshape(kind.z[where.f_cells[at]], (e_size, f_size))
                for cell in range(there.e_cell_starts[p], there.e_cell_starts[p + 1]):
                    position = there.positions[there.cell_f[cell]]
                    if position > own:
                        block = sized(strip[:, column_of[position] :], (f_size, other_size))
                        product(block, z.T, reshape(other.z[cell], (e_size, other_size)), SUBTRACT, tiles)

    return cross
