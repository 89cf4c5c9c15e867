import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from numkern._runtime.digest import digest
from numkern.estimators import MARS, StreamingRidge
from numkern.estimators.search import Search
from tests.support import assert_same_bits


def checks_of_counts(estimator):
    relative = getattr(estimator, "weighting", None) == "relative"
    return {"check_sample_weight_equivalence_on_dense_data": "weights are not repeats"} if relative else {}


@parametrize_with_checks(
    [
        MARS(),
        MARS(weighting="counts"),
        MARS(max_degree=2, weighting="counts"),
        StreamingRidge(),
        StreamingRidge(0.0, False, "pairwise"),
    ],
    expected_failed_checks=checks_of_counts,
)
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_ridge_in_batches_equals_one_fit_and_scikit_learn(rng, targets):
    X, y, weight = rng.normal(9, 1, (2000, 7)), rng.normal(size=(2000, *targets)), rng.integers(0, 3, 2000)
    weight[:3] = 0
    whole, batches = StreamingRidge(3.0).fit(X, y, weight), StreamingRidge(3.0)
    for start, stop in itertools.pairwise([0, 1, 2, 300, 1999, 2000]):
        batches = pickle.loads(
            pickle.dumps(batches.partial_fit(X[start:stop], y[start:stop], weight[start:stop]))
        )
    assert digest([batches.coef_, batches.intercept_]) == digest([whole.coef_, whole.intercept_])
    np.testing.assert_allclose(
        whole.predict(X).ravel(), Ridge(3.0).fit(X, y, weight).predict(X).ravel(), atol=1e-11
    )


def test_the_search_finds_the_gains_of_brute_force(rng):
    X, y = rng.random((120, 2)), rng.normal(size=120)
    search, columns, parents = Search(X, np.ones(120), 30, 1, 4, 1), [], []
    for j in range(11):
        parents.append(np.maximum(0, X[:, 1] - 0.07 * j) if j else np.ones(120))
        columns += [parents[-1], parents[-1] * X[:, 0]] if j % 4 == 3 else [parents[-1]]
        q = np.linalg.qr(np.array(columns).T)[0]
        search.add_parent(parents[-1], np.count_nonzero(parents[-1]), 0)
        line, is_new, hinge, row = search.gains(q.astype(np.float32), residual := y - q @ (q.T @ y))

    def gain(*added):
        design = np.array([*columns, *added]).T
        left = y - design @ np.linalg.lstsq(design, y, rcond=1e-10)[0]
        return residual @ residual - left @ left

    for p, b in enumerate(parents):
        x, assert_near = X[:, 0], lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-3, atol=1e-6)
        assert is_new[p, 0] == (p % 4 != 3)
        assert_near(line[p, 0], gain(b * x))
        assert_near(line[p, 0] + hinge[p, 0], gain(b * x, b * np.maximum(0, x - x[int(row[p, 0])])))
        inner = np.sort(x[b > 0])[5:-5]
        assert line[p, 0] + hinge[p, 0] >= 0.9 * max(
            gain(b * x, b * np.maximum(0, x - knot)) for knot in inner
        )


@pytest.fixture(scope="module")
def friedman():
    return *make_friedman1(3000, noise=1, random_state=0), *make_friedman1(3000, noise=0, random_state=1)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e6), (1e-100, 0), (1e80, 0), (-1e-3, 1e6)])
def test_friedman_1_in_any_units(friedman, scale, shift):
    X, y, fresh_X, fresh_y = (scale * part + shift for part in friedman)
    model = MARS(41, 2, threshold=0).fit(X, y)
    assert model.score(fresh_X, fresh_y) > 0.995
    assert model.feature_importances_[:5].min() > 10 * model.feature_importances_[5:].max()
    np.testing.assert_allclose(
        model.transform(X) @ model.term_coef_ + model.intercept_,
        model.predict(X),
        rtol=1e-9,
        atol=1e-9 * abs(scale),
    )


def test_an_outlier_does_not_hide_the_knots(rng):
    x = np.r_[rng.random(999), 1e6]
    y = np.minimum(x, 0.5) + np.minimum(x, 0.2)
    assert MARS(threshold=0).fit(x[:, None], y).score(x[:, None], y) > 0.9999


def test_awkward_features(rng):
    x, flag = rng.random(400), rng.random(400) > 0.7
    X, y = np.c_[np.full(400, 3.0), x, x, flag], 2 * x + 3 * flag + 5 * flag * x
    model = MARS(max_degree=2).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    assert len(model.terms_) <= 4
    assert not model.feature_importances_[[0, 2]].any()


@pytest.mark.parametrize("rows", [1, 2, 3, 6, 50])
def test_a_constant_target_and_very_few_rows(rng, rows):
    X = rng.random((rows, 2))
    constant = MARS(max_degree=2).fit(X, np.full(rows, 0.1))
    assert (constant.terms_, constant.transform(X).shape) == ([], (rows, 0))
    assert_same_bits(constant.predict(X), np.full(rows, 0.1))
    assert np.abs(MARS().fit(X, X[:, 0]).predict(X) - X[:, 0]).max() < (1e-9 if rows > 3 else 1)


@pytest.mark.parametrize("most", [3, 40])
def test_counts_are_repeated_rows(rng, friedman, most):
    (X, y), counts = (part[:300] for part in friedman[:2]), rng.integers(0, most + 1, 300)
    shuffled = rng.permutation(np.arange(300).repeat(counts))
    counted, repeated = (
        MARS(15, 2, weighting="counts").fit(X, y, counts),
        MARS(15, 2).fit(X[shuffled], y[shuffled]),
    )
    assert_same_bits(counted.predict(X), repeated.predict(X))


