"""The passes that read a symmetric matrix in the layout of S: S itself, or the entries of its inverse."""

from dataclasses import replace
from typing import Any

import numpy as np

from numkern._dense.product.tiled import ADD
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern._simd.flow import span
from numkern._simd.grids import Grid
from numkern._simd.tracing import select, smaller
from numkern._simd.views import DenseIntegers, DenseStack, DenseVector
from numkern.schur.layout import Layout
from numkern.schur.passes.binding import Bound, Sizes
from numkern.schur.passes.blocks import Kind, assign, block_at, listed, packed, product, scratch


def _either_way(sizes: Sizes, layout: Layout, values: Grid, i: Any, j: Any) -> Grid:
    """Block (i, j), of which the transpose may be what is stored."""
    stored = block_at(layout, values, smaller(i, j), select(i < j, j, i), (sizes.f, sizes.other))
    return replace(stored, strides=[select(i <= j, *pair) for pair in (stored.strides, stored.strides[::-1])])


def _copy_blocks(
    sizes: Sizes,
    layout: Layout,
    values: DenseVector,
    i: DenseIntegers,
    j: DenseIntegers,
    out: DenseStack,
    start: int,
    stop: int,
) -> None:
    for n in span(start, stop):
        assign(packed(out, sizes.f, sizes.other)[n], _either_way(sizes, layout, values, i[n], j[n]))


def mirrored(squares: Array) -> Array:
    """With the upper triangles in the lower ones too."""
    return np.where(np.tri(squares.shape[-1], dtype=bool), squares.swapaxes(-1, -2), squares)


def blocks_at(
    layout: Layout, values: Array, i: Array, j: Array, shape: tuple[int, int], threads: int | None
) -> Array:
    """Copies of the blocks (i, j), which all have this shape."""
    out = np.empty((len(i), *shape))
    spread(
        Bound(_copy_blocks, Sizes(f=shape[0], other=shape[1]), layout, values, i, j, out),
        len(out),
        2 * out.size,
        threads,
    )
    if shape[0] == shape[1]:
        out[i == j] = mirrored(out[i == j])
    return out


def add_inherited(
    sizes: Sizes,
    layout: Layout,
    inverse: DenseVector,
    left: Kind,
    right: Kind,
    blocks: DenseIntegers,
    out: DenseStack,
    start: int,
    stop: int,
) -> None:
    """Add Σ Zᵢ (S⁻¹)ᵢⱼ Zⱼᵀ over the cells of two kinds, for a range of the chosen eliminated blocks."""
    here, there, sums = left.where, right.where, scratch(sizes.e, sizes.other)
    block = scratch(sizes.f, sizes.other)
    for n in span(start, stop):
        for cell in listed(there.e_cell_starts, blocks[n]):
            assign(sums, 0.0)
            for other in listed(here.e_cell_starts, blocks[n]):
                i, j = here.positions[here.cell_f[other]], there.positions[there.cell_f[cell]]
                assign(block, _either_way(sizes, layout, inverse, i, j))
                product(sums, packed(left.z, sizes.e, sizes.f)[other], block, ADD)
            product(
                packed(out, sizes.e, sizes.e)[n], sums, packed(right.z, sizes.e, sizes.other)[cell].T, ADD
            )
