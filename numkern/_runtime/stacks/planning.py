"""Shapes, broadcasting and the choice of a kernel.

All of this computes on plain integers for a call from Python, and is traced for one from ``@njit``.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from numkern._runtime.errors import InputError
from numkern._runtime.stacks.bodies import SHARED, Variant
from numkern._runtime.stacks.operation import TIME, Call, Operand, Operation, Sizes
from numkern._simd.gathering import Layout
from numkern._simd.grids import packed_strides
from numkern._simd.tracing import all_of, select

Axes = Sequence[Any]

ONE_OUT = "out can be given only where there is one result"


class Measures(NamedTuple):
    batch: Axes
    sizes: Sizes
    #: The conditions for the core sizes to agree, and for the batches to broadcast.
    agree: Any
    broadcast: Any

    def output_shapes(self, operation: Operation) -> list[Axes]:
        return [(*self.batch, *operation.shape_of(core, self.sizes)) for core in operation.outputs]


def split(axes: Axes, core: Sequence[str]) -> tuple[Axes, Axes]:
    """The part of a shape or of strides that belongs to the batch, and the rest."""
    return axes[: len(axes) - len(core)], axes[len(axes) - len(core) :]


def measure(operation: Operation, shapes: Sequence[Axes]) -> Measures:
    sizes: Sizes = {}
    batch: list[Any] = []  # from its last axis
    agree, broadcast = [], []
    for shape, core in zip(shapes, operation.inputs.values()):
        leading, lengths = split(shape, core)
        for letter, length in zip(core, lengths):
            if letter.isdecimal():
                agree.append(length == int(letter))
            elif letter in sizes:
                agree.append(length == sizes[letter])
            else:
                sizes[letter] = length
        for axis, length in enumerate(reversed(leading)):
            if axis == len(batch):
                batch.append(length)
            else:
                broadcast.append((length == batch[axis]) | (length == 1) | (batch[axis] == 1))
                batch[axis] = select(length == 1, batch[axis], length)
    return Measures(tuple(reversed(batch)), sizes, all_of(agree), all_of(broadcast))


def spelled(core: Sequence[str]) -> str:
    return f"({', '.join(['...', *core])})"


def _listed(items: Iterable[Any]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def checked_measures(operation: Operation, shapes: Sequence[Axes], out: Axes | None = None) -> Measures:
    for shape, (name, core) in zip(shapes, operation.inputs.items()):
        square = len(core) == 2 and core[0] == core[1]
        if len(shape) < len(core) or (square and shape[-1] != shape[-2]):
            wanted = f"{'square, ' * square}at least {len(core)}-D, of shape {spelled(core)}"
            raise operation.shape_error(f"{name} must be {wanted}, got shape {shape}")
    measures, names, given = measure(operation, shapes), _listed(operation.inputs), _listed(shapes)
    if not measures.agree:
        cores = _listed(map(spelled, operation.inputs.values()))
        raise InputError(f"{names} must have shapes {cores}, got {given}")
    if not measures.broadcast:
        raise InputError(f"the stacks of {names} do not broadcast: shapes {given}")
    if out is not None and out != (expected := measures.output_shapes(operation)[0]):
        raise InputError(f"out must have shape {expected}, got {out}")
    return measures


class Axis(NamedTuple):
    """One axis of a batch. Its steps are the bytes of each operand, and last the number in C order."""

    length: Any
    steps: Axes


def _either(condition: Any, a: Axis, b: Axis) -> Axis:
    steps = tuple(select(condition, *pair) for pair in zip(a.steps, b.steps))
    return Axis(select(condition, a.length, b.length), steps)


def _merged(axes: list[Axis]) -> list[Axis]:
    """Join neighbours wherever all operands allow it, and bring the longest axis to the front.

    The others follow in any order. One that was joined to another is left with a length of one.
    """
    inner, done = axes[-1], []
    for outer in reversed(axes[:-1]):
        continues = all_of(step == inner.length * last for step, last in zip(outer.steps, inner.steps))
        joins = continues | (outer.length == 1) | (inner.length == 1)
        joined = _either(inner.length == 1, outer, inner)._replace(length=outer.length * inner.length)
        done.append(inner._replace(length=select(joins, 1, inner.length)))
        inner = _either(joins, joined, outer)
    longest, others = inner, []
    for axis in reversed(done):
        longer = axis.length >= longest.length
        others.append(_either(longer, longest, axis))
        longest = _either(longer, axis, longest)
    return [longest, *others]


def _layout(operand: Operand, core: Sequence[str], is_input: bool) -> Any:
    def is_packed(shape: Axes, strides: Axes) -> Any:
        axes = zip(shape, strides, packed_strides(shape, operand.dtype.itemsize))
        return all_of((length == 1) | (stride == packed) for length, stride, packed in axes)

    shape, strides, layout = operand.shape[TIME in core :], operand.strides[TIME in core :], Layout.ANY
    if len(shape) == 2:
        layout = select(strides[0] == operand.dtype.itemsize, Layout.COLUMNS, layout)
        layout = select(strides[1] == operand.dtype.itemsize, Layout.ROWS, layout)
        layout = select(is_packed(shape[::-1], strides[::-1]), Layout.PACKED_COLUMNS, layout)
    layout = select(is_packed(shape, strides), Layout.PACKED_ROWS, layout)
    layout = select(all_of(length == 1 for length in shape), Layout.ANY, layout)
    return layout + select(operand.step == 0, SHARED, 0) if is_input else layout


class Plan(NamedTuple):
    variant: Variant
    #: Kernels run along the first axis.
    axes: list[Axis]
    operands: list[Operand]
    count: Any

    def geometry(self) -> list[Any]:
        """What a kernel reads of each operand."""
        return [word for x in self.operands for word in (x.step, *x.shape, *x.strides)]


def plan(operation: Operation, measures: Measures, arrays: Sequence[Operand], compiled: bool) -> Plan:
    """For the whole arrays of the inputs and then the outputs, whose shapes fit."""
    batch, cores = measures.batch or (1,), [*operation.inputs.values(), *operation.outputs]
    steps = []
    for array, core in zip(arrays, cores):
        leading = zip(split(array.shape, core)[0], split(array.strides, core)[0])
        own = [select(length == 1, 0, stride) for length, stride in leading]
        steps.append([*[0] * (len(batch) - len(own)), *own])
    axes = _merged([Axis(*axis) for axis in zip(batch, zip(*steps, packed_strides(batch, 1)))])
    operands = [
        Operand(array.dtype, split(array.shape, core)[1], split(array.strides, core)[1], step)
        for array, core, step in zip(arrays, cores, axes[0].steps)
    ]
    count = functools.reduce(operator.mul, batch)
    in_a_loop = compiled and not measures.batch
    choice = operation.choose(Call(measures.sizes, count, operands, in_a_loop))
    sizes = tuple(select(*pair, 0) for pair in zip(choice.constant, measures.sizes.values()))
    layouts = tuple(
        Layout.ANY
        if choice.laid_out is False
        else select(choice.laid_out, _layout(x, core, i < len(operation.inputs)), Layout.ANY)
        for i, (x, core) in enumerate(zip(operands, cores))
    )
    return Plan(Variant(choice.method, sizes, layouts), axes, operands, count)
