"""Whether an output shares memory with an input or with itself, decided inside the kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import INT64, Array
from numkern._simd.bridge import call
from numkern._simd.flow import Variable, when
from numkern._simd.grids import Grid
from numkern._simd.storage import Memory, stored_words
from numkern._simd.traceable import Truth, traceable
from numkern._simd.tracing import all_of, larger, negated, select, smaller
from numkern._simd.views import Integers, scratch

#: Two arrays of the highest rank that NumPy allows.
_MOST_AXES = 128


def extent(shape: Sequence[Any], strides: Sequence[Any], itemsize: int) -> tuple[Any, Any]:
    """The offsets of an array's lowest and highest byte."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
    return sum(smaller(r, 0) for r in reaches), sum(larger(r, 0) for r in reaches) + (itemsize - 1)


def is_nested(shape: Sequence[Any], strides: Sequence[Any], itemsize: int) -> Any:
    """Whether each axis steps over all that the shorter-strided axes span, or there is no item."""
    axes, nested = [(length - 1, larger(stride, -stride)) for length, stride in zip(shape, strides)], []
    for i, (steps, stride) in enumerate(axes):
        inner = [select(other <= stride, count * other, 0) for count, other in axes[:i] + axes[i + 1 :]]
        nested.append((steps == 0) | (stride >= sum(inner) + itemsize))
    return all_of(nested) | negated(all_of(length > 0 for length in shape))


@kernel(lazy=True)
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


def _axes(grid: Grid) -> Grid:
    """Each axis's length and stride in turn, so that one kernel serves every rank."""
    words = [word for axis in zip(grid.shape, grid.strides) for word in axis]
    return Grid(Memory.at(stored_words(words), INT64), [len(words)], [8])


@traceable
def overlaps(a: Any, b: Any) -> Truth:
    """Whether two views share a byte. Interleaved blocks of one matrix do not."""
    (a_low, a_high), (b_low, b_high) = (
        [x.address + offset for offset in extent(x.shape, x.strides, x.itemsize)] for x in (a, b)
    )
    shared, filled = Variable(False), all_of(length > 0 for length in (*a.shape, *b.shape))
    with when((a_high >= b_low) & (b_high >= a_low) & filled, likely=False):
        shared.value = call(_reachable, _axes(a), _axes(b), b_high - a_low, a.itemsize + b.itemsize - 2)
    return shared.value


@traceable
def repeats(view: Any) -> Truth:
    """Whether two of a view's items may share memory, as those of a broadcast view do."""
    return negated(is_nested(view.shape, view.strides, view.itemsize))


def check_apart(out: Array, label: str = "out", /, **inputs: Array) -> None:
    """The same checks from Python, for an output that reaches its kernel only in pieces."""
    if not (out.flags.forc or is_nested(out.shape, out.strides, out.itemsize)):
        raise InputError(f"{label} must not overlap itself, got strides {out.strides}")
    for name, array in inputs.items():
        if np.shares_memory(out, array):
            raise InputError(f"{label} must not overlap {name}")
