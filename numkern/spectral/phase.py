"""Phases in turns: exact reduction, and their cosine and sine without libm."""

import math
from fractions import Fraction

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.lanes import Lanes, fma, full, round_even, select
from numkern._simd.numbers import Complex
from numkern._simd.twoword import exact_sum

_TAU = Fraction("6.283185307179586476925286766559005768394338798750")
_TAU_HIGH = float(_TAU)
_TAU_LOW = float(_TAU - Fraction(_TAU_HIGH))

# Taylor coefficients in the square of the phase, highest first. Within an eighth of a turn, the terms
# left out are below 2⁻⁵⁸.
_TAYLOR = [float((-1) ** (n // 2) * _TAU**n / math.factorial(n)) for n in range(18)]
_COSINE = np.array(_TAYLOR[::2][::-1])
_SINE = np.array([_TAU_LOW, *_TAYLOR[3::2]][::-1])


@kernel(inline=True)
def wrap(x: Lanes) -> Lanes:
    """The fraction of a turn in [-½, ½]. Exact."""
    return x - round_even(x)


@kernel(inline=True)
def turns(high: Lanes, low: Lanes, t: Lanes) -> Lanes:
    """The phase ``(high + low) * t`` in [-½, ½], from the product and its rounding error."""
    product = high * t
    return wrap(wrap(product) + wrap(fma(low, t, fma(high, t, -product))))


@kernel(inline=True)
def fine_turns(high: float, low: float, lowest: float, t: Lanes) -> tuple[Lanes, Lanes]:
    """A phase within ±1½ in two words, for a frequency in three. ``low * t`` is at most half a turn."""
    product = high * t
    major = exact_sum(wrap(product), wrap(fma(high, t, -product)))
    if low == 0.0:
        return major.high, major.low
    minor = low * t
    phase = exact_sum(major.high, minor)
    return phase.high, (major.low + phase.low) + fma(lowest, t, fma(low, t, -minor))


@kernel(inline=True)
def rotor(phase: Lanes) -> Complex:
    """exp(2πi phase) for a phase in [-½, ½] turns, with each part within 2⁻⁵²."""
    quarters = round_even(4.0 * phase)
    x = fma(quarters, -0.25, phase)
    square = x * x
    cos, sin = full(x.shape, _COSINE[0]), full(x.shape, _SINE[0])
    for n in range(1, len(_COSINE)):
        cos, sin = fma(cos, square, _COSINE[n]), fma(sin, square, _SINE[n])
    sin = fma(x, _TAU_HIGH, x * sin)
    # Turn by the quarters taken out. One term of each sum is zero, so this is exact.
    along = 1.0 - abs(quarters)
    across = select(along == 0.0, quarters, 0.0)
    return Complex(fma(cos, along, 0.0 - sin * across), fma(sin, along, cos * across))
