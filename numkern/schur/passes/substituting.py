"""The passes that carry a right-hand side from y to z, and a solution back."""

import functools
from typing import Any

from numkern._compile.decorators import kernel
from numkern._dense.product.tiled import ASSIGN, SUBTRACT
from numkern._simd.views import (
    DenseMatrix,
    DenseStack,
    as_column,
    reshape,
    sized,
)
from numkern.schur.passes.blocks import AHEAD, Kind, as_row, fetch, product, tiles_for


@functools.cache
def substituting(e_size: int, f_size: int) -> Any:
    e_row, e_column = tiles_for(1, e_size), tiles_for(e_size, 1)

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
            left = as_row(h[p], e_size)
            for cell in range(where.e_cell_starts[p], where.e_cell_starts[p + 1]):
                fetch(kind.z[cell + 2 * AHEAD], e_size * f_size)
                kept = as_column(sized(z[where.cell_f[cell]], (f_size,)))
                product(left.T, reshape(kind.z[cell], (e_size, f_size)), kept, SUBTRACT, e_column)
            product(as_row(y[p], e_size), left, reshape(inverses[p], (e_size, e_size)), ASSIGN, e_row)

    return substitute


@functools.cache
def forwarding(e_size: int, f_size: int) -> Any:
    e_row, f_row = tiles_for(1, e_size), tiles_for(1, f_size)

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
            left = as_row(h[p], e_size)
            product(left, as_row(g[p], e_size), reshape(inverses[p], (e_size, e_size)).T, ASSIGN, e_row)
            for cell in range(where.e_cell_starts[p], where.e_cell_starts[p + 1]):
                fetch(kind.z[cell + 2 * AHEAD], e_size * f_size)
                z = reshape(kind.z[cell], (e_size, f_size))
                product(as_row(rhs[where.cell_f[cell]], f_size), left, z, SUBTRACT, f_row)

    return forward
