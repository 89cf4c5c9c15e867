"""Dask input: the sums of each partition, and a tree of merges.

A pass is one graph, which also finds each partition's first row number and the origin. So a pass reads
each partition once, and assumes nothing about the order in which another pass saw the rows.
"""

import bisect
import copy
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numkern._runtime.extras import extra
from numkern._runtime.inputs import Array
from numkern.leastsq.labels import Labels, require_same_index
from numkern.leastsq.sources.graphs import Graph, computed, is_dask, is_dask_frame
from numkern.leastsq.sources.rows import RowMap, Rows, as_arrays, check_shapes, shapes_of, sliceable, sliced
from numkern.leastsq.summing.chunks import ABSENT
from numkern.leastsq.summing.stream import Range, Stream, first_counted
from numkern.leastsq.system import Sums

_FAN_IN = 4


class Extent(NamedTuple):
    """The number of some rows, and the first of them that has weight."""

    rows: int = 0
    origin: Array = ABSENT


def _extent(stream: Stream, rows: Rows) -> Extent:
    return Extent(
        len(rows.design), first_counted(rows.chunk(stream.m, stream.p)) if stream.intercept else ABSENT
    )


def _continued(earlier: Extent, later: Extent) -> Extent:
    return Extent(earlier.rows + later.rows, earlier.origin if len(earlier.origin) else later.origin)


def _read(labels: Labels, drop_missing: bool, *parts: Any) -> Rows:
    rows = Rows(*parts)
    check_shapes(*shapes_of(rows))
    require_same_index(**rows._asdict())
    return as_arrays(rows, labels, drop_missing)


def _summed(stream: Stream, threads: int, earlier: Extent, rows: Rows) -> Range:
    total = stream.extended(stream.empty(*earlier), rows.chunk(stream.m, stream.p), threads)
    return stream.frozen(total)


def _merged(stream: Stream, total: Range, *rest: Range) -> Range:
    for part in rest:
        total = stream.frozen(stream.merged(total, part))
    return total


def _added(add: Callable[[Any, Rows], None], total: Any, rows: Rows) -> Any:
    total = copy.deepcopy(total)  # a scheduler may run a task again, so its inputs must not change
    add(total, rows)
    return total


def _itself(value: Any) -> Any:
    return value


def _in_whole_rows(value: Any, name: str) -> Any:
    """A Dask frame, a Dask array whose blocks span its columns, or something to slice."""
    if not is_dask(value):
        return sliceable(value, name)
    if is_dask_frame(value):
        return value
    array = extra("dask.array", "dask").asarray(value)
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _other_axes(part: Any) -> tuple[int, ...]:
    """The shape without the number of rows, which a Dask frame would have to compute."""
    if is_dask_frame(part):
        return (len(part.columns),) if part.ndim == 2 else ()
    return part.shape[1:]


