import numpy as np
import pytest
import scipy.linalg
from scipy.optimize import linear_sum_assignment

from numkern.hessenberg import eigenvalues, reduce
from numkern.hessenberg.qr.whole import eigenproblems
from tests.hessenberg.matrices import FAMILIES, FULL
from tests.support import assert_same_bits

EPS = 2.0**-52


def mismatch(found, expected):
    distances = abs(found[:, None] - expected)
    return distances[linear_sum_assignment(distances)].max(initial=0)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 4, 9, 50, 90, 91, 150, 300])
def test_agreement_with_lapack(rng, n):
    a = rng.normal(size=(n, n))
    values = eigenvalues(a)
    assert (values.shape, values.dtype) == ((n,), np.complex128)
    for found in values, eigenvalues(reduce(a)), eigenvalues(tuple(reduce(a))):
        assert mismatch(found, np.linalg.eigvals(a)) <= 100 * n * EPS * max(1, n**0.5)
    upper = np.flatnonzero(values.imag > 0)
    assert_same_bits(values[upper + 1], values[upper].conj())
    assert 2 * len(upper) == np.count_nonzero(values.imag)


@pytest.mark.parametrize("n", [2, 3, 4, 8, 64, 97, 260])
def test_cyclic_permutations_stall_plain_shifts(n):
    roots = np.exp(2j * np.pi * np.arange(n) / n)
    for axis in 0, 1:
        assert mismatch(eigenvalues(np.roll(np.eye(n), 1, axis)), roots) < 1e-13


@pytest.mark.parametrize("family", FAMILIES | FULL)
@pytest.mark.parametrize("n", [4, 23, 110, 270])
def test_every_value_has_a_vector_with_a_small_residual(rng, family, n):
    a = (FAMILIES | FULL)[family](rng, n)
    values, vectors = eigenproblems(a, True, True, None)
    assert_same_bits(eigenvalues(a), values)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1, rtol=1e-13)
    # Balancing costs LAPACK as much on Frank's matrix.
    allowed = (20 * n if family == "frank" else 30) * EPS * np.linalg.norm(a)
    assert np.linalg.norm(a @ vectors - vectors * values, axis=0).max() <= allowed
    assert abs(values.sum() - a.trace()) <= n * allowed


@pytest.mark.parametrize("n", range(2, 8))
def test_small_integer_matrices_all_converge(rng, n):
    a = rng.integers(-1, 2, (4000, n, n)) * (rng.random((4000, n, n)) < 0.6).astype(float)
    values, vectors = eigenproblems(a, True, True, None)
    assert abs(a @ vectors - vectors * values[:, None]).max() < 1e-13


@pytest.mark.parametrize("n", [6, 120])
def test_scaling_and_balancing(rng, n):
    a, units = rng.normal(size=(n, n)), 10.0 ** rng.uniform(-100, 100, n)
    expected, uneven = np.linalg.eigvals(a), a * units / units[:, None]
    for scale in 1e-305, 1e-150, 1e150, 1e305:
        assert mismatch(eigenvalues(a * scale) / scale, expected) < 1e-11
    assert mismatch(eigenvalues(uneven), expected) < 1e-11
    assert mismatch(eigenvalues(reduce(uneven)), expected) < 1e-11


def test_a_permuted_triangle_gives_its_diagonal_exactly(rng):
    a, order = np.tril(rng.normal(size=(40, 40))), rng.permutation(40)
    assert_same_bits(np.sort(eigenvalues(a[order][:, order])), np.sort(a.diagonal()) + 0j)
    assert eigenvalues(np.diag([1e200, 1e-200])).tolist() == [1e200, 1e-200]


def test_small_roots_of_a_polynomial_keep_their_digits():
    roots = 10.0 ** -np.arange(8)
    found = np.sort(eigenvalues(scipy.linalg.companion(np.poly(roots))))
    np.testing.assert_allclose(found, roots[::-1], rtol=1e-12)


def test_an_overflow_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="overflows"):
        eigenvalues(np.full((3, 3), 1e308))
