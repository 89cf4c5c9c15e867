"""The matrix product at every size. Each output adds its terms in ascending k, however it is blocked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._compile.decorators import Constant, by_type, kernel
from numkern._dense.product.blocked import blocked_product
from numkern._dense.product.gemv import ONE_ROW, flat_product, suits_flat
from numkern._dense.product.tiled import sweep
from numkern._runtime.threads import is_brief, spread
from numkern._simd.copying import copy
from numkern._simd.tile import TILE
from numkern._simd.views import Matrix, dense, is_dense, scratch

#: Rough nanoseconds for one multiplication and addition.
TERM_COST = 0.02

#: The items of b that are multiplied where they lie, and the sides of one that is turned on the stack.
FITS_UNPACKED, _SMALL = 104 * 104, 56
#: Threads share one matrix in multiples of this many rows or columns.
_GRAIN = 2 * TILE.width


@kernel(inline=True)
def oriented(c: Matrix, a: Matrix, b: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The product or its transpose, which has the same bits, so that lanes run along the output's memory."""
    if len(c) > 1 and (c.shape[1] == 1 or (is_dense(c.T) and not is_dense(c))):
        return c.T, b.T, a.T
    return c, a, b


@kernel(inline=True)
def _multiply(c: Matrix, a: Matrix, b: Matrix, mode: int, fused: Constant) -> None:
    """The product of any size and layout. `c` overlaps neither operand."""
    if c.size == 0:
        return
    c, a, b = oriented(c, a, b)
    if len(c) == 1 and suits_flat(b):
        flat_product(c, a, b, mode, ONE_ROW, fused)
    elif len(b) == 0 or (is_dense(b) and b.size <= FITS_UNPACKED):
        sweep(c, a, dense(b), mode, fused)
    elif max(b.shape) <= _SMALL:
        turned = scratch(_SMALL, _SMALL, np.float64)[: len(b), : b.shape[1]]
        copy(turned, b)
        sweep(c, a, turned, mode, fused)
    else:
        blocked_product(c, a, b, mode, False, fused)


@kernel
def multiply_fused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, True)


@kernel
def multiply_unfused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, False)


def spread_product(
    multiply: Callable[..., None], c: Any, a: Any, b: Any, mode: int, nanoseconds: float, threads: int | None
) -> None:
    """Give each thread a part of the output's longer side. Each part packs the other operand again."""

    def rows(i: int, j: int) -> None:
        multiply(c[..., i:j, :], a[..., i:j, :], b, mode)

    def columns(i: int, j: int) -> None:
        multiply(c[..., i:j], a, b[..., i:j], mode)

    m, n = c.shape[-2:]
    spread(rows if m >= n else columns, max(m, n), nanoseconds, threads, _GRAIN, even=True)


def shared_product(c: Any, a: Any, b: Any, mode: int, threads: int | None) -> None:
    """`multiply_fused` on several threads. Compiled code runs it on one, so a driver can serve both."""
    # Its operands are usually fresh in this core's cache, so another thread takes longer to repay.
    if is_brief(threads, nanoseconds := TERM_COST / 2 * c.size * len(b)):
        return multiply_fused(c, a, b, mode)
    spread_product(multiply_fused, c, a, b, mode, nanoseconds, threads)


by_type(
    lambda c, a, b, mode, threads: lambda c, a, b, mode, threads: multiply_fused(c, a, b, mode),
    shared_product,
)
