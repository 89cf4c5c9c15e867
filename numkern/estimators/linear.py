"""What the streaming linear regressors share: batches, and a solve that waits until it is needed."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from numkern._runtime.inputs import FLOAT64, Array
from numkern.estimators.validation import require_some_weight, sample_weights, validated
from numkern.leastsq import Solution, lstsq
from numkern.leastsq.labels import Labels, in_order
from numkern.leastsq.sources.opening import paired
from numkern.leastsq.summing.chunks import checked_chunk
from numkern.leastsq.summing.packing import Chunk
from numkern.smallblas import matmul


class UnsolvedError(np.linalg.LinAlgError, AttributeError):
    """The rows so far have no solution. To `hasattr` and `dir`, the coefficients are then absent."""


class HeldRows:
    """Copies of the rows while they are fewer than the features, and so smaller than their sums."""

    def __init__(self, vector: bool) -> None:
        self.vector, self.chunks = vector, list[Chunk]()

    def took(self, chunk: Chunk) -> bool:
        rows, features = chunk.design.shape
        if rows + sum(len(held.design) for held in self.chunks) >= features:
            return False
        weighted = chunk if len(chunk.weight) else chunk._replace(weight=np.ones(rows))
        self.chunks.append(Chunk(*(np.array(part, FLOAT64) for part in weighted)))
        return True

    def whole(self) -> Chunk:
        if len(self.chunks) > 1:
            self.chunks = [Chunk(*map(np.concatenate, zip(*self.chunks)))]
        return self.chunks[0]

    def solve(self, intercept: bool, alpha: float, threads: int | None) -> Solution:
        design, target, _, weight = self.whole()
        return lstsq(
            design, target[:, 0] if self.vector else target, intercept, alpha, weight, threads=threads
        )


class StreamingLinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Subclasses keep the rows in `_take`, and turn them into coefficients in `_solve`."""

    threads: int | None
    _target_names: tuple[str, ...] = ()

    def _take(self, chunk: Chunk, vector: bool, fresh: bool, whole: bool) -> None:
        raise NotImplementedError

    def _solve(self) -> Solution:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Forget all earlier rows, and fit these."""
        self._add(X, y, sample_weight, fresh=True, whole=True)
        self._solution()
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows to those seen so far. A refused batch adds none."""
        self._add(X, y, sample_weight, fresh=not self.__sklearn_is_fitted__(), whole=False)
        return self

    def _add(self, X: Any, y: Any, sample_weight: Any, fresh: bool, whole: bool) -> None:
        if fresh:
            self.__dict__.pop("_solved", None)
        X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
        names, known = Labels.of(X, y).target, () if fresh else self._target_names
        X, y = validated(self, X, y, reset=fresh, multi_output=True, y_numeric=True)
        y, weight = in_order(y, known, names, "y"), sample_weights(sample_weight, len(X))
        if whole:
            require_some_weight(weight)
        p = y[0].size if fresh else self._targets()
        self._take(*checked_chunk(X, y, None, weight, X.shape[1], p), fresh, whole)
        # A list, so that solving on demand leaves the estimator's own attributes alone.
        self._target_names, self._solved = known or names, list[Solution]()

    def _targets(self) -> int:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_solved")

    def _solution(self) -> Solution:
        check_is_fitted(self)
        if not self._solved:
            try:
                self._solved.append(self._solve())
            except ValueError as error:
                raise UnsolvedError(str(error)) from None
        return self._solved[0]

    @property
    def coef_(self) -> Array:
        return self._solution().coef.T

    @property
    def intercept_(self) -> Any:
        return self._solution().intercept

    def predict(self, X: ArrayLike) -> Array:
        """``X @ coef_.T + intercept_``."""
        solution = self._solution()
        fitted = matmul(validated(self, X, reset=False), solution.coef, threads=self.threads)
        return np.add(fitted, solution.intercept)
