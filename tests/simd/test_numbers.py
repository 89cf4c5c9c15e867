"""Complex and two-word lanes, against exact arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.lanes import Shape
from numkern._simd.memory import load, store, store_number
from numkern._simd.numbers import Complex, conj, fma, fused_product, magnitude, quotient, square
from numkern._simd.twoword import TwoWord, exact_sum, reciprocal_root, subtract_product
from numkern._simd.views import AnyMatrix, Complexes, DenseStack, Matrix
from tests.support import assert_same_bits

ROW = Shape(1, 11)
exactly = np.vectorize(Fraction, otypes=[object])


def paired(real, imaginary):
    return np.stack([real, imaginary], axis=-1).astype(float).view(complex)[..., 0]


@kernel
def operate(a: Complexes, b: Complexes, out: AnyMatrix) -> None:
    x, y = load(a, ROW), load(b, ROW)
    plain = x + y, 2 - x, x * y, x * y.real, -conj(x), Complex(magnitude(x), square(x))
    for i, result in enumerate((*plain, fused_product(x, y), fma(x, y, x), x / y)):
        store(out[i], result)
    for j in range(len(a)):
        out[9, j], out[10, j], out[11, j] = (
            fused_product(a[j], b[j]),
            fma(a[j], b[j], a[j]),
            quotient(a[j], b[j]),
        )


def test_complex_lanes_round_as_written_and_as_scalars_do(rng):
    a, b, c, d = rng.normal(size=(4, 11))
    x, y = paired(a, b), paired(c, d)
    operate(x, y, found := np.empty((12, 11), complex))
    plain = [x + y, 2 - x, paired(a * c - b * d, a * d + b * c), paired(a * c, b * c), paired(-a, b)]
    assert_same_bits(found[:6], np.array([*plain, paired(abs(a) + abs(b), a * a + b * b)]))
    ac, ad = exactly(a) * exactly(c), exactly(a) * exactly(d)
    assert_same_bits(found[6], paired(ac - exactly(b * d), ad + exactly(b * c)))
    np.testing.assert_allclose(found[7:9], [x * y + x, x / y], rtol=1e-14)
    assert_same_bits(found[9:], found[6:9])


def test_a_complex_quotient_forms_no_square(rng):
    x, y = paired(*rng.normal(size=(2, 2, 11)))
    for scale in 2.0**1000, 2.0**-1000:
        operate(x * scale, y * scale, found := np.empty((12, 11), complex))
        np.testing.assert_allclose(found[8], x / y, rtol=1e-14)


@kernel
def operate_in_words(given: Matrix, out: DenseStack) -> None:
    x, y = (
        exact_sum(load(given[0], ROW), load(given[1], ROW)),
        TwoWord(load(given[2], ROW), load(given[3], ROW)),
    )
    for i, result in enumerate(
        (x, x + y, 3.0 - y, x * y, subtract_product(x, y, x.high), reciprocal_root(x))
    ):
        store_number(out[i], result)


def test_two_words_hold_a_hundred_bits(rng):
    given = rng.uniform(1, 2, (4, 11)) * [[1], [1e-9], [1], [2.0**-54]]
    operate_in_words(given, out := np.empty((6, 2, 11)))
    with mpmath.workprec(300):
        words, found = (np.vectorize(mpmath.mpf, otypes=[object])(x) for x in (given, out))
        x, y, found = words[0] + words[1], words[2] + words[3], found.sum(axis=1)
        assert (found[0] == x).all()
        assert abs(found[1:] - [x + y, 3 - y, x * y, x - y * out[0, 0], x**-0.5]).max() < 2.0**-100
