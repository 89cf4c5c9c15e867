"""A recorded function as an operation of the stack driver: once for each item, or along time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numkern._runtime.failures import ItemFactorError
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.loops import Run, Stack, groups, note_failure, or_nan, prefetch_if_long
from numkern._runtime.stacks.operation import TIME, Call, Choice, DTypes, Method, Operation, Sizes
from numkern._simd.bridge import heed_interrupts
from numkern._simd.complexes import each_part, from_parts
from numkern._simd.flow import Variable, span
from numkern._simd.gathering import Group
from numkern._simd.grids import Grid
from numkern._simd.tracing import all_of, select, to_single, traced
from numkern._vectorize.graph import Recorded, Replay

#: The steps of a scan between two chances for Ctrl-C, and those that its loads are fetched ahead.
_BETWEEN_INTERRUPTS, _STEPS_AHEAD = 1 << 17, 2


def _cells(item: Grid, width: int, paired: bool | None = None) -> Grid:
    words = 1 + (item.paired if paired is None else paired)
    return Grid.empty(item.shape, from_parts(*[traced(0.0, width)] * words))


def _reader(grids: Sequence[Grid]) -> Callable[[int, tuple[int, ...]], Any]:
    return lambda place, index: grids[place][index]


@dataclass(frozen=True, eq=False)
class Formula(Operation):
    recorded: Recorded
    #: With numbers for the sizes, and `TIME` first in the operands of a scan that have it.
    spelling: str
    dtypes: DTypes
    #: The number of inputs that a scan carries from step to step.
    carried: int = 0
    #: Of the user's function.
    name: str = field(default="", repr=False)

    @property
    def signature(self) -> str:
        return self.spelling

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        return self.dtypes

    def nanoseconds(self, sizes: Sizes) -> float:
        return (1.0 + 0.3 * len(self.recorded.nodes)) * sizes.get(TIME, 1)

    def choose(self, call: Call) -> Choice:
        return Choice(Method.LANES, [False] * len(call.sizes), True)

    def as_read(self, name: str, item: Array) -> Array:
        """A NaN somewhere along time may have been masked, and so need not be the cause of a failure."""
        return np.zeros(0) if TIME in self.inputs[name] else item

    def refuse(self, index: tuple[int, ...], *items: Array) -> None:
        causes = dict.fromkeys(
            step.operation.failure for step in self.recorded.steps if step.operation.can_fail
        )
        for name, item in zip(self.inputs, items):
            if len(places := np.argwhere(~np.isfinite(np.atleast_1d(item)))):
                causes[f"met the NaN or infinity that {name} first has at step {places[0, 0]}"] = None
        raise ItemFactorError("{} failed{:at}: a matrix {}", index, self.name, index, "; or it ".join(causes))

    def trace(self, method: int, run: Run) -> Any:
        return self._in_lanes(run) if method == Method.LANES else self._once(run)

    def _once(self, run: Run) -> Any:
        """For one item. All inputs are read before any output is written, so the two may overlap."""
        items = [stack.first for stack in run.stacks]
        results = [_cells(item, 0) for item in items[len(self.inputs) :]]
        sound = Replay(self.recorded, _reader(items)).finish(results)
        for item, result in zip(items[len(self.inputs) :], results):
            for index in result.indices():
                item[index] = or_nan(sound, item)(result[index])
        return select(sound, -1, 0)

    def _in_lanes(self, run: Run) -> Any:
        """What needs only shared inputs is computed once. Without a time axis there is one step."""
        cores, inputs, width = [*self.inputs.values(), *self.outputs], len(self.inputs), self.lanes(run.sizes)
        timed = {i: stack.first for i, (stack, core) in enumerate(zip(run.stacks, cores)) if TIME in core}
        stacks = [x._replace(first=x.first.part(0)) if i in timed else x for i, x in enumerate(run.stacks)]
        run, failure = run._replace(stacks=stacks), Variable(-1)
        shared = [i for i in range(self.carried, inputs) if stacks[i].shared and i not in timed]
        once = Replay(self.recorded, _reader([stack.first for stack in stacks]))
        once.run(self.recorded.depending_only_on(shared))
        results = [_cells(stack.first, width) for stack in stacks[inputs:]]
        for first, group in groups(run, width):

            def loaded(place: int, offset: Any = 0, group: Callable[..., Group] = group) -> Grid:
                stack: Stack = stacks[place]
                if stack.shared and place >= self.carried:
                    return stack.first.moved(offset)
                cells = _cells(stack.first, width, results[place].paired if place < self.carried else None)
                if stack.shared:
                    cells[()] = stack.first
                else:
                    group(place, offset).load(cells)
                return cells

            if not timed:
                prefetch_if_long(run, first, width)
            given: list[Any] = [None if place in timed else loaded(place) for place in range(inputs)]
            sound = Variable(True, traced(0.0, width)) if timed else None
            for step in span(next(iter(timed.values())).shape[0] if timed else 1):
                offsets = {place: step * whole.strides[0] for place, whole in timed.items()}
                for place, whole in timed.items():
                    later = whole.part(step + _STEPS_AHEAD)
                    stacks[place]._replace(first=later).prefetch(first, width, ahead=0)
                    if place < inputs:
                        given[place] = loaded(place, offsets[place])
                verdict = Replay(self.recorded, _reader(given), once).finish(results)
                if sound is not None:
                    verdict = all_of([verdict is True or sound.value, verdict])
                    sound.value = verdict
                    heed_interrupts(select((step + 1) % _BETWEEN_INTERRUPTS == 0, step, 0))
                for place, result in enumerate(results, inputs):
                    if place - inputs < self.carried:
                        if self.dtypes[place - inputs].char in "fF":  # as repeated calls would
                            for index in result.indices():
                                result[index] = each_part(to_single, result[index])
                        given[place - inputs][()] = result
                    else:
                        group(place, offsets.get(place, 0)).store(
                            result, or_nan(verdict, stacks[place].first)
                        )
            verdict = verdict if sound is None else sound.value
            for place in range(self.carried):
                group(inputs + place).store(given[place], or_nan(verdict, stacks[inputs + place].first))
            note_failure(failure, verdict, first)
        return failure.value
