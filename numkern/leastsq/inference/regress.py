"""`regress`: the passes that give a fit and its covariance."""

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.inputs import Array
from numkern.leastsq.fitting import Passes
from numkern.leastsq.inference.regression import RSS_DIGITS, Regression, Spread, classical
from numkern.leastsq.inference.scores import Scorer, clustered, heteroskedastic
from numkern.leastsq.solving.rule import Fit, Request, basis_of, solve_as_needed
from numkern.leastsq.sources.opening import Source, as_table, opened
from numkern.leastsq.sources.rows import Rows

COVARIANCES = "classical", "HC0", "HC1", "HC2", "HC3", "cluster"


def _robust(source: Source, fit: Fit, whitening: Array, cov: str, threads: int | None) -> Spread:
    """One more pass for each target."""
    rows, rank = fit.sums.counted, fit.unknowns.rank
    middles, df, unknown = np.empty((source.p, rank, rank)), rows - rank, None
    for target in range(source.p):
        scorer = Scorer(fit, whitening, target, cov)
        if cov == "cluster":
            middle, clusters = clustered(source, scorer, threads)
            correction, df = clusters / (clusters - 1) * (rows - 1) / (rows - rank), clusters - 1
        else:
            middle, unknown = heteroskedastic(source, scorer, cov)
            correction = rows / (rows - rank) if cov == "HC1" else 1.0
        middles[target] = correction * middle
    return Spread(cov, middles, df, unknown)


def regress(
    design: ArrayLike,
    target: ArrayLike,
    intercept: bool = True,
    weight: ArrayLike | None = None,
    cov: str = "classical",
    cluster: ArrayLike | None = None,
    *,
    missing: str = "raise",
    rcond: float | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Regression:
    """Fit by least squares, with standard errors. The bits do not depend on how the input is chunked.

    Parameters
    ----------
    design, target : array_like
        As for `lstsq`, and one predictor may be 1-D. The column names of a data frame name the parameters.
    intercept : bool
    weight : array_like, optional
        Inversely proportional to each row's variance. Rows of weight zero do not count.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}
        The "HC" forms allow each row its own variance. "cluster" also allows the rows of a cluster to
        be correlated.
    cluster : array_like, optional
        Each row's label, for ``cov="cluster"``.
    missing : {"raise", "drop"}
        What to do with a row that holds NaN or a missing cluster label.
    rcond, threads, progress
        As for `lstsq`.

    Examples
    --------
    >>> fit = regress([0, 1, 2, 3], [1, 3, 4, 8])
    >>> fit.params.round(4), fit.stderr.round(4), round(fit.r2, 4)
    (array([0.7, 2.2]), array([0.7937, 0.4243]), 0.9308)
    """
    if not isinstance(cov, str) or cov not in COVARIANCES:
        raise ValueError(f"cov must be one of {COVARIANCES}, got {cov!r}")
    if (cov == "cluster") != (cluster is not None):
        raise ValueError('cov="cluster" and the labels in cluster go together: pass both or neither')
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", got {missing!r}')
    request = Request.checked(0.0, rcond, threads)
    source = opened(Rows(as_table(design), target, weight, cluster), missing == "drop", threads, progress)
    fit = solve_as_needed(Passes(source, bool(intercept)), request, RSS_DIGITS)
    basis = basis_of(fit, threads)
    if cov == "classical" or fit.sums.counted <= fit.unknowns.rank:  # without residuals, every error is NaN
        spread = classical(fit)._replace(cov=cov)
    else:
        spread = _robust(source, fit, basis.whitening, cov, threads)
    return Regression(fit, basis, spread, source.labels)
