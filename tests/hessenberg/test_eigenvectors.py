import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from numkern.hessenberg import eigenvalues, eigenvectors, reduce
from numkern.hessenberg.eigen import vectors
from tests.hessenberg.matrices import FAMILIES
from tests.lapack import dhsein
from tests.support import assert_same_bits


def residual(a, values, x):
    return (np.linalg.norm(a @ x - x * values, axis=0) / np.linalg.norm(x, axis=0)).max()


def similar(rng, matrix, orthogonal):
    basis = np.linalg.qr(rng.normal(size=matrix.shape))[0]
    basis = basis if orthogonal else basis @ (np.eye(len(basis)) + 0.3 * np.eye(len(basis), k=1))
    return basis @ matrix @ np.linalg.inv(basis)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "zero"])
@pytest.mark.parametrize("n", [1, 2, 5, 16, 17, 100])
def test_residuals_are_within_ten_times_those_of_lapack(rng, family, n):
    h = FAMILIES[family](rng, n)
    values = np.linalg.eigvals(h) + 0j
    x = eigenvectors(h, values)
    theirs = [
        residual(h, some, dhsein(h, some)())
        for some in (values[values.imag == 0].real, values[values.imag > 0])
        if len(some)
    ]
    assert residual(h, values, x) <= 10 * max(*theirs, 2.0**-53 * np.abs(h).sum(axis=1).max())
    np.testing.assert_allclose(np.linalg.norm(x, axis=0), 1, rtol=1e-14)
    assert (x.real.max(axis=0) >= np.abs(x).max(axis=0) * (1 - 1e-14)).all()


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_a_full_matrix_at_any_scale(rng, scale):
    a = rng.normal(size=(40, 40))
    values = np.linalg.eigvals(a)
    x = eigenvectors(scale * a, scale * values)
    assert residual(a, values, x) < 1e-12
    first = np.flatnonzero(values.imag > 0)[0]
    np.testing.assert_array_equal(x[:, first], x[:, first + 1].conj())
    if scale == 1:
        assert_same_bits(eigenvectors(reduce(a), values), x)


def test_sharing_solves_changes_no_bit(rng, monkeypatch):
    a = rng.normal(size=(30, 30))
    values = np.linalg.eigvals(a)
    separately = eigenvectors(a, values)
    monkeypatch.setattr(vectors, "_SMALL", 0)
    assert_same_bits(eigenvectors(a, values), separately)


def test_small_matrices_accept_the_values_of_lapack(rng):
    for n in rng.integers(2, 7, 500):
        a = rng.normal(size=(n, n))
        values = np.linalg.eigvals(a)
        assert residual(a, values, eigenvectors(a, values)) < 1e-12


def test_a_wrong_value_is_named(rng):
    a = rng.normal(size=(30, 30))
    values = np.linalg.eigvalsh(a + a.T)
    values[7] += 1e-7
    with pytest.raises(np.linalg.LinAlgError, match="at index 7 is not an eigenvalue"):
        eigenvectors(a + a.T, values)
    with pytest.raises(np.linalg.LinAlgError, match="not an eigenvalue"):
        eigenvectors(np.zeros((3, 3)), [1e-5])
    with pytest.raises(np.linalg.LinAlgError, match="not an eigenvalue"):
        eigenvectors(np.zeros((0, 0)), [0.0])


TURN = np.array([[1.0, 2.0], [-2.0, 1.0]])
REPEATED = {
    "zero": np.zeros((6, 6)),
    "identity": np.eye(30),
    "triples": np.diag(np.arange(30.0) // 3),
    "cluster": np.diag(np.r_[1 + 1e-15 * np.arange(5), 1 + 1e-13 * np.arange(5), 2, 3]),
    "complex": scipy.linalg.block_diag(TURN, TURN, TURN, 5, 5),
    "wilkinson": np.diag(abs(np.arange(-20.0, 21))) + np.eye(41, k=1) + np.eye(41, k=-1),
}


@pytest.mark.parametrize("kind", REPEATED)
@pytest.mark.parametrize("basis", ["plain", "orthogonal", "skewed"])
def test_repeated_values_get_independent_vectors(rng, kind, basis):
    for _ in range(1 if basis == "plain" else 10):
        a = REPEATED[kind] if basis == "plain" else similar(rng, REPEATED[kind], basis == "orthogonal")
        values = np.linalg.eigvals(a)
        x = eigenvectors(a, values)
        assert residual(a, values, x) <= 1e-12 * np.abs(a).max()
        assert np.linalg.cond(x) < 1e3


def test_defective_values_never_hide_an_independent_vector():
    jordan = 2 * np.eye(4) + np.eye(4, k=1)
    np.testing.assert_allclose(eigenvectors(jordan, [2, 2]), [[1, 1], [0, 0], [0, 0], [0, 0]], atol=1e-14)
    both = scipy.linalg.block_diag(jordan, 2)
    x = eigenvectors(both, [2] * 5)
    assert residual(both, 2, x) < 1e-13
    assert np.linalg.matrix_rank(x, 1e-3) == 2


def test_random_digraphs_and_vandermonde_matrices(rng):
    digraphs = [1.0 * (rng.random((n, n)) < degree / n) for n in (8, 20, 50) for degree in (1, 2, 3) * 5]
    for a in *digraphs, np.vander(np.linspace(-1, 1, 60)), np.vander(np.linspace(0, 1, 60)):
        for values in np.linalg.eigvals(a), eigenvalues(a):
            assert residual(a, values, eigenvectors(a, values)) <= 1e-12 * np.linalg.norm(a)


@pytest.mark.parametrize("find", [np.linalg.eigvals, scipy.linalg.eigvals])
def test_values_are_judged_by_their_own_precision(rng, find):
    for a in rng.normal(size=(3, 3)), rng.normal(size=(80, 80)), np.roll(np.eye(130), 1, axis=0):
        single = a.astype(np.float32)
        values = find(single)
        assert residual(single, values, eigenvectors(single, values)) < 1e-6 * np.linalg.norm(a)
        with pytest.raises(np.linalg.LinAlgError, match="at index 0 is not an eigenvalue") as refusal:
            eigenvectors(single, values * np.float32(1.01))
        assert refusal.value.index == 0
    with pytest.raises(np.linalg.LinAlgError, match="If it was computed in float32"):
        eigenvectors([[0.1]], [float(np.float32(0.1))])


@pytest.mark.parametrize("find", [np.linalg.eigvals, np.linalg.eigvalsh])
def test_a_symmetric_matrix_gets_orthogonal_vectors(rng, find):
    ring = np.roll(np.eye(40), 1, axis=0)
    for a in similar(rng, REPEATED["triples"], True), np.ones((25, 25)), ring + ring.T:
        values = find(a)
        x = eigenvectors(a, values)
        assert residual(a, values, x) < 1e-12 * np.linalg.norm(a)
        np.testing.assert_allclose(x.conj().T @ x, np.eye(len(a)), atol=1e-10)


@pytest.mark.parametrize(("order", "cutoff"), [(4, 6283.0), (8, 56.0), (8, 100.0), (10, 1e4)])
def test_badly_scaled_companion_matrices(order, cutoff):
    a = scipy.linalg.companion(scipy.signal.butter(order, cutoff, analog=True)[1])
    values = np.linalg.eigvals(a)
    x = eigenvectors(a, values)
    np.testing.assert_allclose(x / x[0], values ** -np.arange(order)[:, None], rtol=1e-8)
    with pytest.raises(np.linalg.LinAlgError, match="not an eigenvalue"):
        eigenvectors(a, [cutoff])
