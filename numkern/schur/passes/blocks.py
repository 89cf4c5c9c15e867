"""What the passes share: products of blocks whose sizes are constants, weights, and prefetching."""

from typing import NamedTuple

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.unrolled import FIXED_LIMIT, fixed_product
from numkern._simd.lanes import Shape
from numkern._simd.memory import prefetch_span
from numkern._simd.tile import fitted_tiles
from numkern._simd.views import (
    DenseIntegers,
    DenseMatrix,
    DenseStack,
    DenseVector,
    Matrix,
    View,
    reshape,
)
from numkern.schur.structure import Structure

#: A block is singular when its condition number, with the diagonal scaled to one, reaches about this.
SINGULAR = 2.0**46
#: Sums of squares below this have lost digits to underflow.
TINY = 2.0**-960
#: How many rows or cells ahead a pass asks for its operands.
AHEAD = 8


class Kind(NamedTuple):
    """One kind of kept block: where it meets the rows, its part of F, and each cell's Z."""

    where: Structure
    f: DenseStack
    z: DenseStack


def whole_registers(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def tiles_for(m: int, n: int, tallest: int = FIXED_LIMIT) -> tuple[Shape, Shape] | None:
    """What `product` needs for an m × n output."""
    if max(m, n) > FIXED_LIMIT:
        return None
    height = min(tallest, fitted_tiles(m, n)[0].rows)
    return Shape(height, n), Shape(m % height or height, n)


@kernel(inline=True)
def product(c: View, a: Matrix, b: View, mode: int, tiles: tuple[Shape, Shape] | None) -> None:
    if tiles is None:
        multiply_fused(c, a, b, mode)
    else:
        fixed_product(c, a, b, mode, tiles, True)


@kernel(inline=True)
def as_row(vector: DenseVector, length: int) -> DenseMatrix:
    return reshape(vector, (1, length))


@kernel(inline=True)
def fetch(first: DenseMatrix, items: int) -> None:
    prefetch_span(first, 0, min(items, 64) * 8 + 56)


@kernel(inline=True)
def ahead(members: DenseIntegers, at: int) -> int:
    return members[min(at + AHEAD, len(members) - 1)]


@kernel(inline=True)
def weighed(block: DenseMatrix, weight: Matrix, r: int, spare: DenseVector) -> DenseMatrix:
    """Row block `r` times its weights: itself, or a copy in `spare`."""
    if len(weight) == 0:
        return block
    copy = reshape(spare, block.shape)
    for i in range(len(block)):
        factor = weight[r, i]
        for j in range(block.shape[1]):
            copy[i, j] = factor * block[i, j]
    return copy
