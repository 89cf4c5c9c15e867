"""The loops over a run of equally spaced matrices: they load, let an operation compute, and store."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numkern._simd.complexes import Number, from_parts
from numkern._simd.flow import Variable, first_of, span, when, while_
from numkern._simd.gathering import Group, Layout, Spacing
from numkern._simd.grids import Grid, all_indices, vector_of
from numkern._simd.tracing import (
    all_of,
    any_lane,
    first_lane,
    is_traced,
    larger,
    negated,
    opaque,
    select,
    smaller,
    traced,
)

if TYPE_CHECKING:
    from numkern._runtime.stacks.operation import Operation


#: Bytes from a matrix to the one that is prefetched meanwhile, at least.
_AHEAD = 2048
#: A shorter run is expected in the second cache level, where prefetching only takes time.
_CACHED = 1 << 20


class Stack(NamedTuple):
    """One operand of a run."""

    first: Grid
    #: Bytes from one matrix to the next.
    step: Any
    layout: Layout = Layout.ANY
    #: Whether the step is known to be zero.
    shared: bool = False

    def at(self, number: Any) -> Grid:
        return self.first if self.shared else self.first.moved(number * self.step)

    def prefetch(self, number: Any, count: int, share: Any = 0, shares: int = 1, ahead: int = _AHEAD) -> None:
        """Ask for a share of `count` later matrices. Kernels jump about, so the hardware foresees little."""
        if self.layout.packed and not self.shared and not is_traced(*self.first.shape):
            size = math.prod(self.first.shape) * self.first.itemsize
            piece = -(-size * count // shares)
            self.at(number + -(-ahead // max(size, 1))).prefetch(share * piece, piece)


class Run(NamedTuple):
    #: The inputs, and then the outputs.
    stacks: Sequence[Stack]
    count: Any
    #: Of the inputs, with 0 for those that are not constants.
    sizes: dict[str, int]


def rooms(
    operation: "Operation",
    shapes: Sequence[Any],
    paired: Sequence[bool],
    widths: Sequence[int],
    blocked: bool = False,
) -> list[Grid]:
    """Work grids for operands of these shapes, of which some may be complex."""
    made = []
    for i, (shape, width) in enumerate(zip(shapes, widths)):
        words = 1 + (paired[i] if operation.keeps_real(i) else any(paired))
        turned = operation.by_columns and i == 0
        room = Grid.empty(
            shape[::-1] if turned else shape, from_parts(*[traced(0.0, width)] * words), blocked
        )
        made.append(room.T if turned else room)
    return made


def _rooms(operation: "Operation", stacks: Sequence[Stack], width: int, blocked: bool = False) -> list[Grid]:
    read = [stack.first for stack in stacks[: len(operation.inputs) + operation.accumulates]]
    return rooms(operation, [x.shape for x in read], [x.paired for x in read], [width] * len(read), blocked)


def as_grid(result: Any) -> Grid:
    return result if isinstance(result, Grid) else vector_of(result).part(0)


def or_nan(sound: Any, item: Grid) -> Callable[[Number], Number]:
    """What is stored in `item` for a value. An integer output has -1 for NaN, and a truth value False."""
    failed = {"f": math.nan, "b": 0.0}.get(item.storage.dtype.kind, -1.0)

    def finish(value: Number) -> Number:
        given = (value.real, value.imag) if item.paired else (value,)
        return from_parts(*(select(sound, part, failed) for part in given))

    return finish


def note_failure(failure: Variable, sound: Any, first: Any) -> None:
    """Idle lanes repeat the last matrix, so the first lane that fails is a real one."""
    if is_traced(sound):
        with when(any_lane(~sound) & (failure.value < 0), likely=False):
            failure.value = first + first_lane(~sound)


def groups(run: Run, width: int) -> Iterator[tuple[Any, Callable[..., Group]]]:
    """The number of each group's first matrix, and a function from an operand's place to its group.

    The whole groups are one turn of an outer loop, and a last ragged one is another.
    """
    done = Variable(0)
    with while_(lambda: done.value < run.count):
        start = done.value
        filled = smaller(run.count - start, width)
        stop = done.value = start + larger(filled, (run.count - start) & -width)
        spacings = [Spacing.of(x.first, x.layout, x.step, filled, width) for x in run.stacks]
        for first in span(start, stop, width):

            def group(place: int, offset: Any = 0, first: Any = first) -> Group:
                stack = run.stacks[place]
                return Group(stack.at(first).moved(offset), stack.layout, spacings[place])

            yield first, group


def prefetch_if_long(run: Run, first: Any, width: int) -> None:
    with when(run.count * sum(stack.step for stack in run.stacks) > _CACHED):
        for stack in run.stacks:
            stack.prefetch(first, width)


def in_lanes(operation: "Operation", run: Run) -> Any:
    width, failure = operation.lanes(run.sizes), Variable(-1)
    work = _rooms(operation, run.stacks, width)
    for first, group in groups(run, width):
        prefetch_if_long(run, first, width)
        for place, stack in enumerate(run.stacks[: len(work)]):
            if place == 0 and operation.reads_first_once:
                work[place] = group(place).in_place()
            elif not stack.shared:
                group(place).load(work[place])
            elif operation.only_reads:
                work[place] = stack.first
            else:
                work[place][()] = stack.first
        prepared = operation.prepare(work[0])
        results, computed = operation.compute(*work)
        sound = all_of([prepared, computed])
        for place, result in enumerate(results, len(operation.inputs)):
            group(place).store(as_grid(result), or_nan(sound, run.stacks[place].first))
        note_failure(failure, sound, first)
    return failure.value


def one_by_one(operation: "Operation", run: Run, blocked: bool) -> Any:
    failure, prepared, inputs = Variable(-1), Variable(True), len(operation.inputs)
    work = _rooms(operation, run.stacks, 0, blocked)
    lasts = blocked and operation.spares_first
    for number in span(run.count):
        items = [stack.at(number).stored(blocked=blocked) for stack in run.stacks]

        def prepare(given: Grid = items[0]) -> None:
            work[0][()] = given
            prepared.value = operation.prepare(work[0])

        first_of(((number == 0) | (run.stacks[0].step != 0) if lasts else True, prepare))
        for grid, item in zip(work[1:], items[1:]):
            grid[()] = item
        results, computed = operation.compute(*work)
        sound = all_of([prepared.value, computed])
        for item, result in zip(items[inputs:], results):
            item[()] = result
        with when(negated(sound), likely=False):
            for item in items[inputs:]:
                for index in all_indices([opaque(length) for length in item.shape]):
                    item[index] = or_nan(False, item)(item.like)
            failure.value = select(failure.value < 0, number, failure.value)
    return failure.value
