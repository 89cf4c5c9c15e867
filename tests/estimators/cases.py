import copy

import numpy as np

from numkern import estimators
from numkern._runtime.pseudorandom import scattered
from tests.case import Case


def mars(X, y, weight, *, threads=None):
    model = estimators.MARS(31, 2, threads=threads).fit(X, y, weight)
    factors = [[factor[:3] for factor in term] for term in model.terms_]
    return (
        factors,
        model.term_coef_,
        model.feature_importances_,
        model.gcv_,
        model.transform(X),
        model.predict(X),
    )


def ridge(X, y, weight, *, threads=None):
    model = estimators.StreamingRidge(0.5, threads=threads).partial_fit(X, y, weight)
    return model.coef_, model.intercept_, copy.deepcopy(model).partial_fit(X, y).predict(X)


def ridge_cv(X, y, weight, *, threads=None):
    model = estimators.StreamingRidgeCV([0.5, 5.0, 50.0], threads=threads).partial_fit(X, y, weight)
    return model.coef_, model.intercept_, model.alpha_, model.cv_rss_


x = np.c_[scattered(70, 601, 4), np.rint(3 * scattered(71, 601))]
y = abs(x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 2] + abs(x[:, 3]) + abs(x[:, 4]) + 0.1 * scattered(72, 601)
data = x, y, 1.5 + scattered(73, 601)
CASES = {
    "estimators.MARS": Case(mars, data, free_axes={(0, 1)}),
    "estimators.StreamingRidge": Case(ridge, data, free_axes={(0, 1)}),
    "estimators.StreamingRidgeCV": Case(ridge_cv, data, free_axes={(0, 1)}),
}
