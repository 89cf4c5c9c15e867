"""Constants, polynomials and the few two-word steps that the elementary functions share."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from numkern._simd.tracing import fma, select
from numkern._simd.twoword import TwoWord

#: Enough to reduce the largest angle.
_BITS = 1400


def _inverse_tangent(n: int, sign: int) -> Fraction:
    """arctan(1 / n) for a `sign` of −1, and artanh(1 / n) for +1."""
    total, power, k = 0, (1 << _BITS) // n, 0
    while power:
        total, power, k = total + sign**k * (power // (2 * k + 1)), power // (n * n), k + 1
    return Fraction(total, 1 << _BITS)


PI = 16 * _inverse_tangent(5, -1) - 4 * _inverse_tangent(239, -1)  # Machin's formula
LN2 = 2 * _inverse_tangent(3, 1)


def words(number: Fraction, count: int) -> list[float]:
    """Doubles of falling size that add up to `number`."""
    return [float(number), *words(number - Fraction(float(number)), count - 1)] if count else []


def polynomial(x: Any, coefficients: Iterable[float]) -> Any:
    """From the constant term up."""
    *lower, total = coefficients
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)  # type: ignore[assignment]
    return total


def exact_product(a: Any, b: Any) -> TwoWord:
    high = a * b
    return TwoWord(high, fma(a, b, -high))


def ordered_sum(large: Any, small: Any) -> TwoWord:
    """Exact, if the first has at least the exponent of the second."""
    high = large + small
    return TwoWord(high, (large - high) + small)


def quotient(a: TwoWord, b: TwoWord) -> TwoWord:
    inverse = 1.0 / b.high
    high = a.high * inverse
    return TwoWord(high, (fma(-high, b.high, a.high) + fma(-high, b.low, a.low)) * inverse)


def chosen(condition: Any, a: TwoWord, b: TwoWord) -> TwoWord:
    return TwoWord(select(condition, a.high, b.high), select(condition, a.low, b.low))
