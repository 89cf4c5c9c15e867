"""The middle of a sandwich covariance: White's, MacKinnon and White's, and Liang and Zeger's for clusters.

The middle is the sum of (w e)² z zᵀ over the whitened rows z = Td, with TᵀT = G⁻¹. That is well conditioned
whatever the design is, and a row's leverage is w ‖z‖². Where neither matters, T is applied to the sum.
"""

import functools
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import add_column_squares, product
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import FLOAT64, INT64, Array
from numkern._simd.copying import copy
from numkern._simd.lanes import full, lane_numbers, select
from numkern._simd.memory import load, prefetch, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import Integers, Matrix, Vector, dense, is_dense, strided
from numkern._simd.workspace import aligned_zeros, padded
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
_MAPPED_AT_ONCE, _BYTES_AHEAD = 48, 8192
BY_LEVERAGE = "HC2", "HC3"


@kernel
def _map_rows(design: Matrix, origin: Vector, columns: Matrix, shifted: Matrix, out: Matrix) -> None:
    """``out = [design − origin, ones] @ columns``. The padded rows of `shifted` take the left factor.

    If it has fewer rows than `design`, they are used again.
    """
    m = design.shape[1]
    for start in range(0, len(design), _MAPPED_AT_ONCE):
        some = design[start : start + _MAPPED_AT_ONCE]
        rows = dense(shifted)[start if len(shifted) >= len(design) else 0 :][: len(some)]
        if not is_dense(some):
            copy(rows[:, :m], some)
            some = strided(rows[:, :m])
        for j in range(0, shifted.shape[1], VECTOR.width):
            shift = select(lane_numbers(VECTOR) + j < m, load(origin[j:], VECTOR), -1.0)
            for k in range(len(rows)):
                prefetch(some[k, j:], _BYTES_AHEAD)
                entries = load(dense(some)[k, j:], VECTOR) if j < m else full(VECTOR, 0.0)
                store_whole(rows[k, j:], entries - shift)
        multiply_fused(out[start : start + len(rows)], rows, columns, ASSIGN)


class Scorer:
    """Maps rows to their shifted or whitened design, and to their residuals in one target."""

    def __init__(self, fit: Fit, whitening: Array, target: int, cov: str) -> None:
        (m, n), self._target, self._whitening = fit.sums.unknowns, target, whitening
        self._origin = fit.sums.origin if m < n else np.zeros(fit.sums.node.shape[2])
        self._each_row = cov in BY_LEVERAGE or fit.sums.summation != PAIRWISE
        #: Of the design that it gives.
        self.width = len(whitening) if self._each_row else n
        columns = np.c_[whitening.T[:, : len(whitening) * self._each_row], fit.unknowns.x[0, :, target]]
        self._columns = aligned_zeros(*columns.shape)
        self._columns[:] = columns

    def __call__(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Also the weights."""
        design, (n, width) = rows.design.astype(FLOAT64, copy=False), self._columns.shape
        shifted = np.empty((_MAPPED_AT_ONCE if self._each_row else len(design), padded(n)))[:, :n]
        mapped = np.empty((len(design), width))
        _map_rows(design, self._origin, self._columns, shifted, mapped)
        target = as_columns(rows.target, "target")[:, self._target].astype(FLOAT64)
        residuals = (target - self._origin[n + self._target]) - mapped[:, -1]
        weight = np.ones(len(design)) if rows.weight is None else rows.weight.astype(FLOAT64)
        return mapped[:, :-1] if self._each_row else shifted, residuals, weight

    def middle(self, sums: Sums) -> Array:
        """From the sums of rows that it gave."""
        gram = symmetric(sums.node[0, :SQUARES, : self.width])
        return gram if self._each_row else product(product(self._whitening, gram, 1), self._whitening.T, 1)


def _unexplained(z: Array, weight: Array) -> Array:
    """One minus each row's leverage."""
    add_column_squares(z.T, squares := np.zeros(len(z)))
    return 1.0 - weight * squares


def _scores(scorer: Scorer, cov: str, rows: Rows) -> Rows:
    """Whitened rows, weighted by their squared scores. The target is 1 where a row is fitted exactly."""
    z, residuals, weight = scorer(rows)
    variances, exact = np.square(weight * residuals), np.zeros(len(z), bool)
    if cov in BY_LEVERAGE:
        left = _unexplained(z, weight)
        exact = left < _FITTED_EXACTLY
        left[exact] = 1.0
        variances /= left if cov == "HC2" else left * left
        z[exact], variances[exact] = 0.0, 1.0
    return Rows(z, exact.astype(FLOAT64), variances)


def _exact_rows(scorer: Scorer, rows: Rows) -> Rows:
    z, _, weight = scorer(rows)
    return Rows(z, z[:, :0], weight * (_unexplained(z, weight) < _FITTED_EXACTLY))


def heteroskedastic(source: Source, scorer: Scorer, cov: str) -> tuple[Array, Array | None]:
    """The middle, and the projection on the rows of leverage 1 if `cov` has to leave any out."""
    sums = source.sums(
        "scores", Stream(scorer.width, 1, PAIRWISE, False), functools.partial(_scores, scorer, cov)
    )
    if not sums.node[0, SQUARES, scorer.width]:
        return scorer.middle(sums), None
    exact = source.sums(
        "leverages", Stream(scorer.width, 0, PAIRWISE, False), functools.partial(_exact_rows, scorer)
    )
    return scorer.middle(sums), scorer.middle(exact)


@kernel
def _add_to_clusters(totals: Matrix, places: Integers, z: Matrix, factors: Vector) -> None:
    for i in range(len(places)):
        for j in range(z.shape[1]):
            totals[places[i], j] += factors[i] * z[i, j]


class _Numbering(dict[Any, int]):
    """Numbers labels as they first appear."""

    def __missing__(self, label: Any) -> int:
        self[label] = len(self)
        return self[label]


class _Clusters:
    """Each cluster's scores, summed in row order."""

    def __init__(self, width: int) -> None:
        self.numbers = _Numbering()
        self.totals = np.zeros((0, width))

    def add(self, scores: Rows) -> None:
        numbers = self.numbers
        labels = scores.cluster.tolist()
        places = np.fromiter(map(numbers.__getitem__, labels), INT64, len(labels))
        if len(numbers) > len(self.totals):
            self.totals = np.pad(self.totals, ((0, len(numbers)), (0, 0)))
        _add_to_clusters(self.totals, places, scores.design, scores.target)


def _cluster_scores(scorer: Scorer, rows: Rows) -> Rows:
    z, residuals, weight = scorer(rows)
    counted = slice(None) if weight.all() else weight > 0
    return Rows(z[counted], (weight * residuals)[counted], None, rows.cluster[counted])


def clustered(source: Source, scorer: Scorer, threads: int | None) -> tuple[Array, int]:
    """The middle, and the number of clusters."""
    scores = functools.partial(_cluster_scores, scorer)
    clusters = source.fold("scores", scores, _Clusters.add, _Clusters(scorer.width))
    count = len(clusters.numbers)
    if count < 2:
        raise FactorError(f"clustered errors need at least 2 clusters, got {count}")
    totals = Chunk(clusters.totals[:count], np.empty((count, 0)), ABSENT, ABSENT)
    return scorer.middle(Stream(scorer.width, 0, PAIRWISE, False).sums_at_once(totals, False, threads)), count
