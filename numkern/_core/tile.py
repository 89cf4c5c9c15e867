"""The register-tile product, under every matrix product in the package."""

from numkern._core.compiler import kernel
from numkern._core.lanes import Lanes, Shape, fma, multiply_add
from numkern._core.memory import load, load_whole
from numkern._core.target import REGISTERS, WIDTH
from numkern._core.views import View

#: One register.
VECTOR = Shape(1, WIDTH)
#: Sums in half the registers hide the adder's latency, and leave room for operands and unfused products.
TILE = Shape(REGISTERS // 4, 2 * WIDTH)
#: For the last columns of a matrix, when one register holds them.
NARROW_TILE = Shape(TILE.rows, WIDTH)
#: The block that transposes in registers.
SQUARE = Shape(WIDTH, WIDTH)


@kernel(inline=True)
def tile_product(sums: Lanes, a: View, b: View, fused: bool) -> Lanes:
    """Add ``a[i, k] * b[k, j]`` to ``sums[i, j]`` for k ascending over the rows of `b`.

    Each lane is one output, so the shape of `sums` changes no bit. `a` has any strides and `b` is dense.
    Either may be float32, and either may end before the tile does. Pass a constant for `fused`.
    """
    shape = sums.shape
    if b.shape[1] >= shape.width:
        for k in range(len(b)):
            x, y = load(a[:, k:], shape.column), load_whole(b[k], shape.row)
            sums = fma(x, y, sums) if fused else multiply_add(x, y, sums)
    else:
        for k in range(len(b)):
            x, y = load(a[:, k:], shape.column), load(b[k], shape.row)
            sums = fma(x, y, sums) if fused else multiply_add(x, y, sums)
    return sums
