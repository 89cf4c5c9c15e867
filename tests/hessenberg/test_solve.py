import mpmath
import numba
import numpy as np
import pytest

from numkern._runtime.digest import digest
from numkern.hessenberg import reduce, solve_shifted
from tests.hessenberg.matrices import FAMILIES
from tests.support import assert_same_bits

EPS = 2.0**-52


def backward_error(a, shift, b, x, exponent):
    """In the maximum norm, with room for any exponent."""
    a, x, b = (np.vectorize(mpmath.mpmathify, otypes=[object])(v) for v in (a, x, b))
    b, shift = b * mpmath.mpf(2) ** int(exponent), mpmath.mpmathify(shift)
    size = (abs(a).sum(axis=1).max() + abs(shift)) * abs(x).max() + abs(b).max()
    with mpmath.workprec(100):
        return abs(a @ x - shift * x - b).max() / size


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n", [1, 2, 15, 16, 17, 33, 257, 289])
@pytest.mark.parametrize("unit", [1, 1j])
def test_the_backward_error_is_at_most_n_eps(rng, family, n, unit):
    h = FAMILIES[family](rng, n)
    shifts = rng.normal(size=11) + unit * rng.normal(size=11)
    b = rng.normal(size=(n, 11))
    x, exponent, _ = solve_shifted(h, shifts, b)
    top = np.abs(x).max(axis=0)
    x, b = x / top, np.ldexp(b, exponent.astype(np.intc)) / top
    size = np.abs(h).sum(axis=1).max() + np.abs(shifts) + np.abs(b).max(axis=0)
    assert (np.abs(h @ x - x * shifts - b).max(axis=0) <= n * EPS * size).all()


def test_the_largest_tile_size(rng):
    h, b = FAMILIES["truncated"](rng, 1537) + 70 * np.eye(1537), rng.normal(size=1537)
    np.testing.assert_allclose(
        solve_shifted(h, 1j, b).x[:, 0], np.linalg.solve(h - 1j * np.eye(1537), b), atol=1e-14
    )


@pytest.mark.parametrize(
    ("n", "diagonal", "upper"),
    [(3, 1e-280, 1.0), (14, 1e-30, 1.0), (70, 1e-20, 1.0), (70, 1e-5, 1e80), (50, 2.0**-290, 2.0**-10)],
    ids=["division", "in one tile", "across tiles", "large entries", "small pivots"],
)
@pytest.mark.parametrize("unit", [1, 1j])
def test_solutions_far_beyond_the_range_match_mpmath(rng, n, diagonal, upper, unit):
    h, b, shift = upper * np.triu(rng.uniform(1, 2, (n, n)), 1), rng.uniform(1, 2, n), -diagonal * unit
    x, exponent, _ = solve_shifted(h, [shift, 1.0 + upper * n], b)
    exact = [mpmath.mpf(0)] * n
    for i in reversed(range(n)):
        exact[i] = (b[i] - mpmath.fdot(h[i, i + 1 :], exact[i + 1 :])) / -mpmath.mpmathify(shift)
    assert exponent[0] < -1030
    assert exponent[1] == 0
    assert max(abs(e * mpmath.mpf(2) ** int(exponent[0]) - found) for e, found in zip(exact, x[:, 0])) < 1e-13


def test_the_panel_alone_can_force_scaling():
    h = np.eye(48)
    h[np.arange(16, 47), np.arange(17, 48)], h[:16, 16] = -(2.0**31), 2.0**60
    x, exponent, _ = solve_shifted(h, 0.0, np.eye(48)[-1])
    assert (x[0, 0], x[16, 0], exponent[0]) == (-1.0, 2.0**-60, -1021)


@pytest.mark.parametrize("a_scale", [1e-320, 1e-300, 1.0, 1e300, 1e307])
@pytest.mark.parametrize("b_scale", [1e-300, 1.0, 1e307])
@pytest.mark.parametrize("full", [False, True])
def test_extreme_scales(rng, a_scale, b_scale, full):
    a = a_scale * (rng.normal(size=(20, 20)) if full else FAMILIES["random"](rng, 20))
    b = b_scale * rng.normal(size=20)
    shifts = np.array([0, a_scale * (1 + 1j), 1e-310, 1j, 1.7e308 * (1 - 1j)])
    x, exponent, singular = solve_shifted(a, shifts, b)
    assert not singular.any()
    assert max(backward_error(a, shifts[j], b, x[:, j], exponent[j]) for j in range(5)) <= 20 * EPS
    assert exponent[0] == 0 or abs(np.log10(b_scale) - np.log10(a_scale)) > 290


def test_exponent_is_zero_whenever_that_is_safe():
    x, exponent, singular = solve_shifted(np.zeros((2, 2)), [-1e-305, -1e5, 0.0], [1.0, 0.0])
    np.testing.assert_allclose(x[:, :2], [[1e305, 1e-5], [0, 0]], rtol=EPS)
    assert (exponent[:2].tolist(), singular.tolist()) == ([0, 0], [False, False, True])


