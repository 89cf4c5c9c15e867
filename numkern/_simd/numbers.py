"""Complex lanes for kernels, and the functions through which one kernel serves them and real lanes.

``Complex(re, im)`` of lanes has `real`, `imag`, `shape` and the arithmetic operators, and `load` gives one
from a complex view. Its `*` is unfused. Of two scalars it makes Numba's own complex number, whose `*` and
`/` no kernel may use: the functions here are safe on those too.
"""

from numkern._simd import complexes
from numkern._simd.complexes import Complex, Number
from numkern._simd.formulas import formula

__all__ = [
    "Complex",
    "Number",
    "add_square",
    "conj",
    "fma",
    "fused_product",
    "in_lanes",
    "magnitude",
    "quotient",
    "select",
    "square",
    "with_positive_zeros",
]

add_square = formula(complexes.add_square)
conj = formula(complexes.conj)
fma = formula(complexes.fma)
fused_product = formula(complexes.fused_product)
magnitude = formula(complexes.magnitude)
select = formula(complexes.select)
square = formula(complexes.square)


@formula
def quotient(a: Number, b: Number) -> Number:
    return a / b


@formula
def with_positive_zeros(x: Number) -> Number:
    """The sign of a zero is all that can tell real arithmetic from complex with no imaginary parts."""
    return complexes.each_part(lambda part: part + 0.0, x)


@formula
def in_lanes(x: Number, like: Number) -> Number:
    """The real or complex scalar `x` in every lane of `like`."""
    return x
