"""Cross-validation of a ridge from sums alone: a fold's sums give the rss of any coefficients on its rows."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import Array
from numkern.leastsq.solving.rule import Request, solve_as_needed, solve_stream
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE, PAIRWISE
from numkern.leastsq.summing.chunks import ABSENT
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream, first_counted
from numkern.leastsq.summing.tree import folded
from numkern.leastsq.system import Solution, Sums, squared_errors

#: The training sums and the held-out sums of one split.
Split = tuple[Sums, Sums]


def _taken(chunk: Chunk, rows: Array | slice) -> Chunk:
    return Chunk(*(part[rows] if len(part) else part for part in chunk))


def _total(parts: Sequence[Sums]) -> Sums:
    return parts[0]._replace(node=folded([part.node for part in parts]))


class Folds:
    """Rows dealt out in turn to `count` sums in double-double, which share one origin."""

    def __init__(self, m: int, p: int, intercept: bool, count: int, vector: bool) -> None:
        self.stream, self.rows = Stream(m, p, DOUBLE_DOUBLE, intercept), 0
        self._ranges = [self.stream.empty(0, ABSENT)._replace(vector=vector)] * count

    def __len__(self) -> int:
        return len(self._ranges)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_ranges": list(map(self.stream.frozen, self._ranges))}

    def add(self, chunk: Chunk, threads: int | None) -> None:
        origin, count = self._ranges[0].origin, len(self)
        if self.stream.intercept and not len(origin):
            origin = first_counted(chunk)
        dealt = [_taken(chunk, slice((fold - self.rows) % count, None, count)) for fold in range(count)]
        self._ranges = [
            self.stream.extended(rows._replace(origin=origin), part, threads)
            for rows, part in zip(self._ranges, dealt)
        ]
        self.rows += len(chunk.design)

    def sums(self) -> list[Sums]:
        return list(map(self.stream.sums, self._ranges))

    def split_by(self, chunk: Chunk, train: Array, test: Array, threads: int | None) -> Split:
        """The sums of any two sets of the chunk's rows, about this origin."""
        empty = self.stream.empty(0, self._ranges[0].origin)
        first, second = (self.stream.extended(empty, _taken(chunk, rows), threads) for rows in (train, test))
        return self.stream.sums(first), self.stream.sums(second)


def leaving_one_out(parts: list[Sums]) -> Iterable[Split]:
    """Training sums are added up anew, since subtracting a fold would keep the rounding of its outliers."""
    for fold, held_out in enumerate(parts):
        yield _total(parts[:fold] + parts[fold + 1 :]), held_out


def _in_either_precision(exact: Sums) -> dict[str, Sums]:
    return {PAIRWISE: exact._replace(node=exact.node[:1], summation=PAIRWISE), DOUBLE_DOUBLE: exact}


def held_out_rss(splits: Iterable[Split], ridges: Array, threads: int | None) -> Array:
    """For each ridge and target, summed over the splits that have rows on both sides."""
    totals = []
    for train, test in splits:
        if train.counted and test.counted:
            sums, rss = (
                _in_either_precision(train),
                np.empty((len(ridges), test.node.shape[2] - test.unknowns[1])),
            )
            for ridge, out in zip(ridges.tolist(), rss):
                fit = solve_as_needed(sums.__getitem__, Request(ridge, 0.0, threads))
                squared_errors(test.node, fit.unknowns.x, out)
            totals.append(np.maximum(rss, 0.0))
    if not totals:
        raise FactorError(
            "cross-validation needs rows of positive weight in two folds, and 1 sample is too few"
        )
    return functools.reduce(np.add, totals)


def solve_all(parts: list[Sums], ridge: float, threads: int | None) -> Solution:
    return solve_stream(_total(parts), Request(ridge, 0.0, threads))
