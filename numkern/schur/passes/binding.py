"""Running a traced pass from Python.

A pass is a global function ``(sizes, *operands, start, stop)``. Its annotations say how each operand arrives:
an array of doubles as a `Grid`, one of integers as `Indices`, and a named tuple field by field.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numkern._compile.primitives import I64
from numkern._runtime.inputs import FLOAT64
from numkern._simd.grids import Grid
from numkern._simd.storage import Memory, on_heap, words_at
from numkern._simd.traceable import entry_point, traced_kernel
from numkern._simd.tracing import Traced, current, traced


class Sizes(NamedTuple):
    """The constants of a pass. What it does not depend on stays 0, so that it is not compiled again."""

    rows: int = 0
    e: int = 0
    f: int = 0
    #: Of a second kind of kept block.
    other: int = 0
    weighted: bool = False


class Indices:
    """A vector of integers in traced code."""

    def __init__(self, memory: Memory, length: Any) -> None:
        self._memory, self.length = memory, length

    @classmethod
    def empty(cls, length: Any) -> "Indices":
        return cls(Memory(on_heap(8 * length), FLOAT64), length)

    def _pointer(self, i: Any) -> Any:
        builder = current().builder
        return builder.gep(builder.bitcast(self._memory.pointer, I64.as_pointer()), [traced(i).value])

    def __getitem__(self, i: Any) -> Any:
        return Traced(current().builder.load(self._pointer(i)))

    def __setitem__(self, i: Any, value: Any) -> None:
        current().builder.store(traced(value).value, self._pointer(i))

    def fetch(self, i: Any) -> None:
        self._memory.prefetch(8 * i)


@functools.cache
def _operands(function: Callable[..., None]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()][1:-2]


@functools.cache
def _view_type(annotation: Any) -> Any:
    return annotation.__metadata__[0](None)


def _write(annotation: Any, value: Any, words: list[int]) -> None:
    if isinstance(value, np.ndarray):
        view = _view_type(annotation)
        assert (value.ndim, value.dtype.char == "d") == (view.ndim, view.dtype == types.float64)
        assert value.itemsize == 8
        assert value.flags.c_contiguous or not view.dense
        words += value.ctypes.data, *value.shape, *value.strides
    elif annotation is int:
        words.append(value)
    else:
        for field in zip(annotation.__annotations__.values(), value, strict=True):
            _write(*field, words)


def _read(annotation: Any, words: Iterator[Traced]) -> Any:
    if annotation is int:
        return next(words)
    if hasattr(annotation, "_fields"):
        return annotation(*(_read(field, words) for field in annotation.__annotations__.values()))
    view, memory = _view_type(annotation), Memory.at(next(words), FLOAT64)
    shape, strides = ([next(words) for _ in range(view.ndim)] for _ in range(2))
    if view.dtype != types.float64:
        return Indices(memory, shape[0])
    return Grid(memory, shape, strides).dense() if view.dense else Grid(memory, shape, strides)


def _enter(
    module: str, name: str, sizes: Sizes, address: Traced, start: Traced, stop: Traced, _: Traced
) -> int:
    function, words = getattr(importlib.import_module(module), name), words_at(address)
    function(sizes, *(_read(annotation, words) for annotation in _operands(function)), start, stop)
    return 0


@functools.cache
def _compiled(function: Callable[..., None], sizes: Sizes) -> Callable[..., int]:
    return entry_point(traced_kernel(_enter, function.__module__, function.__name__, sizes))


class Bound:
    """A pass with its operands, which it keeps alive. Threads call it with a start and a stop."""

    def __init__(self, function: Callable[..., None], sizes: Sizes, *operands: Any) -> None:
        words: list[int] = []
        for operand in zip(_operands(function), operands, strict=True):
            _write(*operand, words)
        self._run, self._operands, self._words = (
            _compiled(function, sizes),
            operands,
            np.array(words, np.int64),
        )

    def __call__(self, start: int, stop: int) -> None:
        self._run(0, self._words.ctypes.data, start, stop, 0)
