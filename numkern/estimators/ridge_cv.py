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
from numkern.estimators.linear import StreamingLinearModel
from numkern.leastsq import Solution
from numkern.leastsq.folds import Folds, Split, held_out_rss, leaving_one_out, solve_all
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
        folds = (
            Folds(chunk.design.shape[1], chunk.target.shape[1], *settings, vector) if fresh else self._folds
        )
        if (folds.stream.intercept, len(folds)) != settings:
            raise ValueError("cv and fit_intercept cannot change between batches: call fit to start again")
        folds.add(chunk, self.threads)
        self._folds: Folds = folds
        self._alphas, self._rss = alphas, list[Array]()
        if not dealt:
            indices = check_cv(self.cv).split(chunk.design, chunk.target)
            self._score(folds.split_by(chunk, train, test, self.threads) for train, test in indices)

    def _targets(self) -> int:
        return self._folds.stream.p

    def _score(self, splits: Iterable[Split]) -> None:
        self._rss.append(column_sums(held_out_rss(splits, self._alphas, self.threads).T))

    def _solve(self) -> Solution:
        parts = self._folds.sums()
        if not self._rss:
            self._score(leaving_one_out(parts))
        return solve_all(parts, self._best_alpha(), self.threads)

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
