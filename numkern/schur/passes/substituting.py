"""The passes that carry a right-hand side from y to z, and a solution back."""

from numkern._dense.product.tiled import ASSIGN, SUBTRACT
from numkern._simd.flow import span
from numkern._simd.views import DenseMatrix, DenseStack
from numkern.schur.passes.binding import Sizes
from numkern.schur.passes.blocks import AHEAD, Kind, assign, fetch, listed, packed, product, scratch


def substitute(
    sizes: Sizes,
    kind: Kind,
    inverses: DenseStack,
    h: DenseMatrix,
    z: DenseMatrix,
    y: DenseMatrix,
    start: int,
    stop: int,
) -> None:
    """h loses Σ Z z, and y = L⁻ᵀh, for a range of eliminated blocks. The last kind leaves the true y."""
    where, cells, left = kind.where, packed(kind.z, sizes.e, sizes.f), scratch(sizes.e, 1)
    for p in span(start, stop):
        assign(left, own := packed(h, sizes.e, 1)[p])
        for cell in listed(where.e_cell_starts, p):
            fetch(cells[cell + 2 * AHEAD])
            product(left, cells[cell], packed(z, sizes.f, 1)[where.cell_f[cell]], SUBTRACT)
        assign(own, left)
        product(packed(y, 1, sizes.e)[p], left.T, packed(inverses, sizes.e, sizes.e)[p], ASSIGN)


def carry(
    sizes: Sizes,
    kind: Kind,
    inverses: DenseStack,
    g: DenseMatrix,
    h: DenseMatrix,
    rhs: DenseMatrix,
    start: int,
    stop: int,
) -> None:
    """h = L⁻¹g, and `rhs` loses Zᵀh, for a range of eliminated blocks. Ranges must come in order."""
    where, cells = kind.where, packed(kind.z, sizes.e, sizes.f)
    for p in span(start, stop):
        own = packed(h, sizes.e, 1)[p]
        product(own, packed(inverses, sizes.e, sizes.e)[p], packed(g, sizes.e, 1)[p], ASSIGN)
        for cell in listed(where.e_cell_starts, p):
            fetch(cells[cell + 2 * AHEAD])
            product(packed(rhs, 1, sizes.f)[where.cell_f[cell]], own.T, cells[cell], SUBTRACT)
