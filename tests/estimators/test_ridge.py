import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from numkern._runtime.digest import digest
from numkern.estimators import StreamingRidge, StreamingRidgeCV


@parametrize_with_checks([StreamingRidgeCV()])
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


def in_batches(model, X, y, weight, cuts):
    for start, stop in itertools.pairwise([0, *cuts, len(X)]):
        model = pickle.loads(
            pickle.dumps(model.partial_fit(X[start:stop], y[start:stop], weight[start:stop]))
        )
    return model


@pytest.mark.parametrize("cv", [4, KFold(3)])
@pytest.mark.parametrize(("intercept", "targets"), [(True, ()), (False, (2,))])
@pytest.mark.parametrize("features", [25, 12_000])
def test_cross_validation_agrees_with_refitting(rng, cv, intercept, targets, features):
    rows = 90 if features == 25 else 20
    X, weight, alphas = (
        rng.normal(3, 1, (rows, features)),
        rng.integers(0, 3, rows),
        np.geomspace(0.01, 1e3, 6),
    )
    y = X @ rng.normal(0, 0.4, (features, *targets)) + rng.normal(size=(rows, *targets))
    model, expected = StreamingRidgeCV(alphas, cv, intercept).fit(X, y, weight), np.zeros(6)
    for train, test in (PredefinedSplit(np.arange(rows) % 4) if cv == 4 else cv).split(X):
        for i, alpha in enumerate(alphas):
            peer = Ridge(alpha, fit_intercept=intercept).fit(X[train], y[train], weight[train])
            expected[i] += np.sum(weight[test] @ (y[test] - peer.predict(X[test])) ** 2)
    assert_allclose(model.cv_rss_, expected, rtol=1e-8)
    assert model.alpha_ == alphas[expected.argmin()]
    assert features > rows or alphas[0] < model.alpha_ < alphas[-1]
    peer = Ridge(model.alpha_, fit_intercept=intercept).fit(X, y, weight)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-10)


@pytest.mark.parametrize(("rows", "features"), [(3000, 4), (20, 300)])
def test_cross_validation_in_batches_equals_one_fit(rng, rows, features):
    X, y, weight = rng.normal(size=(rows, features)), rng.normal(size=rows), np.r_[0, 0, rng.random(rows - 2)]
    whole, batches = (
        StreamingRidgeCV().fit(X, y, weight),
        in_batches(StreamingRidgeCV(), X, y, weight, [1, 4, rows // 2 + 1]),
    )
    assert digest([batches.cv_rss_, batches.coef_, batches.intercept_]) == digest(
        [whole.cv_rss_, whole.coef_, whole.intercept_]
    )


@pytest.mark.parametrize(("rows", "features"), [(30, 20_000), (30, 40), (45, 40)])
def test_few_rows_in_batches_equal_one_fit_and_scikit_learn(rng, rows, features):
    X, y, weight = rng.normal(2, 1, (rows, features)), rng.normal(size=rows), rng.integers(0, 3, rows)
    whole, batches = (
        StreamingRidge(3.0).fit(X, y, weight),
        in_batches(StreamingRidge(3.0), X, y, weight, [1, 20]),
    )
    assert digest([batches.coef_, batches.intercept_]) == digest([whole.coef_, whole.intercept_])
    assert_allclose(whole.coef_, Ridge(3.0).fit(X, y, weight).coef_, atol=1e-11)
    assert hasattr(whole, "equations_") == (features == 40)


def test_an_unsolvable_model_can_be_listed_and_shown(rng):
    x = rng.normal(size=(50, 2))
    model = StreamingRidge(0.0, summation="pairwise").partial_fit(x @ [[1, 1], [0, 1e-6]], x[:, 1])
    assert "partial_fit" in dir(model)
    assert "StreamingRidge" in model._repr_html_()
    with pytest.raises(np.linalg.LinAlgError, match="ill-conditioned"):
        model.predict(x)
    both = Ridge(0.0).fit(np.r_[x @ [[1, 1], [0, 1e-6]], x], np.tile(x[:, 1], 2))
    assert_allclose(model.partial_fit(x, x[:, 1]).coef_, both.coef_)


@pytest.mark.parametrize("kind", [StreamingRidge, StreamingRidgeCV])
def test_labels_are_matched_or_refused(rng, kind):
    X, y = (pd.DataFrame(rng.normal(size=(40, 2)), columns=list(names)) for names in ("ab", "yz"))
    model = kind().partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[["z", "y"]][20:])
    assert digest(model.coef_) == digest(kind().fit(X, y).coef_)
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(X[["b", "a"]], y)
    with pytest.raises(ValueError, match="X and y have different indexes"):
        kind().fit(X, y[::-1])
    with pytest.raises(ValueError, match="X and sample_weight have different indexes"):
        kind().fit(X, y, X.a[::-1] ** 2)
    with pytest.raises(TypeError, match="column 'b' of X must hold numbers, got text"):
        kind().fit(X.assign(b="02139"), y)
    with pytest.raises(TypeError, match="column 'b' of X must hold numbers, got dates"):
        model.predict(X.assign(b=pd.NaT))
