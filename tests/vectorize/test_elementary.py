"""The elementary functions, beside mpmath and IEEE 754's special values."""

import itertools
import math

import mpmath
import numpy as np
import pytest

import numkern

COUNT = 700
SPECIAL = [
    0.0,
    5e-324,
    1e-310,
    0.5,
    1.0,
    2.0,
    3.0,
    2.5,
    709.78,
    709.79,
    745.1,
    746.0,
    2.0**53,
    1.7e308,
    np.inf,
]
SPECIAL = np.array([*SPECIAL, *(-x for x in SPECIAL), np.nan])


def spread(rng, lowest, highest, signed=True):
    """Even in the exponent."""
    signs = rng.choice([-1, 1], COUNT) if signed else 1
    return signs * np.ldexp(rng.uniform(1, 2, COUNT), rng.integers(lowest, highest, COUNT))


def angles(rng):
    multiples = np.rint(spread(rng, 0, 45)) * (np.pi / 2)
    hardest = [6381956970095103 * 2.0**797, 45.553093477052, 2.0**40, 1.7e308]
    return [
        np.r_[rng.uniform(-7, 7, COUNT), spread(rng, -1074, 1024), spread(rng, -3, 60), multiples, hardest]
    ]


def exponents(rng):
    return [np.r_[rng.uniform(-745, 709.7, COUNT), rng.uniform(-2, 2, COUNT), spread(rng, -1074, 6)]]


def sines(rng):
    return [np.r_[rng.uniform(-1, 1, COUNT), spread(rng, -1074, 0), 1 - spread(rng, -53, 0, False)]]


def points(rng):
    scale = spread(rng, -1074, 1020)
    return [
        np.r_[spread(rng, -1074, 1023), rng.normal(size=COUNT), scale * rng.normal(size=COUNT)] for _ in "yx"
    ]


def powers(rng):
    bases = np.r_[spread(rng, -1074, 1024, False), rng.uniform(0.5, 2, COUNT), 1 + spread(rng, -50, -2)]
    logarithms = rng.uniform(-740, 709, 3 * COUNT) * rng.choice([1, 0.01], 3 * COUNT)
    whole = rng.integers(-30, 30, COUNT)
    return np.r_[bases, rng.uniform(-9, 9, COUNT)], np.r_[logarithms / np.log(bases), whole]


FUNCTIONS = {
    np.exp: (mpmath.exp, exponents),
    np.expm1: (mpmath.expm1, exponents),
    np.tanh: (mpmath.tanh, exponents),
    np.log: (
        mpmath.log,
        lambda rng: [
            np.r_[spread(rng, -1074, 1024, False), 1 + spread(rng, -53, -1), rng.uniform(0.5, 2, COUNT)]
        ],
    ),
    np.log1p: (mpmath.log1p, lambda rng: [np.r_[spread(rng, -60, 1024, False), -sines(rng)[0]]]),
    np.sin: (mpmath.sin, angles),
    np.cos: (mpmath.cos, angles),
    np.tan: (mpmath.tan, angles),
    np.arcsin: (mpmath.asin, sines),
    np.arccos: (mpmath.acos, sines),
    np.arctan2: (mpmath.atan2, points),
    np.hypot: (mpmath.hypot, points),
    np.power: (mpmath.power, powers),
}


@pytest.mark.parametrize("ufunc", FUNCTIONS, ids=lambda ufunc: ufunc.__name__)
def test_within_two_ulp_and_exact_at_special_values(rng, ufunc):
    ours, (exact, draw) = numkern.vectorize(",".join(["()"] * ufunc.nin) + "->()")(ufunc), FUNCTIONS[ufunc]
    arguments = draw(rng)
    with mpmath.workprec(120):
        for found, *given in zip(ours(*arguments).tolist(), *(x.tolist() for x in arguments)):
            if all(given):
                value = exact(*given)
                assert abs(found - value) <= 2 * math.ulp(float(value)), given
    special = np.array(list(itertools.product(SPECIAL, repeat=ufunc.nin))).T.copy()
    with np.errstate(all="ignore"):
        found, expected = ours(*special), ufunc(*special)
    np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-323)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_exact_results_are_exact():
    power = numkern.vectorize("(),()->()")(np.power)
    assert power([2, 10, -3, 4, 2], [1023, 22, 5, 0.5, -1074]).tolist() == [2.0**1023, 1e22, -243, 2, 5e-324]
