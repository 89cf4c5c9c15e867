import tracemalloc
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest

from numkern._runtime.digest import digest
from numkern.leastsq import NormalEquations, lstsq


def solved(design, target, summation="pairwise", intercept=False, ridge=0.0, **options):
    total = NormalEquations(
        design.shape[1], target[0].size, summation, intercept, origin=options.pop("origin", None)
    )
    total.accumulate(design, target, **options)
    return total.solve(ridge)


def exact(design, target, intercept=False, ridge=1e-120):
    """With the default, vanishing ridge, the solution of least norm."""
    with mpmath.workprec(1500):
        a = mpmath.matrix(np.c_[design, np.ones((len(design), int(intercept)))].tolist())
        ridge = mpmath.diag([ridge] * design.shape[1] + [0] * intercept)
        return np.array(list(mpmath.lu_solve(a.T * a + ridge, a.T * mpmath.matrix(target.tolist()))), float)


def scaled_error(coef, expected, design, target):
    norms = np.linalg.norm(design, axis=0)
    return np.linalg.norm(norms * (coef - expected)) / max(
        np.linalg.norm(norms * expected), np.linalg.norm(target)
    )


@pytest.mark.parametrize("summation", ["row", "pairwise", "double-double"])
@pytest.mark.parametrize(("n", "m"), [(200, 5), (900, 230)])
def test_agreement_with_the_svd_and_recovery_of_a_spanned_target(rng, summation, n, m):
    design, truth = rng.normal(size=(n, m)), rng.normal(size=m)
    target = np.c_[rng.normal(size=n), design @ truth]
    expected, rss, *_ = np.linalg.lstsq(design, target, rcond=None)
    fit = solved(design, target, summation)
    np.testing.assert_allclose(fit.coef, np.c_[expected[:, 0], truth], atol=1e-12)
    assert (fit.rank, fit.rss[0]) == (m, pytest.approx(rss[0], rel=1e-10))
    assert fit.rss[1] < 1e-20 if summation == "double-double" else np.isnan(fit.rss[1])


@pytest.mark.parametrize("summation", ["pairwise", "double-double"])
@pytest.mark.parametrize("duplicate", [False, True])
def test_ridge_weights_and_an_unpenalised_intercept(rng, summation, duplicate):
    design, target, weight = rng.normal(5, 1, (300, 4)), rng.normal(9, 1, 300), rng.integers(0, 4, 300)
    design[:, 3] = design[:, 0] if duplicate else 0.0
    roots = np.sqrt(weight)
    stacked = np.r_[np.c_[design, np.ones(300)] * roots[:, None], np.sqrt(2.5) * np.eye(4, 5)]
    expected = np.linalg.lstsq(stacked, np.r_[target * roots, np.zeros(4)], rcond=None)[0]
    fit = solved(design, target, summation, True, 2.5, weight=weight)
    np.testing.assert_allclose([*fit.coef, fit.intercept], expected, atol=1e-11)
    assert fit.rss == pytest.approx(weight @ (target - design @ fit.coef - fit.intercept) ** 2, rel=1e-11)


def deficient(rng, kind):
    n, scales = int(rng.integers(12, 60)), 2.0 ** rng.integers(-27, 28, 6) if "scaled" in kind else 1.0
    x = rng.integers(-999, 999, (n, 4)).astype(float)
    if "dummies" in kind:
        return np.c_[np.eye(3)[np.arange(n) % 3], x[:, :2], np.ones(n)] * scales, 5
    if "wide" in kind:
        return rng.normal(size=(3, 6)) * scales, 3
    return np.c_[x, x[:, 1], x[:, 0] - 2 * x[:, 2]] * scales, 4


