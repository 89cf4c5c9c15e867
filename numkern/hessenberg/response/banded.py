"""The LU factorisation of sI − M with partial pivoting, for a real band matrix M and a point in each lane.

It goes by panels of columns, and rows are exchanged from their panel's first column on. The factors lie in
a grid whose columns overlap outside the band, with the reciprocals of the pivots on the diagonal.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from numkern._dense.ordering import exchange
from numkern._simd.complexes import Number, fma, fused_product, magnitude, select
from numkern._simd.flow import Variable, backwards, panels, span, when
from numkern._simd.grids import Grid
from numkern._simd.traceable import separately
from numkern._simd.tracing import any_lane, larger, smaller

_PANEL = 8


class Band(NamedTuple):
    """A matrix, with the counts of its nonzero diagonals below and above the main one."""

    m: Grid
    lower: Any
    upper: Any

    @property
    def T(self) -> "Band":
        return Band(self.m.T, self.upper, self.lower)

    def columns(self, i: Any) -> tuple[Any, Any]:
        """Where row `i` starts and stops."""
        return larger(i - self.lower, 0), smaller(i + self.upper + 1, self.m.shape[0])


def column_step(n: Any, diagonals: Any) -> Any:
    """The entries from one column of the factors to the next, for a matrix or its transpose."""
    return smaller(n, 2 * (diagonals + _PANEL)) | 1


def _pivot(rows: Grid, k: Any, others: Any, bottom: Any) -> None:
    """Exchange row `k` with the one that each lane names."""
    for i in span(k + 1, bottom):
        with when(any_lane(chosen := others == i)):
            exchange([rows], k, i, chosen)


def _deduct(x: Grid, columns: Grid, weights: list[Number]) -> None:
    for i in span(x.shape[0]):
        entry = x[i]
        for k, weight in enumerate(weights):
            entry = fma(columns[i, k], -weight, entry)
        x[i] = entry


def _pivot_rows(column: Grid, k: Any, bottom: Any) -> Any:
    best, size = Variable(k + 0.0, column.like.real), Variable(magnitude(column[k]))
    for i in span(k + 1, bottom):
        better = magnitude(column[i]) > size.value
        best.value, size.value = (
            select(better, i, best.value),
            select(better, magnitude(column[i]), size.value),
        )
    return best.value


def _eliminate(lu: Grid, swaps: Grid, lower: Any, upper: Any) -> None:
    """A zero pivot leaves NaN on the diagonal."""
    n = lu.shape[0]
    for p, q in panels(n, _PANEL):
        right, end = smaller(q + lower + upper, n), smaller(q + lower, n)
        for k in span(p, q):
            bottom = smaller(k + lower + 1, n)
            swaps[k] = _pivot_rows(lu[:, k], k, bottom)
            _pivot(lu[:, p:right], k, swaps[k], bottom)
            reciprocal = lu[k, k] = 1.0 / lu[k, k]
            for i in span(k + 1, bottom):
                lu[i, k] = fused_product(lu[i, k], reciprocal)
            for j in span(k + 1, q):
                _deduct(lu[k + 1 : bottom, j], lu[k + 1 : bottom, k:], [lu[k, j]])
        for j in span(q, right):  # so the panel is whole
            weights: list[Number] = []
            for k in range(_PANEL):
                _deduct(lu[p + k :, j][:1], lu[p + k :, p:], weights)
                weights.append(lu[p + k, j])
            _deduct(lu[q:end, j], lu[q:end, p:], weights)


def _substitute(lu: Grid, swaps: Grid, lower: Any, upper: Any, x: Grid) -> None:
    n = lu.shape[0]
    for p, q in panels(n, _PANEL):
        end = smaller(q + lower, n)
        for k in span(p, q):
            _pivot(x, k, swaps[k], end)
        for k in span(p, q):
            _deduct(x[k + 1 : end], lu[k + 1 : end, k:], [x[k]])
    for k in backwards(n):
        top, x[k] = larger(k - lower - upper, 0), fused_product(x[k], lu[k, k])
        _deduct(x[top:k], lu[top:k, k:], [x[k]])


class Factors:
    """Room for the factors of a band matrix or its transpose."""

    def __init__(self, band: Band, like: Number) -> None:
        n, step = band.m.shape[0], column_step(band.m.shape[0], band.lower + band.upper)
        self._room, self._swaps = Grid.empty([n * step + n], like), Grid.empty([n], like.real)
        self._lu = replace(
            self._room, shape=(n, n), strides=(self._room.strides[0], self._room.strides[0] * step)
        )

    def factor(self, band: Band, s: Number, scale: Any) -> Any:
        """Of ``s I − scale M``. Says in which lanes no pivot is zero."""
        lu, regular, self._band = self._lu, Variable(True, scale), band
        self._room[:] = 0.0
        for j in span(lu.shape[0]):
            for i in span(*band.T.columns(j)):
                lu[i, j] = band.m[i, j] * -scale
            lu[j, j] = lu[j, j] + s
        separately(_eliminate, lu, self._swaps, band.lower, band.upper)
        for k in span(lu.shape[0]):
            regular.value = regular.value & (magnitude(lu[k, k]) >= 0.0)
        return regular.value

    def solve(self, x: Grid) -> None:
        """In place, with the matrix that was last factored."""
        separately(_substitute, self._lu, self._swaps, self._band.lower, self._band.upper, x)
