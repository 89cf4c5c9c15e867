"""Powers of two for traced code. Exponents are whole doubles, since few CPUs convert integers in lanes."""

from typing import Any

from numkern._simd.complexes import Number
from numkern._simd.tracing import Traced, floor, from_bits, larger, select, smaller, to_bits

#: Added to a small whole number, it leaves that number's biased exponent in the lowest bits.
_BIASED = 2.0**52 + 1023


def exponent_of(x: Traced) -> Traced:
    """The exponent field of `x`: −1023 for zero and subnormals, and 1024 for infinity and NaN."""
    return from_bits((to_bits(x) >> 52) & 2047 | (1075 << 52)) - _BIASED


def exact_exponent_of(x: Traced) -> Traced:
    """⌊log₂|x|⌋, for subnormals too. Zero gives less than any other number."""
    tiny = abs(x) < 2.0**-1022
    return exponent_of(x * select(tiny, 2.0**100, 1.0)) - select(tiny, 100.0, 0.0)


def power_of_two(exponent: Traced) -> Traced:
    """For exponents from −1022 to 1023."""
    return from_bits(to_bits(exponent + _BIASED) << 52)


def times_power_of_two(x: Number, exponent: Any) -> Number:
    """For an exponent of any size."""
    rest = larger(smaller(exponent, 3000.0), -3000.0)
    third = floor(rest * (1 / 3))
    return x * power_of_two(third) * power_of_two(third) * power_of_two(rest - 2.0 * third)