@pytest.mark.parametrize(
    "kind", ["copies", "dummies", "wide", "scaled copies", "scaled dummies", "scaled wide"]
)
@pytest.mark.parametrize("intercept", [False, True])
def test_dependent_columns_give_the_least_norm(rng, kind, intercept):
    refusals = 0
    for _ in range(25):
        design, rank = deficient(rng, kind)
        target = rng.normal(size=len(design))
        expected, fit = exact(design, target, intercept)[:6], lstsq(design, target, intercept)
        assert fit.rank == rank + (intercept and "copies" in kind)
        assert scaled_error(fit.coef, expected, design, target) <= max(1e-13, fit.error)
        assert np.linalg.norm(fit.coef - expected) <= 1e-9 * np.linalg.norm(expected)
        try:
            once = solved(design, target, intercept=intercept)
        except np.linalg.LinAlgError:
            refusals += 1
        else:
            assert once.rank == fit.rank
            assert scaled_error(once.coef, expected, design - intercept * design[0], target) <= once.error
    assert refusals <= (5 if "scaled" in kind else 0)


@pytest.mark.parametrize("gap", [1.0, 1e-2, 1e-3, 1e-6, 0.0])
@pytest.mark.parametrize("decades", [0, 2, 8])
def test_fewer_rows_than_columns(rng, gap, decades):
    design, target = rng.normal(size=(5, 9)), rng.normal(size=5)
    design[4] = design[3] + gap * design[4]
    design *= 10.0 ** np.linspace(0, decades, 9)
    fit = lstsq(design, target)
    assert scaled_error(fit.coef, exact(design, target), design, target) <= max(fit.error, 1e-15) <= 1e-9
    rss = 0.0 if gap else pytest.approx((target[4] - target[3]) ** 2 / 2)
    assert (fit.rank, fit.intercept, fit.rss) == (5 if gap else 4, 0.0, rss)


@pytest.mark.parametrize("scale", [2.0**20, 2.0**100, 2.0**190])
def test_the_rows_gram_matrix_is_not_trusted_beside_a_tiny_column(scale):
    design, target = np.array([[1, 0.7, 0.3], [1, 1e-14, 0]]) * [[1 / scale], [scale]], np.array([scale, 0])
    coef = lstsq(design, target).coef
    assert (abs(design @ coef - target) <= 1e-9 * scale).all()
    if scale < 2**26:  # beyond, the first two columns are parallel to within their rounding
        assert scaled_error(coef, exact(design, target), design, target) < 1e-9


def test_very_many_columns_on_few_rows(rng):
    design, target = rng.normal(size=(20, 50_000)), np.c_[rng.normal(size=20), np.zeros(20)]
    np.testing.assert_allclose(lstsq(design, target).coef, np.linalg.pinv(design) @ target, atol=1e-16)
    design[1] = design[0]
    np.testing.assert_allclose(lstsq(design, target).coef, np.linalg.pinv(design, 1e-10) @ target, atol=1e-16)
    with pytest.raises(ValueError, match=r"rescale the columns.*limit is 1 GiB"):
        lstsq(design * np.r_[1e20, np.ones(49_999)], target)
    design[3, 70] = np.nan
    with pytest.raises(ValueError, match="row 3, column 70"):
        lstsq(design, target)


@pytest.mark.parametrize("summation", ["row", "pairwise", "double-double"])
def test_equal_rows_round_alike_and_stay_within_the_noise(rng, summation):
    for n in rng.choice([100, 256, 700, 3000], 60):
        value, total = rng.normal(), NormalEquations(1, 1, summation)
        total.accumulate(np.full((n, 1), value), np.ones(n))
        sums = total._sums()
        assert abs(sum(map(Fraction, sums.node[:, 0, 0])) / (int(n) * Fraction(value) ** 2) - 1) <= sums.noise


def test_a_constant_column_beside_ones_is_dependent(rng):
    for n in rng.choice([100, 256, 700, 3000], 60):
        design, target = np.c_[np.ones(n), np.full(n, rng.normal()), rng.normal(size=n)], rng.normal(size=n)
        fit = lstsq(design, target)
        assert fit.rank == 2
        np.testing.assert_allclose(fit.coef, np.linalg.lstsq(design, target, rcond=None)[0], atol=1e-12)


