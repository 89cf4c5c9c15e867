"""Input on this machine, as passes over its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._dense.product.routes import multiply_fused
from numkern._dense.product.tiled import DEDUCT
from numkern._runtime.extras import progress_bar
from numkern._runtime.inputs import FLOAT64, Array, numbers
from numkern.leastsq.accumulator import NormalEquations
from numkern.leastsq.summing.chunks import as_columns, checked_chunk
from numkern.leastsq.summing.packing import BLOCK
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import Sums

#: Numbers read at once from an input that is not an array, and numbers in one block of residuals.
_READ_AT_ONCE, _CACHED = 1 << 21, 1 << 16
Rows = Callable[[Any, Any], tuple[Any, Any]]


class Table:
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


def sliceable(value: Any, name: str) -> Any:
    """Arrays, data frames and other things that have a shape and can be sliced stay as they are."""
    if type(value) is np.ndarray or (
        hasattr(value, "shape") and (hasattr(value, "iloc") or hasattr(value, "chunks"))
    ):
        return value
    return numbers(value, FLOAT64, name)


class Residuals:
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
