"""The forward pass of MARS: add the best pair of hinges, or linear term, until the model is full."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numkern._dense.arrays import inner
from numkern._runtime.inputs import FLOAT32, Array
from numkern.estimators.pruning import RESOLUTION, Criterion
from numkern.estimators.search import Search, single
from numkern.estimators.terms import Factor, Term, term_values
from numkern.ortho import orthonormalize_col


class Settings(NamedTuple):
    max_terms: int
    max_degree: int
    threshold: float
    min_span: int | None
    end_span: int | None
    threads: int | None


class _Candidate(NamedTuple):
    gain: float
    parent: int
    feature: int
    #: The row whose value is the knot, or -1 for a linear term.
    row: int


class ForwardPass:
    """The terms so far, their orthonormal basis, and the residual. Rows carry the roots of their counts."""

    def __init__(self, X: Array, y: Array, counts: Array, criterion: Criterion, settings: Settings) -> None:
        self._X, self._roots, self._criterion, self._settings = X, np.sqrt(counts), criterion, settings
        self._most = min(settings.max_terms, len(X))
        self._basis = np.zeros((len(X), self._most), FLOAT32, order="F")
        most_parents = self._most if settings.max_degree > 1 else 1
        self._search = Search(
            X, counts, self._most, most_parents, settings.min_span, settings.end_span, settings.threads
        )
        self._residual = y * self._roots
        self._parents: list[Term] = []
        self.terms: list[Term] = []
        self._append(())
        self.total = self.rss

    def _append(self, term: Term) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = term_values(term, self._X) * self._roots
        if not np.isfinite(values).all():
            raise ValueError(f"the product of features {[f.feature for f in term]} overflows: rescale them")
        column, size = values.copy(), len(self.terms)
        if size == self._most or not orthonormalize_col(column, self._basis[:, :size]).accepted:
            return
        self._basis[:, size] = column
        self.terms.append(term)
        self._residual -= inner(column, self._residual) * column
        self.rss = inner(self._residual, self._residual)
        if len(term) < self._settings.max_degree:
            self._parents.append(term)
            self._search.add_parent(single(values), len(term))

    def _best(self) -> _Candidate:
        """The largest gain. A linear term goes alone if it does most of the work, and GCV prefers that."""
        size = len(self.terms)
        line, is_new, hinge, row = self._search.gains(self._basis[:, :size], self._residual)
        for parent, term in enumerate(self._parents):
            used = [factor.feature for factor in term]
            line[parent, used] = hinge[parent, used] = 0.0
        with_line = size + is_new
        alone = self._criterion(self.rss - line, with_line, self.total)
        worth_it = self._criterion(self.rss - line - hinge, with_line + 1, self.total) < alone
        paired = (with_line < self._most) & (worth_it | (hinge > line))
        gain = np.where(paired, line + hinge, line)
        parent, feature = map(int, np.unravel_index(gain.argmax(), gain.shape))
        return _Candidate(
            gain[parent, feature],
            parent,
            feature,
            int(row[parent, feature]) if paired[parent, feature] else -1,
        )

    def run(self, advance: Callable[[int], Any]) -> None:
        advance(1)
        while len(self.terms) < self._most and self.rss > RESOLUTION * self.total:
            best, before = self._best(), len(self.terms)
            if best.gain <= max(self._settings.threshold, RESOLUTION) * self.total:
                return
            column = self._X[:, best.feature]
            knot = float(column.min() if best.row < 0 else column[best.row]) + 0.0
            for sign in (0,) if best.row < 0 else (1, -1):
                self._append((*self._parents[best.parent], Factor(best.feature, knot, sign)))
            if len(self.terms) == before:
                return
            advance(len(self.terms) - before)
