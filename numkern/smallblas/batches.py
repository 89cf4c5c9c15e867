"""Cutting operands with any leading axes into the three-dimensional stacks that kernels take."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from numkern._runtime.inputs import FLOAT64, Array

#: The most items of an input that are converted to float64 at once.
CONVERTED_AT_ONCE = 1 << 18


def batch_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """The broadcast leading axes of two stacks with these shapes."""
    try:
        return a[:-2] if len(b) == 2 or a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"the stacks of a and b do not broadcast: shapes {a} and {b}") from None


class Batches:
    """An output and its broadcast inputs, as equally long stacks laid end to end."""

    def __init__(self, out: Array, *inputs: Array) -> None:
        batch = out.shape[:-2]
        arrays = [
            out,
            *(x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in inputs),
        ]
        if len(batch) != 1:
            arrays = _merged(arrays) if batch else [x[None] for x in arrays]
        self._arrays = arrays
        self._length = arrays[0].shape[-3]
        count = math.prod(batch)
        unconverted = [x.shape[-1] * x.shape[-2] for x in inputs if x.dtype != FLOAT64]
        self._step = max(1, CONVERTED_AT_ONCE // max([1, *unconverted])) if unconverted else count

    def between(self, start: int, stop: int) -> Iterator[tuple[int, list[Array]]]:
        """The stacks that hold matrices `start` to `stop` in C order, each with its first one's number."""
        while start < stop:
            outer, first = divmod(start, self._length)
            count = min(stop - start, self._length - first, self._step)
            index: Any = (
                np.unravel_index(outer, self._arrays[0].shape[:-3]) if self._arrays[0].ndim > 3 else ()
            )
            yield start, [x[(*index, slice(first, first + count))] for x in self._arrays]
            start += count


def _merged(arrays: list[Array]) -> list[Array]:
    """Join neighbouring leading axes wherever every array allows it without a copy."""
    shape, inner = [1], None
    for axis in reversed(range(arrays[0].ndim - 2)):
        length = arrays[0].shape[axis]
        if length == 1:
            continue
        if inner is None or all(x.strides[axis] == x.strides[inner] * x.shape[inner] for x in arrays):
            shape[0] *= length
        else:
            shape.insert(0, length)
        inner = axis
    return [x.reshape(*shape, *x.shape[-2:]) for x in arrays]
