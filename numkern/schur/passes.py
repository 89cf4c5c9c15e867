"""The passes of an elimination. Each is compiled for one set of block sizes, when it first runs.

With V = L Lᵀ, each cell holds Z = L⁻¹W and each eliminated block h = L⁻¹g, so that S loses ZᵀZ.
A pass owns whole blocks and visits their members in a fixed order, so threads change no bit.
Weights multiply the left factor of each product over a row block. An empty `weight` stands for ones.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.batched import GROUP, factor_group, substitute_group
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN, SUBTRACT
from numkern._dense.product.unrolled import FIXED_LIMIT, fixed_product
from numkern._runtime.inputs import Array
from numkern._simd.lanes import Shape, full, select
from numkern._simd.memory import load_whole, prefetch_span, store_whole
from numkern._simd.tile import fitted_tiles
from numkern._simd.views import (
    DenseMatrix,
    DenseStack,
    DenseVector,
    Integers,
    Matrix,
    View,
    as_column,
    reshape,
    sized,
)
from numkern._simd.workspace import LINE, carve, padded
from numkern.schur.layout import Layout, first_row, map_columns, panel
from numkern.schur.structure import Structure

#: A block is singular when its condition number, with the diagonal scaled to one, reaches about this.
SINGULAR = 2.0**46
#: Sums of squares below this have lost digits to underflow.
TINY = 2.0**-960
#: How many rows or cells ahead a pass asks for its operands.
_AHEAD = 8


class Inverted(NamedTuple):
    """For each eliminated block."""

    #: L⁻¹.
    inverse: DenseStack
    h: DenseMatrix
    #: Of V.
    diagonal: DenseMatrix
    #: The trace of V⁻¹, with V's diagonal scaled to one.
    condition: DenseVector


class Kind(NamedTuple):
    """One kind of kept block: where it meets the rows, its part of F, and each cell's Z."""

    where: Structure
    f: DenseStack
    z: DenseStack


class Sums(NamedTuple):
    """For each kept block of one kind."""

    rhs: DenseMatrix
    #: Of S before elimination.
    diagonal: DenseMatrix


def _tiles(m: int, n: int) -> tuple[Shape, Shape] | None:
    return fitted_tiles(m, n) if max(m, n) <= FIXED_LIMIT else None


@kernel(inline=True)
def _product(c: View, a: Matrix, b: View, mode: int, tiles: tuple[Shape, Shape] | None) -> None:
    if tiles is None:
        multiply_fused(c, a, b, mode)
    else:
        fixed_product(c, a, b, mode, tiles, True)


@kernel(inline=True)
def _row(vector: DenseVector, length: int) -> DenseMatrix:
    return reshape(vector, (1, length))


@kernel(inline=True)
def _fetch(first: DenseMatrix, items: int) -> None:
    prefetch_span(first, 0, min(items, 64) * 8 + 56)


@kernel(inline=True)
def _ahead(members: Integers, at: int) -> int:
    return members[min(at + _AHEAD, len(members) - 1)]


@kernel(inline=True)
def _set_diagonal(block: DenseMatrix, roots: DenseVector) -> None:
    for i in range(len(block)):
        for j in range(block.shape[1]):
            block[i, j] = roots[i] * roots[i] if i == j else 0.0


@kernel(inline=True)
def _weighed(block: DenseMatrix, weight: Matrix, r: int, spare: DenseVector) -> DenseMatrix:
    """Row block `r` times its weights: itself, or a copy in `spare`."""
    if len(weight) == 0:
        return block
    copy = reshape(spare, block.shape)
    for i in range(len(block)):
        factor = weight[r, i]
        for j in range(block.shape[1]):
            copy[i, j] = factor * block[i, j]
    return copy


@kernel
def _invert_group(v: DenseMatrix, n: int, inverses: DenseMatrix, work: DenseMatrix) -> None:
    """Put L⁻¹ of each lane's V into `inverses`, and its condition into the first row of `work`."""
    diagonal, reciprocals = work[:n], work[n:]
    for i in range(n):
        store_whole(diagonal[i], load_whole(v[i * n + i], GROUP))
        for j in range(n):
            store_whole(inverses[i * n + j], full(GROUP, 1.0 if i == j else 0.0))
    condition = factor_group(v, n, reciprocals, 0.0)
    substitute_group(v, n, reciprocals, inverses, False)
    for i in range(n):
        condition = select(load_whole(diagonal[i], GROUP) >= TINY, condition, np.inf)
        for j in range(i + 1):
            entry = load_whole(inverses[i * n + j], GROUP)
            condition += entry * load_whole(diagonal[j], GROUP) * entry
    store_whole(work[0], condition)


def inverting_work(rows: int, e_size: int) -> Array:
    return np.zeros(2 * (e_size + 1) * e_size * padded(GROUP.width) + 3 * LINE + (e_size + 1 + rows) * e_size)


