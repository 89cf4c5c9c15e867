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
from numkern._simd.views import Complexes, DenseMatrix, Integers, Matrix, Vector
from numkern.hessenberg.response.banded import Band
from numkern.hessenberg.response.transfer import TOLERANCE

#: A response has settled when a step changes it by this share.
_SETTLED = 2.0**-34
#: A complex sum takes four rows: the two words of its real part, and those of its imaginary part.
_REAL, _IMAGINARY, _WORDS = 0, 2, 4
#: The rows for the residual and for the response.
SUM_ROWS = 2 * _WORDS


class System(NamedTuple):
    """A `Model` for kernels, with Aᵀ as a band."""

    band: Band
    b: Matrix
    b_exponents: Integers
    c: Matrix
    c_exponents: Integers
    direct: Matrix


@kernel(inline=True)
def _add_product(words: DenseMatrix, a: Lanes, b: Lanes) -> None:
    total = TwoWord(load_whole(words[0], VECTOR), load_whole(words[1], VECTOR))
    store_number(words, subtract_product(total, -a, b))


@kernel(inline=True)
def _gathered(words: DenseMatrix) -> Lanes:
    """The rounded sum. It becomes the high word, so that the low one has room for smaller terms again."""
    total = exact_sum(load_whole(words[0], VECTOR), load_whole(words[1], VECTOR))
    store_number(words, total)
    return total.high


@kernel(inline=True)
def _add_row(sums: DenseMatrix, row: Vector, start: int, scale: float, x: complex) -> None:
    """sums += scale row x, for a row that is zero before `start`."""
    for j in range(start & -WIDTH, len(row), WIDTH):
        entries = load(row[j:], VECTOR) * scale
        _add_product(sums[_REAL:, j:], entries, x.real)
        _add_product(sums[_IMAGINARY:, j:], entries, x.imag)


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
    """Take in a correction `x` for input `j`, and replace it by the residual of ``scale * (sI − A)``.

    Returns the size of the correction, and whether the responses in `found` have settled.
    """
    (m, lower, upper), residual, y = system.band, sums[:_WORDS], sums[_WORDS:]
    s_real, s_imaginary, size, has_settled = scale * s.real, scale * s.imag, 0.0, True
    for k in range(len(x)):
        _add_row(residual, m[k, : k + upper + 1], max(0, k - lower), scale, x[k])
        _add_row(y, system.c[k], 0, 1.0, x[k])
        size += magnitude(x[k])
    for i in range(0, len(x), WIDTH):
        some, real, imaginary = load(x[i:], VECTOR), residual[_REAL:, i:], residual[_IMAGINARY:, i:]
        _add_product(real, some.real, -s_real)
        _add_product(real, some.imag, s_imaginary)
        _add_product(imaginary, some.real, -s_imaginary)
        _add_product(imaginary, some.imag, -s_real)
        store(x[i:], Complex(_gathered(real), _gathered(imaginary)))
    for o in range(len(found)):
        words, before = y[:, o], found[o]
        exponent = system.b_exponents[j] + system.c_exponents[o] + floor_log2(scale)
        high, low = scaled(words[_REAL], exponent), scaled(words[_REAL + 1], exponent)
        across = scaled(words[_IMAGINARY] + words[_IMAGINARY + 1], exponent)
        found[o] = complex((high + system.direct[o, j]) + low, across)
        has_settled &= not magnitude(found[o] - before) > _SETTLED * magnitude(found[o])
    return size, has_settled


@kernel(inline=True)
def corrected(first: complex, second: complex) -> complex:
    """A first answer stays if it was right, and if the states of the second overflowed."""
    return (
        second
        if not magnitude(second - first) <= TOLERANCE * magnitude(second) and second == second
        else first
    )
