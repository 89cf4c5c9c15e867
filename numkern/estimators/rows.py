"""The training rows of MARS in a canonical form, so that their order and repetition change no bit."""

from typing import NamedTuple

import numpy as np

from numkern._dense.arrays import inner
from numkern._runtime.inputs import FLOAT64, Array, converted
from numkern._runtime.pseudorandom import scrambled

_MOST_OBSERVATIONS = 2.0**53


class Rows(NamedTuple):
    #: Column-major.
    X: Array
    y: Array
    #: Each row's factor in a sum of squares.
    weight: Array
    #: How many observations each row stands for, in spans and degrees of freedom.
    counts: Array


def sum_of(values: Array) -> float:
    return inner(values, np.ones(len(values)))


def distinct_rows(X: Array, y: Array, weight: Array | None, as_counts: bool) -> Rows:
    """The different rows of positive weight, in the order of a hash. Relative weights get a mean of 1."""
    y = converted(y, FLOAT64, "y")
    keys = np.zeros(len(X), np.uint64)
    for column in *X.T, y:
        keys = scrambled(keys ^ np.add(column, 0.0, dtype=FLOAT64).view(np.uint64))
    if weight is None:
        weight, order = np.ones(len(X)), np.argsort(keys)
        if np.diff(keys[order]).all():  # nothing to join
            return Rows(np.take(X.T, order, axis=1).T, y[order], weight, weight)
        order = np.argsort(keys, kind="stable")  # the quick sort orders ties differently on different CPUs
    else:
        order = np.lexsort((weight, keys))
        order = order[weight[order] > 0]
    weight = weight[order]
    if not as_counts:
        weight /= weight.max()
        weight *= len(weight) / sum_of(weight)
    elif not sum_of(weight) <= _MOST_OBSERVATIONS:
        raise ValueError('counts in sample_weight must add up to at most 2**53: use weighting="relative"')

    later = 1 + np.flatnonzero(np.diff(keys[order]) == 0)
    same = (X[order[later]] == X[order[later - 1]]).all(axis=1) & (y[order[later]] == y[order[later - 1]])
    first = np.ones(len(order), bool)
    first[later[same]] = False
    joined_to, order = np.cumsum(first) - 1, order[first]
    weight = np.bincount(joined_to, weight)
    counts = weight if as_counts else np.bincount(joined_to).astype(FLOAT64)
    return Rows(np.take(X.T, order, axis=1).T, y[order], weight, counts)
