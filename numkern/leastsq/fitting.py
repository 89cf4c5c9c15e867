"""`lstsq`: the passes over an input that can be read again."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._core.extras import progress_bar
from numkern._core.inputs import FLOAT64, Array, numbers, real
from numkern._dense.product import multiply_fused
from numkern._dense.sweep import DEDUCT
from numkern.leastsq import cluster
from numkern.leastsq.accumulator import NormalEquations
from numkern.leastsq.blocks import DOUBLE_DOUBLE, PAIRWISE, SQUARES
from numkern.leastsq.chunks import checked_chunk
from numkern.leastsq.packing import BLOCK
from numkern.leastsq.rowwise import as_columns
from numkern.leastsq.solving import PrecisionError, solve_sums
from numkern.leastsq.stream import ENTRY_LIMIT, Stream
from numkern.leastsq.system import Solution, Sums, solution
from numkern.leastsq.wide import interpolate

#: A first pass whose estimated error is larger is repeated in double-double.
_GOOD_ENOUGH = 1e-10
#: Numbers read at once from an input that is not an array, and numbers in one block of residuals.
_READ_AT_ONCE, _CACHED = 1 << 21, 1 << 16

Rows = Callable[[Any, Any], tuple[Any, Any]]


class _Table:
    """Rows on this machine, read in slices unless they are arrays already."""

    def __init__(self, design: Any, target: Any, weight: Any, threads: int | None, progress: bool) -> None:
        self._columns: list[Any] = [design, target, weight]
        self._threads, self._progress = threads, progress

    def rows(self) -> tuple[Any, Any]:
        return self._columns[0], self._columns[1]

    def sums(
        self, label: str, m: int, p: int, summation: str, intercept: bool, rows: Rows | None = None
    ) -> Sums:
        design, target, weight = self._columns
        count, columns = design.shape
        step = BLOCK * max(1, (_CACHED if rows else _READ_AT_ONCE) // (BLOCK * (columns + p + 1)))
        if type(design) is type(target) is np.ndarray and not self._progress and (not rows or count <= step):
            design, target = rows(design, target) if rows else (design, target)
            chunk, vector = checked_chunk(design, target, None, weight, m, p)
            return Stream(m, p, summation, intercept).sums_at_once(chunk, vector, self._threads)
        total = NormalEquations(m, p, summation, intercept)
        with progress_bar(self._progress, count, label, "row") as advance:
            for start in range(0, max(1, count), step):
                d, r, w = (_sliced(x, start, start + step) for x in self._columns)
                d, r = rows(d, r) if rows else (d, r)
                total.accumulate(d, r, weight=w, threads=self._threads)
                advance(len(d))
        return total._sums()


def _sliced(rows: Any, start: int, stop: int) -> Any:
    return rows if rows is None else getattr(rows, "iloc", rows)[start:stop]


def _sliceable(value: Any, name: str) -> Any:
    """Arrays, data frames and other things that have a shape and can be sliced stay as they are."""
    if type(value) is np.ndarray or (
        hasattr(value, "shape") and (hasattr(value, "iloc") or hasattr(value, "chunks"))
    ):
        return value
    return numbers(value, FLOAT64, name)


class _Residuals:
    """Maps rows to their residuals, as the targets of a design without columns."""

    def __init__(self, unknowns: Array, origin: Array) -> None:
        self._unknowns, self._origin = unknowns, origin

    def __call__(self, design: Any, target: Any) -> tuple[Array, Array]:
        rows = numbers(design, FLOAT64, "design").astype(FLOAT64, copy=False)
        residuals = as_columns(numbers(target, FLOAT64, "target"), "target").astype(FLOAT64)
        if len(self._origin):
            m = rows.shape[1]
            rows, residuals = rows - self._origin[:m], (residuals - self._origin[m + 1 :]) - self._unknowns[m]
        multiply_fused(residuals, rows, self._unknowns[: rows.shape[1]], DEDUCT)
        return rows[:, :0], residuals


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
    second sums them in double-double. The bits do not depend on how the input is stored or chunked.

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
        Show a bar for each pass.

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
    ridge, on_dask = (
        real(ridge, "ridge", 0.0),
        not plain and any(map(cluster.is_dask, (design, target, weight))),
    )
    prepare = cluster.as_array if on_dask else _sliceable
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
        cluster.Partitions(d, r, w, threads, progress) if on_dask else _Table(d, r, w, threads, progress)
    )

    if 0 < d.shape[0] < m and d.shape[0] * m <= ENTRY_LIMIT and not (ridge or intercept) and w is None:
        rows, wanted = source.rows()
        coef, error = interpolate(rows, as_columns(numbers(wanted, FLOAT64, "target"), "target"), threads)
        if coef is not None and error <= _GOOD_ENOUGH:
            return solution(coef, np.zeros((2, p)), d.shape[0], error, len(r.shape) == 1)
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
    residuals = source.sums("residuals", 0, p, PAIRWISE, False, _Residuals(fit.shifted, sums.origin))
    rss = np.where(cancelled, residuals.node[0, SQUARES], rss)
    return fit.solution._replace(rss=rss if len(r.shape) == 2 else rss.item())
