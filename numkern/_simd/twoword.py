"""Double-double arithmetic (Dekker; Knuth), on lanes or scalars. A number is a pair (high, low)."""

from typing import TypeAlias

from numkern._compile.decorators import kernel
from numkern._simd.lanes import Lanes, fma, sqrt

Pair: TypeAlias = tuple[Lanes, Lanes]


@kernel(inline=True)
def two_sum(a: Lanes, b: Lanes) -> Pair:
    """``a + b`` and its rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@kernel(inline=True)
def add(a: Pair, b: Pair) -> Pair:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + (a[1] + b[1]))


@kernel(inline=True)
def _product(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return high, fma(a[1], b[0], fma(a[0], b[1], fma(a[0], b[0], -high)))


@kernel(inline=True)
def times(a: Pair, b: Pair) -> Pair:
    return two_sum(*_product(a, b))


@kernel(inline=True)
def less_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """``total - a * b``, with the errors left to gather in the low word."""
    product, error = _product(a, b)
    high, lost = two_sum(total[0], -product)
    return high, total[1] + (lost - error)


@kernel(inline=True)
def inverse_root(a: Pair) -> Pair:
    """1 / sqrt(a), by one step of Newton's method."""
    guess = 1.0 / sqrt(a[0]), 0.0
    miss = less_product((1.0, 0.0), times(a, guess), guess)
    return two_sum(guess[0], 0.5 * guess[0] * (miss[0] + miss[1]))
