import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from numkern._runtime.digest import digest
from numkern.leastsq import by_group, lstsq, rolling
from numkern.leastsq.many import problems
from tests.leastsq.test_solving import exact
from tests.support import assert_same_bits

KINDS = "plain", "timestamps", "scaled", "dummies", "copies", "rounded copy", "nearly dependent", "powers"


def design_of(rng, kind, rows):
    x, steps = rng.normal(size=(rows, 4)), np.arange(rows)
    columns = {
        "plain": x.T,
        "timestamps": [x[:, 0], 1.7e9 + steps + x[:, 1], np.ones(rows)],
        "scaled": (x * [1e-9, 1e9, 1, 1e-3]).T,
        "dummies": [steps // 9 % 2, 1 - steps // 9 % 2, x[:, 0], steps % 29 == 0],
        "copies": [x[:, 0], x[:, 1] / 1000, 64 * x[:, 0], x[:, 0] + x[:, 1] / 1000, x[:, 2]],
        "rounded copy": [x[:, 1] / 1e6, x[:, 0], (x[:, 0] / 3).round(13)],
        "nearly dependent": [x[:, 0], x[:, 0] + 1e-8 * x[:, 1], x[:, 2]],
        "powers": ((1 + steps[:, None] / 200) ** np.arange(1, 9)).T,
    }
    return np.column_stack(columns[kind]).astype(float)


def assert_like_lstsq(fits, index, design, target, intercept):
    expected = lstsq(design, target, intercept)
    norms = np.linalg.norm(design - intercept * design[0], axis=0)
    size = max(np.linalg.norm(norms * expected.coef), np.linalg.norm(target))
    allowed = max(expected.error, 1e-12) * size
    assert fits.rank[index] == expected.rank
    assert np.linalg.norm(norms * (fits.coef[index] - expected.coef)) <= allowed
    reach = 1 + np.sum(abs(design[0]) / np.where(norms > 0, norms, np.inf))
    assert fits.intercept[index] == pytest.approx(expected.intercept, abs=allowed * reach)
    assert fits.rss[index] == pytest.approx(expected.rss, rel=1e-6, abs=1e-18)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [False, True])
