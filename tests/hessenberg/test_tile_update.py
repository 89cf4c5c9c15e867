"""Each case sets off one way in which scaling could go wrong. Fractions give the true values."""

import functools
from fractions import Fraction

import numba
import numpy as np
import pytest

from numkern.hessenberg import tile_update
from tests.support import assert_same_bits

exactly = np.vectorize(Fraction, otypes=[object])


def true_values(y, y_exponent, panel, v, x, x_exponent, c, s, shifts, apply_shift):
    """y − P z, and the size of its terms."""
    y, panel, v, x, c, s, shifts = map(exactly, (y, panel, v, x, c, s, shifts))
    y, x = (
        m / [Fraction(2) ** int(e) for e in exponent] for m, exponent in ((y, y_exponent), (x, x_exponent))
    )
    z = np.r_[0 * x[:1], x]
    for i in range(len(x)):
        z[i], z[i + 1] = c[i] * z[i] - s[i] * z[i + 1], s[i] * z[i] + c[i] * z[i + 1]
    result = y - panel @ z[:-1] - v * z[-1]
    result[-1] += apply_shift * shifts * z[0]
    reach = abs(panel).sum(axis=1).max() + abs(v).max(axis=0) + apply_shift * abs(shifts)
    return result, abs(y).max(axis=0) + reach * abs(z).max(axis=0)


def one_large(name, size=1e300, **others):
    """Only the middle shift is large."""
    return {name: np.array([1, size, 1]), **others}


CASES = {
    "no scaling": {},
    "one column shrinks, and not the others": one_large("x", panel=1e10),
    "one x is rescaled, and not the others": {"y_exponent": np.array([0, -40, 0])},
    "the shift's row shrinks once": one_large("x", shifts=1e20),
    "the first column's scaling reaches x": one_large("x", panel=np.array([1e12, 1, 1, 1])),
    "exponents are subtracted": {"y_exponent": np.array([-3, -10, 0]), "x_exponent": np.array([0, -2, -7])},
    "the cross-over column is guarded": one_large("v", x=1e100),
    "exponents do not underflow": one_large("x", panel=1e200, y_exponent=-5000, x_exponent=-5003),
    "everything is near the largest double": dict.fromkeys(["y", "panel", "v", "x", "shifts"], 1.7e308),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("apply_shift", [False, True])
def test_against_exact_arithmetic(rng, case, apply_shift):
    shapes = {"y": (5, 3), "panel": (5, 4), "v": (5, 3), "x": (4, 3), "shifts": 3}
    given = {name: rng.uniform(-1, 1, shape) * CASES[case].get(name, 1) for name, shape in shapes.items()}
    given |= {name: np.zeros(3, int) + CASES[case].get(name, 0) for name in ("y_exponent", "x_exponent")}
    angles = rng.uniform(0, 7, (4, 3))
    given |= {"c": np.cos(angles), "s": np.sin(angles), "apply_shift": apply_shift}
    (expected, size), common = true_values(**given), np.minimum(given["y_exponent"], given["x_exponent"])
    tile_update(**given)
    found = exactly(given["y"]) / [Fraction(2) ** int(e) for e in given["y_exponent"]]
    assert (abs(found - expected) <= Fraction(2e-15) * size).all()
    assert (given["y_exponent"] <= common).all()
    assert (given["y_exponent"][::2] == common[::2]).all() or "everything" in case


@pytest.mark.parametrize("compiled", [False, True])
def test_an_unusable_shift_gets_nan_and_spares_the_others(rng, compiled):
    @numba.njit
    def update_inside(*arguments):
        tile_update(*arguments)

    update = update_inside if compiled else functools.partial(tile_update, errors="nan")
    y, panel, v, x, shifts = (rng.normal(size=shape) for shape in [(5, 9), (5, 4), (5, 9), (4, 9), 9])
    c, s, exponents = np.full((4, 9), 0.6), np.full((4, 9), 0.8), np.zeros(9, np.int64)
    expected = y.copy()
    tile_update(expected, exponents.copy(), panel, v, x, exponents, c, s, shifts, True)
    v[2, 1], shifts[3], s[:, 4], exponents[8] = np.nan, np.inf, 1e200, 2**60
    expected[:, [1, 3, 4, 8]] = np.nan
    update(y, np.zeros(9, np.int64), panel, v, x, exponents, c, s, shifts, True)
    assert_same_bits(y, expected)
    panel[0, 0] = np.inf
    update(y, np.zeros(9, np.int64), panel, v, x, exponents, c, s, shifts, True)
    assert np.isnan(y).all()
