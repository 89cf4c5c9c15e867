"""The kernel of one variant of an operation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.stacks.loops import Run, Stack
from numkern._runtime.stacks.operation import TIME, DTypes, Operation
from numkern._simd.gathering import Layout
from numkern._simd.grids import Grid, packed_strides
from numkern._simd.storage import Memory, words_at
from numkern._simd.traceable import address_of, traced_kernel

#: Added to the layout of an input that has one matrix for the whole run.
SHARED = 8


class Variant(NamedTuple):
    """Which kernel runs. A size of 0 is left to run time."""

    method: Any
    sizes: tuple[Any, ...]
    layouts: tuple[Any, ...]


def _stack(
    address: Any, dtype: np.dtype[Any], known: Sequence[Any], skipped: int, code: int, words: Iterator[Any]
) -> Stack:
    """One operand, with each size and stride that the variant fixes as a constant."""
    step, layout = next(words), Layout(code % SHARED)
    shape = [length if size is None else size for size, length in zip(known, words)]
    strides: Any = [stride for _, stride in zip(known, words)]
    if layout == Layout.PACKED_ROWS:
        strides[skipped:] = packed_strides(shape[skipped:], dtype.itemsize)
    elif layout == Layout.PACKED_COLUMNS:
        strides[skipped:] = packed_strides(shape[skipped:][::-1], dtype.itemsize)[::-1]
    elif layout != Layout.ANY:
        strides[-2 if layout.by_columns else -1] = dtype.itemsize
    return Stack(Grid(Memory.at(address, dtype), shape, strides), step, layout, code >= SHARED)


def _body(
    operation: Operation, dtypes: DTypes, variant: Variant, addresses: Any, geometry: Any, count: Any, _: Any
) -> Any:
    sizes = dict(zip(operation.letters, variant.sizes))
    known = {letter: size for letter, size in sizes.items() if size}
    cores, words = [*operation.inputs.values(), *operation.outputs], words_at(geometry)
    stacks = [
        _stack(address, dtype, operation.shape_of(core, known), TIME in core, code, words)
        for core, dtype, code, address in zip(cores, dtypes, variant.layouts, words_at(addresses))
    ]
    return operation.trace(variant.method, Run(stacks, count, sizes))


def body_kernel(operation: Operation, dtypes: DTypes, variant: Variant) -> Any:
    """It takes a run's first addresses, geometry and count, and returns the first failure."""
    plain = Variant(int(variant.method), tuple(map(int, variant.sizes)), tuple(map(int, variant.layouts)))
    return traced_kernel(_body, operation, dtypes, plain)


def body_address(operation: Operation, dtypes: DTypes, variant: Variant) -> int:
    return address_of(body_kernel(operation, dtypes, variant))