def test_exactly_singular_matrices_are_flagged(rng):
    for n in rng.integers(2, 40, 50):
        h = np.triu(rng.integers(1, 9, (n, n)), -1).astype(float)
        h[np.diag_indices(n)] -= h.sum(axis=0)
        assert solve_shifted(h, [0.0, 1e3], np.ones(n)).singular.tolist() == [True, False]


def test_a_shift_ignores_its_neighbours(rng):
    h = np.triu(rng.normal(size=(40, 40)), 1) + 1e-12 * np.eye(40, k=-1)
    shifts, b = np.r_[rng.normal(size=150), 1e-30, 1e200, 2j], rng.normal(size=40)
    together = solve_shifted(h, shifts, b)
    for j in 0, 9, 149, 150, 151, 152:
        assert digest([part[..., 0] for part in solve_shifted(h, shifts[j], b)]) == digest(
            [part[..., j] for part in together]
        )
    assert_same_bits(solve_shifted(h, shifts[:-1].real, b).x, together.x[:, :-1].real)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 33, 34, 35, 150])
@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_the_reduction(rng, n, scale):
    a = rng.normal(size=(n, n))
    a[2:, : n // 9] = 0
    h, q = reduce(scale * a)
    assert not np.tril(h, -2).any()
    assert np.abs(q.T @ q - np.eye(n)).max(initial=0) <= 2 * n * EPS
    assert np.abs(q @ (h / scale) @ q.T - a).max(initial=0) <= 10 * n * EPS
    if scale == 1:
        assert digest(solve_shifted((h, q), [1, 2j], a[:1].ravel())) == digest(
            solve_shifted(a, [1, 2j], a[:1].ravel())
        )


def test_what_is_no_reduction_is_refused():
    with pytest.raises(ValueError, match="upper Hessenberg"):
        solve_shifted((np.ones((3, 3)), np.eye(3)), 0, np.ones(3))
    with pytest.raises(ValueError, match="orthogonal"):
        solve_shifted((np.eye(3), 2 * np.eye(3)), 0, np.ones(3))


def queue(n):
    rates = 3 * np.eye(n, k=1) + np.eye(n, k=-1)
    return rates - np.diag(rates.sum(axis=1))


@pytest.mark.parametrize("n", [2, 10, 17, 40, 300])
@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_singular_matrices_that_no_pivot_shows(n, scale):
    for a in scale * queue(n), scale * queue(n).T:
        for b in np.ones(n), np.zeros(n), np.eye(n)[0] - np.eye(n)[1]:
            assert solve_shifted(a, [0.0, scale], b).singular.tolist() == [True, False]
        assert solve_shifted(a, [1j * scale, 0j], b).singular.tolist() == [False, True]


@pytest.mark.parametrize("unit", [1, 1j])
def test_the_flag_follows_the_smallest_singular_value(rng, unit):
    for n in rng.integers(3, 60, 40):
        h = FAMILIES["random"](rng, n)
        values = np.linalg.eigvals(h)
        centres = values[values.imag == 0].real if unit == 1 else values
        shifts = centres + unit * 10.0 ** rng.uniform(-16, -8, len(centres))
        smallest = np.linalg.svd(h - shifts[:, None, None] * np.eye(n), compute_uv=False)[:, -1]
        share = smallest / (n * EPS / 2 * (np.abs(h).sum(axis=1).max() + abs(shifts.real) + abs(shifts.imag)))
        singular = solve_shifted(h, shifts, np.zeros(n)).singular
        assert singular[share < 0.6].all()
        assert not singular[share > 1.5].any()


@numba.njit(parallel=True)
def solve_each(a, shifts, b):
    x = np.zeros(b.shape, shifts.dtype)
    for i in numba.prange(len(a)):
        x[i] = solve_shifted(a[i], shifts[i], b[i]).x
    return x


def test_input_that_is_not_finite_spoils_its_own_shifts_alone(rng):
    a, shifts, b = rng.normal(size=(6, 20, 20)), rng.normal(size=(6, 9)) * 1j, rng.normal(size=(6, 20, 9))
    a[::2] = np.triu(a[::2], -1)
    expected = np.array([solve_shifted(*problem).x for problem in zip(a, shifts, b)])
    a[1, 3, 4], shifts[2, 5], shifts[3, 0], b[4, 7, 8], b[5, 0, 1] = np.nan, np.inf, np.nan, np.inf, np.nan
    expected[1] = expected[[2, 3, 4, 5], :, [5, 0, 8, 1]] = complex(np.nan, np.nan)
    assert_same_bits(solve_each(a, shifts, b), expected)
    found = [solve_shifted(*problem, errors="nan") for problem in zip(a, shifts, b)]
    assert_same_bits([solution.x for solution in found], expected)
    assert_same_bits([solution.singular for solution in found], np.isnan(expected[:, 0]))
    with pytest.raises(ValueError, match="b must be finite") as refusal:
        solve_shifted(a[4], shifts[4], b[4])
    assert refusal.value.index == 8
