"""Determinants, as a number and a power of two so that neither overflows."""

from typing import Any

from numkern._dense import lu
from numkern._dense.scaling import equilibrate, row_exponents, scale
from numkern._simd.complexes import Number, fused_product, magnitude
from numkern._simd.flow import Variable, span
from numkern._simd.grids import Grid, vector_of
from numkern._simd.powers import exact_exponent_of, times_power_of_two
from numkern._simd.tiers import redo_unless
from numkern._simd.tracing import larger, select


def _pivot_product(factors: Grid, sign: Any, rescaled: bool) -> Grid:
    """The product and its exponent, which is zero unless each step is `rescaled`."""
    product, exponent = Variable(sign, factors.like), Variable(0.0, sign)
    for i in span(factors.shape[0]):
        product.value = fused_product(product.value, factors[i, i])
        if rescaled:
            shift = exact_exponent_of(magnitude(product.value))
            product.value, exponent.value = times_power_of_two(product.value, -shift), exponent.value + shift
    return vector_of(product.value, exponent.value)


def _carefully(a: Grid, result: Grid) -> None:
    """Scaling the rows changes the pivots, often for the worse, so it is done only against underflow."""
    rows, spread = row_exponents(a), Variable(0.0, a.like.real)
    for i in span(a.shape[0]):
        spread.value = larger(abs(rows[i] - rows[0]), spread.value)
    scale(rows, select(spread.value > 200.0, 1.0, 0.0))
    columns = equilibrate(a, rows)
    result[()] = _pivot_product(a, lu.factor(a).sign.value, True)
    for i in span(a.shape[0]):
        result[1] = result[1] + (rows[i] + columns[i])


def determinant(a: Grid) -> tuple[Number, Any]:
    """x and e with det A = x 2^e. x is not finite if an entry is not."""
    factors, moderate = a.copy(), Variable(True, a.like.real)
    result = _pivot_product(factors, lu.factor(factors).sign.value, a.blocked)
    for i in span(a.shape[0]):  # sixteen such pivots cannot leave the range
        size = magnitude(factors[i, i])
        moderate.value = moderate.value & (size > 2.0**-60) & (size < 2.0**60)
    redo_unless(moderate.value, _carefully, [a], [result])
    return result[0], result[1].real
