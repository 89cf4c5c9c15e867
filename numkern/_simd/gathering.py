"""Moving a group of matrices between an array and lanes, one matrix to a lane.

Adjacent entries of each matrix are moved together, and transposed in registers. Lanes past the end of the
stack repeat its last matrix, so nothing needs a mask.
"""

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numkern._compile.target import WIDTH
from numkern._simd.complexes import Number, from_parts, parts
from numkern._simd.flow import first_of, span
from numkern._simd.grids import Grid, all_indices
from numkern._simd.lanes import pick, transposed
from numkern._simd.tracing import Traced, current, smaller, traced


class Layout(enum.IntEnum):
    """What a kernel knows of how each matrix of a stack lies in memory."""

    ANY = 0
    #: The entries of a row, or of a column, are adjacent.
    ROWS, COLUMNS = 1, 2
    #: All entries are adjacent, in C or in Fortran order.
    PACKED_ROWS, PACKED_COLUMNS = 3, 4

    @property
    def by_columns(self) -> bool:
        return self in (Layout.COLUMNS, Layout.PACKED_COLUMNS)

    @property
    def packed(self) -> bool:
        return self in (Layout.PACKED_ROWS, Layout.PACKED_COLUMNS)


class Spacing(NamedTuple):
    """Where the lanes of a group lie."""

    #: Bytes from the first matrix, for each lane.
    offsets: list[Any]
    #: Whether each entry has its lanes side by side in memory.
    adjacent: Any

    @classmethod
    def of(cls, first: Grid, layout: Layout, step: Any, count: Any, width: int) -> "Spacing":
        """For `count` matrices at `step` bytes apart."""
        possible = layout == Layout.ANY and not first.paired
        adjacent = possible and (step == first.itemsize) & (count >= width)
        return cls([smaller(lane, count - 1) * step if lane else 0 for lane in range(width)], adjacent)


def _joined(vectors: Sequence[Any]) -> Any:
    """A power of two of equal vectors, end to end."""
    builder = current().builder
    while len(vectors) > 1:
        vectors = [pick(builder, a, b, range(2 * a.type.count)) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def _pieces(vector: Any, size: int) -> list[Any]:
    starts = range(0, vector.type.count, size)
    return [pick(current().builder, vector, vector, range(start, start + size)) for start in starts]


class Group:
    """The matrices in the lanes, from `first` on."""

    def __init__(self, first: Grid, layout: Layout, spacing: Spacing) -> None:
        self._first, self._layout, (self._offsets, self._across) = first, layout, spacing
        self._width, self._words = len(spacing.offsets), 1 + first.paired

    def _order(self, size: int) -> list[list[Any]]:
        """For each register of lanes, the offsets that make up each of `size` vectors to transpose."""
        registers = [self._offsets[lane : lane + WIDTH] for lane in range(0, self._width, WIDTH)]
        return [[offsets[i::size] for i in range(size)] for offsets in registers]

    def _read(self, origin: Any, size: int) -> list[Traced]:
        """`size` adjacent numbers of each matrix."""
        memory, builder = replace(self._first.storage.real, width=size), current().builder
        registers = [
            transposed(builder, [_joined([memory.read(origin + at).value for at in row]) for row in rows])
            for rows in self._order(size)
        ]
        return [Traced(_joined(vectors)) for vectors in zip(*registers)]

    def _write(self, origin: Any, numbers: Sequence[Any]) -> None:
        memory, builder = replace(self._first.storage.real, width=len(numbers)), current().builder
        registers = zip(*(_pieces(traced(number, self._width).value, WIDTH) for number in numbers))
        for rows, vectors in zip(self._order(len(numbers)), registers):
            for row, vector in zip(rows, transposed(builder, list(vectors))):
                for at, piece in zip(row, _pieces(vector, len(numbers))):
                    memory.write(origin + at, Traced(piece))

    def _runs(self, work: Grid) -> Iterator[tuple[Any, list[Grid]]]:
        """Where each run of adjacent entries starts, and the entries of `work` that go with it."""
        item = self._first
        if self._layout == Layout.ANY:
            yield from ((item.part(index).origin, [work.part(index)]) for index in item.indices())
            return
        if self._layout.by_columns:
            item, work = item.T, work.T
        itemsize, most = item.storage.dtype.itemsize * self._words, min(4, WIDTH) // self._words
        flat = work.flattened() if self._layout.packed else None
        rows = _rows(item, work) if flat is None else [(item.origin, flat)]
        for origin, row in rows:
            done, length = 0, row.shape[0]
            for size in (size for size in (4, 2, 1) if size <= most):
                edge = length & -size
                for j in span(done, edge, size):
                    yield origin + j * itemsize, [row.part(j + i) for i in range(size)]
                done = edge

    @property
    def like(self) -> Number:
        return from_parts(*[traced(0.0, self._width)] * self._words)

    def read(self, origin: Any) -> Number:
        return from_parts(*self._read(origin, self._words))

    def in_place(self) -> Grid:
        """A grid that gathers each entry when it is read, for a step that reads none twice."""
        return replace(self._first, storage=self)

    def _side_by_side(self) -> Grid:
        return self._first.stored(width=self._width)

    def load(self, work: Grid) -> None:
        def transposing() -> None:
            for origin, entries in self._runs(work):
                numbers = self._read(origin, len(entries) * self._words)
                for i, entry in enumerate(entries):
                    entry[()] = from_parts(*numbers[i * self._words : (i + 1) * self._words])

        def directly() -> None:
            work[()] = self._side_by_side()

        first_of((self._across, directly), (True, transposing))

    def store(self, work: Grid, finish: Callable[[Number], Number]) -> None:
        """Write ``finish(entry)`` for each entry of `work`."""

        def numbers(entry: Grid) -> Sequence[Any]:
            return parts(finish(entry[()]))

        def transposing() -> None:
            for origin, entries in self._runs(work):
                self._write(origin, [number for entry in entries for number in numbers(entry)])

        def directly() -> None:
            lanes = self._side_by_side()
            for index in work.indices():
                lanes[index] = finish(work[index])

        first_of((self._across, directly), (True, transposing))


def _rows(item: Grid, work: Grid) -> Iterator[tuple[Any, Grid]]:
    for index in all_indices(item.shape[:-1]):
        yield item.part(index).origin, work.part(index)
