"""Products whose sizes are compile-time constants, so that they unroll to straight code."""

from numkern._compile.decorators import Constant, kernel
from numkern._dense.product.tiled import ADD, ASSIGN
from numkern._simd.lanes import Lanes, Shape, full
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.tile import tile_product
from numkern._simd.views import View

#: The largest size of a fixed product, on every CPU.
FIXED_LIMIT = 32


@kernel(inline=True)
def meet_whole(c: View, sums: Lanes, mode: int) -> None:
    """Assign, add or subtract a tile that fits `c` exactly."""
    if mode != ASSIGN:
        old = load_whole(c, sums.shape)
        sums = old + sums if mode == ADD else old - sums
    store_whole(c, sums)


@kernel(inline=True)
def fixed_product(c: View, a: View, b: View, mode: int, tiles: tuple[Shape, Shape], fused: Constant) -> None:
    """The product on views of constant size, with the `fitted_tiles` of `c`."""
    tile, last = tiles
    edge = len(c) - last.rows
    for i in range(0, edge, tile.rows):
        meet_whole(c[i:], tile_product(full(tile, 0.0), a[i:], b, fused), mode)
    meet_whole(c[edge:], tile_product(full(last, 0.0), a[edge:], b, fused), mode)
