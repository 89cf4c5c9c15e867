"""`dot_widen`."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT32, FLOAT64, numbers, ranked
from numkern._runtime.threads import checked_threads, is_brief, spread
from numkern._simd.across import total
from numkern._simd.lanes import Shape, fma, full
from numkern._simd.views import AnyVector, dense, is_dense, sized
from numkern.ortho.singles import floats, load_single

#: Terms in a block, and its partial sums. Blocks are added in order. Results depend on both.
_BLOCK, _PARTIALS = 1 << 16, Shape(1, 32)
_TERM_COST = 0.1
_LENGTHS = "a and b must have the same length, got {} and {}"


@kernel
def _dot(a: AnyVector, b: AnyVector) -> float:
    if len(a) != len(b):
        raise InputError(_LENGTHS, len(a), len(b))
    result, width = 0.0, _PARTIALS.width
    for start in range(0, len(a), _BLOCK):
        sums, stop = full(_PARTIALS, 0.0), min(start + _BLOCK, len(a))
        edge = stop & -width if is_dense(a) and is_dense(b) else start
        for i in range(start, edge, width):
            x, y = sized(dense(a)[i:], (width,)), sized(dense(b)[i:], (width,))
            sums = fma(load_single(x, _PARTIALS), load_single(y, _PARTIALS), sums)
        for i in range(edge, stop, width):
            sums = fma(load_single(a[i:], _PARTIALS), load_single(b[i:], _PARTIALS), sums)
        result += total(sums)
    return result


def _compiled(a: Any, b: Any) -> float:
    return _dot(ranked(floats(a, "a"), "a", 1), ranked(floats(b, "b"), "b", 1))


@jittable(_compiled)
def dot_widen(a: ArrayLike, b: ArrayLike, *, threads: int | None = None) -> float:
    """The dot product of two float32 vectors, with exact products summed in float64.

    Other input is rounded to float32 first.

    Examples
    --------
    >>> dot_widen([2.0**30, 1, -(2.0**30)], [1, 1, 1])
    1.0
    """
    clean = type(a) is type(b) is np.ndarray and a.dtype is b.dtype is FLOAT32 and a.ndim == b.ndim == 1
    if clean and threads is None and len(a) <= _BLOCK:  # type: ignore[arg-type]
        return _dot(a, b)
    x, y = ranked(numbers(a, FLOAT64, "a"), "a", 1), ranked(numbers(b, FLOAT64, "b"), "b", 1)
    if len(x) != len(y):
        raise InputError(_LENGTHS, len(x), len(y))
    if len(x) <= _BLOCK or (x.dtype is y.dtype is FLOAT32 and is_brief(threads, _TERM_COST * len(x))):
        checked_threads(threads)
        return _dot(floats(x, "a"), floats(y, "b"))

    def blocks(start: int, stop: int) -> list[float]:
        starts = range(start, stop, _BLOCK)
        return [_dot(floats(x[i : i + _BLOCK], "a"), floats(y[i : i + _BLOCK], "b")) for i in starts]

    pieces = spread(blocks, len(x), _TERM_COST * len(x), threads, _BLOCK)
    return functools.reduce(operator.add, (block for piece in pieces for block in piece), 0.0)
