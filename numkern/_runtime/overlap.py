"""Whether an output shares memory with an input or with itself, decided inside the kernel."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from numkern._compile.decorators import kernel
from numkern._compile.primitives import I64, Definition, primitive, smaller
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import Array
from numkern._simd.views import Integers, Parts, View, ViewType, scratch, stack_bytes

#: Two views of the highest rank that a kernel takes.
_MOST_AXES = 8


@primitive
def _extent(view: Any) -> Definition:
    """The addresses of a view's lowest and highest byte."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        low = builder.ptrtoint(parts.data, I64)
        high = builder.add(low, I64(view.itemsize - 1))
        for length, stride in zip(parts.shape, parts.strides):
            reach = builder.mul(builder.sub(length, I64(1)), stride)
            down = smaller(builder, reach, I64(0))
            low, high = builder.add(low, down), builder.add(high, builder.sub(reach, down))
        return cgutils.pack_array(builder, [low, high])

    return types.UniTuple(types.int64, 2), emit


@primitive
def _axes(view: Any) -> Definition:
    """Each axis's length and stride in turn, on the stack, so that one kernel serves every rank."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        items = cgutils.pack_array(
            builder, [x for axis in zip(parts.shape, parts.strides) for x in axis], I64
        )
        data = stack_bytes(builder, 16 * view.ndim)
        builder.store(items, builder.bitcast(data, items.type.as_pointer()))
        return Parts(data, [I64(2 * view.ndim)], [I64(8)]).join(builder)

    return (ViewType(types.int64, 1, False), emit) if 2 * view.ndim <= _MOST_AXES else None


@kernel
def _reachable(first: Integers, second: Integers, distance: int, slack: int) -> bool:
    """Whether steps along the given axes can add up to between `distance` - `slack` and `distance`.

    The search goes depth first from the longest stride. Slices of one array never branch in it.
    """
    table = scratch(4, _MOST_AXES, np.int64)
    stride, steps, taken, rest = table[0], table[1], table[2], table[3]
    count = 0
    for i in range(0, len(first) + len(second), 2):
        axis = first[i:] if i < len(first) else second[i - len(first) :]
        if axis[0] > 1 and axis[1] != 0:
            at = count
            while at > 0 and stride[at - 1] < abs(axis[1]):
                stride[at], steps[at] = stride[at - 1], steps[at - 1]
                at -= 1
            stride[at], steps[at] = abs(axis[1]), axis[0] - 1
            count += 1
    reach = 0
    for i in range(count - 1, -1, -1):
        if i > 0 and stride[i - 1] == stride[i]:
            steps[i - 1], steps[i] = steps[i - 1] + steps[i], 0
        rest[i] = reach
        reach += stride[i] * steps[i]
    level, deeper = 0, True
    while 0 <= level < count:
        if deeper:
            taken[level] = min(steps[level], distance // stride[level])
            distance -= taken[level] * stride[level]
        else:
            taken[level] -= 1
            distance += stride[level]
        deeper = taken[level] >= 0 and distance <= rest[level] + slack
        if not deeper:
            distance += taken[level] * stride[level]
        level += 1 if deeper else -1
    return level == count


@kernel(inline=True)
def overlaps(a: View, b: View) -> bool:
    """Whether two views share a byte. Interleaved blocks of one matrix do not."""
    (a_low, a_high), (b_low, b_high) = _extent(a), _extent(b)
    near = (a_high >= b_low) & (b_high >= a_low) & (a.size > 0) & (b.size > 0)
    return near and _reachable(_axes(a), _axes(b), b_high - a_low, a.itemsize + b.itemsize - 2)


@primitive
def _nested(view: Any) -> Definition:
    """Whether each axis steps over all that the shorter-strided axes span."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        steps = [builder.sub(length, I64(1)) for length in parts.shape]
        strides = [builder.neg(smaller(builder, stride, builder.neg(stride))) for stride in parts.strides]
        nested = cgutils.true_bit
        for i in range(view.ndim):
            span = I64(view.itemsize)
            for j in set(range(view.ndim)) - {i}:
                inner = builder.icmp_signed("<=", strides[j], strides[i])
                span = builder.add(span, builder.select(inner, builder.mul(steps[j], strides[j]), I64(0)))
            single = builder.icmp_signed("==", steps[i], I64(0))
            nested = builder.and_(nested, builder.or_(single, builder.icmp_signed(">=", strides[i], span)))
        return nested

    return types.boolean, emit


@kernel(inline=True)
def repeats(view: View) -> bool:
    """Whether two of a view's items may share memory, as those of a broadcast view do."""
    return (not _nested(view)) & (view.size > 0)


@kernel
def _repeats(out: View) -> bool:
    return repeats(out)


def check_apart(out: Array, label: str = "out", /, **inputs: Array) -> None:
    """The same checks from Python, for an output that reaches its kernel only in pieces."""
    if not out.flags.forc and _repeats(out):
        raise InputError(f"{label} must not overlap itself, got strides {out.strides}")
    for name, array in inputs.items():
        if np.shares_memory(out, array):
            raise InputError(f"{label} must not overlap {name}")