@pytest.mark.parametrize("scale", [1e-300, 0.3, 5, 6, 1e300])
def test_the_scale_of_relative_weights_does_not_matter(rng, friedman, scale):
    (X, y), weight = (part[:150] for part in friedman[:2]), rng.integers(1, 4, 150)
    assert_same_bits(MARS().fit(X, y, np.full(150, scale)).predict(X), MARS().fit(X, y).predict(X))
    scaled, plain = MARS().fit(X, y, scale * weight), MARS().fit(X, y, weight)
    assert scaled.terms_ == plain.terms_
    root, design = np.sqrt(weight), np.c_[np.ones(150), plain.transform(X)]
    expected = np.linalg.lstsq(design * root[:, None], y * root)[0]
    np.testing.assert_allclose(scaled.term_coef_, expected[1:], rtol=1e-9)


def test_bad_weighting_is_refused():
    X, y = np.arange(9.0)[:, None], np.arange(9.0)
    with pytest.raises(ValueError, match="weighting must be"):
        MARS(weighting="repeats").fit(X, y)
    with pytest.raises(ValueError, match="add up to at most"):
        MARS(weighting="counts").fit(X, y, np.full(9, 1e308))


@pytest.mark.parametrize(
    "sentinels", [[999], [-999_999, 999_999], [1e20], [-1e308, 1e308], [-1e20, 99_999, 1e20], [-9999] * 300]
)
def test_sentinels_do_not_hide_the_hinges(rng, sentinels):
    x = rng.uniform(0, 40, 500)
    y = 3 * np.maximum(0, 10 - x) - 0.5 * np.maximum(0, x - 25) + 0.1 * rng.normal(size=500)
    spoilt, intact = np.r_[sentinels, x[len(sentinels) :]][:, None], slice(len(sentinels), None)
    y[: len(sentinels)] = y[intact].mean()
    model = MARS().fit(spoilt, y)
    assert model.score(spoilt[intact], y[intact]) > 0.99
    assert model.score(spoilt, y) > 0.97
    assert "clip(x0, " in model.summary()


def test_far_values_that_follow_the_trend_are_not_clipped(rng):
    x = np.r_[-1e6, rng.random(200), 1e6][:, None]
    np.testing.assert_allclose(MARS().fit(x, 2 * x[:, 0]).predict([[5e5], [3e6]]), [1e6, 6e6])


def test_detail_in_a_long_tail_and_in_far_clusters(rng):
    decades = rng.uniform(0, 12, 2000)
    assert MARS().fit(x := 10 ** decades[:, None], decades).score(x, decades) > 0.98
    within, cluster = rng.random(900), np.arange(900) % 3
    x, y = (within + 1e9 * cluster)[:, None], abs(within - 0.5)
    assert MARS().fit(x, y).score(x, y) > 0.98


def test_feature_selectors_see_one_importance_for_each_feature(rng):
    X = rng.random((300, 8))
    y = abs(X[:, 6] - 0.5) + X[:, 3] + 0.01 * rng.normal(size=300)
    for selector in RFE(MARS(), n_features_to_select=2), SelectFromModel(MARS()):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [3, 6]


@pytest.mark.parametrize("degree", [1, 2])
def test_idle_features_are_left_out(rng, degree):
    for X in rng.uniform(0, 10, (10, 500, 10)):
        model = MARS(max_degree=degree).fit(X, abs(X[:, 6] - 4) + 0.3 * rng.normal(size=500))
        assert np.flatnonzero(model.feature_importances_).tolist() == [6]
        assert len(model.terms_) <= 3


def test_features_that_matter_only_together_are_found(rng):
    X = rng.uniform(-1, 1, (20_000, 10))
    y = X[:, 4] * X[:, 7] + 0.03 * rng.normal(size=20_000)
    assert MARS(max_degree=2).fit(X, y).score(X, y) > 0.98


def test_a_product_that_overflows_is_refused(rng):
    X = rng.random((100, 2))
    with pytest.raises(ValueError, match="overflows: rescale"):
        MARS(max_degree=2).fit(1e200 * X, X[:, 0] * X[:, 1])


def test_names_summary_and_progress(capsys):
    frame = pd.DataFrame({"dose": np.arange(-30.0, 30), "age": np.arange(60) % 7})
    model = MARS(min_span=1, progress=True).fit(frame, np.maximum(0, -5 - frame.dose))
    assert model.get_feature_names_out().tolist() == ["h(-5 - dose)"]
    assert model.summary().endswith("1  h(-5 - dose)")
    assert "MARS" in capsys.readouterr().err


def test_a_pipeline_in_a_parallel_grid_search():
    pipeline, grid = make_pipeline(StandardScaler(), MARS()), {"mars__max_terms": [1, 11]}
    MARS().fit(*load_diabetes(return_X_y=True))
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3, error_score="raise").fit(
        *load_diabetes(return_X_y=True)
    )
    assert search.best_params_ == {"mars__max_terms": 11}
    assert search.best_score_ > 0.4


@pytest.mark.parametrize("far", [300, 10_000])
def test_outliers_on_both_sides(far):
    x = np.r_[-far, np.linspace(0, 10, 998), far]
    y = np.sin(x.clip(0, 10))
    assert MARS().fit(x[:, None], y).score(x[:, None], y) > 0.99


def test_close_knots_have_different_names(rng):
    x = rng.random((500, 1))
    names = MARS().fit(500 + 1e-3 * x, np.sin(9 * x[:, 0])).get_feature_names_out()
    assert len(set(names)) == len(names) > 5
