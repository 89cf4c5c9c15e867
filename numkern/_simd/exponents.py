"""Exact scaling by powers of two."""

import math

from numkern._compile.decorators import kernel
from numkern._simd.lanes import Lanes, from_bits, larger, to_bits


@kernel(inline=True)
def floor_log2(x: float) -> int:
    """For a positive `x`. Infinity gives 1024, and zero less than any other number."""
    if x < 2.0**-1022:
        return (to_bits(x * 2.0**100) >> 52) - 1123
    return (to_bits(x) >> 52) - 1023


@kernel(inline=True)
def scaled(x: float, exponent: int) -> float:
    """x 2^exponent for an exponent of any size. It is exact or correctly rounded in every libm."""
    if abs(exponent) <= 1022:
        return x * from_bits((1023 + exponent) << 52)
    return math.ldexp(x, max(-4000, min(exponent, 4000)))


@kernel(inline=True)
def binade(x: Lanes) -> tuple[Lanes, Lanes]:
    """The power of two at or below a positive, finite `x`, kept within 2^±1022, and its reciprocal."""
    bits = -larger(-larger(to_bits(x) & (2047 << 52), 1 << 52), -(2045 << 52))
    return from_bits(bits), from_bits((2046 << 52) - bits)
