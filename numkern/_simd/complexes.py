"""Traced complex numbers, and the functions through which one algorithm serves them and real ones.

With imaginary parts of zero, each complex operation gives the value of the real one.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numkern._simd import tracing
from numkern._simd.tracing import Traced

#: Real or complex, traced or constant.
Number: TypeAlias = Any


def is_complex(x: Any) -> bool:
    return isinstance(x, Complex | complex)


def _operator(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(self: Any, other: Any) -> Any:
        return (
            method(self, other)
            if isinstance(other, Complex | Traced | complex | float | int)
            else NotImplemented
        )

    return checked


class Complex:
    """A pair of traced doubles. `*` is unfused: see `fused_product` and `fma` for the others."""

    __slots__ = ("imag", "real")
    __array_ufunc__ = None

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag

    @property
    def width(self) -> int:
        return tracing.width_of(self.real, self.imag)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    @_operator
    def __add__(self, other: Number) -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag if is_complex(other) else self.imag)

    @_operator
    def __sub__(self, other: Number) -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag if is_complex(other) else self.imag)

    @_operator
    def __rsub__(self, other: Number) -> "Complex":
        return Complex(other.real - self.real, other.imag - self.imag if is_complex(other) else -self.imag)

    @_operator
    def __mul__(self, other: Number) -> "Complex":
        if not is_complex(other):
            return Complex(self.real * other, self.imag * other)
        return Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    @_operator
    def __truediv__(self, other: Number) -> "Complex":
        if not is_complex(other):
            return Complex(self.real / other, self.imag / other)
        return _quotient(self, other)

    @_operator
    def __rtruediv__(self, other: Number) -> "Complex":
        return _quotient(other, self)

    __radd__, __rmul__ = __add__, __mul__


def _quotient(a: Number, b: Number) -> Complex:
    """Smith's division, which forms no square, with both of its cases as one."""
    flat = abs(b.real) >= abs(b.imag)
    # Where b is steep, both are multiplied by −i.
    major, minor = tracing.select(flat, b.real, b.imag), tracing.select(flat, b.imag, -b.real)
    re, im = tracing.select(flat, a.real, a.imag), tracing.select(flat, a.imag, -a.real)
    slope = minor / major
    size = major + minor * slope
    return Complex((re + im * slope) / size, (im - re * slope) / size)


def parts(x: Number) -> tuple[Any, ...]:
    return (x.real, x.imag) if is_complex(x) else (x,)


def from_parts(*values: Any) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]


def each_part(function: Callable[[Any], Any], x: Number) -> Number:
    return from_parts(*map(function, parts(x)))


def conj(x: Number) -> Number:
    return x.conjugate()


def magnitude(x: Number) -> Any:
    """|re| + |im|"""
    return abs(x.real) + abs(x.imag) if is_complex(x) else abs(x)


def square(x: Number) -> Any:
    """|x|², unfused."""
    return x.real * x.real + x.imag * x.imag if is_complex(x) else x * x


def add_square(x: Number, total: Any) -> Traced:
    """|x|² + total, fused."""
    for part in reversed(parts(x)):
        total = tracing.fma(part, part, total)
    return total


def fused_product(a: Number, b: Number) -> Number:
    if not (is_complex(a) and is_complex(b)):
        return a * b
    return Complex(
        tracing.fma(a.real, b.real, -(a.imag * b.imag)), tracing.fma(a.real, b.imag, a.imag * b.real)
    )


def fma(a: Number, b: Number, c: Number) -> Number:
    """``a * b + c``, in which each real product is fused with its sum."""
    if is_complex(b) and not is_complex(a):
        a, b = b, a
    if not is_complex(a):
        real = tracing.fma(a, b, c.real)
        return Complex(real, c.imag) if is_complex(c) else real
    if is_complex(b):
        c = Complex(tracing.fma(-a.imag, b.imag, c.real), tracing.fma(a.imag, b.real, c.imag))
        return Complex(tracing.fma(a.real, b.real, c.real), tracing.fma(a.real, b.imag, c.imag))
    return Complex(tracing.fma(a.real, b, c.real), tracing.fma(a.imag, b, c.imag))


def select(condition: Any, a: Number, b: Number) -> Number:
    if not (is_complex(a) or is_complex(b)):
        return tracing.select(condition, a, b)
    return Complex(tracing.select(condition, a.real, b.real), tracing.select(condition, a.imag, b.imag))
