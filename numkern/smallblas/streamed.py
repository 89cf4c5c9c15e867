"""Products of constant size that prefetch the next matrices of their stacks a little at each step.

Tiles jump about in a matrix, so the hardware does not see that a stack is read in order.
"""

from typing import Any

from numkern._compile.decorators import kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._dense.product.unrolled import meet_whole
from numkern._simd.lanes import Shape, full
from numkern._simd.memory import prefetch_span
from numkern._simd.tile import tile_product
from numkern._simd.views import View, sized

#: Longer rows leave room in the registers for too few of them.
_WIDEST = (1 + REGISTERS // 8) * WIDTH


def strip_width(columns: int) -> int:
    """Whole registers that cut the columns into few strips of about equal width."""
    strips = -(-columns // _WIDEST)
    return -(-columns // (strips * WIDTH)) * WIDTH


@kernel(inline=True)
def _fetch(matrix: View, ahead: int, step: int, steps: int) -> None:
    """Ask for one of `steps` shares of the matrix `ahead` bytes on."""
    share = -(-8 * matrix.size // steps)
    prefetch_span(matrix, ahead + step * share, share)


@kernel(inline=True)
def _tile(c: View, a: View, b: View, mode: int, tile: Shape, coming: Any, number: int, count: int) -> None:
    sums, (matrices, aheads) = full(tile, 0.0), coming
    for k in range(len(b)):
        for which in range(3):
            _fetch(matrices[which], aheads[which], number * len(b) + k, count * len(b))
        sums = tile_product(sums, a[:, k:], sized(b[k:], (1, tile.width)), False)
    meet_whole(c, sums, mode)


@kernel(inline=True)
def streamed_strip(
    c: View, a: View, b: View, mode: int, tiles: tuple[Shape, Shape], coming: Any, strip: int, strips: int
) -> None:
    """One of the `strips` of columns, as `fixed_product` would do it.

    `coming` holds the three whole matrices, and the steps to the next ones.
    """
    tile, last = tiles
    whole = (len(c) - last.rows) // tile.rows
    first, count = strip * (whole + 1), strips * (whole + 1)
    for i in range(whole):
        _tile(c[i * tile.rows :], a[i * tile.rows :], b, mode, tile, coming, first + i, count)
    _tile(c[whole * tile.rows :], a[whole * tile.rows :], b, mode, last, coming, first + whole, count)
