"""`lstsq`: which passes to make over an input that can be read again."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.inputs import real
from numkern.leastsq.solving.rule import PrecisionError, solve_sums
from numkern.leastsq.solving.wide import interpolate
from numkern.leastsq.sources import partitions
from numkern.leastsq.sources.table import Residuals, Table, sliceable
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE, PAIRWISE, SQUARES
from numkern.leastsq.summing.stream import ENTRY_LIMIT, check_size
from numkern.leastsq.system import Solution

#: A first pass whose estimated error is larger is repeated in double-double.
_GOOD_ENOUGH = 1e-10


def lstsq(
    design: ArrayLike,
    target: ArrayLike,
    intercept: bool = False,
    ridge: float = 0.0,
    weight: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: bool = False,
) -> Solution:
    """Minimise Σ wᵢ |dᵢ x − yᵢ|² + ridge |x|², with the least norm among equally good x.

    One pass sums the normal equations. If they cannot give ten digits, or columns look dependent, a
    second sums them in double-double. Independent rows that are fewer than the columns go through their
    own Gram matrix instead. The bits do not depend on how the input is stored or chunked.

    Parameters
    ----------
    design, target : array_like
        Of shapes (n, m) and (n,) or (n, p): arrays, memory maps, data frames or Dask collections.
        Rows are matched by position. Dask input runs on Dask's current scheduler.
    intercept : bool
        Also fit a constant, which is neither penalised nor part of the minimised norm.
    ridge : float
    weight : array_like, optional
        Each row's weight, never negative.
    threads : int, optional
    progress : bool
        Show a bar for each pass over the rows.

    Raises
    ------
    ValueError
        For NaN or infinity, with its row and column.
    numpy.linalg.LinAlgError
        If even double-double cannot give six digits, or squares leave the range of float64.

    Examples
    --------
    >>> fit = lstsq([[1, 1], [2, 2], [3, 3]], [3, 5, 7], intercept=True)
    >>> fit.coef.round(12), round(fit.intercept, 12), fit.rank
    (array([1., 1.]), 1.0, 2)
    """
    plain = type(design) is type(target) is np.ndarray and weight is None
    on_dask = not plain and any(map(partitions.is_dask, (design, target, weight)))
    ridge = real(ridge, "ridge", 0.0)
    prepare = partitions.as_array if on_dask else sliceable
    d = prepare(design, "design")
    r = prepare(target, "target")
    w = weight if weight is None else prepare(weight, "weight")
    if len(d.shape) != 2:
        raise ValueError(f"design must be 2-D, with a column for each feature, got shape {d.shape}")
    if len(r.shape) not in (1, 2) or r.shape[0] != d.shape[0]:
        raise ValueError(f"target must have shape ({d.shape[0]},) or ({d.shape[0]}, p), got {r.shape}")
    if w is not None and w.shape != d.shape[:1]:
        raise ValueError(f"weight must have shape {d.shape[:1]}, got {w.shape}")
    m, p = d.shape[1], r.shape[1] if len(r.shape) == 2 else 1
    source: Any = (
        partitions.Partitions(d, r, w, threads, progress) if on_dask else Table(d, r, w, threads, progress)
    )

    if 0 < d.shape[0] < m and d.shape[0] * m <= ENTRY_LIMIT and not (ridge or intercept) and w is None:
        rows, wanted = source.rows()
        if through_rows := interpolate(rows, wanted, _GOOD_ENOUGH, threads):
            return through_rows
        check_size(m, p, "the rows are dependent or badly scaled, so their Gram matrix cannot be used: ")
    fit = None
    if ridge or d.shape[0] >= m:  # fewer rows than columns are sure to need the second pass
        sums = source.sums("sums", m, p, PAIRWISE, bool(intercept))
        with contextlib.suppress(PrecisionError):
            fit = solve_sums(sums, ridge, threads, _GOOD_ENOUGH)
    if fit is None:
        sums = source.sums("double-double sums", m, p, DOUBLE_DOUBLE, bool(intercept))
        fit = solve_sums(sums, ridge, threads)
    rss = fit.solution.rss
    if not np.count_nonzero(cancelled := rss != rss):
        return fit.solution
    residuals = source.sums("residuals", 0, p, PAIRWISE, False, Residuals(fit.shifted, sums.origin))
    rss = np.where(cancelled, residuals.node[0, SQUARES], rss)
    return fit.solution._replace(rss=rss if len(r.shape) == 2 else rss.item())
