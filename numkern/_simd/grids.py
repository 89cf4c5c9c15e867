"""Grids: the matrices and vectors of traced code.

A grid is indexed and sliced like an array, without negative indices, clipping or checks. What its entries
are decides which form an algorithm takes:

- With a shape of Python integers, entries are variables, and loops over them unroll.
- With a traced shape they lie in memory, and loops stay loops.
- Either way an entry is a scalar for one matrix, or has a lane for each matrix of a group.
- A *blocked* grid is one large matrix. `strips` then runs lanes along its rows.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from numkern._compile.target import WIDTH
from numkern._simd import copying
from numkern._simd.bridge import call
from numkern._simd.complexes import Number, conj, is_complex
from numkern._simd.flow import span, when
from numkern._simd.storage import Cells, Memory, Renumbered, on_heap
from numkern._simd.tracing import (
    all_of,
    any_lane,
    current,
    is_traced,
    lane_numbers,
    negated,
    opaque,
    select,
    smaller,
    traced,
    width_of,
)
from numkern._simd.views import CACHE_LINE, stack_bytes
from numkern._simd.workspace import padded

_DOUBLE = np.dtype(np.float64)
#: Four registers of independent sums hide most of the adder's latency.
_STRIP = 4 * WIDTH


def packed_strides(shape: Sequence[Any], itemsize: Any) -> tuple[Any, ...]:
    """Those of C order."""
    return tuple(functools.reduce(operator.mul, shape[axis + 1 :], itemsize) for axis in range(len(shape)))


def all_indices(shape: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    if not shape:
        yield ()
        return
    for first in span(shape[0]):
        for rest in all_indices(shape[1:]):
            yield first, *rest


@dataclass(frozen=True, eq=False)
class Grid:
    storage: Any
    shape: Sequence[Any]
    strides: Sequence[Any]
    origin: Any = 0
    #: Whether entries are the conjugates of what is stored.
    conjugated: bool = False

    @classmethod
    def empty(cls, shape: Sequence[Any], like: Number, blocked: bool = False) -> "Grid":
        """In C order, for entries with the lanes and parts of `like`. The parts lie in separate planes."""
        shape = list(shape)
        if not (blocked or is_traced(*shape)):
            return cls(Cells(math.prod(shape), like), shape, packed_strides(shape, 1))
        room = (*shape[:-1], padded(shape[-1])) if blocked and shape else shape
        plane, *strides = packed_strides((1, *room), 8 * max(1, width_of(like)))
        pointer = on_heap(plane * (1 + is_complex(like)))
        memory = Memory(
            pointer, _DOUBLE, plane if is_complex(like) else None, width_of(like), blocked=blocked
        )
        return cls(memory, shape, strides)

    @classmethod
    def on_stack(cls, shape: Sequence[int], like: Number) -> "Grid":
        """Of constant shape, for a loop that is not to unroll."""
        plane, *strides = packed_strides((1, *shape), 8 * max(1, width_of(like)))
        pointer = stack_bytes(current().builder, plane * (1 + is_complex(like)))
        return cls(
            Memory(pointer, _DOUBLE, plane if is_complex(like) else None, width_of(like)), shape, strides
        )

    def new(self, *shape: Any, real: bool = False) -> "Grid":
        """An empty grid of the same kind."""
        if not self.unrolled and not is_traced(*shape):
            shape = tuple(map(opaque, shape))
        return Grid.empty(shape, self.like.real if real else self.like, self.blocked)

    def identity(self, rows: Any, columns: Any, real: bool = False) -> "Grid":
        grid = self.new(rows, columns, real=real)
        grid[:] = 0.0
        for i in span(smaller(rows, columns)):
            grid[i, i] = 1.0
        return grid

    def copy(self) -> "Grid":
        """In C order."""
        grid = self.new(*self.shape)
        grid[()] = self
        return grid

    def clear_below_diagonal(self) -> None:
        for i in span(self.shape[0]):
            for entry in strips(self[i, : smaller(i, self.shape[1])]):
                entry[()] = 0.0

    def in_memory(self, filled: bool = True) -> "Grid":
        """A copy on which loops stay loops, or only the room for one."""
        grid = Grid.empty([opaque(length) for length in self.shape], self.like, self.blocked)
        if filled:
            grid[()] = self
        return grid

    @property
    def like(self) -> Number:
        """A zero with the lanes and parts of an entry."""
        return self.storage.like

    @property
    def paired(self) -> bool:
        """Whether the entries are complex."""
        return is_complex(self.like)

    @property
    def unrolled(self) -> bool:
        return isinstance(self.storage, Cells)

    @property
    def blocked(self) -> bool:
        return self.storage.blocked

    @property
    def address(self) -> Any:
        return self.storage.address + self.origin

    @property
    def itemsize(self) -> int:
        """Of an entry in a NumPy array."""
        return self.storage.dtype.itemsize * (1 + self.paired)

    @property
    def is_dense(self) -> Any:
        """Whether the numbers along the last axis are adjacent."""
        return (self.strides[-1] == self.storage.dtype.itemsize) | (self.shape[-1] <= 1)

    @property
    def is_known_dense(self) -> bool:
        return not is_traced(self.strides[-1]) and self.strides[-1] == self.storage.dtype.itemsize

    def dense(self) -> "Grid":
        """The same grid, declared dense."""
        return replace(self, strides=(*self.strides[:-1], self.storage.dtype.itemsize))

    def strided(self) -> "Grid":
        """The same grid, no longer known to be dense, so that it shares a kernel with any other."""
        return replace(self, strides=list(map(traced, self.strides)))

    def prefetch(self, ahead: Any, length: Any = 1) -> None:
        """Ask for `length` bytes from `ahead` bytes past the first entry. Any address is harmless."""
        for offset in span(0, length, CACHE_LINE):
            self.storage.prefetch(self.origin + ahead + offset)

    def stored(self, **changes: Any) -> "Grid":
        """With these changes to its `Memory`."""
        return replace(self, storage=replace(self.storage, **changes))

    def moved(self, offset: Any) -> "Grid":
        return replace(self, origin=offset + self.origin)

    def indices(self) -> Iterator[tuple[Any, ...]]:
        return all_indices(self.shape)

    @property
    def T(self) -> "Grid":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    @property
    def conj(self) -> "Grid":
        return replace(self, conjugated=self.paired and not self.conjugated)

    @property
    def H(self) -> "Grid":
        return self.T.conj

    @property
    def planes(self) -> list["Grid"]:
        """The real parts of a grid in memory, and any imaginary parts as they are stored."""
        real = Grid(self.storage.real, self.shape, self.strides, self.origin)
        return [real, real.moved(self.storage.imaginary)] if self.paired else [real]

    @property
    def column(self) -> "Grid":
        """With a last axis of length one added."""
        step = 1 if self.unrolled else self.storage.dtype.itemsize
        return replace(self, shape=(*self.shape, 1), strides=(*self.strides, step))

    @property
    def row(self) -> "Grid":
        """With a first axis of length one added."""
        return replace(self, shape=(1, *self.shape), strides=(0, *self.strides))

    def flattened(self) -> "Grid | None":
        """The entries in C order as a vector, if that is known to be possible without a copy."""
        if len(self.shape) == 1:
            return self
        if not self.unrolled:
            return None
        cells = Renumbered(self.storage, [self.part(index).origin for index in self.indices()])
        return Grid(cells, [math.prod(self.shape)], [1], 0, self.conjugated)

    def diagonal(self) -> "Grid":
        return replace(self, shape=[smaller(*self.shape)], strides=[self.strides[0] + self.strides[1]])

    def flipped(self, *axes: int) -> "Grid":
        strides, origin = list(self.strides), self.origin
        for axis in axes:
            origin, strides[axis] = origin + (self.shape[axis] - 1) * strides[axis], -strides[axis]
        return replace(self, strides=strides, origin=origin)

    def part(self, index: Any) -> "Grid":
        """``self[index]``, as a grid even if it is one entry."""
        index = index if isinstance(index, tuple) else (index,)
        shape, strides, origin = [], [], self.origin
        for item, length, stride in zip(index, self.shape, self.strides):
            start = item
            if isinstance(item, slice):
                start = 0 if item.start is None else item.start
                shape.append((length if item.stop is None else item.stop) - start)
                strides.append(stride)
            if is_traced(start) or start:
                origin = start * stride + origin
        rest = slice(len(index), None)
        shape, strides = [*shape, *self.shape[rest]], [*strides, *self.strides[rest]]
        return Grid(self.storage, shape, strides, origin, self.conjugated)

    def __getitem__(self, index: Any) -> Any:
        part = self.part(index)
        if part.shape:
            return part
        return conj(self.storage.read(part.origin)) if self.conjugated else self.storage.read(part.origin)

    def __setitem__(self, index: Any, value: Any) -> None:
        """Assign an entry, copy a grid, or fill a part with one number."""
        part = self.part(index)
        if not part.shape:
            value = value[()] if isinstance(value, Grid) else value
            self.storage.write(part.origin, conj(value) if self.conjugated else value)
        elif self.blocked and len(part.shape) == 2 and _is_plain(part) and _is_plain(value):
            _assign_in_lanes(part, value)
        else:
            # Where one of the two is unrolled, so is the copy.
            for place in (value if isinstance(value, Grid) and value.unrolled else part).indices():
                part[place] = value[place] if isinstance(value, Grid) else value

    def holds_throughout(self, mask: Any) -> Any:
        """For each matrix, whether `mask` holds. The lanes of a blocked grid's strips are one matrix."""
        return negated(any_lane(negated(mask))) if self.blocked else mask


