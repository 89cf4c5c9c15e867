"""The gain of the best addition for every parent and feature, kept up to date as the model grows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._compile.target import WIDTH
from numkern._dense.arrays import inner
from numkern._runtime.inputs import FLOAT32, FLOAT64, Array
from numkern._runtime.threads import spread
from numkern._simd.workspace import unaligned_bytes
from numkern.estimators import knots
from numkern.estimators.knots import RECORD, REPLAYED, Half
from numkern.ortho import orthonormalize

#: Friedman's chance that a run of noise passes for a knot is 1 in this many.
_ODDS = 20
#: Default knots are thinned to this many over all parents and features, but to no fewer than these each.
_KNOTS_IN_ALL, _FEWEST_KNOTS = 2**23, 128
_NONE = np.empty(0)


def unit_scaled(values: Array) -> Array:
    """Scaled by a power of two, so that the largest magnitude is just under 1."""
    return np.ldexp(values, -math.frexp(max(values.max(), -values.min()))[1])


def single(values: Array) -> Array:
    """In float32, without entries so small that a product of two would underflow."""
    scaled = unit_scaled(values).astype(FLOAT32)
    scaled[np.abs(scaled) < 2.0**-60] = 0.0
    return scaled


class _Group:
    """The parents that share the lanes of a register, and what their knots and linear terms remember."""

    def __init__(self, halves: list[list[Half]], rows: int, most_terms: int) -> None:
        self.values = np.zeros((rows, WIDTH), FLOAT32, order="F")
        self.size = self.started = 0
        self.limits = np.zeros((3, WIDTH))
        self.memory = [[np.empty((len(half.knots), 3, WIDTH)) for half in pair] for pair in halves]
        self.lines = np.zeros((len(halves), 5, WIDTH))
        #: Each linear term's product with each basis vector.
        self.coordinates = np.zeros((len(halves), most_terms + REPLAYED.rows + 3, WIDTH))


class Search:
    def __init__(
        self,
        X: Array,
        counts: Array,
        most_terms: int,
        most_parents: int,
        min_span: int | None,
        end_span: int | None,
        threads: int | None,
    ) -> None:
        self._counts = counts
        self._most_terms = most_terms
        self._spans = (min_span, end_span)
        self._threads = threads
        self._x = np.empty(X.shape, FLOAT32, order="F")
        total = inner(counts, np.ones(len(X)))
        most_knots = max(_FEWEST_KNOTS, _KNOTS_IN_ALL // (X.shape[1] * most_parents))
        spacing = min_span or max(self._limits(total, 0)[knots.MIN_SPAN], total // most_knots)
        self._halves = self._each_feature(lambda j: self._sort(X[:, j], self._x[:, j], spacing), 30.0)
        memory = np.empty(len(X) * RECORD + 16, FLOAT32)
        self._records = memory[unaligned_bytes(memory) // 4 :][: len(X) * RECORD].reshape(len(X), RECORD)
        self._groups: list[_Group] = []
        #: The basis vectors that the knots have seen.
        self._known = 0

    def _each_feature(self, task: Callable[[int], Any], nanoseconds_a_row: float) -> list[Any]:
        cost = nanoseconds_a_row * self._x.size
        pieces = spread(lambda i, j: [task(k) for k in range(i, j)], self._x.shape[1], cost, self._threads)
        return [result for piece in pieces for result in piece]

    def _each_row(self, task: Callable[..., None], *arguments: Any) -> None:
        rows = len(self._records)
        spread(functools.partial(task, self._records, *arguments), rows, 2.0 * rows, self._threads, WIDTH)

    def _sort(self, given: Array, values: Array, spacing: float) -> list[Half]:
        column = given.astype(FLOAT64)
        order = np.argsort(column)
        ascending = column[order]
        if (
            ascending[1:] == ascending[:-1]
        ).any():  # the quick sort orders ties differently on different CPUs
            order = np.argsort(column, kind="stable")
        values[:] = single(column / 2 - ascending[len(order) // 2] / 2)
        order, ascending = order.astype(np.int32), values[order]
        # Beside the linear term, a hinge and its mirror are equivalent. The smaller loses less to rounding.
        middle = np.searchsorted(ascending, (ascending[0] + ascending[-1]) / 2, "right")
        halves, places = [], np.empty(len(order), np.int64)
        for rows, x in (order[:middle], ascending[:middle]), (order[middle:][::-1], ascending[middle:][::-1]):
            halves.append(
                Half(rows, x, places[: knots.choose_knots(rows, x, self._counts, spacing, places)].copy())
            )
        return halves

    def _limits(self, support: float, degree: int) -> list[float]:
        """Friedman's spans, with whole logarithms. Interactions keep twice as far from the ends."""
        odds, (min_span, end_span) = _ODDS * self._x.shape[1], self._spans
        return [
            min_span or max(1, (int(odds * support) ** 2).bit_length() // 5),
            end_span or max(1, min((2 + odds.bit_length()) * (1 + (degree > 0)), support // 3)),
            support,
        ]

    def add_parent(self, values: Array, degree: int) -> None:
        if not self._groups or self._groups[-1].size == WIDTH:
            self._groups.append(_Group(self._halves, len(values), self._most_terms))
        group = self._groups[-1]
        group.values[:, group.size] = values
        group.limits[:, group.size] = self._limits(inner(self._counts, (values != 0).astype(FLOAT64)), degree)
        group.size += 1

    def _start(self, group: _Group, known: Array) -> None:
        """Bring a group with new parents up to the known basis. Its older lanes get their old bits again."""
        for lane in range(group.started, group.size):
            line = orthonormalize(
                self._x, group.values[:, lane], np.arange(self._x.shape[1]), known, threads=self._threads
            )
            group.coordinates[:, : self._known, lane] = line.coefficients.T
            group.lines[:, knots.LINE_OUTSIDE, lane] = line.energy
            group.lines[:, knots.LINE_ENERGY, lane] = functools.reduce(
                np.add, line.coefficients**2, line.energy
            )
        group.started, group.coordinates[:, self._known :] = group.size, 0.0

        def on_halves(run: Callable[..., None], table: Callable[[int], Array]) -> None:
            def task(j: int) -> None:
                for half, memory in zip(self._halves[j], group.memory[j]):
                    run(self._records, half, table(j), memory)

            self._each_feature(task, 3.0)

        self._each_row(knots.set_columns, known[:, :0], self._counts, 0)
        on_halves(knots.start_knots, lambda j: group.limits)
        for first in range(0, self._known, REPLAYED.rows):
            self._each_row(knots.set_columns, known[:, first:], _NONE, 0)
            on_halves(knots.replay, group.coordinates[:, first:].__getitem__)

    def _step(self, group: _Group, j: int) -> None:
        coordinates, line = group.coordinates[j, self._known :], group.lines[j]
        knots.step_lines(self._records, self._x[:, j], coordinates, line)
        for half, memory in zip(self._halves[j], group.memory[j]):
            knots.step_knots(self._records, half, coordinates, memory, line)

    def gains(self, basis: Array, residual: Array) -> tuple[Array, Array, Array, Array]:
        """By parent and feature: the linear term's gain, whether it is new, the best hinge's further gain,
        and the row of its knot. `basis` has gained at most two columns since the last call."""
        current = False
        for group in self._groups:
            self._each_row(knots.set_parents, group.values)
            if group.started < group.size:
                self._start(group, basis[:, : self._known])
                current = False
            if not current:
                self._each_row(knots.set_columns, basis[:, self._known :], residual, 2)
                current = True
            self._each_feature(functools.partial(self._step, group), 3.0)
        self._known = basis.shape[1]
        lines = np.concatenate([group.lines[..., : group.size] for group in self._groups], axis=2).T
        return (
            lines[:, knots.LINE_GAIN],
            lines[:, knots.LINE_OUTSIDE] > 0,
            lines[:, knots.HINGE_GAIN],
            lines[:, knots.ROW],
        )
