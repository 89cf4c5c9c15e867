"""Exponentials, logarithms and powers."""

import math
from fractions import Fraction
from typing import Any

from numkern._simd.elementary.series import LN2, exact_product, ordered_sum, polynomial, quotient, words
from numkern._simd.flow import Variable, when
from numkern._simd.powers import exponent_of, power_of_two
from numkern._simd.tracing import (
    any_lane,
    copysign,
    floor,
    fma,
    from_bits,
    larger,
    round_even,
    select,
    smaller,
    to_bits,
)
from numkern._simd.twoword import TwoWord, exact_sum

_LN2_HIGH, _LN2_LOW = words(LN2, 2)
_EXP = [1 / math.factorial(k) for k in range(14)]
#: Of 2 artanh(s) / s, in powers of s².
_ARTANH = [2 / (2 * k + 1) for k in range(13)]
#: The bits of 1, and of √½.
_ONE, _ROOT_HALF = 1023 << 52, 0x3FE6A09E667F3BCD


def _clamped(x: Any, lowest: float = -750.0) -> Any:
    """Past these the result is zero or infinite. NaN stays."""
    return smaller(710.0, larger(lowest, x))


def _in_octaves(x: Any) -> tuple[Any, Any]:
    """k, and exactly what is left of `x` without k times the high word of ln 2."""
    k = round_even(x * float(1 / LN2))
    return k, fma(k, -_LN2_HIGH, x)


def _times_octaves(x: Any, k: Any) -> Any:
    half = floor(0.5 * k)
    return x * power_of_two(half) * power_of_two(k - half)


def _tail(r: Any, low: Any) -> Any:
    """exp(r + low) − 1 − r"""
    curve = r * r * polynomial(r, _EXP[2:])
    return curve + fma(low, r + curve, low)


def exp(x: Any) -> Any:
    k, r = _in_octaves(_clamped(x))
    return _times_octaves(polynomial(fma(k, -_LN2_LOW, r), _EXP), k)


def _expm1(x: Any) -> tuple[TwoWord, Any]:
    """Two words, and a factor that is 1 unless they would overflow."""
    k, r = _in_octaves(x)
    scale = power_of_two(smaller(k, 1000.0))
    leading = exact_sum(scale - 1.0, scale * r)
    total = exact_sum(leading.high, fma(scale, _tail(r, k * -_LN2_LOW), leading.low))
    return total, power_of_two(larger(k - 1000.0, 0.0))


def expm1(x: Any) -> Any:
    total, factor = _expm1(_clamped(x, -60.0))
    return copysign(total.high * factor, x)


def tanh(x: Any) -> Any:
    grown = _expm1(2.0 * smaller(20.0, abs(x)))[0]
    ratio = quotient(grown, grown + 2.0)
    return select(abs(x) < 2.0**-30, x, copysign(ratio.high + ratio.low, x))


def _split(x: Any) -> tuple[Any, Any]:
    """e and f with x = 2^e (1 + f), and 1 + f between √½ and √2."""
    tiny = x < 2.0**-1022
    bits = to_bits(x * select(tiny, 2.0**64, 1.0)) + (_ONE - _ROOT_HALF)
    fraction = from_bits((bits & ((1 << 52) - 1)) + _ROOT_HALF) - 1.0
    return exponent_of(from_bits(bits)) - select(tiny, 64.0, 0.0), fraction


def _or_special(x: Any, logarithm: Any) -> Any:
    result, ordinary = Variable(logarithm), (x > 0.0) & (x < math.inf)
    with when(any_lane(~ordinary), likely=False):
        result.value = select(ordinary, logarithm, select(x == 0.0, -math.inf, select(x < 0.0, math.nan, x)))
    return result.value


def _log(x: Any, addition: Any = None) -> Any:
    e, f = _split(x)
    s = f / (2.0 + f)
    small = e * _LN2_LOW if addition is None else fma(e, _LN2_LOW, addition)
    curve = fma(s * s, polynomial(s * s, _ARTANH[1:11]), -f)
    return _or_special(x, fma(e, _LN2_HIGH, f + fma(s, curve, small)))


def log(x: Any) -> Any:
    return _log(x)


def log1p(x: Any) -> Any:
    total = exact_sum(1.0, x)
    return select(x == 0.0, x, _log(total.high, total.low / total.high))


def _log_in_two_words(x: Any) -> TwoWord:
    e, f = _split(x)
    s = quotient(TwoWord(f, 0.0), ordered_sum(2.0, f))
    square = s * s
    series = TwoWord(*words(Fraction(2, 3), 2)) + square.high * polynomial(square.high, _ARTANH[2:])
    fraction = TwoWord(2.0 * s.high, 2.0 * s.low) + square * s * series
    total = exact_product(e, _LN2_HIGH) + e * _LN2_LOW + fraction
    return TwoWord(_or_special(x, total.high), total.low)


def power(x: Any, y: Any) -> Any:
    logarithm = _log_in_two_words(abs(x))
    product = exact_product(y, logarithm.high)
    low = select(abs(product.high) < 750.0, fma(y, logarithm.low, product.low), 0.0)
    k, r = _in_octaves(_clamped(product.high))
    leading = ordered_sum(1.0, r)
    size = _times_octaves(leading.high + (leading.low + _tail(r, fma(k, -_LN2_LOW, low))), k)
    whole = floor(y) == y
    size = select((y == 0.0) | (x == 1.0) | ((x == -1.0) & whole), 1.0, size)
    signed = select(whole & (2.0 * floor(0.5 * y) != y), copysign(size, x), size)
    return select((x < 0.0) & (x > -math.inf) & ~whole, math.nan, signed)
