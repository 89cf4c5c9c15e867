"""The forward pass of MARS: add the best pair of hinges, or linear term, until the model is full."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numkern._core.inputs import FLOAT32, FLOAT64, Array
from numkern._core.target import WIDTH
from numkern._core.threads import spread, team
from numkern.estimators.knots import ALONG, BASIS, COUNT, END_SPAN, HINGE_GAIN, MIN_SPAN, RESIDUAL, ROW, SUPPORT, interleave, sweep
from numkern.estimators.pruning import RESOLUTION, Criterion, inner
from numkern.estimators.terms import Factor, Term, term_values
from numkern.ortho import orthonormalize, orthonormalize_col, workspace

#: Friedman's chance that a run of noise passes for a knot is 1 in this many.
_ODDS = 20
#: The bytes that threads may hold between them. Two threads may always run.
_THREAD_MEMORY = 1 << 28


class Settings(NamedTuple):
    max_terms: int
    max_degree: int
    threshold: float
    min_span: int | None
    end_span: int | None
    threads: int | None


class _Feature(NamedTuple):
    """Centred and scaled float32 values. Each half lists its rows from the outside in, with their values."""

    values: Array
    halves: list[tuple[Array, Array]]
    lowest: float


class _Candidate(NamedTuple):
    gain: float
    parent: int
    feature: int
    #: The row whose value is the knot, or -1 for a linear term.
    row: int


def unit_scaled(values: Array) -> Array:
    """Scaled by a power of two, so that the largest magnitude is just under 1."""
    return np.ldexp(values, -math.frexp(max(values.max(), -values.min()))[1])


def _single(values: Array) -> Array:
    """In float32, without entries so small that a product of two would underflow."""
    scaled = unit_scaled(values).astype(FLOAT32)
    scaled[np.abs(scaled) < 2.0**-60] = 0.0
    return scaled


def _feature(column: Array) -> _Feature:
    column = column.astype(FLOAT64)
    order = np.argsort(column)
    ascending = column[order]
    if (ascending[1:] == ascending[:-1]).any():  # the quick sort orders ties differently on different CPUs
        order = np.argsort(column, kind="stable")
    values = _single(column / 2 - ascending[len(order) // 2] / 2)
    order, ascending = order.astype(np.int32), values[order]
    # Given the linear term, a hinge and its mirror are equivalent. The smaller one loses less to rounding.
    middle = np.searchsorted(ascending, (ascending[0] + ascending[-1]) / 2, "right")
    halves = [(order[:middle], ascending[:middle]), (order[middle:][::-1], ascending[middle:][::-1])]
    return _Feature(values, halves, float(column[order[0]]) + 0.0)


class ForwardPass:
    """The terms so far, their orthonormal basis, and the residual. Rows carry the roots of their counts."""

    def __init__(self, X: Array, y: Array, counts: Array, criterion: Criterion, settings: Settings) -> None:
        self._X, self._counts, self._roots, self._criterion, self._settings = X, counts, np.sqrt(counts), criterion, settings
        n, self._most = len(X), min(settings.max_terms, len(X))
        pieces = spread(lambda i, j: [_feature(X[:, k]) for k in range(i, j)], X.shape[1], 30.0 * X.size, settings.threads)
        self._features = [feature for piece in pieces for feature in piece]
        self._table = np.zeros((n, BASIS + self._most), FLOAT32)
        self._table[:, COUNT] = counts
        self._parent_values = np.zeros((n, self._most if settings.max_degree > 1 else 1), FLOAT32, order="F")
        self._parents: list[Term] = []
        self._limits = np.zeros((3, self._most))
        self._spare: list[Any] = []
        self._residual = y * self._roots
        self.terms: list[Term] = []
        self._append(())
        self.total = self.rss

    def _append(self, term: Term) -> None:
        values = term_values(term, self._X) * self._roots
        column, known = values.copy(), self._table[:, BASIS : BASIS + len(self.terms)]
        if len(self.terms) == self._most or not orthonormalize_col(column, known).accepted:
            return
        self._table[:, BASIS + len(self.terms)] = column
        self.terms.append(term)
        self._residual -= inner(column, self._residual) * column
        self._table[:, RESIDUAL], self.rss = self._residual, inner(self._residual, self._residual)
        if len(term) < self._settings.max_degree:
            parent = self._parent_values[:, len(self._parents)] = _single(values)
            self._limits[:, len(self._parents)] = self._spans(inner(self._counts, (parent != 0).astype(FLOAT64)), len(term))
            self._parents.append(term)

    def _spans(self, support: float, degree: int) -> list[float]:
        """Friedman's equations 43 and 45, with whole logarithms. Interactions keep twice as far from the ends."""
        odds, limits = _ODDS * len(self._features), [0.0] * 3
        limits[SUPPORT] = support
        limits[MIN_SPAN] = self._settings.min_span or max(1, (int(odds * support) ** 2).bit_length() // 5)
        limits[END_SPAN] = self._settings.end_span or max(1, min((2 + odds.bit_length()) * (1 + (degree > 0)), support // 3))
        return limits

    def _search(self, feature: int, first: int, buffers: tuple[Array, Array, Array]) -> list[_Candidate]:
        """The best addition on one feature, for each of a group of parents."""
        (linear, records, work), data = buffers, self._features[feature]
        parents = self._parent_values[:, first : min(first + WIDTH, len(self._parents))]
        table, count = self._table[:, : BASIS + len(self.terms)], parents.shape[1]
        mask = np.arange(count)
        columns = orthonormalize(parents, data.values, mask, table[:, BASIS:], None, linear[:, :count], work, threads=1).columns
        found, limits = np.zeros((3, WIDTH)), np.zeros((3, WIDTH))
        limits[:, :count] = self._limits[:, first : first + count]
        interleave(records, parents, columns, self._residual, found)
        for order, x in data.halves:
            sweep(table, records, order, x, limits, found)
        candidates, size = [], len(self.terms)
        for parent, (along, hinge, row) in enumerate(found[[ALONG, HINGE_GAIN, ROW], :count].T.tolist(), first):
            if any(factor.feature == feature for factor in self._parents[parent]):
                continue
            line, with_line = along * along, size + (along != 0)
            scores = (self._criterion(self.rss - line - gain, with_line + more, self.total) for gain, more in ((hinge, 1), (0, 0)))
            if hinge and with_line < self._most and next(scores) < next(scores):
                candidates.append(_Candidate(line + hinge, parent, feature, int(row)))
            else:
                candidates.append(_Candidate(line, parent, feature, -1))
        return candidates

    def _best(self) -> _Candidate | None:
        n, groups = len(self._X), range(0, len(self._parents), WIDTH)
        jobs = [(feature, first) for feature in range(len(self._features)) for first in groups]

        def task(start: int, stop: int) -> list[_Candidate]:
            try:
                buffers = self._spare.pop()
            except IndexError:
                buffers = np.empty((n, WIDTH), FLOAT32, order="F"), np.empty((n, 2 * WIDTH), FLOAT32), workspace(self._most, WIDTH)
            candidates = [candidate for job in jobs[start:stop] for candidate in self._search(*job, buffers)]
            self._spare.append(buffers)
            return candidates

        cost = len(jobs) * n * (10.0 + len(self.terms))
        workers = min(team(self._settings.threads, cost / 4), max(2, _THREAD_MEMORY // (12 * WIDTH * n)))
        candidates = (candidate for piece in spread(task, len(jobs), cost, workers) for candidate in piece)
        return max(candidates, key=lambda c: (c.gain, -c.parent, -c.feature), default=None)

    def run(self, advance: Callable[[int], Any]) -> None:
        advance(1)
        while len(self.terms) < self._most and self.rss > RESOLUTION * self.total:
            best, before = self._best(), len(self.terms)
            if best is None or best.gain <= max(self._settings.threshold, RESOLUTION) * self.total:
                return
            knot = self._features[best.feature].lowest if best.row < 0 else float(self._X[best.row, best.feature]) + 0.0
            for sign in (0,) if best.row < 0 else (1, -1):
                self._append((*self._parents[best.parent], Factor(best.feature, knot, sign)))
            if len(self.terms) == before:
                return
            advance(len(self.terms) - before)
