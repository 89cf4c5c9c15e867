"""The middle of a sandwich covariance: White's, MacKinnon and White's, and Liang and Zeger's for clusters.

Rows are whitened first, to z = Td with TᵀT = G⁻¹. The sums of (w e)² z zᵀ are then well conditioned
whatever the design is, and a row's leverage is w ‖z‖².
"""

import functools
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import add_column_squares, product
from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import FLOAT64, INT64, Array
from numkern._simd.views import Integers, Matrix, Vector
from numkern.leastsq.solving.rule import Fit
from numkern.leastsq.sources.opening import Source
from numkern.leastsq.sources.rows import Rows
from numkern.leastsq.summing.blocks import PAIRWISE, SQUARES
from numkern.leastsq.summing.chunks import ABSENT, as_columns
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import Sums, symmetric

#: A leverage within this of 1 counts as 1: the row is fitted exactly, and says nothing about its error.
_FITTED_EXACTLY = 2.0**-33


class Whitener:
    """Maps rows to their whitened design, and to their residuals in one target."""

    def __init__(self, fit: Fit, whitening: Array, target: int) -> None:
        (self._m, n), self._target = fit.sums.unknowns, target
        self._origin = fit.sums.origin
        self._columns = np.ascontiguousarray(np.c_[whitening.T, fit.unknowns.x[0, :, target]])
        self._target_origin = self._origin[n + target] if self._m < n else 0.0

    def __call__(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Also the weights."""
        design, m = rows.design, self._m
        shifted = np.ones((len(design), len(self._columns)))
        np.subtract(
            design.astype(FLOAT64, copy=False), self._origin[:m] if len(self._origin) else 0.0, shifted[:, :m]
        )
        mapped = product(shifted, self._columns, 1)
        target = as_columns(rows.target, "target")[:, self._target].astype(FLOAT64)
        weight = np.ones(len(design)) if rows.weight is None else rows.weight.astype(FLOAT64)
        return mapped[:, :-1], (target - self._target_origin) - mapped[:, -1], weight


def _unexplained(z: Array, weight: Array) -> Array:
    """One minus each row's leverage."""
    add_column_squares(z.T, squares := np.zeros(len(z)))
    return 1.0 - weight * squares


def _scores(whitener: Whitener, cov: str, rows: Rows) -> Rows:
    """Whitened rows, weighted by their squared scores. The target is 1 where a row is fitted exactly."""
    z, residuals, weight = whitener(rows)
    variances, exact = np.square(weight * residuals), np.zeros(len(z), bool)
    if cov in ("HC2", "HC3"):
        left = _unexplained(z, weight)
        exact = left < _FITTED_EXACTLY
        left[exact] = 1.0
        variances /= left if cov == "HC2" else left * left
        z[exact], variances[exact] = 0.0, 1.0
    return Rows(z, exact.astype(FLOAT64), variances)


def _exact_rows(whitener: Whitener, rows: Rows) -> Rows:
    z, _, weight = whitener(rows)
    return Rows(z, z[:, :0], weight * (_unexplained(z, weight) < _FITTED_EXACTLY))


def _gram(sums: Sums) -> Array:
    return symmetric(sums.node[0, :SQUARES, : sums.unknowns[1]])


def heteroskedastic(source: Source, whitener: Whitener, rank: int, cov: str) -> tuple[Array, Array | None]:
    """The middle, and the projection on the rows of leverage 1 if `cov` has to leave any out."""
    sums = source.sums("scores", Stream(rank, 1, PAIRWISE, False), functools.partial(_scores, whitener, cov))
    if not sums.node[0, SQUARES, rank]:
        return _gram(sums), None
    exact = source.sums(
        "leverages", Stream(rank, 0, PAIRWISE, False), functools.partial(_exact_rows, whitener)
    )
    return _gram(sums), _gram(exact)


@kernel
def _add_to_clusters(totals: Matrix, places: Integers, z: Matrix, factors: Vector) -> None:
    for i in range(len(places)):
        for j in range(z.shape[1]):
            totals[places[i], j] += factors[i] * z[i, j]


class _Clusters:
    """Each cluster's scores, summed in row order. Clusters are numbered as they first appear."""

    def __init__(self, rank: int) -> None:
        self.numbers: dict[Any, int] = {}
        self.totals = np.zeros((0, rank))

    def add(self, scores: Rows) -> None:
        numbers = self.numbers
        places = np.array(
            [numbers.setdefault(label, len(numbers)) for label in scores.cluster.tolist()], INT64
        )
        if len(numbers) > len(self.totals):
            self.totals = np.pad(self.totals, ((0, len(numbers)), (0, 0)))
        _add_to_clusters(self.totals, places, scores.design, scores.target)


def _cluster_scores(whitener: Whitener, rows: Rows) -> Rows:
    z, residuals, weight = whitener(rows)
    counted = slice(None) if weight.all() else weight > 0
    return Rows(z[counted], (weight * residuals)[counted], None, rows.cluster[counted])


def clustered(source: Source, whitener: Whitener, rank: int, threads: int | None) -> tuple[Array, int]:
    """The middle, and the number of clusters."""
    scores = functools.partial(_cluster_scores, whitener)
    clusters = source.fold("scores", scores, _Clusters.add, _Clusters(rank))
    count = len(clusters.numbers)
    if count < 2:
        raise FactorError(f"clustered errors need at least 2 clusters, got {count}")
    totals = Chunk(clusters.totals[:count], np.empty((count, 0)), ABSENT, ABSENT)
    return _gram(Stream(rank, 0, PAIRWISE, False).sums_at_once(totals, False, threads)), count
