"""`StreamingRidge`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from numkern._runtime.inputs import Array, real
from numkern.estimators.validation import require_some_weight, sample_weights, validated
from numkern.leastsq import NormalEquations, Solution
from numkern.smallblas import matmul


class StreamingRidge(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Ridge regression whose `partial_fit`, in any batches, equals `fit` bit for bit.

    It minimises Σ wᵢ (xᵢ·coef + intercept − yᵢ)² + alpha |coef|², like scikit-learn's `Ridge`.
    After `partial_fit`, the system is solved when the coefficients are first needed.

    Parameters
    ----------
    alpha : float
        The penalty. With 0, the fit is the least-squares solution of least norm.
    fit_intercept : bool
    summation : {"double-double", "pairwise", "row"}
        See `numkern.leastsq.NormalEquations`. A stream cannot be read twice, so the default is the
        one that copes with ill-conditioned data. "pairwise" is about three times as fast.
    threads : int, optional

    Attributes
    ----------
    coef_ : ndarray
        (n_features,), or (n_targets, n_features) for a 2-D y.
    intercept_ : float or ndarray
    equations_ : NormalEquations

    Examples
    --------
    >>> model = StreamingRidge(alpha=0.0)
    >>> for x, y in [([[0], [1]], [1, 3]), ([[2]], [5])]:
    ...     _ = model.partial_fit(x, y)
    >>> model.coef_, model.intercept_
    (array([2.]), 1.0)
    """

    def __init__(
        self,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        summation: str = "double-double",
        threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.summation = summation
        self.threads = threads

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
        alpha = real(self.alpha, "alpha", 0.0)
        if fresh:
            self.__dict__.pop("equations_", None)
        X, y = validated(self, X, y, reset=fresh, multi_output=True, y_numeric=True)
        weight = sample_weights(sample_weight, len(X))
        if whole:
            require_some_weight(weight)
        settings = X.shape[1], y.shape[1] if y.ndim == 2 else 1, self.summation, self.fit_intercept
        equations = NormalEquations(*settings) if fresh else self.equations_
        if (equations.summation, equations.intercept) != settings[2:]:
            raise ValueError(
                "summation and fit_intercept cannot change between batches: call fit to start again"
            )
        equations.accumulate(X, y, weight=weight, threads=self.threads)
        self.equations_: NormalEquations = equations
        # A list, so that solving on demand leaves the estimator's own attributes alone.
        self._alpha, self._solved = alpha, list[Solution]()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "equations_")

    def _solution(self) -> Solution:
        check_is_fitted(self)
        if not self._solved:
            self._solved.append(self.equations_.solve(self._alpha, threads=self.threads))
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
        return np.add(
            matmul(validated(self, X, reset=False), solution.coef, threads=self.threads), solution.intercept
        )