@functools.cache
def inverting(rows: int, e_size: int) -> Any:
    ee, e_row = _tiles(e_size, e_size), _tiles(1, e_size)

    @kernel
    def invert(
        where: Structure,
        e: DenseStack,
        b: DenseMatrix,
        weight: Matrix,
        damping: DenseMatrix,
        out: Inverted,
        work: DenseVector,
        start: int,
        stop: int,
    ) -> None:
        """Fill `out` for a range of eliminated blocks."""
        v, work = carve(work, e_size * e_size, GROUP.width)
        inverses, work = carve(work, e_size * e_size, GROUP.width)
        conditions, work = carve(work, 2 * e_size, GROUP.width)
        sums, g = reshape(work, (e_size, e_size)), _row(work[e_size * e_size :], e_size)
        spare = work[(e_size + 1) * e_size :]
        for first in range(start, stop, GROUP.width):
            count = min(GROUP.width, stop - first)
            for lane in range(count):
                p = first + lane
                _set_diagonal(sums, damping[p])
                for j in range(e_size):
                    out.h[p, j] = 0.0
                for at in range(where.e_starts[p], where.e_starts[p + 1]):
                    r, later = where.e_rows[at], _ahead(where.e_rows, at + _AHEAD)
                    _fetch(e[later], rows * e_size)
                    _fetch(b[later:], 1)
                    block = reshape(e[r], (rows, e_size))
                    _product(sums, _weighed(block, weight, r, spare).T, block, ADD, ee)
                    _product(
                        _row(out.h[p], e_size),
                        _weighed(reshape(b[r], (rows, 1)), weight, r, spare).T,
                        block,
                        ADD,
                        e_row,
                    )
                for j in range(e_size * e_size):
                    v[j, lane] = work[j]
                for j in range(e_size):
                    out.diagonal[p, j] = sums[j, j]
            _invert_group(v, e_size, inverses, conditions)
            for lane in range(count):
                p = first + lane
                out.condition[p] = conditions[0, lane]
                inverse = reshape(out.inverse[p], (e_size, e_size))
                for i in range(e_size):
                    g[0, i] = out.h[p, i]
                    for j in range(e_size):
                        inverse[i, j] = inverses[i * e_size + j, lane]
                _product(_row(out.h[p], e_size), g, inverse.T, ASSIGN, e_row)

    return invert


@functools.cache
def coupling(rows: int, e_size: int, f_size: int) -> Any:
    re, ef = _tiles(rows, e_size), _tiles(e_size, f_size)

    @kernel
    def couple(
        kind: Kind,
        e: DenseStack,
        weight: Matrix,
        inverses: DenseStack,
        work: DenseVector,
        start: int,
        stop: int,
    ) -> None:
        """Fill Z for the cells of a range of eliminated blocks. `work` has room for two blocks of E."""
        where, q, previous = kind.where, reshape(work, (rows, e_size)), -1
        for p in range(start, stop):
            inverse = reshape(inverses[p], (e_size, e_size))
            for at in range(where.e_starts[p], where.e_starts[p + 1]):
                r, cell, later = where.e_rows[at], where.e_row_cells[at], _ahead(where.e_rows, at)
                _fetch(e[later], rows * e_size)
                _fetch(kind.f[later], rows * f_size)
                if cell >= 0:
                    z, f = reshape(kind.z[cell], (e_size, f_size)), reshape(kind.f[r], (rows, f_size))
                    block = _weighed(reshape(e[r], (rows, e_size)), weight, r, work[rows * e_size :])
                    _product(q, block, inverse.T, ASSIGN, re)
                    _product(z, q.T, f, ADD if cell == previous else ASSIGN, ef)
                    previous = cell

    return couple


@kernel(inline=True)
def _block_row(layout: Layout, s: DenseVector, position: int, column_of: Integers) -> DenseMatrix:
    """The panel from this block's first row on. The last item of `column_of` is the node that it maps."""
    node = layout.node_of[position]
    if column_of[len(column_of) - 1] != node:
        map_columns(layout, node, column_of)
        column_of[len(column_of) - 1] = node
    return panel(layout, s, node)[layout.block_starts[position] - first_row(layout, node) :]


