"""The terms of a MARS model: products of hinges and linear factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import FLOAT64, Array
from numkern._simd.views import AnyVector, DenseVector

CACHED_ROWS = 8192


def _number(value: float, digits: int) -> str:
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value:.{max(digits, whole_digits if whole_digits <= 17 else 0)}g}"


class Factor(NamedTuple):
    """max(0, x − knot) for a `sign` of 1, max(0, knot − x) for -1, and plain x − knot for 0.

    x is the feature, clipped to `low` and `high`. They are infinite unless far values would hide the rest.
    """

    feature: int
    knot: float
    sign: int
    low: float = -np.inf
    high: float = np.inf

    def inputs(self, X: Array) -> Array:
        """x for a row, or for each row of a matrix."""
        x = X[..., self.feature]
        return x if self.low == -np.inf else np.clip(x.astype(FLOAT64), self.low, self.high)

    def spelled(self, names: Sequence[str], digits: int) -> str:
        name, knot = names[self.feature], _number(abs(self.knot), digits)
        if self.low > -np.inf:
            name = f"clip({name}, {_number(self.low, digits)}, {_number(self.high, digits)})"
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


@kernel
def _multiply(
    values: DenseVector, column: AnyVector, knot: float, sign: int, low: float, high: float
) -> None:
    for i in range(len(values)):
        distance = min(max(np.float64(column[i]), low), high) - knot
        values[i] *= max(sign * distance, 0.0) + 0.0 if sign else distance


def multiply_by(term: Term, X: Array, values: Array) -> Array:
    """`values`, multiplied in place by each factor in turn."""
    for feature, knot, sign, low, high in term:
        _multiply(values, X[:, feature], knot, sign, low, high)
    return values


def design(terms: Sequence[Term], X: Array) -> Array:
    """A column for each term."""
    columns = np.ones((len(X), len(terms)), order="F")
    for start in range(0, len(X), CACHED_ROWS):
        rows = X[start : start + CACHED_ROWS]
        for j, term in enumerate(terms):
            multiply_by(term, rows, columns[start : start + CACHED_ROWS, j])
    return columns


def unit_design(terms: Sequence[Term], X: Array) -> tuple[Array, Array]:
    """`design` with each column scaled to a size near 1, and the powers of two that were taken out."""
    columns = design(terms, X)
    exponents = np.frexp(np.maximum(columns.max(axis=0), -columns.min(axis=0)))[1].clip(-1000, 1000)
    columns *= np.ldexp(1.0, -exponents)
    return columns, exponents
