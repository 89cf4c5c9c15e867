"""The passes over the block rows of S."""

from typing import Any, NamedTuple

from numkern._compile.target import WIDTH
from numkern._dense.product.tiled import ADD, SUBTRACT
from numkern._runtime.inputs import FLOAT64
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid
from numkern._simd.storage import Memory, on_heap
from numkern._simd.tracing import opaque, smaller
from numkern._simd.views import DenseMatrix, DenseVector, Matrix
from numkern.schur.layout import Layout
from numkern.schur.passes.binding import Indices, Sizes
from numkern.schur.passes.blocks import (
    AHEAD,
    Kind,
    ahead,
    assign,
    block_at,
    fetch,
    listed,
    packed,
    product,
    scratch,
    weighed,
    whole_registers,
)
from numkern.schur.structure import Structure


class Sums(NamedTuple):
    """For each kept block of one kind."""

    rhs: DenseMatrix
    #: Of S before elimination.
    diagonal: DenseMatrix


class Target(NamedTuple):
    layout: Layout
    s: DenseVector
    #: The most blocks in a block row.
    longest: int


class _Row:
    """Sums a block row of S, as far as it meets one kind, in a *slot* for each block that it has.

    In S the rows of a block straddle cache lines, and each ends in a register that is mostly empty. A slot
    holds the block's transpose in aligned rows, with its last few columns turned back to save registers.
    """

    def __init__(self, height: int, width: int, there: Structure, target: Target) -> None:
        self._there, self._target, self._shape = there, target, (height, width)
        edge = height % WIDTH
        self._main = (
            height - edge if height > WIDTH and edge * whole_registers(width) < width * WIDTH else height
        )
        self._edge_start = width * whole_registers(self._main)
        self._room = self._edge_start + (height - self._main) * whole_registers(width)
        count = smaller(there.positions.length, target.longest)
        self._memory = Memory(on_heap(8 * self._room * count), FLOAT64)
        self._slot_of, self._blocks, self._used = (
            Indices.empty(there.positions.length),
            Indices.empty(count),
            Variable(0),
        )
        for j in span(there.positions.length):
            self._slot_of[j] = -1

    def _parts(self, slot: Any) -> tuple[Grid, Grid]:
        """The block's first rows, and its last ones."""
        (height, width), main, origin = self._shape, self._main, 8 * self._room * slot
        first = Grid(self._memory, (main, width), (8, 8 * whole_registers(main)), origin)
        return first, Grid(
            self._memory,
            (height - main, width),
            (8 * whole_registers(width), 8),
            origin + 8 * self._edge_start,
        )

    def slot(self, j: Any) -> Any:
        with when(self._slot_of[j] < 0, likely=False):
            used = self._slot_of[j] = self._used.value
            self._blocks[used], self._used.value = j, used + 1
            assign(
                Grid(self._memory, (self._room // WIDTH, WIDTH), (8 * WIDTH, 8), 8 * self._room * used), 0.0
            )
        return self._slot_of[j]

    def add(self, slot: Any, own: Grid, other: Grid, mode: int) -> None:
        """The block gains or loses ``own.T @ other``."""
        first, last = self._parts(slot)
        product(first.T, other.T, own[:, : self._main], mode)
        if last.shape[0]:
            product(last, own[:, self._main :].T, other, mode)

    def diagonal(self, slot: Any) -> Any:
        """Each row's number, and a grid that holds its diagonal entry."""
        for top, part in zip((0, self._main), self._parts(slot)):
            for i in span(opaque(part.shape[0]) if part.shape[0] > 1 else part.shape[0]):
                yield top + i, part.part((i, top + i))

    def finish(self, position: Any) -> None:
        """Move the blocks to their places in S, and free their slots."""
        for slot in span(self._used.value):
            j, (first, last) = self._blocks[slot], self._parts(slot)
            block = block_at(
                self._target.layout, self._target.s, position, self._there.positions[j], self._shape
            )
            assign(block[: self._main], first)
            assign(block[self._main :], last)
            self._slot_of[j] = -1
        self._used.value = 0


def _fetch_cells(where: Structure, cells: Grid, at: Any) -> Any:
    """Ask for what later cells of a block row need. Returns the eliminated block of one of them."""
    far, near = ahead(where.f_cells, at, 2 * AHEAD), ahead(where.f_cells, at)
    where.cell_e.fetch(far)
    where.cell_f.fetch(far + 1)
    where.e_cell_starts.fetch(where.cell_e[near] + 1)
    fetch(cells[near], 2)
    return where.cell_e[near]


def reduce(
    sizes: Sizes,
    kind: Kind,
    b: DenseMatrix,
    weight: Matrix,
    damping: DenseMatrix,
    h: DenseMatrix,
    out: Sums,
    target: Target,
    start: int,
    stop: int,
) -> None:
    """Fill `out` and the zeroed S for a range of kept blocks, as far as their own kind goes."""
    where, f, cells = kind.where, packed(kind.f, sizes.rows, sizes.f), packed(kind.z, sizes.e, sizes.f)
    b, h, row = packed(b, sizes.rows, 1), packed(h, 1, sizes.e), _Row(sizes.f, sizes.f, where, target)
    right, z = scratch(1, sizes.f), scratch(sizes.e, sizes.f)
    for i in span(start, stop):
        own = row.slot(i)
        for j, entry in row.diagonal(own):
            entry[()] = damping[i, j] * damping[i, j]
        assign(right, 0.0)
        for at in listed(where.f_starts, i):
            r, later = where.f_rows[at], ahead(where.f_rows, at)
            fetch(f[later])
            fetch(b[later])
            row.add(own, weighed(sizes, f[r], weight, r), f[r], ADD)
            product(right, weighed(sizes, b[r], weight, r).T, f[r], ADD)
        for j, entry in row.diagonal(own):
            out.diagonal[i, j] = entry[()]
        for at in listed(where.f_cell_starts, i):
            fetch(h[_fetch_cells(where, cells, at)])
            cell = where.f_cells[at]
            p = where.cell_e[cell]
            assign(z, cells[cell])
            product(right, h[p], z, SUBTRACT)
            for other in span(cell, where.e_cell_starts[p + 1]):
                row.add(row.slot(where.cell_f[other]), z, cells[other], SUBTRACT)
        assign(packed(out.rhs, 1, sizes.f)[i], right)
        row.finish(where.positions[i])


def cross(
    sizes: Sizes, kind: Kind, other: Kind, weight: Matrix, target: Target, start: int, stop: int
) -> None:
    """Fill the zeroed S where a range of kept blocks meets later ones of another kind."""
    where, f, cells = kind.where, packed(kind.f, sizes.rows, sizes.f), packed(kind.z, sizes.e, sizes.f)
    there, other_f = other.where, packed(other.f, sizes.rows, sizes.other)
    other_cells, row = packed(other.z, sizes.e, sizes.other), _Row(sizes.f, sizes.other, there, target)
    for i in span(start, stop):
        position = where.positions[i]
        for at in listed(where.f_starts, i):
            r, later = where.f_rows[at], ahead(where.f_rows, at)
            fetch(f[later])
            fetch(other_f[later])
            j = there.row_f[r]
            with when(j >= 0), when(there.positions[j] > position):
                row.add(row.slot(j), weighed(sizes, f[r], weight, r), other_f[r], ADD)
        for at in listed(where.f_cell_starts, i):
            _fetch_cells(where, cells, at)
            cell = where.f_cells[at]
            for meeting in listed(there.e_cell_starts, where.cell_e[cell]):
                j = there.cell_f[meeting]
                with when(there.positions[j] > position):
                    row.add(row.slot(j), cells[cell], other_cells[meeting], SUBTRACT)
        row.finish(position)
