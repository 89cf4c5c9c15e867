"""The register-tile product, under every matrix product whose rows fill a register."""

from numkern._compile.decorators import Constant, kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.lanes import Lanes, Shape, add_product
from numkern._simd.memory import load, load_whole, prefetch
from numkern._simd.views import View

#: One register.
VECTOR = Shape(1, WIDTH)
#: Sums in half the registers hide the adder's latency, and leave room for operands and unfused products.
TILE = Shape(REGISTERS // 4, 2 * WIDTH)
#: Sixteen registers need more sums than that, where the rows need not divide a block.
TALL_TILE = Shape(max(6, TILE.rows), TILE.width)
#: For the last columns of a matrix, when one register holds them.
NARROW_TILE = Shape(TALL_TILE.rows, WIDTH)
#: For its last rows, and for their last columns.
FLAT_TILE, SMALL_TILE = Shape(2, 4 * WIDTH), Shape(4, WIDTH)
#: The block that transposes in registers.
SQUARE = Shape(WIDTH, WIDTH)
_BYTES_AHEAD = 2048


def fitted_tiles(rows: int, columns: int) -> tuple[Shape, Shape]:
    """A tile of whole rows for an output of known size, and the one for its last rows."""
    per_row = len(Shape(1, columns).registers)
    most = max(1, min(12, (REGISTERS - 3 - per_row) // per_row))
    height = -(-rows // -(-rows // most))
    return Shape(height, columns), Shape(rows % height or height, columns)


@kernel(inline=True)
def tile_product(sums: Lanes, a: View, b: View, fused: Constant) -> Lanes:
    """Add ``a[i, k] * b[k, j]`` to ``sums[i, j]`` for k ascending over the rows of `b`.

    Each lane is one output, so the shape of `sums` changes no bit. `a` has any strides, and `b` is
    best dense. Either may be float32, and either may end before the tile does.
    """
    shape = sums.shape
    if b.shape[1] >= shape.width:
        for k in range(len(b)):
            sums = add_product(load(a[:, k:], shape.column), load_whole(b[k], shape.row), sums, fused)
    else:
        for k in range(len(b)):
            prefetch(b[k], _BYTES_AHEAD)
            sums = add_product(load(a[:, k:], shape.column), load(b[k], shape.row), sums, fused)
    return sums
