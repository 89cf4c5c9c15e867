"""What the zeros of A say: which outputs an input reaches, and an order of the states with a narrow band."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import INT64, Array
from numkern._simd.views import AnyMatrix, Integers, Matrix


@kernel(inner=True)
def _visit(
    a: Matrix, queue: Integers, head: int, end: int, marks: Integers, mark: int, both_ways: bool
) -> int:
    """Append and `mark` the states that those in ``queue[head:end]`` drive, breadth first. Gives the end."""
    while head < end < len(a):
        state, head = queue[head], head + 1
        for i in range(len(a)):
            if marks[i] != mark and (a[i, state] != 0.0 or (both_ways and a[state, i] != 0.0)):
                queue[end], marks[i], end = i, mark, end + 1
    return end


@kernel
def _mark_links(a: Matrix, b: Matrix, c: Matrix, linked: AnyMatrix, queue: Integers, marks: Integers) -> None:
    for j in range(b.shape[1]):
        end = 0
        for i in range(len(a)):
            if b[i, j] != 0.0:
                queue[end], marks[i], end = i, j + 1, end + 1
        for place in range(_visit(a, queue, 0, end, marks, j + 1, False)):
            for o in range(c.shape[1]):
                linked[o, j] |= c[queue[place], o] != 0.0


def links(a: Array, b: Array, c: Array) -> Array:
    """Whether any path leads to each output from each input. `c` is transposed, like `b`."""
    linked = np.zeros((c.shape[1], b.shape[1]), bool)
    _mark_links(a, b, c, linked, np.empty(len(a), INT64), np.zeros(len(a), INT64))
    return linked


@kernel
def _breadth_first(a: Matrix, order: Integers, marks: Integers) -> None:
    """Each connected part from a far end, as Cuthill and McKee order it."""
    done = 0
    for state in range(len(a)):
        if marks[state]:
            continue
        order[done], marks[state] = state, 1
        far = order[_visit(a, order, done, done + 1, marks, 1, True) - 1]
        order[done], marks[far] = far, 2
        done = _visit(a, order, done, done + 1, marks, 2, True)


@kernel
def _bandwidths(a: Matrix, order: Integers) -> tuple[int, int]:
    lower = upper = 0
    for i in range(len(a)):
        for j in range(len(a)):
            if a[order[i], order[j]] != 0.0:
                lower, upper = max(lower, i - j), max(upper, j - i)
    return lower, upper


def narrow_order(a: Array) -> tuple[Array, int, int]:
    """An order of the states that makes LU cheap, with the diagonals that `a` then has below and above."""
    given, found = np.arange(len(a), dtype=INT64), np.empty(len(a), INT64)
    _breadth_first(a, found, np.zeros(len(a), INT64))
    options = [(_bandwidths(a, order), order) for order in (given, found)]
    (lower, upper), order = min(options, key=lambda option: min(option[0]) * sum(option[0]))
    return (order, lower, upper) if lower <= upper else (order[::-1], upper, lower)
