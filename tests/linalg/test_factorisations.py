"""qr, eigh, svd, pinv and lstsq, beside LAPACK and on hard matrices."""

import mpmath
import numpy as np
import pytest

from numkern import linalg as la
from tests.linalg.matrices import (
    adjoint,
    assert_orthonormal,
    assert_small,
    gaussian,
    hard,
    sizes,
    with_values,
)
from tests.support import assert_same_bits

SHAPES = [(1, 1), (2, 2), (3, 3), (7, 4), (4, 7), (16, 16), (64, 5), (17, 17), (90, 41), (20, 75), (200, 2)]
both_kinds = pytest.mark.parametrize("dtype", [float, complex])


@both_kinds
@pytest.mark.parametrize(("m", "n"), SHAPES)
def test_qr(rng, dtype, m, n):
    a = hard(rng, dtype, m, n)
    q, r = la.qr(a)
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    assert_small((q @ r - a) / abs(a).max(axis=1, keepdims=True, initial=1e-305), m, 8)
    for found, expected in zip((q[0], r[0]), np.linalg.qr(a[0])):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("mode", ["complete", "r", "raw"])
def test_the_modes_of_qr(rng, mode):
    for m, n in (5, 3), (3, 5), (0, 2), (2, 0):
        a = rng.normal(size=(4, m, n))
        for found, expected in zip(la.qr(a, mode), np.linalg.qr(a, mode), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-13, strict=True)
    with pytest.raises(ValueError, match="mode must be"):
        la.qr(a, "economic")


def assert_peaks_positive(columns):
    largest = abs(columns).max(axis=-2, keepdims=True)
    assert ((columns.real > largest * (1 - 1e-14)) & (columns.imag == 0)).any(axis=-2).all()


