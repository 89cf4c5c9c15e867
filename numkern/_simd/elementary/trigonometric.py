"""Sines, cosines and tangents of angles of any size."""

import math
from typing import Any

from numkern._simd.elementary.series import (
    PI,
    chosen,
    exact_product,
    ordered_sum,
    polynomial,
    quotient,
    words,
)
from numkern._simd.grids import Grid, vector_of
from numkern._simd.tiers import redo_unless
from numkern._simd.tracing import fma, round_even, select, to_integer
from numkern._simd.twoword import TwoWord, exact_sum

_QUARTER_TURN = words(PI / 2, 3)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(2, 9)]
#: Up to here three words of π/2 leave 59 bits of the smallest remainder (Cody and Waite).
_MODERATE = 2.0**40
_DIGIT_BITS, _DIGITS = 53, 23


def _reduce_huge(angle: Grid, reduced: Grid) -> None:
    """Multiply by the digits of 2/π, and drop whole turns from each exact product (Payne and Hanek)."""
    x, sums = angle[0], [0.0, 0.0, 0.0]
    for place in range(1, _DIGITS + 1):
        x = x * 2.0**-_DIGIT_BITS
        product = exact_product(x, float(math.floor(2 / PI * 2 ** (_DIGIT_BITS * place)) % 2**_DIGIT_BITS))
        for word in product.high, product.low:
            first = exact_sum(sums[0], fma(round_even(0.25 * word), -4.0, word))
            second = exact_sum(sums[1], first.low)
            sums = [first.high, second.high, sums[2] + second.low]
    quarters = round_even(sums[0])
    rest = (exact_sum(sums[0] - quarters, sums[1]) + sums[2]) * TwoWord(*_QUARTER_TURN[:2])
    reduced[0], reduced[1], reduced[2] = quarters, rest.high, rest.low


def _sine_and_cosine(x: Any) -> tuple[Any, TwoWord, TwoWord]:
    """The quarter turns in `x`, and both functions of the rest. Their low words are not small."""
    quarters = round_even(x * float(2 / PI))
    middle = exact_product(quarters, -_QUARTER_TURN[1])
    rest = exact_sum(fma(quarters, -_QUARTER_TURN[0], x), middle.high)
    reduced = vector_of(quarters, rest.high, rest.low + fma(quarters, -_QUARTER_TURN[2], middle.low))
    redo_unless(~((abs(x) > _MODERATE) & (abs(x) < math.inf)), _reduce_huge, [vector_of(x)], [reduced])
    r, low = reduced[1], reduced[2]
    square, half = r * r, -0.5 * r
    leading = fma(half, r, 1.0)
    sine = TwoWord(r, fma(r * square, polynomial(square, _SINE), low * leading))
    small = fma(-r, low, fma(half, r, 1.0 - leading))
    cosine = TwoWord(leading, fma(square * square, polynomial(square, _COSINE), small))
    return to_integer(reduced[0]), sine, cosine


def _in_quadrant(quarters: Any, sine: TwoWord, cosine: TwoWord) -> Any:
    value = select((quarters & 1) != 0, cosine.high + cosine.low, sine.high + sine.low)
    return select((quarters & 2) != 0, -value, value)


def sin(x: Any) -> Any:
    return select(x == 0.0, x, _in_quadrant(*_sine_and_cosine(x)))


def cos(x: Any) -> Any:
    quarters, sine, cosine = _sine_and_cosine(x)
    return _in_quadrant(quarters + 1, sine, cosine)


def tan(x: Any) -> Any:
    quarters, *loose = _sine_and_cosine(x)
    (sine, cosine), odd = (ordered_sum(part.high, part.low) for part in loose), (quarters & 1) != 0
    ratio = quotient(chosen(odd, -cosine, sine), chosen(odd, sine, cosine))
    return select(x == 0.0, x, ratio.high + ratio.low)