class Partitions:
    """Rows whose design is a Dask collection."""

    in_memory = False

    def __init__(
        self, rows: Rows, labels: Labels, drop_missing: bool, threads: int | None, progress: bool
    ) -> None:
        self._rows = rows = Rows(*map(_in_whole_rows, rows, rows._fields))
        check_shapes(*(None if part is None else ("n", *_other_axes(part)) for part in rows))
        (self.m,), self.vector = _other_axes(rows.design), rows.target.ndim == 1
        (self.p,) = _other_axes(rows.target) or (1,)
        self.labels, self._drop_missing = labels, drop_missing
        self._threads, self._progress = threads or 1, progress
        #: The number of rows, once it is known.
        self.count: int | None = None

        self._lazy = {name: part for name, part in rows._asdict().items() if is_dask(part)}
        self._graph = Graph(list(self._lazy.values()))
        flatten = extra("dask.core", "dask").flatten
        self._blocks = {name: list(flatten(keys)) for name, keys in zip(self._lazy, self._graph.keys)}
        read = partial(_read, labels, drop_missing)
        pieces = self._side_by_side() if self._are_cut_alike() else self._recut()
        self._pieces = [self._graph.add(read, *piece) for piece in pieces]

    def _known_lengths(self, name: str) -> list[int] | None:
        part = self._lazy[name]
        return None if is_dask_frame(part) or math.isnan(part.shape[0]) else list(part.chunks[0])

    def _are_cut_alike(self) -> bool:
        """Whether all inputs come from one collection whose partitions have not been measured."""
        return (
            self._graph.related
            and len(self._lazy) == sum(part is not None for part in self._rows)
            and len(set(map(len, self._blocks.values()))) == 1
            and not all(map(self._known_lengths, self._lazy))
        )

    def _side_by_side(self) -> list[Any]:
        absent = [None] * len(self._blocks["design"])
        return list(zip(*(self._blocks.get(name, absent) for name in Rows._fields)))

    def _lengths(self) -> dict[str, list[int]]:
        """Of every Dask input's blocks. Unknown ones take a pass."""
        known = {name: lengths for name in self._lazy if (lengths := self._known_lengths(name))}
        unknown = [name for name in self._lazy if name not in known]
        if not unknown:
            return known
        keys = [[self._graph.add(len, key) for key in self._blocks[name]] for name in unknown]
        return known | dict(zip(unknown, self._compute(self._graph.add(list, keys), "row counts")))

    def measure(self) -> None:
        self.count = sum(self._lengths()["design"])

    def _recut(self) -> list[Any]:
        """Cut the rows wherever any input is cut, so that each piece lies in one block of each."""
        edges = {name: [0, *itertools.accumulate(lengths)] for name, lengths in self._lengths().items()}
        self.count = edges["design"][-1]
        inputs = self._rows._asdict()
        shapes = {
            name: (edges[name][-1], *_other_axes(part)) if name in edges else part.shape
            for name, part in inputs.items()
            if part is not None
        }
        check_shapes(**shapes)

        def piece(name: str, start: int, stop: int) -> Any:
            if inputs[name] is None:
                return None
            if name not in edges:
                return self._graph.add(partial(_itself, sliced(inputs[name], start, stop)))
            block = min(bisect.bisect_right(edges[name], start), len(self._blocks[name])) - 1
            first = edges[name][block]
            cut = partial(sliced, start=start - first, stop=stop - first)
            return self._graph.add(cut, self._blocks[name][block])

        spans = list(itertools.pairwise(sorted(set().union(*edges.values())))) or [(0, 0)]
        return [[piece(name, *span) for name in inputs] for span in spans]

    def _compute(self, key: Any, label: str) -> Any:
        return self._graph.compute(key, label if self._progress else None)

    def whole(self) -> Rows:
        """All rows, in this process."""
        return _read(self.labels, self._drop_missing, *computed(self._rows))

    def sums(self, label: str, stream: Stream, mapped: RowMap | None = None) -> Sums:
        """One pass that sums the rows, or what they are mapped to."""
        add, level = self._graph.add, []
        earlier = add(Extent)
        for piece in self._pieces:
            rows = add(mapped, piece) if mapped else piece
            level.append(add(partial(_summed, stream, self._threads), earlier, rows))
            earlier = add(_continued, earlier, add(partial(_extent, stream), rows))
        while len(level) > 1:
            level = [
                add(partial(_merged, stream), *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        total = self._compute(level[0], label)
        self.count = total.end
        return stream.sums(total._replace(vector=self.vector))

    def fold(self, label: str, mapped: RowMap, add: Callable[[Any, Rows], None], total: Any) -> Any:
        """One pass that calls ``add(total, mapped(rows))`` in the order of the rows."""
        key = self._graph.add(partial(_itself, total))
        for piece in self._pieces:
            key = self._graph.add(partial(_added, add), key, self._graph.add(mapped, piece))
        return self._compute(key, label)
