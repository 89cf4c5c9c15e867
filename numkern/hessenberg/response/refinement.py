"""One step of iterative refinement against A, with the residual and the response summed in two words.

The states themselves are never summed: each step's correction leaves the residual and enters the response.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.copying import fill
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.lanes import Lanes
from numkern._simd.memory import load, load_whole, store, store_number
from numkern._simd.numbers import Complex, magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.twoword import TwoWord, exact_sum, subtract_product
from numkern._simd.views import Complexes, DenseMatrix, Integers, Matrix, Vector, dense
from numkern.hessenberg.response.banded import Band
from numkern.hessenberg.response.transfer import TOLERANCE

#: A response has settled when a step changes it by this share.
_SETTLED = 2.0**-34
#: A complex sum takes four rows: the two words of its real part, and those of its imaginary part.
_REAL, _IMAGINARY, _WORDS = 0, 2, 4
#: The rows for the residual and for the response.
SUM_ROWS = 2 * _WORDS


class System(NamedTuple):
    """A `Model` for kernels, with Aᵀ as a band. That and `c` have dense rows."""

    band: Band
    b: Matrix
    b_exponents: Integers
    c: Matrix
    c_exponents: Integers
    direct: Matrix


@kernel(inline=True)
def _words(rows: DenseMatrix) -> TwoWord:
    return TwoWord(load_whole(rows[0], VECTOR), load_whole(rows[1], VECTOR))


@kernel(inner=True)
def _add_columns(sums: DenseMatrix, rows: Matrix, scale: float, x: Complexes) -> None:
    """sums += scale xᵀ rows, for one register of columns."""
    real, imaginary = _words(sums[_REAL:]), _words(sums[_IMAGINARY:])
    for k in range(len(rows)):
        negated = load(dense(rows)[k], VECTOR) * -scale
        real = subtract_product(real, negated, x[k].real)
        imaginary = subtract_product(imaginary, negated, x[k].imag)
    store_number(sums[_REAL:], real)
    store_number(sums[_IMAGINARY:], imaginary)


@kernel(inline=True)
def _less_two(words: DenseMatrix, a: Lanes, b: float, c: Lanes, d: float) -> Lanes:
    """Subtract ab and cd, and return the rounded sum.

    That becomes the high word, so that the low one has room for smaller terms again.
    """
    total = subtract_product(subtract_product(_words(words), a, b), c, d)
    total = exact_sum(total.high, total.low)
    store_number(words, total)
    return total.high


@kernel(inline=True)
def _update_residual(band: Band, s: complex, scale: float, residual: DenseMatrix, x: Complexes) -> None:
    (m, lower, upper), s_real, s_imaginary = band, scale * s.real, scale * s.imag
    for j in range(0, len(x), WIDTH):
        first = max(0, j - upper)
        _add_columns(residual[:, j:], m[first : j + WIDTH + lower, j:], scale, x[first:])
    for j in range(0, len(x), WIDTH):
        some = load(x[j:], VECTOR)
        real = _less_two(residual[_REAL:, j:], some.real, s_real, some.imag, -s_imaginary)
        imaginary = _less_two(residual[_IMAGINARY:, j:], some.real, s_imaginary, some.imag, s_real)
        store(x[j:], Complex(real, imaginary))


@kernel(inline=True)
def start(b: Vector, sums: DenseMatrix, x: Complexes, found: Complexes) -> None:
    """Make `b` the residual, also in `x`, with no response found yet."""
    fill(sums, 0.0)
    for i in range(len(b)):
        sums[_REAL, i] = x[i] = b[i]
    for o in range(len(found)):
        found[o] = np.inf


@kernel
def step(
    system: System, j: int, s: complex, scale: float, sums: DenseMatrix, x: Complexes, found: Complexes
) -> tuple[float, bool]:
    """Take in a correction `x` for input `j`. Returns its size, and whether the responses have settled.

    Until they have, `x` is replaced by the residual of ``scale * (sI − A)``.
    """
    y, size, has_settled = sums[_WORDS:], 0.0, True
    for k in range(len(x)):
        size += magnitude(x[k])
    for o in range(0, len(found), WIDTH):
        _add_columns(y[:, o:], system.c[:, o:], 1.0, x)
    for o in range(len(found)):
        words, before = y[:, o], found[o]
        exponent = system.b_exponents[j] + system.c_exponents[o] + floor_log2(scale)
        high, low = scaled(words[_REAL], exponent), scaled(words[_REAL + 1], exponent)
        across = scaled(words[_IMAGINARY] + words[_IMAGINARY + 1], exponent)
        found[o] = complex((high + system.direct[o, j]) + low, across)
        has_settled &= not magnitude(found[o] - before) > _SETTLED * magnitude(found[o])
    if not has_settled:
        _update_residual(system.band, s, scale, sums[:_WORDS], x)
    return size, has_settled


@kernel(inline=True)
def corrected(first: complex, second: complex) -> complex:
    """A first answer stays if it was right, and if the states of the second overflowed."""
    return (
        second
        if not magnitude(second - first) <= TOLERANCE * magnitude(second) and second == second
        else first
    )
