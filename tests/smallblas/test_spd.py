import numba
import numpy as np
import pytest

from numkern.smallblas import cholesky, solve_spd
from tests.support import assert_same_bits


def definite(rng, *shape):
    a = rng.normal(size=(*shape, shape[-1] + 3))
    return a @ a.swapaxes(-1, -2)


@pytest.mark.parametrize(
    "shape", [(0,), (0, 3), (1,), (70, 3), (2, 5, 9), (40, 32), (3, 33), (97,), (200,), (1130,)]
)
def test_agreement_with_lapack(rng, shape):
    a, b = definite(rng, *shape), rng.normal(size=(*shape, 2))
    np.testing.assert_allclose(cholesky(a), np.linalg.cholesky(a), atol=1e-11)
    np.testing.assert_allclose(solve_spd(a, b), np.linalg.solve(a, b), atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("n", [2, 8, 9, 20, 32])
def test_a_matrix_has_the_same_bits_alone_and_in_a_stack(rng, n):
    a, b = definite(rng, 40, n), rng.normal(size=(40, n, 40))
    a[7] = np.diag(a[7].diagonal())
    b[7, 1] = -0.0
    assert_same_bits(cholesky(a), [cholesky(one) for one in a])
    assert_same_bits(solve_spd(a, b[..., :3]), solve_spd(a, b)[..., :3])
    assert_same_bits(solve_spd(a, b[0, :, 0]), solve_spd(a, b[0, :, :1])[..., 0])
    assert_same_bits(solve_spd(a[0], b), [solve_spd(a[0], one) for one in b])


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(rng, scale):
    a = definite(rng, 4, 6)
    np.testing.assert_allclose(cholesky(a * scale), np.linalg.cholesky(a) * scale**0.5, rtol=1e-10)


@pytest.mark.parametrize("n", [3, 50])
def test_a_failing_matrix_is_named(rng, n):
    a = definite(rng, 5, 20, n)
    a[3, 17], a[4, 2] = np.full((n, n), 2.0), -np.eye(n)
    with pytest.raises(np.linalg.LinAlgError, match=r"at index \(3, 17\) is not positive definite"):
        cholesky(a, threads=3)
    a[1, 6, 2, 0] += 1e-5
    with pytest.raises(ValueError, match=r"symmetric, got .* at index \(1, 6, 2, 0\)"):
        solve_spd(a, np.ones(n))
    with pytest.raises(np.linalg.LinAlgError, match="overflows"):
        solve_spd(1e-300 * a[0], np.full(n, 1e300))


def test_refusals_in_compiled_code():
    with pytest.raises(np.linalg.LinAlgError, match="at index 1 is not positive"):
        numba.njit(lambda a: solve_spd(a, a[0, 0]))(np.array([np.eye(2), -np.eye(2)]))


def test_asymmetry_from_rounding_is_accepted(rng):
    for dtype in np.float32, np.float64:
        m, a = rng.normal(size=(2, 40, 40)).astype(dtype)
        product = m @ (a @ a.T + 40 * np.eye(40, dtype=dtype)) @ m.T + np.eye(40, dtype=dtype)
        assert (product != product.T).any()
        assert_same_bits(cholesky(product), cholesky(np.tril(product) + np.tril(product, -1).T))


@pytest.mark.parametrize("columns", [1, 40])
def test_a_singular_matrix_whose_pivots_look_sound(columns):
    with pytest.raises(np.linalg.LinAlgError, match="singular to working precision"):
        solve_spd([[82, -81, -68], [-81, 81, 63], [-68, 63, 74]], np.ones((3, columns)))


def test_compiled_code_takes_a_list_for_b():
    assert numba.njit(lambda a: solve_spd(a, [8.0, 12.0]))(np.array([[4.0, 2], [2, 5]])).tolist() == [1, 2]
