"""`StreamingRidge`."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from numkern._runtime.inputs import FLOAT64, Array, real
from numkern.estimators.linear import StreamingLinearModel
from numkern.leastsq import NormalEquations, Solution, lstsq
from numkern.leastsq.summing.packing import Chunk

#: `dir` reads every attribute, so `equations_` is made from kept rows only up to this many features.
_SUMMED_ON_DEMAND = 1000


class Batch(NamedTuple):
    design: Array
    target: Array
    weight: Array


class StreamingRidge(StreamingLinearModel):
    """Ridge regression whose `partial_fit`, in any batches, equals `fit` bit for bit.

    It minimises Σ wᵢ (xᵢ·coef + intercept − yᵢ)² + alpha |coef|², like scikit-learn's `Ridge`.
    After `partial_fit`, the system is solved when the coefficients are first needed. While the rows
    are fewer than the features, they are kept as they are and solved by `numkern.leastsq.lstsq`.

    Parameters
    ----------
    alpha : float
        The penalty. With 0, the fit is the least-squares solution of least norm.
    fit_intercept : bool
    summation : {"double-double", "auto", "pairwise", "row"}
        See `numkern.leastsq.NormalEquations`. A stream cannot be read twice, so the default is
        one that copes with ill-conditioned data. "pairwise" is about three times as fast.
    threads : int, optional

    Attributes
    ----------
    coef_ : ndarray
        (n_features,), or (n_targets, n_features) for a 2-D y.
    intercept_ : float or ndarray
    equations_ : NormalEquations
        The sums of all rows. With over 1,000 features, only once there are as many rows.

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        if equations := state.get("equations_"):  # as release 0.1 kept them
            state = {name: value for name, value in state.items() if name != "equations_"}
            settings = equations.m, equations.p, equations.summation, equations.intercept
            state |= {"_settings": settings, "_equations": equations, "_held": []}
        super().__setstate__(state)

    def _take(self, chunk: Chunk, vector: bool, fresh: bool, whole: bool) -> None:
        alpha = real(self.alpha, "alpha", 0.0)
        (rows, m), p = chunk.design.shape, chunk.target.shape[1]
        settings = m, p, self.summation, bool(self.fit_intercept)
        if fresh:
            NormalEquations(0, 0, self.summation)  # checks its name
            self._settings, self._held = settings, list[Batch]()
            self._equations: NormalEquations | None = None
        elif settings != self._settings:
            raise ValueError(
                "summation and fit_intercept cannot change between batches: call fit to start again"
            )
        target = chunk.target[:, 0] if vector else chunk.target
        if self._equations is None and rows + sum(len(batch.design) for batch in self._held) < m:
            weight = chunk.weight if len(chunk.weight) else np.ones(rows)
            self._held.append(Batch(*(np.array(part, FLOAT64) for part in (chunk.design, target, weight))))
        else:
            equations = self._summed()
            given = chunk.weight if len(chunk.weight) else None
            equations.accumulate(chunk.design, target, weight=given, threads=self.threads)
            self._held, self._equations = [], equations
        self._alpha = alpha

    def _targets(self) -> int:
        return self._settings[1]

    def _summed(self) -> NormalEquations:
        equations = self._equations or NormalEquations(*self._settings)
        for design, target, weight in self._held:
            equations.accumulate(design, target, weight=weight, threads=self.threads)
        return equations

    @property
    def equations_(self) -> NormalEquations:
        check_is_fitted(self)
        if self._equations is None and self._settings[0] > _SUMMED_ON_DEMAND:
            raise AttributeError("there is no equations_ yet: the rows are fewer than the features")
        return self._summed()

    def _solve(self) -> Solution:
        if self._equations is not None:
            return self._equations.solve(self._alpha, threads=self.threads)
        if len(self._held) > 1:
            designs, targets, weights = zip(*self._held)
            targets = tuple(target.reshape(-1, *targets[0].shape[1:]) for target in targets)
            self._held[:] = [Batch(*map(np.concatenate, (designs, targets, weights)))]
        design, target, weight = self._held[0]
        return lstsq(design, target, self._settings[3], self._alpha, weight, threads=self.threads)
