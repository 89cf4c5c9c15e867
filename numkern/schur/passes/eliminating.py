"""The passes over the blocks of y that find L⁻¹, h and Z."""

import functools
import math
from typing import Any, NamedTuple

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.cholesky import factor, factor_upper, substitute
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN
from numkern._dense.triangular import forward
from numkern._simd.flow import Variable, first_of, panels, span, when
from numkern._simd.grids import Grid
from numkern._simd.tracing import select
from numkern._simd.views import DenseIntegers, DenseMatrix, DenseStack, DenseVector, Matrix, reshape
from numkern.schur.passes.binding import Sizes
from numkern.schur.passes.blocks import (
    AHEAD,
    TINY,
    Kind,
    ahead,
    assign,
    extent,
    fetch,
    listed,
    packed,
    product,
    scratch,
    weighed,
)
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


#: The eliminated blocks that are inverted at once, one in each lane.
GROUP = WIDTH


def _in_lanes(matrices: Grid) -> Grid:
    """Square matrices along the last axis, as one whose entries have lanes."""
    return Grid(matrices.stored(width=GROUP).storage, [extent(matrices.shape[0])] * 2, matrices.strides[:2])


def _invert_lanes(v: Grid, inverse: Grid, diagonal: Grid) -> Any:
    """Put L⁻¹ into `inverse`, from the lower triangle of V. Returns the condition, or NaN."""
    size, condition = v.shape[0], Variable(0.0, v.like)
    for i in span(size):
        diagonal[i] = v[i, i]
        for j in span(size):
            inverse[i, j] = select(i == j, 1.0, 0.0)
    factor_upper(v.T, lambda i: 0.0)
    forward(v, inverse, lambda i: 1.0 / v[i, i])
    for i in span(size):
        condition.value = select(diagonal[i] >= TINY, condition.value, math.nan)
        for j in span(i + 1):
            condition.value = condition.value + inverse[i, j] * diagonal[j] * inverse[i, j]
    return condition.value


def invert(
    sizes: Sizes,
    where: Structure,
    e: DenseStack,
    b: DenseMatrix,
    weight: Matrix,
    damping: DenseMatrix,
    out: Inverted,
    start: int,
    stop: int,
) -> None:
    """Fill `out` for a range of eliminated blocks."""
    n, e, b = sizes.e, packed(e, sizes.rows, sizes.e), packed(b, sizes.rows, 1)
    v, inverses, diagonals = scratch(n, n, GROUP), scratch(n, n, GROUP), scratch(n, GROUP)
    sums, g, rights, conditions = scratch(n, n), scratch(1, n), scratch(GROUP, 1, n), scratch(1, GROUP)
    assign(Grid(v.storage, (n * n, GROUP), v.strides[1:]), 0.0)
    for first, end in panels(stop - start, GROUP):
        for lane in span(end - first):
            p = start + first + lane
            assign(sums, 0.0)
            assign(g, 0.0)
            for j in span(extent(n)):
                sums[j, j] = damping[p, j] * damping[p, j]
            for at in listed(where.e_starts, p):
                r, later = where.e_rows[at], ahead(where.e_rows, at, 2 * AHEAD)
                fetch(e[later])
                fetch(b[later])
                product(sums, weighed(sizes, e[r], weight, r).T, e[r], ADD)
                product(g, weighed(sizes, b[r], weight, r).T, e[r], ADD)
            assign(v[:, :, lane], sums)
            assign(rights[lane], g)
            assign(packed(out.diagonal, 1, n)[p], sums.diagonal().row)
        diagonal = diagonals[:, 0].stored(width=GROUP)
        conditions.stored(width=GROUP)[0, 0] = _invert_lanes(_in_lanes(v), _in_lanes(inverses), diagonal)
        for lane in span(end - first):
            p = start + first + lane
            out.condition[p] = conditions[0, lane]
            assign(packed(out.inverse, n, n)[p], inverses[:, :, lane])
            product(packed(out.h, n, 1)[p], inverses[:, :, lane], rights[lane].T, ASSIGN)


def couple(
    sizes: Sizes, kind: Kind, e: DenseStack, weight: Matrix, inverses: DenseStack, start: int, stop: int
) -> None:
    """Fill Z for the cells of a range of eliminated blocks."""
    where, e, f = kind.where, packed(e, sizes.rows, sizes.e), packed(kind.f, sizes.rows, sizes.f)
    q, turned, previous = scratch(sizes.rows, sizes.e), scratch(sizes.e, sizes.e), Variable(-1)
    for p in span(start, stop):
        assign(turned, packed(inverses, sizes.e, sizes.e)[p].T)
        for at in listed(where.e_starts, p):
            r, cell, later = where.e_rows[at], where.e_row_cells[at], ahead(where.e_rows, at)
            fetch(e[later])
            fetch(f[later])
            with when(cell >= 0):
                product(q, weighed(sizes, e[r], weight, r), turned, ASSIGN)
                meet = functools.partial(product, packed(kind.z, sizes.e, sizes.f)[cell], q.T, f[r])
                first_of(
                    (cell == previous.value, functools.partial(meet, ADD)),
                    (True, functools.partial(meet, ASSIGN)),
                )
                previous.value = cell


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
