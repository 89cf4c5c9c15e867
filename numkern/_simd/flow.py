"""Loops, branches and variables for traced code.

``for i in span(n)`` unrolls when `n` is a Python integer, and becomes a loop when it is traced. So one
source gives straight code for a small fixed size, and looped code for any size. The body of a traced loop
runs once, so whatever changes from one turn to the next lives in a `Variable` or in a grid.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import cgutils

from numkern._simd.complexes import Number, from_parts, is_complex, parts
from numkern._simd.tracing import Traced, current, is_traced, smaller, traced, width_of


class Variable:
    """A real or complex value that loops and branches may change. It has the lanes of `value` or `like`.

    Between branches it is just a name for its latest value, so straight code touches no memory.
    """

    def __init__(self, value: Number, like: Number = None) -> None:
        start = (value.real, value.imag) if is_complex(like) else parts(value)
        self._parts = [traced(part, width_of(value, like)) for part in start]
        self._slots: list[Any] = []
        self._touch()

    def _touch(self) -> None:
        trace = current()
        self._epoch, trace.assigned[self] = trace.epoch, None

    @property
    def value(self) -> Number:
        trace = current()
        if self._epoch != trace.epoch:
            self._parts, self._epoch = [Traced(trace.builder.load(s)) for s in self._slots], trace.epoch
        return from_parts(*self._parts)

    @value.setter
    def value(self, value: Number) -> None:
        given = (value.real, value.imag) if len(self._parts) == 2 else parts(value)
        self._parts = [
            traced(new, old.width, old.element) for new, old in zip(given, self._parts, strict=True)
        ]
        self._touch()

    def spill(self) -> None:
        builder = current().builder
        if not self._slots:
            with builder.goto_entry_block():
                self._slots = [builder.alloca(part.value.type) for part in self._parts]
        for part, slot in zip(self._parts, self._slots):
            builder.store(part.value, slot)


def _end_block() -> Any:
    trace = current()
    for variable in trace.assigned:
        variable.spill()
    trace.assigned, trace.epoch = {}, trace.epoch + 1
    return trace.builder


@contextlib.contextmanager
def when(condition: Any, likely: bool | None = None) -> Iterator[None]:
    """Run the block only if the scalar `condition` holds."""
    if condition is True:
        yield
        return
    with _end_block().if_then(traced(condition).value, likely=likely):
        yield
        _end_block()


@contextlib.contextmanager
def while_(condition: Callable[[], Any]) -> Iterator[None]:
    """Run the block for as long as the scalar ``condition()`` holds."""
    builder = _end_block()
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    holds = traced(condition()).value
    _end_block().cbranch(holds, body, after)
    builder.position_at_end(body)
    yield
    cgutils.terminate(_end_block(), test)
    builder.position_at_end(after)


def span(start: Any, stop: Any = None, step: Any = 1) -> Iterator[Any]:
    """`range`, for bounds that may be traced. A traced step must be positive."""
    if stop is None:
        start, stop = 0, start
    if not is_traced(start, stop, step):
        yield from range(start, stop, step)
        return
    counter = Variable(start)
    with while_(lambda: counter.value < stop if is_traced(step) or step > 0 else counter.value > stop):
        index = counter.value
        yield index
        counter.value = index + step


def backwards(start: Any, stop: Any = None) -> Iterator[Any]:
    """The numbers of ``span(start, stop)`` from the last."""
    return span(start - 1, -1, -1) if stop is None else span(stop - 1, start - 1, -1)


def panels(length: Any, width: Any) -> Iterator[tuple[Any, Any]]:
    """The start and stop of each piece of ``span(length)``."""
    for start in span(0, length, width):
        yield start, smaller(start + width, length)


def first_of(*cases: tuple[Any, Callable[[], Any]]) -> None:
    """Run the action of the first case whose condition holds. What cannot hold is not traced."""
    if not cases:
        return
    condition, action = cases[0]
    if not isinstance(condition, Traced):
        if condition:
            action()
        else:
            first_of(*cases[1:])
        return
    with _end_block().if_else(condition.value) as (then, otherwise):
        with then:
            action()
            _end_block()
        with otherwise:
            first_of(*cases[1:])
            _end_block()