def test_a_rounded_sum_is_still_dependent(rng):
    x, y = rng.normal(size=(5000, 2)), rng.normal(size=5000)
    for offset, intercept in (0, False), (1.7e9, True):
        fit = lstsq(np.c_[x + offset, (x + offset).sum(axis=1)], y, intercept)
        assert fit.rank == 2 + intercept
        assert fit.coef[2] == pytest.approx(fit.coef[0] + fit.coef[1], rel=1e-4)


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(1, 11))
def test_nearly_dependent_columns_are_solved_or_refused(rng, gap):
    x, target = rng.normal(size=(80, 3)), rng.normal(size=80)
    design = np.c_[x[:, :2], x[:, 0] + gap * x[:, 2]] * [1e-8, 1, 1e8]
    expected = exact(design, target)
    assert scaled_error(lstsq(design, target).coef, expected, design, target) < 1e-9
    if gap >= 1e-3:
        fit = solved(design, target)
        assert scaled_error(fit.coef, expected, design, target) <= fit.error
    elif gap < 1e-4:
        with pytest.raises(np.linalg.LinAlgError, match="double-double"):
            solved(design, target)


def test_a_polynomial_of_degree_ten(rng):
    design, target = rng.uniform(-9, -3, (82, 1)) ** np.arange(11), rng.normal(size=82)
    np.testing.assert_allclose(lstsq(design, target).coef, exact(design, target), rtol=1e-9)


@pytest.mark.parametrize("span", [1.0, 86400.0])
def test_unix_timestamps_with_an_intercept(rng, span):
    t = 1.7e9 + span * rng.random((500, 1))
    target = 3 * (t[:, 0] - 1.7e9) / span + rng.normal(size=500)
    fit = solved(t, target, intercept=True)
    np.testing.assert_allclose([*fit.coef, fit.intercept], exact(t, target, True), rtol=1e-13)


def test_an_outlier_as_origin_does_not_pass_silently(rng):
    design, target, weight = rng.normal(size=(200, 2)), rng.normal(size=200), np.r_[1e-40, np.ones(199)]
    design[0, 0] = 1e10
    with pytest.raises(np.linalg.LinAlgError, match="origin"):
        solved(design, target, intercept=True, weight=weight)
    np.testing.assert_allclose(
        lstsq(design, target, True, weight=weight).coef, exact(design[1:], target[1:], True)[:2], rtol=1e-7
    )


def test_zero_and_constant_columns_get_zero():
    fit = lstsq(np.c_[np.zeros(50), np.full(50, 0.1), np.arange(50)], 2 * np.arange(50) + 1, intercept=True)
    np.testing.assert_allclose([*fit.coef, fit.intercept, fit.rank], [0, 0, 2, 1, 2], atol=1e-12)
    assert lstsq(np.zeros((3, 1)), [1, 2, 3], ridge=1).coef == 0
    assert lstsq(np.empty((3, 0)), [1, 2, 3], intercept=True).intercept == 2
    assert lstsq(np.eye(2), np.empty((2, 0))).coef.shape == (2, 0)