@both_kinds
@pytest.mark.parametrize("n", [1, 2, 3, 6, 16, 17, 21, 130])
def test_eigh(rng, dtype, n):
    a = hard(rng, dtype, n, n)
    q = np.linalg.qr(a[0])[0]
    a = np.array(
        [
            *(a + adjoint(a)),
            *(q * (np.arange(n) // 2 + gap * np.arange(n)) @ adjoint(q) for gap in (0, 1e-13)),
        ]
    )
    values, vectors = la.eigh(np.where(np.tri(n, dtype=bool), a, np.nan))
    assert (np.diff(values) >= 0).all()
    assert_orthonormal(vectors)
    assert_peaks_positive(vectors)
    a, values = a / sizes(a), values / sizes(a)[:, 0]
    norms = abs(values).max(axis=1, keepdims=True, initial=1)
    assert_small((a @ vectors - vectors * values[:, None]) / norms[:, None], n)
    assert_small((values - np.linalg.eigvalsh(a)) / norms, n)


def test_eigvalsh_reads_one_triangle_and_has_the_bits_of_eigh(rng):
    for n in 4, 30:
        a = rng.normal(size=(5, n, n))
        assert_same_bits(la.eigvalsh(a), la.eigh(a).eigenvalues)
    a = gaussian(rng, complex, 5, 4, 4)
    np.testing.assert_allclose(la.eigvalsh(a, "U"), np.linalg.eigvalsh(a, "U"), atol=1e-14)
    with pytest.raises(ValueError, match="UPLO must be"):
        la.eigh(a, "both")


def test_small_eigenvalues_of_a_graded_matrix_keep_their_digits(rng):
    x, grades = rng.normal(size=(5, 9)), np.logspace(0, -24, 5)
    a = x @ x.T * grades * grades[:, None]
    with mpmath.workdps(120):
        exact = mpmath.eigsy(mpmath.matrix(np.tril(a) + np.tril(a, -1).T), eigvals_only=True)
    np.testing.assert_allclose(la.eigvalsh([a] * 4)[0], sorted(map(float, exact)), rtol=1e-13)


@pytest.mark.parametrize("n", [5, 18])
def test_small_values_of_a_graded_matrix_keep_their_digits(rng, n):
    x, grades = rng.normal(size=(n, 2 * n)), np.logspace(0, -24, n)
    a = np.tril(x @ x.T * grades * grades[:, None])
    a += np.tril(a, -1).T
    with mpmath.workdps(120):
        exact = sorted(map(float, mpmath.eigsy(mpmath.matrix(a), eigvals_only=True)))
    np.testing.assert_allclose(la.eigvalsh([a, a[::-1, ::-1]]), [exact] * 2, rtol=1e-12)
    np.testing.assert_allclose(la.svdvals(a)[::-1], exact, rtol=1e-12)


@both_kinds
@pytest.mark.parametrize(("m", "n"), SHAPES)
def test_svd(rng, dtype, m, n):
    a, p = hard(rng, dtype, m, n), min(m, n)
    u, s, vh = la.svd(a)
    assert (u.shape[1:], vh.shape[1:]) == ((m, m), (n, n))
    assert (np.diff(s) <= 0).all()
    assert_orthonormal(u)
    assert_orthonormal(vh)
    assert_peaks_positive(u if m < n else adjoint(vh))
    a, s = a / sizes(a), s / sizes(a)[:, 0]
    norms = np.maximum(s[:, :1], 1)
    assert_small((u[..., :p] * s[:, None] @ vh[:, :p] - a) / norms[:, None], max(m, n))
    assert_small((s - np.linalg.svd(a, compute_uv=False)) / norms, max(m, n), 30)  # LAPACK's own tolerance


@pytest.mark.parametrize(("m", "n"), [(7, 4), (4, 7), (0, 3), (3, 0), (0, 0), (40, 19)])
def test_the_thin_svd_and_its_values_have_the_bits_of_the_full(rng, m, n):
    a, p = rng.normal(size=(4, m, n)), min(m, n)
    u, s, vh = la.svd(a)
    assert_orthonormal(u)
    assert_same_bits(la.svdvals(a), s)
    assert_same_bits(la.svd(a, compute_uv=False), s)
    if p < 17:
        for found, expected in zip(la.svd(a, full_matrices=False), (u[..., :p], s, vh[:, :p])):
            assert_same_bits(found, expected)


def problems(rng, dtype, m, n):
    """Of full rank, of half of it, of none, and of extreme scales."""
    full, half = (
        with_values(rng, dtype, m, n, 1.5 ** -(np.arange(p := min(m, n)) ** 0.5) * (np.arange(p) < k))
        for k in (m, min(m, n) // 2)
    )
    return np.array([full, half, 0 * full, full * 1e290, half * 1e-290])


@pytest.mark.parametrize(
    ("dtype", "m", "n"),
    [
        (float, 9, 4),
        (float, 4, 4),
        (float, 3, 8),
        (float, 70, 30),
        (float, 25, 40),
        (complex, 6, 3),
        (complex, 3, 6),
    ],
)
def test_lstsq_and_pinv(rng, dtype, m, n):
    a, b = problems(rng, dtype, m, n), gaussian(rng, dtype, 5, m, 2)
    (x, residuals, rank, s), inverse = la.lstsq(a, b), la.pinv(a, rtol=1e-12)
    assert residuals.shape == (5, 2 * (m > n))
    for i in range(5):
        expected, size = np.linalg.lstsq(a[i], b[i], rcond=None), sizes(a[i])
        np.testing.assert_allclose(x[i] * size, expected[0] * size, atol=1e-12)
        np.testing.assert_allclose(inverse[i] * size, np.linalg.pinv(a[i], 1e-12) * size, atol=1e-12)
        np.testing.assert_allclose(s[i] / size[0], expected[3] / size[0], atol=1e-12)
        assert rank[i] == expected[2]
        if m > n:
            np.testing.assert_allclose(residuals[i], (abs(a[i] @ x[i] - b[i]) ** 2).sum(axis=0))


@pytest.mark.parametrize("rcond", [None, -1, 2, 0.3])
def test_one_lstsq_has_the_results_of_numpy(rng, rcond):
    designs = [
        *(rng.normal(size=shape) for shape in ((5, 3), (3, 3), (2, 3), (0, 2), (3, 0))),
        np.eye(4, 2) * [1, 0],
    ]
    for a in designs:
        b = rng.normal(size=len(a))
        for found, expected in zip(la.lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond)):
            np.testing.assert_allclose(found, expected, atol=1e-13)
            assert np.shape(found) == np.shape(expected)


@pytest.mark.parametrize("n", [12, 17, 40])
def test_values_that_repeat_to_the_last_bit(rng, n):
    q = np.linalg.qr(rng.normal(size=(150, n, n)))[0]
    assert_small(la.svdvals(q) - 1, n)
    assert_small(la.eigvalsh(q[..., :9] @ adjoint(q[..., :9])) - (np.arange(n) >= n - 9), n)
