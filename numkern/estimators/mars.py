"""`MARS`."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from numkern._runtime.extras import progress_bar
from numkern._runtime.inputs import Array, integer, real
from numkern.estimators.forward import ForwardPass, Settings
from numkern.estimators.pruning import Criterion, prune
from numkern.estimators.rows import Rows, distinct_rows, sum_of
from numkern.estimators.terms import CACHED_ROWS, Term, design, multiply_by, spelled, unit_design
from numkern.estimators.validation import require_some_weight, sample_weights, validated
from numkern.leastsq import lstsq
from numkern.leastsq.sources.opening import paired

TERM_LIMIT = 2000
_ROW_LIMIT = 2**31 - 1


class MARS(RegressorMixin, TransformerMixin, BaseEstimator):
    """Multivariate adaptive regression splines (Friedman, 1991).

    The model is a constant plus a sum of terms, each a product of hinges h(u) = max(0, u) and linear
    factors. A forward pass adds terms greedily, and a backward pass prunes them by GCV.

    Parameters
    ----------
    max_terms : int, optional
        The most terms before pruning, the constant included, up to 2,000. By default twice the number of
        features plus one, kept between 21 and 201.
    max_degree : int
        The most factors in a term. 1 gives an additive model.
    penalty : float, optional
        GCV's degrees of freedom for each knot. By default 2 for an additive model, else 3. The prices
        of the forward pass are proportional to it.
    threshold : float
        Stop the forward pass when a step would raise R² by no more than this.
    min_span, end_span : int, optional
        The fewest rows between candidate knots, and beyond the outermost ones. By default Friedman's,
        with an end span of 1.5 times his, and up to 3 times in interactions.
    progress : bool
        Show a bar during the forward pass.
    threads : int, optional
    weighting : {"relative", "counts"}
        What `sample_weight` means. Relative weights give the same model at any scale. A row with a count
        of k is k equal rows.

    Attributes
    ----------
    terms_ : list of tuple of Factor
        Each factor has a `feature`, a `knot` and a `sign`: 1 or -1 for a hinge, and 0 if it is linear.
        The feature is first clipped to the factor's `low` and `high`, which are usually infinite.
    term_coef_ : ndarray
        One for each term.
    intercept_, rss_, gcv_ : float
    feature_importances_ : ndarray
        Each feature's share of the fit that pruning the kept terms would lose.

    Examples
    --------
    >>> x = np.arange(50.0)[:, None]
    >>> model = MARS(min_span=1).fit(x, 1 + 2 * np.maximum(0, x[:, 0] - 30))
    >>> print(model.summary())
    coefficient  term
              1  (intercept)
              2  h(x0 - 30)
    """

    def __init__(
        self,
        max_terms: int | None = None,
        max_degree: int = 1,
        penalty: float | None = None,
        threshold: float = 0.001,
        min_span: int | None = None,
        end_span: int | None = None,
        progress: bool = False,
        threads: int | None = None,
        weighting: str = "relative",
    ) -> None:
        self.max_terms = max_terms
        self.max_degree = max_degree
        self.penalty = penalty
        self.threshold = threshold
        self.min_span = min_span
        self.end_span = end_span
        self.progress = progress
        self.threads = threads
        self.weighting = weighting

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 had no `weighting`, and another name for `term_coef_`."""
        renamed = {"term_coef_" if name == "coef_" else name: value for name, value in state.items()}
        super().__setstate__({"weighting": "relative", **renamed})

    def _settings(self, features: int) -> Settings:
        def optional(name: str, highest: int) -> int | None:
            return None if getattr(self, name) is None else integer(getattr(self, name), name, 1, highest)

        return Settings(
            optional("max_terms", TERM_LIMIT) or min(200, max(20, 2 * features)) + 1,
            integer(self.max_degree, "max_degree", 1, TERM_LIMIT),
            real(self.threshold, "threshold", 0.0),
            optional("min_span", _ROW_LIMIT),
            optional("end_span", _ROW_LIMIT),
            self.threads,
        )

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. `weighting` says what the weights mean."""
        self.__dict__.pop("terms_", None)
        X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
        X, y = validated(self, X, y, y_numeric=True)
        settings, weight = self._settings(X.shape[1]), sample_weights(sample_weight, len(X))
        penalty = (
            2.0 + (settings.max_degree > 1) if self.penalty is None else real(self.penalty, "penalty", 0.0)
        )
        if self.weighting not in ("relative", "counts"):
            raise ValueError(f'weighting must be "relative" or "counts", got {self.weighting!r}')
        require_some_weight(weight)
        integer(len(X), "the number of rows", 1, _ROW_LIMIT)
        rows = distinct_rows(X, y, weight, self.weighting == "counts")
        criterion = Criterion(sum_of(rows.counts), penalty)

        terms, losses, columns, exponents = self._select(rows, criterion, settings)
        fit = lstsq(columns, rows.y, intercept=True, weight=rows.weight, threads=self.threads)
        self.term_coef_, self.intercept_, self.rss_ = np.ldexp(fit.coef, -exponents), fit.intercept, fit.rss
        self.gcv_ = float(criterion(fit.rss, 1 + len(terms), 0.0))
        shares = np.zeros(X.shape[1])
        for term, loss in zip(terms, losses):
            shares[[factor.feature for factor in term]] += loss / len(term)
        self.feature_importances_ = shares / (math.fsum(shares) or 1.0)
        self.terms_ = terms
        return self

    def _select(
        self, rows: Rows, criterion: Criterion, settings: Settings
    ) -> tuple[list[Term], Array, Array, Array]:
        """The terms that both passes leave, what each adds to the fit, and their `unit_design`."""
        y = rows.y / 2 - np.sort(rows.y)[len(rows.y) // 2] / 2
        y = np.ldexp(y, -math.frexp(np.abs(y).max())[1])
        with progress_bar(self.progress, settings.max_terms, "MARS", "term") as advance:
            forward = ForwardPass(rows, y, criterion, settings)
            forward.run(advance)
        terms, rss, total = forward.terms, forward.rss, forward.total
        del forward  # its tables are as large as the design that comes next
        columns, exponents = unit_design(terms, rows.X)
        kept, losses = prune(columns, y, rows.weight, rss, total, criterion, self.threads)
        for place, j in enumerate(kept):
            columns[:, place] = columns[:, j]
        return [terms[j] for j in kept], losses, columns[:, : len(kept)], exponents[kept]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "terms_")

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validated(self, X, reset=False)

    def transform(self, X: ArrayLike) -> Array:
        """The value of each term, without the constant, of shape (n_samples, len(terms_))."""
        rows = self._checked(X)
        return design(self.terms_, rows)

    def predict(self, X: ArrayLike) -> Array:
        """The intercept plus each term times its coefficient, added in order."""
        rows = self._checked(X)
        out = np.full(len(rows), self.intercept_)
        for start in range(0, len(rows), CACHED_ROWS):
            block = rows[start : start + CACHED_ROWS]
            for term, coefficient in zip(self.terms_, self.term_coef_):
                out[start : start + CACHED_ROWS] += coefficient * multiply_by(
                    term, block, np.ones(len(block))
                )
        return out

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each term as text, such as ``h(age - 40) * h(3 - dose)``."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        names = known if input_features is None else input_features
        names = [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features ({self.n_features_in_})"
            )
        if known is not None and names != list(known):
            raise ValueError("input_features is not equal to feature_names_in_")
        return np.array(spelled(self.terms_, names), object)

    def summary(self) -> str:
        """A table of the coefficients and their terms, where h(u) is max(0, u)."""
        names = self.get_feature_names_out()
        rows = zip([self.intercept_, *self.term_coef_], ["(intercept)", *names])
        return "\n".join(["coefficient  term", *(f"{value:11.5g}  {name}" for value, name in rows)])
