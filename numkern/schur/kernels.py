"""The three passes of an elimination, compiled for one set of block sizes.

With V = L Lᵀ, each cell holds Z = L⁻¹W and each eliminated block h = L⁻¹g, so that S loses ZᵀZ.
A pass owns whole blocks and visits their members in a fixed order, so threads change no bit.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.batched import GROUP, factor_group, substitute_group
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN, SUBTRACT
from numkern._dense.product.unrolled import FIXED_LIMIT, fixed_product
from numkern._simd.lanes import Shape, full, select
from numkern._simd.memory import load_whole, prefetch_span, store_whole
from numkern._simd.tile import fitted_tiles
from numkern._simd.views import (
    DenseMatrix,
    DenseStack,
    DenseVector,
    View,
    as_column,
    reshape,
    restride,
    sized,
)
from numkern._simd.workspace import carve, room_for
from numkern.schur.structure import Structure

#: A block is singular when its condition number, with the diagonal scaled to one, reaches about this.
SINGULAR = 2.0**46
#: Sums of squares below this have lost digits to underflow.
TINY = 2.0**-960
_AHEAD = 4


class Rows(NamedTuple):
    e: DenseStack
    f: DenseStack
    b: DenseMatrix


class Eliminated(NamedTuple):
    inverse: DenseStack
    h: DenseMatrix
    z: DenseStack
    #: The diagonal of each V.
    diagonal: DenseMatrix


class Passes(NamedTuple):
    eliminate: Any
    reduce: Any
    substitute: Any


@kernel(inline=True)
def _product(c: View, a: View, b: View, mode: int, tiles: tuple[Shape, Shape] | None) -> None:
    if tiles is None:
        multiply_fused(c, a, b, mode)
    else:
        fixed_product(c, a, b, mode, tiles, True)


@kernel(inline=True)
def _row(vector: View, length: int) -> View:
    return reshape(vector, (1, length))


@kernel(inline=True)
def _fetch(block: View) -> None:
    prefetch_span(block, 0, min(block.size, 64) * 8 + 56)


@kernel(inline=True)
def _set_diagonal(block: View, roots: View) -> None:
    for i in range(len(block)):
        for j in range(block.shape[1]):
            block[i, j] = roots[i] * roots[i] if i == j else 0.0


@kernel
def _invert_group(v: DenseMatrix, n: int, inverses: DenseMatrix, work: DenseMatrix) -> int:
    """Put L⁻¹ of each lane's V into `inverses`. Returns the first singular lane, or the group's size."""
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
    store_whole(work[0], select(condition < SINGULAR, 0.0, 1.0))
    lane = 0
    while lane < GROUP.width and work[0, lane] == 0.0:
        lane += 1
    return lane


@kernel(inline=True)
def _eliminate(
    sizes: Any,
    tiles: Any,
    work: DenseVector,
    where: Any,
    given: Any,
    damping: View,
    out: Any,
    start: int,
    stop: int,
) -> int:
    (rows, e_size, f_size), (ee, ef, re, e_row) = sizes, tiles
    v, work = carve(work, e_size * e_size, GROUP.width)
    inverses, work = carve(work, e_size * e_size, GROUP.width)
    spare, work = carve(work, 2 * e_size, GROUP.width)
    sums, g = reshape(work, (e_size, e_size)), _row(work[e_size * e_size :], e_size)
    q = reshape(work[(e_size + 1) * e_size :], (rows, e_size))
    for first in range(start, stop, GROUP.width):
        count = min(GROUP.width, stop - first)
        for lane in range(count):
            p = first + lane
            _set_diagonal(sums, damping[p])
            for j in range(e_size):
                out.h[p, j] = 0.0
            for at in range(where.e_starts[p], where.e_starts[p + 1]):
                r = where.e_rows[at]
                e = reshape(given.e[r], (rows, e_size))
                _fetch(reshape(given.f[r], (rows, f_size)))
                _product(sums, e.T, e, ADD, ee)
                _product(_row(out.h[p], e_size), _row(given.b[r], rows), e, ADD, e_row)
            for j in range(e_size * e_size):
                v[j, lane] = work[j]
            for j in range(e_size):
                out.diagonal[p, j] = sums[j, j]
        singular = _invert_group(v, e_size, inverses, spare)
        if singular < count:
            return first + singular
        for lane in range(count):
            p, previous = first + lane, -1
            inverse = reshape(out.inverse[p], (e_size, e_size))
            lanes = restride(inverses[:, lane], (e_size, e_size), (e_size * v.strides[0], v.strides[0]))
            for i in range(e_size):
                g[0, i] = out.h[p, i]
                for j in range(e_size):
                    inverse[i, j] = lanes[i, j]
            _product(_row(out.h[p], e_size), g, lanes.T, ASSIGN, e_row)
            for at in range(where.e_starts[p], where.e_starts[p + 1]):
                r, cell = where.e_rows[at], where.e_row_cells[at]
                if cell >= 0:
                    z, f = reshape(out.z[cell], (e_size, f_size)), reshape(given.f[r], (rows, f_size))
                    _product(q, reshape(given.e[r], (rows, e_size)), lanes.T, ASSIGN, re)
                    _product(z, q.T, f, ADD if cell == previous else ASSIGN, ef)
                    previous = cell
    return -1


@functools.cache
def passes(rows: int, e_size: int, f_size: int) -> Passes:
    def tiles(m: int, n: int) -> tuple[Shape, Shape] | None:
        return fitted_tiles(m, n) if max(m, n) <= FIXED_LIMIT else None

    ee, ef, ff, re = tiles(e_size, e_size), tiles(e_size, f_size), tiles(f_size, f_size), tiles(rows, e_size)
    e_row, f_row, e_column = tiles(1, e_size), tiles(1, f_size), tiles(e_size, 1)

    @kernel
    def eliminate(
        where: Structure, given: Rows, damping: DenseMatrix, out: Eliminated, start: int, stop: int
    ) -> int:
        """Fill `out` for a range of eliminated blocks. Returns the first singular one, or -1."""
        work = np.zeros(3 * room_for((e_size + 2) * e_size, GROUP.width) + rows * e_size)
        return _eliminate(
            (rows, e_size, f_size), (ee, ef, re, e_row), work, where, given, damping, out, start, stop
        )

    @kernel
    def reduce(
        where: Structure,
        given: Rows,
        damping: DenseMatrix,
        known: Eliminated,
        s: DenseMatrix,
        start: int,
        stop: int,
    ) -> None:
        """Fill block rows of the upper triangle of S, in a zeroed `s` that has two rows more.

        Those take the right-hand side, and the diagonal of S before elimination.
        """
        rhs, diagonal = s[len(s) - 2], s[len(s) - 1]
        for i in range(start, stop):
            strip, right = s[i * f_size :], _row(rhs[i * f_size :], f_size)
            block = sized(strip[:, i * f_size :], (f_size, f_size))
            members = where.f_rows[: where.f_starts[i + 1]]
            _set_diagonal(block, damping[i])
            for at in range(where.f_starts[i], len(members)):
                _fetch(reshape(given.f[members[min(at + 2 * _AHEAD, len(members) - 1)]], (rows, f_size)))
                f = reshape(given.f[members[at]], (rows, f_size))
                _product(block, f.T, f, ADD, ff)
                _product(right, _row(given.b[members[at]], rows), f, ADD, f_row)
            for j in range(f_size):
                diagonal[i * f_size + j] = block[j, j]
            members = where.f_cells[: where.f_cell_starts[i + 1]]
            for at in range(where.f_cell_starts[i], len(members)):
                _fetch(reshape(known.z[members[min(at + _AHEAD, len(members) - 1)]], (2 * e_size, f_size)))
                cell = members[at]
                p, z = where.cell_e[cell], reshape(known.z[cell], (e_size, f_size))
                _product(right, _row(known.h[p], e_size), z, SUBTRACT, f_row)
                for other in range(cell, where.e_cell_starts[p + 1]):
                    block = sized(strip[:, where.cell_f[other] * f_size :], (f_size, f_size))
                    _product(block, z.T, reshape(known.z[other], (e_size, f_size)), SUBTRACT, ff)

    @kernel
    def substitute(
        where: Structure, known: Eliminated, z: DenseMatrix, y: DenseMatrix, start: int, stop: int
    ) -> None:
        """y = L⁻ᵀ (h − Σ Z z) for a range of eliminated blocks. It uses up h."""
        for p in range(start, stop):
            h = _row(known.h[p], e_size)
            for cell in range(where.e_cell_starts[p], where.e_cell_starts[p + 1]):
                kept = as_column(sized(z[where.cell_f[cell]], (f_size,)))
                _product(h.T, reshape(known.z[cell], (e_size, f_size)), kept, SUBTRACT, e_column)
            _product(_row(y[p], e_size), h, reshape(known.inverse[p], (e_size, e_size)), ASSIGN, e_row)

    return Passes(eliminate, reduce, substitute)
