"""Products whose output has a constant size, so that its tiles fit exactly."""

from collections.abc import Callable
from typing import Any

from numkern._dense.product.tiled import finish
from numkern._simd.flow import first_of, span
from numkern._simd.grids import Grid
from numkern._simd.lanes import Shape
from numkern._simd.sums import Sums
from numkern._simd.tile import fitted_tiles
from numkern._simd.tracing import traced

#: The largest size of a fixed product, on every CPU.
FIXED_LIMIT = 32


def fixed_product(
    c: Grid, a: Grid, b: Grid, mode: Any, fused: bool, meanwhile: Callable[[Any, int], None] | None = None
) -> None:
    """Assign, add or subtract. ``meanwhile(number, count)`` is traced before each tile of whole rows."""
    tile, last = fitted_tiles(*c.shape)
    whole = (c.shape[0] - last.rows) // tile.rows

    def rows(number: Any, shape: Shape) -> None:
        if meanwhile:
            meanwhile(number, whole + 1)
        sums = Sums(shape)
        sums.add_products(a[number * tile.rows :][: shape.rows], b[:, : shape.width], fused)
        finish(c[number * tile.rows :], sums, mode, checked=False)

    for number in span(traced(whole) if whole > 1 else whole):
        rows(number, tile)
    rows(whole, last)


def product_in_any_layout(c: Grid, a: Grid, b: Grid, mode: Any) -> None:
    """An unfused `fixed_product` that finds out when it runs whether rows are dense."""
    dense = c.shape[1] > 1 and not (c.is_known_dense and b.is_known_dense) and b.is_dense & c.is_dense
    first_of(
        (dense, lambda: fixed_product(c.dense(), a, b.dense(), mode, False)),
        (True, lambda: fixed_product(c, a, b, mode, False)),
    )
