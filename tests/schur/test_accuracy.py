"""Ill-conditioned problems, against the normal equations in 60 digits."""

import mpmath
import numpy as np
import pytest

from numkern.schur import SchurEliminator, refinement
from tests.schur.oracles import dense, flat
from tests.support import assert_same_bits

POINT, CAMERA = np.arange(30) // 10, np.zeros(30, int)


def nearly_dependent(rng, where, gap):
    e, f = rng.normal(size=(30, 2, 3)), rng.normal(size=(30, 2, 9))
    noise = gap * rng.normal(size=(2, 30, 2))
    if where in ("e", "both"):
        e[..., 2] = e[..., 1] + noise[0]
    if where in ("f", "both"):
        f[..., 3] = f[..., 5] + noise[1]
    if where == "across":
        f[..., 0] = e[..., 0] - e[..., 1] + noise[0]
    return e, f, np.c_[dense(POINT, e, 3), dense(CAMERA, f, 1)]


def exactly(jacobian, b, weight):
    """The solution, and the inverse of the normal matrix."""
    with mpmath.workdps(60):
        plain = mpmath.matrix(jacobian)
        weighed = mpmath.matrix(np.frompyfunc(mpmath.fmul, 2, 1)(jacobian.T, weight.repeat(2)))
        inverse = (weighed * plain) ** -1
        return (
            np.array(m.tolist(), float) for m in (inverse * (weighed * mpmath.matrix(b.ravel())), inverse)
        )


def assert_six_digits(found, expected):
    assert np.abs(found - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize("where", ["e", "f", "across", "both"])
@pytest.mark.parametrize("gap", [1e-4, 8e-7])
def test_six_digits_whatever_the_residual(rng, where, gap):
    e, f, jacobian = nearly_dependent(rng, where, gap)
    weight, eliminator = rng.uniform(0.5, 2, 30), SchurEliminator(POINT, CAMERA)
    unexplained = np.linalg.svd(jacobian)[0][:, -1] / weight.repeat(2)
    b = (jacobian @ rng.normal(size=18) + 10 * unexplained).reshape(30, 2)
    x, inverse = exactly(jacobian, b, weight)
    assert_six_digits(flat(*eliminator.solve(e, f, b, weight=weight)), x[:, 0])
    y = eliminator.back_substitute(e, f, b, x[9:, 0], weight=weight)
    assert_six_digits(y.ravel(), x[:9, 0])
    y, z = eliminator.covariance(e, f, weight=weight)
    assert_six_digits(y[1], inverse[3:6, 3:6])
    assert_six_digits(z[0], inverse[9:, 9:])


def test_the_reduced_system_survives_an_ill_conditioned_point(rng):
    e, f, jacobian = nearly_dependent(rng, "e", 8e-7)
    b, eliminator = rng.normal(size=(30, 2)), SchurEliminator(POINT, CAMERA)
    x, inverse = exactly(jacobian, b, np.ones(30))
    s, rhs = eliminator.eliminate(e, f, b)
    assert_six_digits(s, np.linalg.inv(inverse[9:, 9:]))
    assert_six_digits(np.linalg.solve(s, rhs), x[9:, 0])


def test_a_solution_that_passes_its_check_keeps_its_bits(rng, monkeypatch):
    e, f, _ = nearly_dependent(rng, "f", 0.01)
    b, eliminator = rng.normal(size=(30, 2)), SchurEliminator(POINT, CAMERA)
    unchecked = eliminator.solve(e, f, b)
    monkeypatch.setattr(refinement, "_TRUSTED", 1.0)
    assert_same_bits(flat(*eliminator.solve(e, f, b)), flat(*unchecked))


@pytest.mark.parametrize("explained", [0.0, 1.0])
def test_a_solution_with_zeros_is_not_refused(rng, explained):
    e, f, jacobian = nearly_dependent(rng, "across", 1e-5)
    expected = explained * (np.arange(18) < 9)
    b = (jacobian @ expected + np.linalg.svd(jacobian)[0][:, -1]).reshape(30, 2)
    found = flat(*SchurEliminator(POINT, CAMERA).solve(e, f, b))
    np.testing.assert_allclose(found, next(exactly(jacobian, b, np.ones(30)))[:, 0], atol=1e-9)
    assert not flat(*SchurEliminator(POINT, CAMERA).solve(e, f, 0 * b)).any()
