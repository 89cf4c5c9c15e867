"""Double-double arithmetic (Dekker; Knuth), on lanes or scalars.

In a kernel, ``TwoWord(high, low)`` has those attributes, and `+`, `-` and `*` with its like or with doubles.
"""

from typing import Any

from numkern._simd.formulas import define_pair, formula
from numkern._simd.tracing import fma, sqrt


class TwoWord:
    """The unevaluated sum of two traced doubles."""

    __slots__ = ("high", "low")

    def __init__(self, high: Any, low: Any) -> None:
        self.high, self.low = high, low

    def __neg__(self) -> "TwoWord":
        return TwoWord(-self.high, -self.low)

    def __add__(self, other: Any) -> "TwoWord":
        other = _widened(other)
        highs = exact_sum(self.high, other.high)
        return exact_sum(highs.high, highs.low + (self.low + other.low))

    def __sub__(self, other: Any) -> "TwoWord":
        return self + -other

    def __rsub__(self, other: Any) -> "TwoWord":
        return -self + other

    def __mul__(self, other: Any) -> "TwoWord":
        product = _loose_product(self, _widened(other))
        return exact_sum(product.high, product.low)

    __radd__, __rmul__ = __add__, __mul__


define_pair(TwoWord, "high", "low")


def _widened(x: Any) -> TwoWord:
    return x if isinstance(x, TwoWord) else TwoWord(x, 0.0)


@formula
def exact_sum(a: Any, b: Any) -> TwoWord:
    total = a + b
    from_b = total - a
    return TwoWord(total, (a - (total - from_b)) + (b - from_b))


def _loose_product(a: Any, b: Any) -> TwoWord:
    """Of doubles or two words. The low word may exceed half a unit of the high one."""
    a_high, b_high = _widened(a).high, _widened(b).high
    high = a_high * b_high
    low = fma(a_high, b_high, -high)
    if isinstance(b, TwoWord):
        low = fma(a_high, b.low, low)
    if isinstance(a, TwoWord):
        low = fma(a.low, b_high, low)
    return TwoWord(high, low)


@formula
def subtract_product(total: TwoWord, a: Any, b: Any) -> TwoWord:
    """``total - a * b`` for doubles or two words, with the errors left to gather in the low word."""
    product = _loose_product(a, b)
    highs = exact_sum(total.high, -product.high)
    return TwoWord(highs.high, total.low + (highs.low - product.low))


@formula
def reciprocal_root(a: TwoWord) -> TwoWord:
    """1 / sqrt(a), by one step of Newton's method."""
    root: Any = sqrt(a.high)
    guess = TwoWord(1.0 / root, 0.0)
    miss = subtract_product(TwoWord(1.0, 0.0), a * guess, guess)
    return exact_sum(guess.high, 0.5 * guess.high * (miss.high + miss.low))
