"""The training rows of MARS in a canonical form, so that their order and repetition change no bit."""

import numpy as np

from numkern._dense.arrays import inner
from numkern._runtime.inputs import FLOAT64, Array, converted
from numkern._runtime.pseudorandom import scrambled
from numkern.estimators.search import unit_scaled

#: Whole-number weights of a larger mean are sizes or exposures. As repeats they would switch pruning off.
_MOST_REPEATS = 5


def _counts(weight: Array) -> Array:
    """How many observations each row stands for."""
    if (
        weight.max() < 2**24
        and weight.sum() <= _MOST_REPEATS * len(weight)
        and (weight == np.rint(weight)).all()
    ):
        return weight
    relative = unit_scaled(weight)
    return relative * (len(weight) / inner(relative, np.ones(len(weight))))


def distinct_rows(X: Array, y: Array, weight: Array | None) -> tuple[Array, Array, Array]:
    """The different rows of positive weight in the order of a hash, column-major, and their counts."""
    y = converted(y, FLOAT64, "y")
    weight, keys = np.ones(len(X)) if weight is None else weight, np.zeros(len(X), np.uint64)
    for column in *X.T, y:
        keys = scrambled(keys ^ np.add(column, 0.0, dtype=FLOAT64).view(np.uint64))
    order = np.flatnonzero(weight)
    order = order[np.argsort(keys[order], kind="stable")]
    later = 1 + np.flatnonzero(np.diff(keys[order]) == 0)
    same = (X[order[later]] == X[order[later - 1]]).all(axis=1) & (y[order[later]] == y[order[later - 1]])
    first = np.ones(len(order), bool)
    first[later[same]] = False
    counts, order = np.bincount(np.cumsum(first) - 1, _counts(weight[order])), order[first]
    return np.take(X.T, order, axis=1).T, y[order], counts
