"""The shapes of register tiles, for the CPU at hand."""

from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.lanes import Shape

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


def fitted_tiles(rows: int, columns: int) -> tuple[Shape, Shape]:
    """A tile of whole rows for an output of known size, and the one for its last rows."""
    per_row = len(Shape(1, columns).registers)
    most = max(1, min(12, (REGISTERS - 3 - per_row) // per_row))
    height = -(-rows // -(-rows // most))
    return Shape(height, columns), Shape(rows % height or height, columns)
