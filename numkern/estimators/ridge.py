"""`StreamingRidge`."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from numkern._runtime.inputs import real
from numkern.estimators.linear import HeldRows, StreamingLinearModel
from numkern.leastsq import NormalEquations, Solution
from numkern.leastsq.summing.packing import Chunk

#: `dir` reads every attribute, so `equations_` is made from kept rows only up to this many features.
_SUMMED_ON_DEMAND = 1000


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
            state |= {"_settings": settings, "_equations": equations, "_held": HeldRows(False)}
        super().__setstate__(state)

    def _take(self, chunk: Chunk, vector: bool, fresh: bool, whole: bool) -> None:
        alpha = real(self.alpha, "alpha", 0.0)
        settings = chunk.design.shape[1], chunk.target.shape[1], self.summation, bool(self.fit_intercept)
        if fresh:
            NormalEquations(0, 0, self.summation)  # checks its name
            self._settings, self._held = settings, HeldRows(vector)
            self._equations: NormalEquations | None = None
        elif settings != self._settings:
            raise ValueError(
                "summation and fit_intercept cannot change between batches: call fit to start again"
            )
        if self._equations is not None or not self._held.took(chunk):
            self._equations = self._summed(chunk)
            self._held.chunks = []
        self._alpha = alpha

    def _targets(self) -> int:
        return self._settings[1]

    def _summed(self, *chunks: Chunk) -> NormalEquations:
        equations = self._equations or NormalEquations(*self._settings)
        for design, targets, _, weight in *self._held.chunks, *chunks:
            target = targets[:, 0] if self._held.vector else targets
            equations.accumulate(design, target, weight=weight if len(weight) else None, threads=self.threads)
        return equations

    @property
    def equations_(self) -> NormalEquations:
        check_is_fitted(self)
        if self._equations is None and self._settings[0] > _SUMMED_ON_DEMAND:
            raise AttributeError("there is no equations_ yet: the rows are fewer than the features")
        return self._summed()

    def _solve(self) -> Solution:
        if self._equations is None:
            return self._held.solve(self._settings[3], self._alpha, self.threads)
        return self._equations.solve(self._alpha, threads=self.threads)
