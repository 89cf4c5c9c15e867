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
    with pytest.raises(
        np.linalg.LinAlgError, match=r"at index \(3, 17\) is not positive definite"
    ) as refusal:
        cholesky(a, threads=3)
    assert refusal.value.index == (3, 17)
    factors = cholesky(a, errors="nan")
    assert np.argwhere(np.isnan(factors).any(axis=(2, 3))).tolist() == [[3, 17], [4, 2]]
    assert np.isnan(factors[3, 17]).all()
    assert_same_bits(factors[3, :17], cholesky(a[3, :17]))
    a[1, 6, 2, 0] += 0.011 * np.sqrt(a[1, 6, 2, 2] * a[1, 6, 0, 0])
    with pytest.raises(ValueError, match=r"symmetric, got .* at index \(1, 6, 2, 0\).*np.tril"):
        solve_spd(a, np.ones(n))
    with pytest.raises(np.linalg.LinAlgError, match="overflows"):
        solve_spd(1e-300 * a[0], np.full(n, 1e300))


def test_refusals_in_compiled_code():
    with pytest.raises(np.linalg.LinAlgError, match="at index 1 is not positive"):
        numba.njit(lambda a: solve_spd(a, a[0, 0], errors="raise"))(np.array([np.eye(2), -np.eye(2)]))


def test_a_failure_inside_prange_marks_its_own_item(rng):
    @numba.njit(parallel=True)
    def solve_all(a, b):
        x = np.zeros(b.shape)
        for i in numba.prange(len(a)):
            x[i] = solve_spd(a[i], b[i])
        return x

    a, b = definite(rng, 1000, 3), rng.normal(size=(1000, 3))
    a[600] *= -1
    x = solve_all(a, b)
    assert np.flatnonzero(np.isnan(x).any(axis=1)).tolist() == [600]
    assert_same_bits(x, solve_spd(a, b[..., None], errors="nan")[..., 0])


@pytest.mark.parametrize("n", [4, 40])
def test_the_lower_triangle_is_used(rng, n):
    a = definite(rng, 9, n)
    roots = np.sqrt(a.diagonal(axis1=1, axis2=2))
    skewed = a + 0.009 * np.triu(roots[:, :, None] * roots[:, None], 1)
    for given in skewed, np.tril(a):
        assert_same_bits(cholesky(given), cholesky(np.tril(a) + np.tril(a, -1).swapaxes(1, 2)))
    with pytest.raises(ValueError, match=r"symmetric.*pass a\.T"):
        cholesky(np.triu(a))


def test_textbook_kalman_filters_are_not_refused(rng):
    f = np.eye(4) + np.eye(4, k=2)
    h, p = rng.normal(size=(40, 3, 4)), np.broadcast_to(1e6 * np.eye(4), (40, 4, 4))
    for _ in range(30):
        p = f @ p @ f.T + 1e-3 * np.eye(4)
        s = h @ p @ h.swapaxes(1, 2) + 0.01 * np.eye(3)
        gain = solve_spd(s, h @ p).swapaxes(1, 2)
        np.testing.assert_allclose(gain @ s, p @ h.swapaxes(1, 2), atol=0.02 * abs(p).max())
        p = p - gain @ h @ p


@pytest.mark.parametrize(("count", "n"), [(20_000, 3), (5000, 6), (300, 20), (30, 70)])
def test_singular_matrices_are_refused_whatever_the_right_hand_side(rng, count, n):
    x = rng.integers(-9, 10, (count, n, n - 1)).astype(float)
    a = x @ x.swapaxes(1, 2)
    assert np.isnan(solve_spd(a, a[..., :1], errors="nan")).all()
    nudged = a + 1e-12 * a.max() * np.eye(n)
    assert np.isfinite(solve_spd(nudged, np.ones(n))).all()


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
