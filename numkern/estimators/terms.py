"""The terms of a MARS model: products of hinges and linear factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numkern._runtime.inputs import FLOAT64, Array

CACHED_ROWS = 8192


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

    def spelled(self, names: Sequence[str], digits: int) -> str:
        name, whole_digits = names[self.feature], len(f"{abs(self.knot):.0f}")
        knot = f"{abs(self.knot):.{max(digits, whole_digits if whole_digits <= 17 else 0)}g}"
        if self.sign < 0:
            return f"h({'-' * (self.knot < 0)}{knot} - {name})"
        shifted = f"{name} {'-+'[self.knot < 0]} {knot}" if self.knot else name
        return f"h({shifted})" if self.sign else f"({shifted})" if self.knot else name


Term = tuple[Factor, ...]


def spelled(terms: Sequence[Term], names: Sequence[str]) -> list[str]:
    """Each term as text, with six digits or as many more as tell a feature's knots apart."""
    knots = {factor._replace(sign=0) for term in terms for factor in term}
    digits = next(
        (d for d in range(6, 17) if len({knot.spelled(names, d) for knot in knots}) == len(knots)), 17
    )
    return [" * ".join(factor.spelled(names, digits) for factor in term) for term in terms]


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


def unit_design(terms: Sequence[Term], X: Array) -> tuple[Array, Array]:
    """`design` with each column scaled to a size near 1, and the powers of two that were taken out."""
    columns = design(terms, X)
    exponents = np.frexp(np.maximum(columns.max(axis=0), -columns.min(axis=0)))[1].clip(-1000, 1000)
    columns *= np.ldexp(1.0, -exponents)
    return columns, exponents
