"""`Regression`: a fit with its uncertainty."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense.arrays import column_sums, product
from numkern._runtime.extras import extra
from numkern._runtime.inputs import FLOAT64, Array, converted, real
from numkern.leastsq.inference.summary import Summary
from numkern.leastsq.labels import Labels, column_names, in_order
from numkern.leastsq.solving.deficient import Basis
from numkern.leastsq.solving.rule import Fit, PrecisionError, Request, basis_of, solve_as_needed, solve_sums
from numkern.leastsq.summing.blocks import AUTO, DOUBLE_DOUBLE, SQUARES
from numkern.leastsq.system import INTERCEPT, Sums

#: Cancellation must leave this many digits of a float64 rss, or the sums are taken in double-double.
RSS_DIGITS = 9
#: An estimate depends on rows that say nothing about their error if they bear this much of its variance.
_DEPENDS = 1e-9


class Spread(NamedTuple):
    """The covariance of the whitened unknowns."""

    cov: str
    #: (p, rank, rank)
    middle: Array
    #: The degrees of freedom of the t distribution.
    df: int
    #: The projection on the directions whose variance the data do not show, if there are any.
    unknown: Array | None = None


def residual_variance(fit: Fit) -> Array:
    df = fit.sums.counted - fit.unknowns.rank
    return fit.rss / df if df > 0 else np.full_like(fit.rss, np.nan)


def classical(fit: Fit) -> Spread:
    rank = fit.unknowns.rank
    return Spread("classical", residual_variance(fit)[:, None, None] * np.eye(rank), fit.sums.counted - rank)


def _quadratic(rows: Array, matrix: Array) -> Array:
    """``row @ matrix @ row`` for each row."""
    return np.maximum(column_sums((product(rows, matrix, 1) * rows).T), 0.0)


class Regression:
    """A least-squares fit with standard errors, as `regress` and `NormalEquations.regress` give it.

    With a 2-D target, each result gains an axis for the targets: the last, except in `covariance` and in
    intervals, where it is the first and the last but one.

    Attributes
    ----------
    names : tuple of str
        Of the parameters.
    params, stderr : ndarray
        The intercept comes first. A parameter that is not identified has its value in the solution of
        least norm, and a standard error of NaN.
    identified : ndarray of bool
    covariance : ndarray
    r2, adjusted_r2 : float
        About the weighted mean with an intercept, and about zero without one.
    sigma, rss : float
        The residual standard deviation at weight 1, and the weighted sum of squared residuals.
    rows, rank, df_resid : int
        The rows of positive weight, the independent columns, and their difference.
    cov : str
    """

    def __init__(self, fit: Fit, basis: Basis, spread: Spread, labels: Labels) -> None:
        sums, (m, n) = fit.sums, fit.sums.unknowns
        self._origin, self._vector, self._unknowns = sums.origin, sums.vector, fit.unknowns.x[0]
        self._basis, self._spread, self._labels = basis, spread, labels
        self._has_intercept = m < n
        self.names = ("intercept",) * (n - m) + (labels.design or tuple(f"x{j}" for j in range(m)))
        self.cov, self.rows, self.rank = spread.cov, sums.counted, fit.unknowns.rank
        self.df_resid = self.rows - self.rank

        # Each parameter is a combination of the unknowns. The intercept is the fit at a row of zeros.
        combinations, params = np.eye(m, n), self._unknowns[:m]
        if self._has_intercept:
            combinations = np.concatenate([self._shifted(np.zeros((1, m))), combinations])
            params = np.concatenate([fit.totals[None, INTERCEPT], params])
        self.identified, self.params = self._are_identified(combinations), self._per_target(params.copy())
        self._of_params = self._whitened(combinations)
        self.stderr = self._per_target(self._errors(*self._of_params))

        total = sums.node[0, SQUARES, n:]
        if self._has_intercept:
            weighted_sums = sums.node[0, m, n:]
            total = total - weighted_sums * (weighted_sums / sums.node[0, m, m])
        variance, total = residual_variance(fit), np.where(total > 0, total, np.nan)
        self.rss, self.sigma = self._per_target(fit.rss), self._per_target(np.sqrt(variance))
        self.r2 = self._per_target(1 - fit.rss / total)
        self.adjusted_r2 = self._per_target(1 - variance * (self.rows - self._has_intercept) / total)

    def _per_target(self, values: Array) -> Any:
        if not self._vector:
            return values
        return values[..., 0] if values.ndim > 1 else values.item()

    def _shifted(self, design: Array) -> Array:
        """Rows as the sums saw them."""
        if not self._has_intercept:
            return design
        return np.concatenate([design - self._origin[: design.shape[1]], np.ones((len(design), 1))], axis=1)

    def _are_identified(self, combinations: Array) -> Array:
        """Whether each combination of the unknowns is the same for all equally good fits."""
        free, slack = self._basis.free, self._basis.slack
        if not free.size:
            return np.ones(len(combinations), bool)
        unmoved = np.abs(product(combinations, free, 1)) <= product(np.abs(combinations), slack, 1)
        return np.asarray(unmoved.all(axis=1))

    def _whitened(self, combinations: Array) -> tuple[Array, Array]:
        """As directions of size 1 and their lengths, which are NaN where the variance is undefined."""
        whitened = product(combinations, self._basis.whitening.T, 1)
        lengths = np.abs(whitened).max(axis=1, initial=0.0)
        directions = whitened / np.where(lengths > 0, lengths, 1.0)[:, None]
        known = self._are_identified(combinations)
        if self._spread.unknown is not None:
            known &= _quadratic(directions, self._spread.unknown) <= _DEPENDS
        return directions, np.where(known, lengths, np.nan)

    def _errors(self, directions: Array, lengths: Array) -> Array:
        errors = np.empty((len(directions), len(self._spread.middle)))
        for target, middle in enumerate(self._spread.middle):
            errors[:, target] = np.sqrt(_quadratic(directions, middle)) * lengths
        return errors

    def _interval(self, centre: Array, error: Array, level: float) -> Array:
        if not 0 < real(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, got {level}")
        margin = -extra("scipy.special", "stats").stdtrit(self._spread.df, (1 - level) / 2) * error
        return np.stack([centre - margin, centre + margin], axis=-1)

    @functools.cached_property
    def covariance(self) -> Array:
        (directions, lengths), middles = self._of_params, self._spread.middle
        with np.errstate(over="ignore"):
            halves = np.array(
                [product(product(directions, middle, 1), directions.T, 1) for middle in middles]
            )
            halves = (
                halves.reshape(len(middles), len(lengths), len(lengths)) * (lengths[:, None] / 2) * lengths
            )
        covariance = halves + halves.swapaxes(1, 2)
        return covariance[0] if self._vector else covariance

    @property
    def tvalues(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.params / self.stderr

    @property
    def pvalues(self) -> Array:
        """Two-sided, from the t distribution. They need SciPy."""
        return 2 * extra("scipy.special", "stats").stdtr(self._spread.df, -np.abs(self.tvalues))

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper bound of each parameter. They need SciPy."""
        return self._interval(self.params, self.stderr, level)

    def _rows(self, design: ArrayLike) -> Array:
        rows, m = converted(design, FLOAT64, "design"), len(self.names) - self._has_intercept
        if rows.ndim == m == 1:
            rows = rows[:, None]
        elif rows.ndim == 2:
            rows = in_order(rows, self._labels.design, column_names(design), "design")
        if rows.shape[1:] != (m,):
            raise ValueError(f"design must have shape (rows, {m}), got {rows.shape}")
        return self._shifted(rows)

    def _fitted(self, rows: Array) -> Array:
        fitted = product(rows, self._unknowns, None)
        return fitted + self._origin[rows.shape[1] :] if self._has_intercept else fitted

    def predict(self, design: ArrayLike) -> Array:
        """The fitted value of each row. The columns of a data frame are matched by name."""
        return self._per_target(self._fitted(self._rows(design)))

    def predict_interval(self, design: ArrayLike, level: float = 0.95, observation: bool = False) -> Array:
        """The lower and upper bound of each row's mean, or of a new `observation` of weight 1 there.

        They need SciPy, and are NaN for a row whose mean the data do not identify.
        """
        rows = self._rows(design)
        centre, error = map(self._per_target, (self._fitted(rows), self._errors(*self._whitened(rows))))
        return self._interval(
            centre, np.sqrt(error * error + np.square(self.sigma)) if observation else error, level
        )

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, which prints as text and renders in a notebook. It needs SciPy."""
        p = len(self._spread.middle)
        targets = self._labels.target or tuple(f"target {t}" for t in range(p))
        return Summary.of(self, level, ("",) if self._vector else targets)

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=12):
            fields = f"params={self.params}, stderr={self.stderr}, r2={np.array(self.r2)}"
        return f"Regression({fields}, cov={self.cov!r})"


def regress_stream(sums: Sums, labels: Labels, request: Request) -> Regression:
    """The classical form, which needs no second look at the rows."""
    if sums.summation == AUTO:
        fit = solve_as_needed(sums.only, request, RSS_DIGITS)
    else:
        fit = solve_sums(sums, request)
        if sums.summation != DOUBLE_DOUBLE and not fit.rss_holds(6).all():
            raise PrecisionError(
                'the fit is too close for float64 sums to give its errors: use summation="auto"'
            )
    return Regression(fit, basis_of(fit, request.threads), classical(fit), labels)
