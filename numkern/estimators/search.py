"""The gain of the best addition for every parent and feature, kept up to date as the model grows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._compile.target import WIDTH
from numkern._runtime.inputs import FLOAT32, Array
from numkern._runtime.threads import spread
from numkern._simd.workspace import LINE, unaligned_bytes
from numkern.estimators import knots
from numkern.estimators.features import lay_out, sort_features, to_singles
from numkern.estimators.knots import RECORD, REPLAYED
from numkern.estimators.rows import sum_of

#: Friedman's chance that a run of noise passes for a knot is 1 in this many.
_ODDS = 20
#: Default knots are thinned to this many over all parents and features, but to no fewer than these each.
_KNOTS_IN_ALL, _FEWEST_KNOTS = 2**23, 128
#: With fewer features than this, chance has fewer candidates to offer, and caution falls in proportion.
_MANY_FEATURES = 10
_NONE = np.empty(0)


class _Group:
    """The parents that share the lanes of a register, and what their knots and linear terms remember."""

    def __init__(self, features: int, rows: int, places: int) -> None:
        self.values = np.zeros((rows, WIDTH), FLOAT32, order="F")
        self.size = self.started = 0
        self.limits = np.zeros((3, WIDTH))
        self.memory = knots.Memory(np.empty((places, 3, WIDTH)), np.zeros((features, 5, WIDTH)))


class Search:
    """The parents in groups, each swept over all features at every step."""

    def __init__(
        self,
        X: Array,
        counts: Array,
        most_parents: int,
        min_span: int | None,
        end_span: int | None,
        threads: int | None,
    ) -> None:
        self._counts = counts
        self._spans = (min_span, end_span)
        self._threads = threads
        self._odds = _ODDS * X.shape[1]
        #: What is searched as a feature: each as it is, and some also clipped.
        self.lines, orders = sort_features(X, threads)
        #: The share of their full prices that terms pay.
        self.caution = min(1.0, len(self.lines) / _MANY_FEATURES)
        total = sum_of(counts)
        most_knots = max(_FEWEST_KNOTS, _KNOTS_IN_ALL // (len(self.lines) * most_parents))
        spacing = min_span or max(self._limits(total, 0)[knots.MIN_SPAN], total // most_knots)
        self._features = lay_out(X, self.lines, orders, counts, spacing, threads)
        memory = np.empty(len(X) * RECORD + LINE)
        doubles = memory[unaligned_bytes(memory) // 8 :][: len(X) * RECORD].reshape(len(X), RECORD)
        self._records = knots.Records(doubles.view(FLOAT32), doubles)
        self._groups: list[_Group] = []
        #: The basis vectors that the knots have seen.
        self._known = 0

    def _each_feature(self, task: Callable[..., None], group: _Group, *arguments: Any) -> None:
        bound = functools.partial(task, self._records, self._features, group.memory, *arguments)
        spread(bound, len(self.lines), 3.0 * self._features.values.size, self._threads)

    def _each_row(self, task: Callable[..., None], *arguments: Any) -> None:
        rows = len(self._counts)
        spread(functools.partial(task, self._records, *arguments), rows, 2.0 * rows, self._threads, WIDTH)

    def _limits(self, support: float, degree: int) -> list[float]:
        """Friedman's spans, with whole logarithms. The end span is half as long again, and up to thrice his
        in interactions."""
        odds, (min_span, end_span) = self._odds, self._spans
        from_ends = (2 + odds.bit_length()) * (max(1.0, 3.0 * self.caution) if degree else 1.5)
        return [
            min_span or max(1, (int(odds * support) ** 2).bit_length() // 5),
            end_span or max(1, min(from_ends, support // 3)),
            support,
        ]

    def add_parent(self, values: Array, support: float, degree: int) -> None:
        if not self._groups or self._groups[-1].size == WIDTH:
            self._groups.append(_Group(len(self.lines), len(self._counts), len(self._features.knots)))
        group = self._groups[-1]
        to_singles(values, group.values[:, group.size])
        group.limits[:, group.size] = self._limits(support, degree)
        group.size += 1

    def _start(self, group: _Group, known: Array) -> None:
        """Bring a group with new parents up to the known basis. Its older lanes get their old bits again."""
        group.started = group.size
        self._each_row(knots.set_columns, known[:, :0], self._counts, 0)
        self._each_feature(knots.start, group, group.limits)
        for first in range(0, self._known, REPLAYED.rows):
            self._each_row(knots.set_columns, known[:, first:], _NONE, 0)
            self._each_feature(knots.replay, group)

    def main_gains(self) -> Array:
        """What each feature would gain without a parent, as of the last call of `gains`."""
        lines = self._groups[0].memory.lines
        return lines[:, knots.LINE_GAIN, 0] + lines[:, knots.HINGE_GAIN, 0]

    def gains(self, basis: Array, residual: Array) -> tuple[Array, Array, Array, Array]:
        """By parent and feature: the linear term's gain, whether it is new, the best hinge's further gain,
        and the row of its knot. `basis` has gained at most two columns since the last call."""
        current = False
        for group in self._groups:
            if len(self._groups) > 1 or group.started < group.size:
                self._each_row(knots.set_parents, group.values)
            if group.started < group.size:
                self._start(group, basis[:, : self._known])
                current = False
            if not current:
                self._each_row(knots.set_columns, basis[:, self._known :], residual, 2)
                current = True
            self._each_feature(knots.step, group)
        self._known = basis.shape[1]
        lines = np.concatenate([group.memory.lines[..., : group.size] for group in self._groups], axis=2).T
        return (
            lines[:, knots.LINE_GAIN],
            lines[:, knots.LINE_OUTSIDE] > 0,
            lines[:, knots.HINGE_GAIN],
            lines[:, knots.ROW],
        )