def _is_plain(value: Any) -> bool:
    if not isinstance(value, Grid):
        return isinstance(value, float)
    return value.storage.dtype.kind == "f" and not value.conjugated


def _assign_in_lanes(target: Grid, source: Any) -> None:
    with when(all_of(length > 0 for length in target.shape)):
        for plane, given in zip(
            target.planes, [*(source.planes if isinstance(source, Grid) else [source]), 0.0]
        ):
            call(copying.copy if isinstance(given, Grid) else copying.fill, plane, given)


def vector_of(*values: Number) -> Grid:
    """An unrolled grid of these values, with the lanes and parts of the first."""
    grid = Grid.empty([len(values)], values[0])
    for i, value in enumerate(values):
        grid[i] = value
    return grid


def either(condition: Any, a: Grid, b: Grid) -> Grid:
    """`a` if the scalar `condition` holds, else `b`. They are of one kind."""
    if not is_traced(condition):
        return a if condition else b
    assert a.conjugated == b.conjugated
    memory = replace(a.storage, pointer=Memory.at(select(condition, a.address, b.address), _DOUBLE).pointer)
    if a.paired:
        memory = replace(memory, imaginary=select(condition, a.storage.imaginary, b.storage.imaginary))
    shape, strides = (
        [select(condition, *pair) for pair in zip(*axes)]
        for axes in ((a.shape, b.shape), (a.strides, b.strides))
    )
    return Grid(memory, shape, strides, 0, a.conjugated)


