import numpy as np
import pytest

from numkern import linalg as la
from tests.support import assert_same_bits


@pytest.mark.parametrize(
    "shape", [(0, 0), (0, 3, 3), (2, 0, 0), (1, 1), (5, 2, 2), (3, 4, 6, 6), (2, 260, 260)]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("symmetric", [False, True])
def test_the_results_are_those_of_numpy(rng, shape, dtype, symmetric):
    a = (100 * rng.normal(size=shape)).astype(dtype)
    a = a + a.swapaxes(-1, -2) if symmetric else a
    found, expected = la.eig(a), np.linalg.eig(a)
    if not expected[0].imag.any():  # from 2.5 on, NumPy keeps them complex
        expected = [x.real for x in expected]
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    assert_same_bits(la.eigvals(a), found.eigenvalues)
    (values, vectors), tolerance = found, 1e-2 if dtype is np.float32 else 1e-9
    np.testing.assert_allclose(np.sort(values), np.sort(expected[0]), atol=tolerance)
    np.testing.assert_allclose(a @ vectors, vectors * values[..., None, :], atol=tolerance)


def test_a_matrix_ignores_its_stack(rng):
    a = rng.normal(size=(40, 5, 5))
    values, vectors = la.eig(a, threads=3)
    for i in 0, 17, 39:
        alone = la.eig(a[i])
        assert_same_bits(alone.eigenvalues + 0j, values[i])
        assert_same_bits(alone.eigenvectors + 0j, vectors[i])


def test_one_bad_matrix_does_not_lose_the_stack():
    a = np.tile(np.diag([1.0, 2.0]), (2, 3, 1, 1))
    a[1, 0], a[1, 2, 0, 1] = 1.5e308, np.nan
    with pytest.raises(la.LinAlgError, match=r"matrix at index \(1, 0\) overflows") as refusal:
        la.eigvals(a)
    assert refusal.value.index == (1, 0)
    with pytest.raises(ValueError, match=r"a must be finite, got nan at index \(1, 0, 1\)") as refusal:
        la.eig(a[:, 2])
    assert refusal.value.index == (1,)
    values, vectors = la.eig(a, errors="nan")
    assert_same_bits(values[1], np.array([[np.nan] * 2, [1, 2], [np.nan] * 2]))
    assert_same_bits(vectors[0], np.tile(np.eye(2), (3, 1, 1)))
    assert np.isnan(vectors[1, ::2]).all()


@pytest.mark.parametrize("function", [la.eig, la.eigvals])
def test_complex_matrices_and_other_shapes_are_refused(function):
    for a in np.eye(2) * 1j, [[1j]]:
        with pytest.raises(TypeError, match=r"a must .*real.* complex"):
            function(a)
    for shape in (), (3,), (2, 3):
        with pytest.raises(la.LinAlgError, match="must be square"):
            function(np.ones(shape))
