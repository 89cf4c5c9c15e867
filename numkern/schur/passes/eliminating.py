"""The passes over the blocks of y that find L⁻¹, h and Z."""

import functools
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.batched import GROUP, factor_group, substitute_group
from numkern._dense.cholesky import factor, substitute
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN
from numkern._runtime.inputs import Array
from numkern._simd.lanes import full, select
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.views import (
    DenseIntegers,
    DenseMatrix,
    DenseStack,
    DenseVector,
    Matrix,
    reshape,
)
from numkern._simd.workspace import LINE, carve, padded
from numkern.schur.passes.blocks import AHEAD, TINY, Kind, ahead, as_row, fetch, product, tiles_for, weighed
from numkern.schur.structure import Structure


class Inverted(NamedTuple):
    """For each eliminated block."""

    #: L⁻¹.
    inverse: DenseStack
    h: DenseMatrix
    #: Of V.
    diagonal: DenseMatrix
    #: The trace of V⁻¹, with V's diagonal scaled to one.
    condition: DenseVector


@kernel(inline=True)
def _set_diagonal(block: DenseMatrix, roots: DenseVector) -> None:
    for i in range(len(block)):
        for j in range(block.shape[1]):
            block[i, j] = roots[i] * roots[i] if i == j else 0.0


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
    ee, e_row = tiles_for(e_size, e_size), tiles_for(1, e_size)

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
        sums, g = reshape(work, (e_size, e_size)), as_row(work[e_size * e_size :], e_size)
        spare = work[(e_size + 1) * e_size :]
        for first in range(start, stop, GROUP.width):
            count = min(GROUP.width, stop - first)
            for lane in range(count):
                p = first + lane
                _set_diagonal(sums, damping[p])
                for j in range(e_size):
                    out.h[p, j] = 0.0
                for at in range(where.e_starts[p], where.e_starts[p + 1]):
                    r, later = where.e_rows[at], ahead(where.e_rows, at + AHEAD)
                    fetch(e[later], rows * e_size)
                    fetch(b[later:], 1)
                    block = reshape(e[r], (rows, e_size))
                    product(sums, weighed(block, weight, r, spare).T, block, ADD, ee)
                    product(
                        as_row(out.h[p], e_size),
                        weighed(reshape(b[r], (rows, 1)), weight, r, spare).T,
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
                product(as_row(out.h[p], e_size), g, inverse.T, ASSIGN, e_row)

    return invert


@functools.cache
def coupling(rows: int, e_size: int, f_size: int) -> Any:
    re, ef = tiles_for(rows, e_size), tiles_for(e_size, f_size)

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
                r, cell, later = where.e_rows[at], where.e_row_cells[at], ahead(where.e_rows, at)
                fetch(e[later], rows * e_size)
                fetch(kind.f[later], rows * f_size)
                if cell >= 0:
                    z, f = reshape(kind.z[cell], (e_size, f_size)), reshape(kind.f[r], (rows, f_size))
                    block = weighed(reshape(e[r], (rows, e_size)), weight, r, work[rows * e_size :])
                    product(q, block, inverse.T, ASSIGN, re)
                    product(z, q.T, f, ADD if cell == previous else ASSIGN, ef)
                    previous = cell

    return couple


@kernel
def polish(
    where: Structure,
    e: DenseStack,
    weight: Matrix,
    damping: DenseMatrix,
    known: Inverted,
    blocks: DenseIntegers,
    square: DenseMatrix,
    q: DenseMatrix,
) -> None:
    """Correct L⁻¹ and h by the factor of L⁻¹V L⁻ᵀ, summed from the rows: Cholesky QR, done twice."""
    rows, size = e.shape[1], e.shape[2]
    for at in range(len(blocks)):
        p = blocks[at]
        inverse, plain, scaled = known.inverse[p], q[:rows], q[rows : 2 * rows]
        for i in range(size):
            for j in range(size):
                q[i, j] = damping[p, i] * inverse[j, i]
        multiply_fused(square[:size], q[:size].T, q[:size], ASSIGN)
        for member in range(where.e_starts[p], where.e_starts[p + 1]):
            r = where.e_rows[member]
            multiply_fused(plain, e[r], inverse.T, ASSIGN)
            for i in range(rows):
                for j in range(size):
                    scaled[i, j] = plain[i, j] * (weight[r, i] if len(weight) else 1.0)
            multiply_fused(square[:size], scaled.T, plain, ADD)
        factor(square[:size], square[size], None)
        substitute(square[:size].T, inverse, None)
        substitute(square[:size].T, reshape(known.h[p], (size, 1)), None)