@pytest.mark.parametrize(
    ("design", "target", "message"),
    [
        ([[0.0], [0.0]], [1, 2], "all zero"),
        (np.empty((0, 2)), [], "empty"),
        ([[1, 1e-200], [2, 3e-200]], [1, 2], "column 1 underflow"),
        ([[1e200], [1]], [1, 2], "column 0 overflow"),
        ([[1], [2]], [1e-200, 0], "target 0 underflow"),
    ],
)
def test_sums_out_of_range_are_refused(design, target, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        lstsq(design, target)


def test_lstsq_recomputes_the_rss_of_a_close_fit(rng):
    design, weight = rng.normal(size=(3000, 40)), rng.random(3000)
    target = design @ rng.normal(size=40) + 5 + 1e-8 * rng.normal(size=3000)
    fit = lstsq(design, target, True, weight=weight)
    assert fit.rss == pytest.approx(
        weight @ (target - design @ fit.coef - fit.intercept) ** 2, rel=1e-6, abs=0
    )


def test_a_mixed_data_frame_and_a_progress_bar(rng, capsys):
    frame = pd.DataFrame(
        {"a": rng.normal(size=900), "b": rng.random(900) > 0.5, "c": pd.array(np.arange(900), "Int64")}
    )
    target = pd.Series(rng.normal(size=900))
    assert digest(lstsq(frame, target, progress=True)) == digest(
        lstsq(frame.to_numpy(float), target.to_numpy())
    )
    assert "900/900" in capsys.readouterr().err
    frame.loc[7, "c"] = pd.NA
    with pytest.raises(ValueError, match="row 7, column 2"):
        lstsq(frame, target)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_memory_map_is_not_loaded(rng, tmp_path, dtype):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (1_000_000, 21))
    rows[:] = np.tile(rng.integers(-99, 99, (1000, 21)), (1000, 1))
    expected = lstsq(rows[:1000, :20], rows[:1000, 20], True).coef
    tracemalloc.start()
    fit = lstsq(rows[:, :20], rows[:, 20], True, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    np.testing.assert_allclose(fit.coef, expected, atol=1e-13)


@pytest.mark.parametrize("ridge", [0.0, 1e-9])
def test_exact_microsecond_timestamps_keep_their_differences(ridge):
    start, delay = 1.7e15 + 1e6 * np.arange(1000), np.arange(1000) * 5 % 8
    np.testing.assert_allclose(
        lstsq(np.c_[start, start + delay], 2 * delay, True, ridge).coef, [-2, 2], rtol=1e-9
    )
    assert solved(1.7e15 + delay[:, None], 2.0 * delay, "double-double", True, ridge).coef == pytest.approx(2)


@pytest.mark.parametrize("ridge", 10.0 ** np.arange(-6, 7, 2))
def test_any_ridge_on_large_dependent_columns(rng, ridge):
    start, length, small = 1.7e12 + 1e8 * np.arange(60), rng.integers(1, 10**9, 60), rng.normal(size=60)
    design, target = np.c_[start, start + length, length, start, small], rng.normal(size=60)
    expected = exact(design, target, True, ridge)[:5]
    assert scaled_error(lstsq(design, target, True, ridge).coef, expected, design - design[0], target) < 1e-7


@pytest.mark.parametrize("rows", ["plain", "centred", "repeated", "offset", "timestamp", "one large column"])
@pytest.mark.parametrize("ridge", [0.0, 1e-9, 5.0])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_problems_are_solved_through_their_rows(rng, rows, ridge, intercept, weighted):
    design, target = rng.integers(-999, 999, (8, 12_000)) / 512, rng.normal(3, 1, 8)
    weight = np.array([1, 4, 0, 0.25, 1, 9, 1, 16]) if weighted else None
    if rows == "centred":
        design -= design.mean(axis=0)
    elif rows == "repeated":
        design[5], design[6] = design[0], design[1] - design[3]
    elif rows == "offset":
        design += 1000
    elif rows == "timestamp":
        design[:, 0] += 1.7e15 if intercept else 1.7e9
    elif rows == "one large column":
        design[:, 0] *= 2.0**20
    fit = lstsq(design, target, intercept, ridge, weight)

    # In exact arithmetic, (W K + ridge) z + W c = W y and x = Dᵀz. Python's integers hold K.
    whole = np.frompyfunc(int, 1, 1)(design * 2.0**12)
    with mpmath.workprec(600):
        w = mpmath.diag([1] * 8 if weight is None else weight.tolist())
        system = mpmath.ones(9)
        system[:8, :8] = w * mpmath.matrix((whole @ whole.T).tolist()) / 2**24 + (
            ridge or 1e-60
        ) * mpmath.eye(8)
        system[:8, 8], system[8, 8] = w * mpmath.ones(8, 1), 0
        if not intercept:
            system[8, :] = mpmath.eye(9)[8, :]
        *z, offset = mpmath.lu_solve(system, [*(w * mpmath.matrix(target.tolist())), 0])
        expected = np.array(whole[:, :40].T @ np.array(z) / 2**12, float)
        rss = float(sum((z[i] * (ridge or 1e-60)) ** 2 / w[i, i] for i in range(8) if w[i, i]))
    np.testing.assert_allclose(fit.coef[:40], expected, rtol=1e-7, atol=1e-9 * abs(expected).max())
    assert fit.intercept == pytest.approx(float(offset), rel=1e-7)
    assert fit.rss == pytest.approx(rss, rel=1e-6, abs=1e-20)


def unresolvable(rng, kind):
    x = np.sort(rng.random(133))
    if kind == "bumps":
        return np.exp(-0.5 * np.square((x[:, None] - np.linspace(0, 1, 30)) / 0.15)), x
    return (x[:, None] * (100 if kind == "unscaled monomials" else 1)) ** np.arange(20), x


@pytest.mark.parametrize("kind", ["bumps", "monomials", "unscaled monomials"])
@pytest.mark.parametrize("intercept", [False, True])
def test_directions_that_cannot_be_resolved_are_dropped(rng, kind, intercept):
    design, x = unresolvable(rng, kind)
    target = np.sin(9 * x) + 0.1 * rng.normal(size=133)
    fit = lstsq(design, target, intercept)
    scaled = np.c_[design / np.linalg.norm(design, axis=0), np.full((133, int(intercept)), 0.1)]

    def by_svd(rcond):
        coef, _, rank, _ = np.linalg.lstsq(scaled, target, rcond)
        return rank, np.sum((target - scaled @ coef) ** 2)

    (coarse_rank, coarse_rss), (fine_rank, fine_rss) = by_svd(1e-9), by_svd(1e-14)
    assert coarse_rank <= fit.rank <= min(fine_rank, design.shape[1] - 1 + intercept)
    assert 0.99 * fine_rss <= fit.rss <= 1.02 * coarse_rss
    assert fit.rss == pytest.approx(np.sum((target - design @ fit.coef - fit.intercept) ** 2), rel=1e-4)
    assert digest(solved(design, target, "auto", intercept)[:3]) == digest(fit[:3])


@pytest.mark.parametrize(("digits", "rcond"), [(12, None), (11, None), (13, None), (4, 1e-3)])
def test_a_rounded_copy_shares_its_coefficient(rng, digits, rcond):
    v, u = rng.normal(size=(2, 200))
    design, target = np.c_[v, (v / 3).round(digits), u], 2 * v + u + rng.normal(size=200)
    fit = lstsq(design, target, rcond=rcond)
    assert (fit.rank, lstsq(design, target).rank) == (2, 3 if rcond else 2)
    np.testing.assert_allclose(
        fit.coef, np.linalg.lstsq(design, target, rcond or 1e-9)[0], rtol=10.0 ** (2 - digits)
    )
    assert fit.rss == pytest.approx(np.sum((target - design @ fit.coef) ** 2), rel=1e-12)
    with pytest.raises(ValueError, match="only one of them"):
        lstsq(design, target, ridge=1.0, rcond=0.1)


@pytest.mark.parametrize("gap", [1.0, 1e-4, 1e-8, 0.0])
@pytest.mark.parametrize("noise", [1.0, 1e-9])
def test_a_default_stream_solves_as_lstsq_does(rng, gap, noise):
    x = rng.normal(size=(700, 4))
    design, target = np.c_[x[:, :2], x[:, 0] + gap * x[:, 2]], x[:, 1] + noise * x[:, 3]
    stream = NormalEquations(3, 1, intercept=True)
    stream.accumulate(design, target)
    found, expected = stream.solve(), lstsq(design, target, True)
    assert found.rss == pytest.approx(expected.rss, rel=1e-6, abs=0)
    from_residuals = gap == 1 and noise < 1  # a close fit in float64
    assert digest(found._replace(rss=expected.rss) if from_residuals else found) == digest(expected)


def test_the_least_norm_of_quadratic_features_on_few_rows(rng):
    for _ in range(6):
        x = np.c_[24 + np.arange(17) // 2, np.arange(17) % 2, rng.integers(20, 900, (17, 2)), rng.random(17)]
        design, target = np.c_[x, np.prod(x[:, np.triu_indices(5)], axis=1)], rng.normal(size=17)
        fit = lstsq(design, target, True)
        assert (
            scaled_error(fit.coef, exact(design, target, True)[:-1], design - design[0], target) <= fit.error
        )