def test_groups_of_every_size_are_fitted_as_by_lstsq(rng, kind, intercept):
    groups = rng.permutation(np.repeat(np.arange(40) * 3 - 7, np.arange(40) // 2 + 1))
    design, target = design_of(rng, kind, len(groups)), rng.normal(size=len(groups))
    fits = by_group(design, target, groups, intercept)
    assert (fits.labels.tolist(), fits.rows.tolist()) == tuple(
        map(list, np.unique(groups, return_counts=True))
    )
    for index, label in enumerate(fits.labels):
        rows = groups == label
        assert_like_lstsq(fits, index, design[rows], target[rows], intercept)
        alone = by_group(design[rows], target[rows], groups[rows], intercept)
        assert digest([field[0] for field in alone]) == digest([field[index] for field in fits])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("window", "intercept"), [(1, True), (3, False), (7, True), (26, False), (60, True)])
def test_windows_are_fitted_as_by_lstsq(rng, kind, window, intercept):
    design, target = design_of(rng, kind, 131), rng.normal(size=131)
    fits = rolling(design, target, window, intercept)
    assert np.isnan(fits.coef[: window - 1]).all()
    assert not fits.rank[: window - 1].any()
    for last in range(130, window - 2, -5):
        rows = slice(last + 1 - window, last + 1)
        assert_like_lstsq(fits, last, design[rows], target[rows], intercept)


@pytest.mark.parametrize("kind", ["plain", "timestamps", "dummies", "copies"])
@pytest.mark.parametrize("intercept", [False, True])
def test_common_data_stays_in_the_lanes_and_has_the_exact_solution(rng, monkeypatch, kind, intercept):
    design, target = design_of(rng, kind, 500), rng.normal(size=500)
    if kind == "copies":
        design = design[:, :3]
    monkeypatch.delattr(problems, "lstsq")
    groups, windows = (
        by_group(design, target, np.arange(500) // 20, intercept),
        rolling(design, target, 20, intercept),
    )
    expected = exact(design[80:100], target[80:100], intercept)[: design.shape[1]]
    assert_allclose([groups.coef[4], windows.coef[99]], [expected, expected], rtol=1e-12, atol=1e-30)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("row", [99, 100, 123])
@pytest.mark.parametrize("value", [1e15, np.nan])
def test_an_outlier_leaves_no_trace(rng, intercept, row, value):
    design, target = rng.normal(size=(400, 3)), rng.normal(size=(400, 2))
    clean = rolling(design, target, 50, intercept)
    design[row, 1] = target[row, 0] = value
    fits, touched = rolling(design, target, 50, intercept, errors="nan"), range(row, row + 50)
    for found, expected in zip(fits, clean):
        assert_same_bits(np.delete(found, touched, 0), np.delete(expected, touched, 0))
    if np.isnan(value):
        assert np.isnan(fits.coef[touched]).all()
    else:
        expected = exact(design[row - 9 : row + 41], target[row - 9 : row + 41, 1], intercept)[:3]
        assert_allclose(fits.coef[row + 40, :, 1], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("scale", "kind", "message"),
    [
        (np.inf, ValueError, "design must be finite, got -?inf in row 20, column 1"),
        (1e-200, np.linalg.LinAlgError, "design column 1 underflow"),
        (1e200, np.linalg.LinAlgError, "design column 1 overflow"),
    ],
)
def test_one_bad_problem_does_not_lose_the_others(rng, scale, kind, message):
    design, target, groups = rng.normal(size=(50, 2)), rng.normal(size=50), np.arange(50) // 10 + 5
    clean = by_group(design, target, groups)
    design[20:30, 1] *= scale
    with pytest.raises(kind, match=message) as refusal:
        by_group(design, target, groups)
    assert (refusal.value.index, "group 7" in str(refusal.value)) == (2, True)
    clean.coef[2] = np.nan
    assert_same_bits(by_group(design, target, groups, errors="nan").coef, clean.coef)
    with pytest.raises(kind, match=message) as refusal:
        rolling(design, target, 10)
    assert refusal.value.index == (29 if scale < 1 else 20)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([120, -128, 3], "i1"),
        np.array([2**64 - 1, 2**64 - 9, 2**64 - 4], "u8"),
        [10**15, -4, 0],
        [0.5, -1.0, 0.25],
        ["c", "a", "b"],
        pd.Categorical(["c", "a", "b"]),
        pd.Series([(2, 1), (1, 1), (1, 2)]),
        pd.to_datetime(["2022-01-01", "2020-01-01", "2021-01-01"]),
    ],
)
def test_labels_of_any_kind_come_back_sorted(labels):
    fits = by_group(np.ones((90, 1)), np.tile([30, 10, 20], 30), pd.Series(labels).take([0, 1, 2] * 30))
    assert fits.coef[:, 0].tolist() == [10, 20, 30]
    assert np.array_equal(fits.labels, pd.Series(labels).to_numpy()[[1, 2, 0]])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1.0, np.nan], "missing label in row 1"),
        (pd.Series(["a", pd.NA], dtype="string"), "missing label in row 1"),
        (pd.Series([1, "a"]), "one kind"),
        ([1, 2, 3], r"groups must have shape \(2,\)"),
        (pd.Series([1, 2], [1, 0]), "different indexes"),
    ],
)
def test_bad_labels_are_refused(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        by_group(pd.DataFrame({"a": [1, 2]}), [1, 2], groups)


@pytest.mark.parametrize(("rows", "columns"), [(30_000, 2), (260, 110)])
def test_large_and_zero_groups(rng, rows, columns):
    design, target, groups = rng.normal(size=(rows, columns)), rng.normal(size=rows), np.arange(rows) % 2
    design[::2] = 0
    fits = by_group(design, target, groups)
    assert_allclose(fits.coef, [np.zeros(columns), np.linalg.lstsq(design[1::2], target[1::2], None)[0]])
    assert (fits.rank.tolist(), fits.rss[0]) == ([0, columns], pytest.approx(target[::2] @ target[::2]))
    expected = np.linalg.lstsq(design[2:], target[2:], None)[0]
    assert_allclose(rolling(design, target, rows - 2).coef[-1], expected)


def test_empty_input_and_a_window_longer_than_the_rows():
    assert (
        by_group(np.empty((0, 3)), [], []).coef.shape == rolling(np.empty((0, 3)), [], 5).coef.shape == (0, 3)
    )
    assert np.isnan(rolling([[1], [2]], [1, 2], 10**12).coef).all()
    assert rolling(np.empty((3, 0)), [1, 3, 7], 2, True).intercept[1:].tolist() == [2, 5]
    assert by_group(np.empty((3, 0)), [1, 3, 7], [0, 0, 1]).rss.tolist() == [10, 49]
    assert by_group(np.empty((3, 0)), np.empty((3, 0)), [0, 0, 1]).rows.tolist() == [2, 1]
    with pytest.raises(ValueError, match="window must be between 1"):
        rolling([[1]], [1], 0)


@pytest.mark.parametrize("count", [1, 3, 7, 17])
def test_few_fits_have_the_bits_that_they_have_among_many(rng, count):
    design, target = rng.normal(size=(4000, 3)) + 1e6, rng.normal(size=4000)
    groups, rows = rng.integers(40, size=4000) ** 2 // 40, 37 * count + 20
    few = groups >= np.unique(groups)[-count]
    for some, every in zip(
        by_group(design[few], target[few], groups[few], True), by_group(design, target, groups, True)
    ):
        assert_same_bits(some, every[-count:])
    for some, every in zip(
        rolling(design[:rows], target[:rows], 37, True), rolling(design, target, 37, True)
    ):
        assert_same_bits(some, every[:rows])
