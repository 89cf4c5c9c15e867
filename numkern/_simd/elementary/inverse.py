"""Angles and lengths from coordinates."""

import math
from typing import Any

from numkern._simd.complexes import Number, is_complex
from numkern._simd.elementary.series import PI, chosen, exact_product, polynomial, quotient, words
from numkern._simd.powers import exponent_of, power_of_two
from numkern._simd.tracing import copysign, fma, larger, select, smaller, sqrt, to_bits, traced
from numkern._simd.twoword import TwoWord, exact_sum

#: The high word ends in zeros, so that small multiples of it are exact.
_EIGHTH_HIGH, _EIGHTH_LOW = words(PI / 4, 2)
_ARCTAN = [(-1) ** k / (2 * k + 1) for k in range(1, 21)]


def _angle(y: TwoWord, x: TwoWord, leftward: Any) -> Any:
    """Of the point (±x, y), whose coordinates are not negative, and the larger of moderate size."""
    steep = y.high > x.high
    small, large = chosen(steep, x, y), chosen(steep, y, x)
    diagonal = small.high > 0.4142 * large.high  # then it is turned back by an eighth
    slope = quotient(chosen(diagonal, small - large, small), chosen(diagonal, small + large, large))
    square = slope.high * slope.high
    rest = fma(slope.high * square, polynomial(square, _ARCTAN), fma(-square, slope.low, slope.low))
    eighths = select(diagonal, 1.0, select(steep, 2.0, 0.0))
    eighths, sign = select(leftward, 4.0 - eighths, eighths), select(steep ^ leftward, -1.0, 1.0)
    leading = exact_sum(eighths * _EIGHTH_HIGH, sign * slope.high)
    return leading.high + fma(sign, rest, fma(eighths, _EIGHTH_LOW, leading.low))


def _octave(a: Any, b: Any) -> Any:
    return smaller(larger(exponent_of(larger(a, b)), -1000.0), 1000.0)


def arctan2(y: Any, x: Any) -> Any:
    infinite = (abs(y) == math.inf) | (abs(x) == math.inf)
    up, across = (select(infinite, select(abs(v) == math.inf, 1.0, 0.0), abs(v)) for v in (y, x))
    scale = power_of_two(-_octave(up, across))
    run = select(up == 0.0, 1.0, across * scale)
    angle = _angle(TwoWord(up * scale, 0.0), TwoWord(run, 0.0), to_bits(x) < 0)
    return select((x != x) | (y != y), math.nan, copysign(angle, y))


def _other_side(x: Any) -> TwoWord:
    """√(1 − x²)"""
    square = 1.0 - exact_product(x, x)
    root = sqrt(square.high)
    return TwoWord(
        root, select(root == 0.0, 0.0, (fma(-root, root, square.high) + square.low) / (2.0 * root))
    )


def arcsin(x: Any) -> Any:
    return copysign(_angle(TwoWord(abs(x), 0.0), _other_side(x), traced(False)), x)


def arccos(x: Any) -> Any:
    return _angle(_other_side(x), TwoWord(abs(x), 0.0), x < 0.0)


def hypot(x: Any, y: Any) -> Any:
    octave = _octave(abs(x), abs(y))
    a, b = (abs(v) * power_of_two(-octave) for v in (x, y))
    large, small = larger(a, b), select(a > b, b, a)
    length = sqrt(fma(large, large, small * small)) * power_of_two(octave)
    return select((a == math.inf) | (b == math.inf), math.inf, length)


def modulus(z: Number) -> Any:
    return hypot(z.real, z.imag) if is_complex(z) else abs(z)
