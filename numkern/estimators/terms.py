"""The terms of a MARS model: products of hinges and linear factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numkern._core.inputs import FLOAT64, Array


class Factor(NamedTuple):
    """max(0, x − knot) for a `sign` of 1, max(0, knot − x) for -1, and plain x − knot for 0."""

    feature: int
    knot: float
    sign: int

    def values(self, X: Array) -> Array:
        distance = np.subtract(X[:, self.feature], self.knot, dtype=FLOAT64)
        if self.sign < 0:
            np.negative(distance, out=distance)
        return np.maximum(distance, 0.0, out=distance) + 0.0 if self.sign else distance

    def spelled(self, names: Sequence[str]) -> str:
        name = names[self.feature]
        # Six digits, or as many as tell a knot among large values, such as timestamps, from the next.
        knot = (
            np.format_float_positional(abs(self.knot), 3, trim="-")
            if 1e3 <= abs(self.knot) < 1e16
            else f"{abs(self.knot):.6g}"
        )
        if self.sign < 0:
            return f"h({'-' * (self.knot < 0)}{knot} - {name})"
        shifted = f"{name} {'-+'[self.knot < 0]} {knot}" if self.knot else name
        return f"h({shifted})" if self.sign else f"({shifted})" if self.knot else name


Term = tuple[Factor, ...]


def term_values(term: Term, X: Array) -> Array:
    values = term[0].values(X) if term else np.ones(len(X))
    for factor in term[1:]:
        values *= factor.values(X)
    return values


def design(terms: Sequence[Term], X: Array) -> Array:
    """A column for each term."""
    columns = np.empty((len(X), len(terms)), order="F")
    for start in range(0, len(X), CACHED_ROWS):
        rows = X[start : start + CACHED_ROWS]
        for j, term in enumerate(terms):
            columns[start : start + CACHED_ROWS, j] = term_values(term, rows)
    return columns


CACHED_ROWS = 8192
