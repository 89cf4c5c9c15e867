"""`StreamingRidgeCV`."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from numkern._dense.arrays import column_sums
from numkern._runtime.inputs import FLOAT64, Array, converted, finite, integer
from numkern._runtime.threads import checked_threads
from numkern.estimators.linear import HeldRows, StreamingLinearModel
from numkern.leastsq import Solution
from numkern.leastsq.folds import Folds, Split, held_out_rss, leaving_one_out, solve_all
from numkern.leastsq.solving.wide import narrowed_design
from numkern.leastsq.summing.packing import Chunk

_MOST_FOLDS = 1000


class StreamingRidgeCV(StreamingLinearModel):
    """Ridge regression that picks its penalty by cross-validation, in one pass over the rows.

    `partial_fit`, in any batches, equals `fit` bit for bit.

    Parameters
    ----------
    alphas : array_like
        The penalties to choose from, as in `StreamingRidge`.
    cv : int, splitter or iterable of splits
        With a number, row i belongs to fold ``i % cv``. scikit-learn's other forms work in `fit` alone,
        and take a pass for each split.
    fit_intercept : bool
    threads : int, optional

    Attributes
    ----------
    alpha_ : float
        The first penalty with the least `cv_rss_`.
    cv_rss_ : ndarray
        For each penalty, the weighted squared errors of the held-out rows, summed over folds and targets.
    coef_, intercept_
        Of all rows, at `alpha_`.

    Examples
    --------
    >>> x = [[float(i)] for i in range(20)]
    >>> StreamingRidgeCV([100.0, 0.01]).fit(x, range(20)).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        cv: Any = 5,
        fit_intercept: bool = True,
        threads: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.threads = threads

    def _checked_alphas(self) -> Array:
        alphas = finite(np.array(converted(self.alphas, FLOAT64, "alphas"), ndmin=1), "alphas")
        if alphas.ndim != 1 or not len(alphas) or alphas.min() < 0:
            raise ValueError(f"alphas must be one or more numbers that are not negative, got {self.alphas!r}")
        return alphas

    def _take(self, chunk: Chunk, vector: bool, fresh: bool, whole: bool) -> None:
        checked_threads(self.threads)
        alphas, dealt = self._checked_alphas(), isinstance(self.cv, numbers.Integral)
        if not dealt and not whole:
            raise ValueError(f"partial_fit needs a number of folds for cv, got {self.cv!r}")
        settings = bool(self.fit_intercept), integer(self.cv, "cv", 2, _MOST_FOLDS) if dealt else 1
        if fresh:
            self._settings, self._held, self._p = settings, HeldRows(vector), chunk.target.shape[1]
            self._folds: Folds | None = None
        elif settings != self._settings:
            raise ValueError("cv and fit_intercept cannot change between batches: call fit to start again")
        if self._folds is not None or not self._held.took(chunk):
            self._folds = self._dealt(*self._held.chunks, chunk)
            self._held.chunks = []
        self._alphas, self._rss = alphas, list[Array]()
        if not dealt:
            indices = check_cv(self.cv).split(chunk.design, chunk.target)
            rows = self._narrowed() if self._folds is None else chunk
            folds = self._folds or self._dealt(rows)
            self._score(folds.split_by(rows, train, test, self.threads) for train, test in indices)

    def _targets(self) -> int:
        return self._p

    def _dealt(self, *chunks: Chunk) -> Folds:
        folds = self._folds or Folds(chunks[0].design.shape[1], self._p, *self._settings, self._held.vector)
        for chunk in chunks:
            folds.add(chunk, self.threads)
        return folds

    def _narrowed(self) -> Chunk:
        rows = self._held.whole()
        return rows._replace(design=narrowed_design(rows.design, self._settings[0], self.threads))

    def _score(self, splits: Iterable[Split]) -> None:
        self._rss.append(column_sums(held_out_rss(splits, self._alphas, self.threads).T))

    def _solve(self) -> Solution:
        if not self._rss:
            self._score(leaving_one_out((self._folds or self._dealt(self._narrowed())).sums()))
        if self._folds is None:
            return self._held.solve(self._settings[0], self._best_alpha(), self.threads)
        return solve_all(self._folds.sums(), self._best_alpha(), self.threads)

    def _best_alpha(self) -> float:
        return float(self._alphas[self._rss[0].argmin()])

    @property
    def alpha_(self) -> float:
        self._solution()
        return self._best_alpha()

    @property
    def cv_rss_(self) -> Array:
        self._solution()
        return self._rss[0]
