"""Solves, inverses and determinants."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.linalg

from numkern import linalg as la
from tests.linalg.matrices import adjoint, assert_small, gaussian, sizes, with_values
from tests.support import assert_same_bits

ORDERS = [1, 2, 3, 9, 16, 17, 110]
both_kinds = pytest.mark.parametrize("dtype", [float, complex])


def regular(rng, dtype, n):
    plain = gaussian(rng, dtype, n, n)
    growing = np.c_[(2 * np.eye(n) - np.tri(n))[:, :-1], np.ones(n)] if n < 100 else plain
    stiff = with_values(rng, dtype, n, n, np.logspace(0, -12, n))
    return np.array([plain, np.roll(np.eye(n), 1, axis=0), stiff, growing, plain * 1e300, plain * 1e-300])


@both_kinds
@pytest.mark.parametrize("n", ORDERS)
def test_solve_is_backward_stable(rng, dtype, n):
    a, b = regular(rng, dtype, n), gaussian(rng, dtype, n, 3)
    x = la.solve(a, b)
    miss = (a @ x - b) / (sizes(a) * sizes(x))
    assert_small(np.delete(miss, 3, axis=0), n)
    assert_small(miss[3], n, 2.0 ** min(n, 20))  # Wilkinson's matrix doubles its last column at each step


@pytest.mark.parametrize("n", ORDERS)
def test_inv_has_the_bits_of_solve(rng, n):
    a = regular(rng, float, n)
    assert_same_bits(la.inv(a), la.solve(a, np.eye(n)))


def test_large_growth_is_refined_away(rng):
    a, x = regular(rng, float, 45)[3], rng.normal(size=(45, 1))
    np.testing.assert_allclose(la.solve(a, a @ x), x, atol=1e-13)


@pytest.mark.parametrize("n", [3, 12, 40])
def test_scaling_alone_makes_no_matrix_singular(rng, n):
    a, x = rng.normal(size=(20, n, n)), rng.normal(size=(20, n, 1))
    rows, columns = 10.0 ** rng.integers(-140, 140, (2, 20, n, 1))
    columns[:10], rows[10:] = 1, 1
    np.testing.assert_allclose(la.solve(a * rows * adjoint(columns), a @ x * rows) * columns, x, atol=1e-9)
    both = 2.0 ** rng.integers(-20, 20, (20, n, 1))
    np.testing.assert_allclose(la.solve(a * both * adjoint(both), a @ x * both) * both, x, atol=1e-6)


def test_what_is_solved_and_what_is_refused(rng):
    pose = np.eye(4)
    pose[:3] = np.c_[np.linalg.qr(rng.normal(size=(3, 3)))[0], [1e10, -2e10, 3e9]]
    chain = np.eye(30) - 10 * np.eye(30, k=1)
    for a in pose, np.diag([1, 1e-20]), chain, scipy.linalg.hilbert(10):
        with mpmath.workdps(60):
            exact = np.array((mpmath.matrix(a) ** -1).tolist(), float)
        np.testing.assert_allclose(la.inv(a), exact, rtol=1e-3 if len(a) == 10 else 1e-13, atol=1e-15)
    for a in np.arange(1, 10).reshape(3, 3) / 10, np.zeros((2, 2)), scipy.linalg.hilbert(14), [[1e-320]]:
        with pytest.raises(np.linalg.LinAlgError, match="singular to working precision"):
            la.inv(a)


@pytest.mark.parametrize(("count", "n"), [(20_000, 2), (20_000, 3), (5000, 6), (500, 16), (40, 60)])
def test_every_singular_matrix_is_refused(rng, count, n):
    a = rng.integers(-9, 10, (count, n, n - 1)) @ rng.integers(-9, 10, (count, n - 1, n)) / 10
    a[::3] *= 10.0 ** rng.integers(-30, 30, (n, 1))
    a[1::3] = rng.normal(size=(n, n))
    a[1::3, n // 2 :, : n // 2 + 1] = 0
    a = rng.permuted(np.broadcast_to(np.eye(n), a.shape), axis=0) @ a[:, rng.permutation(n)]
    assert np.isnan(la.solve(a, a[..., :1], errors="nan")).all()


@pytest.mark.parametrize("nodes", [np.arange(1.0, 14), np.arange(1.0, 17), np.linspace(1, 100, 10)], ids=len)
def test_vandermonde_matrices_keep_the_digits_that_lapack_keeps(nodes):
    a = np.vander(nodes)
    with mpmath.workdps(100):
        exact = np.array((mpmath.matrix(a) ** -1).tolist(), float), float(exact_determinant(a))
    for name, value in zip(("inv", "det"), exact):
        ours, theirs = (abs(getattr(module, name)(a) / value - 1).max() for module in (la, np.linalg))
        assert ours < 30 * theirs


def exact_determinant(a):
    rows, value = [list(map(Fraction, row)) for row in a], Fraction(1)
    while rows:
        place = next((i for i, row in enumerate(rows) if row[0]), None)
        if place is None:
            return Fraction(0)
        top = rows.pop(place)
        rows = [[x - row[0] / top[0] * y for x, y in zip(row[1:], top[1:])] for row in rows]
        value *= top[0] * (-1) ** place
    return value


@pytest.mark.parametrize("n", [2, 4, 10, 18])
def test_det_overflows_only_if_its_value_does(rng, n):
    plain, steps = rng.normal(size=(n, n)), 1e300 ** (-1.0) ** np.arange(n)
    a = np.array(
        [plain, plain * steps, plain * steps[:, None], plain * 1e300, plain * 1e-310, plain * np.arange(n)]
    )
    exact = list(map(exact_determinant, a))
    np.testing.assert_allclose(
        la.det(a), [*map(float, exact[:3]), np.inf if exact[3] > 0 else -np.inf, 0, 0], 1e-11
    )
    sign, logarithm = la.slogdet(a)
    assert sign.tolist() == [(value > 0) - (value < 0) for value in exact]
    logarithms = [float(mpmath.log(abs(mpmath.mpf(value.numerator) / value.denominator))) for value in exact]
    np.testing.assert_allclose(logarithm, logarithms, rtol=1e-13, atol=1e-11)


@pytest.mark.parametrize("n", [0, 3, 40])
def test_complex_determinants(rng, n):
    a = gaussian(rng, complex, 4, n, n)
    a[1] *= 1e200
    for found, expected in zip(la.slogdet(a), np.linalg.slogdet(a)):
        np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("n", [4, 110])
def test_hermitian_and_triangular_systems(rng, n):
    a, b = gaussian(rng, complex, 4, n, 2 * n), gaussian(rng, complex, n, 2)
    a, junk = a @ adjoint(a), np.where(np.tri(n), 0, np.nan)
    np.testing.assert_allclose(la.cholesky(a + junk), np.linalg.cholesky(a), atol=1e-12)
    np.testing.assert_allclose(la.solve_spd(a, b), np.linalg.solve(a, b[None]), atol=1e-12)
    np.testing.assert_allclose(
        la.solve_triangular(a + junk, b, True), np.linalg.solve(np.tril(a), b[None]), atol=1e-12
    )
    a = a.real
    np.testing.assert_allclose(
        la.cholesky(a + junk.T, upper=True), adjoint(np.linalg.cholesky(a)), atol=1e-12
    )
    a[2, 1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="at index 2 has a zero on its diagonal"):
        la.solve_triangular(a, b.real[:, 0])