@functools.cache
def reducing(rows: int, e_size: int, f_size: int) -> Any:
    ff, f_row = _tiles(f_size, f_size), _tiles(1, f_size)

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
        column_of: Integers,
        spare: DenseVector,
        start: int,
        stop: int,
    ) -> None:
        """Fill the zeroed `out` and `s` for a range of kept blocks, as far as their own kind goes."""
        where = kind.where
        for i in range(start, stop):
            strip, right = _block_row(layout, s, where.positions[i], column_of), _row(out.rhs[i], f_size)
            block = sized(strip[:, column_of[where.positions[i]] :], (f_size, f_size))
            _set_diagonal(block, damping[i])
            for at in range(where.f_starts[i], where.f_starts[i + 1]):
                r, later = where.f_rows[at], _ahead(where.f_rows, at)
                _fetch(kind.f[later], rows * f_size)
                _fetch(b[later:], 1)
                f = reshape(kind.f[r], (rows, f_size))
                _product(block, _weighed(f, weight, r, spare).T, f, ADD, ff)
                _product(right, _weighed(reshape(b[r], (rows, 1)), weight, r, spare).T, f, ADD, f_row)
            for j in range(f_size):
                out.diagonal[i, j] = block[j, j]
            for at in range(where.f_cell_starts[i], where.f_cell_starts[i + 1]):
                _fetch(kind.z[_ahead(where.f_cells, at)], 2 * e_size * f_size)
                cell = where.f_cells[at]
                p, z = where.cell_e[cell], reshape(kind.z[cell], (e_size, f_size))
                _product(right, _row(h[p], e_size), z, SUBTRACT, f_row)
                for other in range(cell, where.e_cell_starts[p + 1]):
                    block = sized(
                        strip[:, column_of[where.positions[where.cell_f[other]]] :], (f_size, f_size)
                    )
                    _product(block, z.T, reshape(kind.z[other], (e_size, f_size)), SUBTRACT, ff)

    return reduce


@functools.cache
def crossing(rows: int, e_size: int, f_size: int, other_size: int) -> Any:
    tiles = _tiles(f_size, other_size)

    @kernel
    def cross(
        kind: Kind,
        other: Kind,
        weight: Matrix,
        layout: Layout,
        s: DenseVector,
        column_of: Integers,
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
                r, later = where.f_rows[at], _ahead(where.f_rows, at)
                _fetch(kind.f[later], rows * f_size)
                _fetch(other.f[later], rows * other_size)
                position = there.positions[there.row_f[r]] if there.row_f[r] >= 0 else -1
                if position > own:
                    block = sized(strip[:, column_of[position] :], (f_size, other_size))
                    f = _weighed(reshape(kind.f[r], (rows, f_size)), weight, r, spare)
                    _product(block, f.T, reshape(other.f[r], (rows, other_size)), ADD, tiles)
            for at in range(where.f_cell_starts[i], where.f_cell_starts[i + 1]):
                _fetch(kind.z[_ahead(where.f_cells, at)], e_size * f_size)
                p, z = where.cell_e[where.f_cells[at]], reshape(kind.z[where.f_cells[at]], (e_size, f_size))
                for cell in range(there.e_cell_starts[p], there.e_cell_starts[p + 1]):
                    position = there.positions[there.cell_f[cell]]
                    if position > own:
                        block = sized(strip[:, column_of[position] :], (f_size, other_size))
                        _product(block, z.T, reshape(other.z[cell], (e_size, other_size)), SUBTRACT, tiles)

    return cross


@functools.cache
def substituting(e_size: int, f_size: int) -> Any:
    e_row, e_column = _tiles(1, e_size), _tiles(e_size, 1)

    @kernel
    def substitute(
        kind: Kind,
        inverses: DenseStack,
        h: DenseMatrix,
        z: DenseMatrix,
        y: DenseMatrix,
        start: int,
        stop: int,
    ) -> None:
        """h loses Σ Z z, and y = L⁻ᵀh, for a range of eliminated blocks. The last kind leaves the true y."""
        where = kind.where
        for p in range(start, stop):
            left = _row(h[p], e_size)
            for cell in range(where.e_cell_starts[p], where.e_cell_starts[p + 1]):
                _fetch(kind.z[cell + 2 * _AHEAD], e_size * f_size)
                kept = as_column(sized(z[where.cell_f[cell]], (f_size,)))
                _product(left.T, reshape(kind.z[cell], (e_size, f_size)), kept, SUBTRACT, e_column)
            _product(_row(y[p], e_size), left, reshape(inverses[p], (e_size, e_size)), ASSIGN, e_row)

    return substitute


@functools.cache
def forwarding(e_size: int, f_size: int) -> Any:
    e_row, f_row = _tiles(1, e_size), _tiles(1, f_size)

    @kernel
    def forward(
        kind: Kind,
        inverses: DenseStack,
        g: DenseMatrix,
        h: DenseMatrix,
        rhs: DenseMatrix,
        start: int,
        stop: int,
    ) -> None:
        """h = L⁻¹g, and `rhs` loses Zᵀh, for a range of eliminated blocks. Ranges must come in order."""
        where = kind.where
        for p in range(start, stop):
            left = _row(h[p], e_size)
            _product(left, _row(g[p], e_size), reshape(inverses[p], (e_size, e_size)).T, ASSIGN, e_row)
            for cell in range(where.e_cell_starts[p], where.e_cell_starts[p + 1]):
                _fetch(kind.z[cell + 2 * _AHEAD], e_size * f_size)
                z = reshape(kind.z[cell], (e_size, f_size))
                _product(_row(rhs[where.cell_f[cell]], f_size), left, z, SUBTRACT, f_row)

    return forward
