"""What `by_group` and `rolling` share: their input, their workspace, and the fits that lanes leave over."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.failures import Errors, ItemFactorError, ItemInputError, is_raising
from numkern._runtime.inputs import FLOAT64, INT64, Array, converted
from numkern._runtime.threads import checked_threads
from numkern._simd.views import DenseStack, View
from numkern._simd.workspace import aligned_zeros
from numkern.leastsq.fitting import lstsq
from numkern.leastsq.many.solve import NOTES, UNSOLVED, Answers
from numkern.leastsq.many.sums import EXTRA_ROWS, SLOT
from numkern.leastsq.sources.rows import check_shapes
from numkern.leastsq.summing.chunks import ABSENT, as_columns, check_values
from numkern.leastsq.summing.packing import Chunk

#: With more columns and targets, the sums of all lanes leave the cache, and `lstsq` fits each problem.
WIDEST = 100


class Workspace(NamedTuple):
    """Slots, all zero at first."""

    #: Several sets of sums.
    sums: View
    spare: DenseStack
    rows: DenseStack
    #: One row, which stays zero without an intercept.
    origin: DenseStack
    #: One row that stays zero.
    nothing: DenseStack
    notes: DenseStack


class Problems:
    """Fits that each take some rows of one design."""

    def __init__(
        self, design: Any, target: Any, intercept: bool, errors: Errors, threads: int | None
    ) -> None:
        checked_threads(threads)
        self._raising, self._threads, self.intercept = is_raising(errors), threads, bool(intercept)
        self.design, target = converted(design, FLOAT64, "design"), converted(target, FLOAT64, "target")
        check_shapes(self.design.shape, target.shape)
        self.target, self._vector = as_columns(target, "target"), target.ndim == 1
        self._unknowns = self.design.shape[1] + self.intercept
        self.width = self._unknowns + self.target.shape[1]
        #: Rough nanoseconds for one lane to take in a row, and to solve.
        self.row_cost = 0.3 * self.width * (self._unknowns + 4)
        self.solve_cost = self.row_cost * (2 + self._unknowns / 2)

    def workspace(self, sums: int, rows: int) -> Workspace:
        height = self._unknowns + EXTRA_ROWS
        edges = [0, *itertools.accumulate([sums * height, height, rows, 1, 1, NOTES])]
        slots = aligned_zeros(1, edges[-1] * self.width * SLOT).reshape(edges[-1], self.width, SLOT)
        first, *others = (slots[start:stop] for start, stop in itertools.pairwise(edges))
        return Workspace(first.reshape(sums, height, self.width, SLOT), *others)

    def unsolved(self, count: int) -> Answers:
        m, p = self.design.shape[1], self.target.shape[1]
        rank = np.full(count, UNSOLVED, INT64)
        return Answers(np.empty((count, m, p)), np.empty((count, p)), rank, np.empty((count, p)))

    def _by_itself(self, rows: Array | slice) -> tuple[Any, ...]:
        design, target = self.design[rows], self.target[rows]
        if self.intercept or design.any():
            return lstsq(design, target, self.intercept, threads=self._threads)[:4]
        return 0.0, 0.0, 0, lstsq(np.zeros((len(design), 1)), target, ridge=1.0, threads=self._threads).rss

    def _refuse(self, index: int, rows: Array | slice, name: str, cause: Exception) -> None:
        """Name a bad value by its row in the whole input, or else pass on what `lstsq` said."""
        gate = np.zeros(len(self.design))
        gate[rows] = 1.0
        try:
            check_values(Chunk(self.design, self.target, gate, ABSENT), 0, 0)
        except ValueError as fault:
            raise ItemInputError(f'{fault} ({name}): drop such rows, or pass errors="nan"', index) from None
        raise ItemFactorError(f"{name} has no solution: {cause}", index) from None

    def finished(
        self, answers: Answers, rows_of: Callable[[int], Array | slice], name_of: Callable[[int], str]
    ) -> list[Array]:
        """The fields of `answers`, once every problem is solved, refused or NaN."""
        rank = answers.rank
        for index in (rank < 0 if self._raising else rank == UNSOLVED).nonzero()[0].tolist():
            try:
                for field, value in zip(answers, self._by_itself(rows_of(index))):
                    field[index] = value
            except ValueError as cause:
                if self._raising:
                    self._refuse(index, rows_of(index), name_of(index), cause)
        if len(failed := (rank < 0).nonzero()[0]):
            blank(answers, failed)
        return [field[..., 0] if self._vector and field is not rank else field for field in answers]


def blank(answers: Answers, which: Array | slice) -> None:
    answers.coef[which] = answers.intercept[which] = answers.rss[which] = np.nan
    answers.rank[which] = 0