def strips(*grids: Grid, width: int = 0) -> Iterator[Any]:
    """Each index of the last axis of some grids, for a step that treats all of them alike.

    It yields a grid of one rank less for each that is given. Blocked grids that are known to be dense
    yield several indices at once, one in each lane. Lanes past the end hold zeros. A `width` fixes their
    number, for a sum whose order must be the same on every CPU.
    """
    length = grids[0].shape[-1]

    def at(j: Any, **lanes: Any) -> Any:
        parts = [grid.part((*[slice(None)] * (len(grid.shape) - 1), j)) for grid in grids]
        parts = [part.stored(blocked=False, **lanes) if lanes else part for part in parts]
        return parts if len(parts) > 1 else parts[0]

    if not all(grid.blocked and grid.is_known_dense for grid in grids):
        yield from map(at, span(length))
        return
    wide, narrow = width or _STRIP, width or WIDTH
    edge = traced(length) & -wide
    for j in span(0, edge, wide):
        yield at(j, width=wide)
    for j in span(edge, length, narrow):
        yield at(j, width=narrow, mask=lane_numbers(narrow) < length - j)


def entries(*grids: Grid) -> Iterator[Any]:
    """`strips` of each row in turn, so that a step on `entry[()]` covers whole grids."""
    for index in all_indices(grids[0].shape[:-1]):
        yield from strips(*(grid.part(index) for grid in grids))
