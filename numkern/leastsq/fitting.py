"""`lstsq`: which passes to make over an input that can be read again."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import DEDUCT
from numkern._runtime.inputs import FLOAT64, Array
from numkern.leastsq.solving.rule import Request, solve_as_needed, solve_sums
from numkern.leastsq.solving.wide import solve_through_rows
from numkern.leastsq.sources.opening import Source, opened
from numkern.leastsq.sources.partitions import Partitions
from numkern.leastsq.sources.rows import Rows
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE, PAIRWISE, SQUARES
from numkern.leastsq.summing.chunks import as_columns
from numkern.leastsq.summing.stream import ENTRY_LIMIT, Stream, check_size
from numkern.leastsq.system import RSS, Solution, Sums

#: With more columns, a pass that only counts the rows costs little beside the sums that it may spare.
_COUNTED_FIRST = 1000


class Passes:
    """The sums of a source in either precision. Each is found once, when it is first asked for."""

    def __init__(self, source: Source, intercept: bool) -> None:
        self._source, self._intercept, self._found = source, intercept, dict[str, Sums]()

    def __call__(self, summation: str) -> Sums:
        if summation not in self._found:
            stream = Stream(self._source.m, self._source.p, summation, self._intercept)
            self._found[summation] = self._source.sums(f"{summation} sums", stream)
        return self._found[summation]


def _residuals(unknowns: Array, origin: Array, rows: Rows) -> Rows:
    """As the targets of a design without columns."""
    design = rows.design.astype(FLOAT64, copy=False)
    residuals, m = as_columns(rows.target, "target").astype(FLOAT64), design.shape[1]
    if len(origin):
        design, residuals = design - origin[:m], (residuals - origin[m + 1 :]) - unknowns[m]
    multiply_fused(residuals, design, unknowns[:m], DEDUCT)
    return Rows(design[:, :0], residuals, rows.weight)


def lstsq(
    design: ArrayLike,
    target: ArrayLike,
    intercept: bool = False,
    ridge: float = 0.0,
    weight: ArrayLike | None = None,
    *,
    rcond: float | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Solution:
    """Minimise Σ wᵢ |dᵢ x − yᵢ|² + ridge |x|², with the least norm among equally good x.

    One pass sums the normal equations. If they cannot give ten digits, or columns look dependent, a
    second sums them in double-double. Rows that are fewer than the columns go through their
    own Gram matrix instead. The bits do not depend on how the input is stored or chunked.

    Parameters
    ----------
    design, target : array_like
        Of shapes (n, m) and (n,) or (n, p): arrays, memory maps, data frames or Dask collections.
        Their indexes must agree. A Dask design runs on Dask's current scheduler.
    intercept : bool
        Also fit a constant, which is neither penalised nor part of the minimised norm.
    ridge : float
    weight : array_like, optional
        Each row's weight, never negative.
    rcond : float, optional
        Count a column as dependent if the others explain it to within this fraction of its norm. By
        default, only where the coefficients could not be resolved: near 1e-10.
    threads : int, optional
    progress : bool
        Show a bar for each pass over the rows.

    Raises
    ------
    ValueError
        For NaN or infinity, with its row and column.
    numpy.linalg.LinAlgError
        If squares leave the range of float64, or the first row is so far off that it costs the digits.

    Examples
    --------
    >>> fit = lstsq([[1, 1], [2, 2], [3, 3]], [3, 5, 7], intercept=True)
    >>> fit.coef.round(12), round(fit.intercept, 12), fit.rank
    (array([1., 1.]), 1.0, 2)
    """
    request, intercept = Request.checked(ridge, rcond, threads), bool(intercept)
    source = opened(Rows(design, target, weight), False, threads, progress)
    passes, m, p = Passes(source, intercept), source.m, source.p
    if isinstance(source, Partitions) and source.count is None:
        if m > _COUNTED_FIRST:
            source.measure()
        else:
            passes(PAIRWISE)
    count = source.count or 0

    if 0 < count < m and (source.in_memory or count * m <= ENTRY_LIMIT):
        if through_rows := solve_through_rows(source.whole().chunk(m, p), source.vector, intercept, request):
            return through_rows
        check_size(m, p, "rescale the columns, whose sizes are too far apart to solve through the rows: ")
    if count < m and not request.ridge:  # the first pass is sure to drop columns
        fit = solve_sums(passes(DOUBLE_DOUBLE), request)
    else:
        fit = solve_as_needed(passes, request)

    if fit.sums.summation == DOUBLE_DOUBLE:
        return fit.solution(fit.rss)
    rss, holds = fit.totals[RSS], fit.rss_holds(6)
    if np.count_nonzero(holds) < p:
        residuals = functools.partial(_residuals, fit.unknowns.x[0], fit.sums.origin)
        squares = source.sums("residuals", Stream(0, p, PAIRWISE, False), residuals).node[0, SQUARES]
        rss = np.where(holds, rss, squares)
    return fit.solution(rss)
