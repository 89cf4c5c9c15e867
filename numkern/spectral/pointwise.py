"""Running a kernel of 1-D points over an array of any shape, layout and dtype, in constant memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from numkern._compile.decorators import by_type, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import COMPLEX128, Array, numbers, output
from numkern._runtime.overlap import check_apart, overlaps, repeats
from numkern._runtime.threads import is_brief, spread
from numkern._simd.views import View
from numkern.spectral.ladder import BLOCK

_CONVERTED_AT_ONCE = 8192
_WRONG_SHAPE = "out must have the input's shape {}, got {}"


@kernel(inline=True)
def check_points(points: View, out: View) -> None:
    if out.shape != points.shape:
        raise InputError(_WRONG_SHAPE, points.shape, out.shape)
    if repeats(out) or overlaps(out, points):
        raise InputError("out must not overlap the input or itself")


def over_points(
    task: Callable[[Array, Array, int], None],
    value: Any,
    dtype: np.dtype[Any],
    name: str,
    out: Array | None,
    nanoseconds_each: float,
    threads: int | None,
) -> Array:
    """Call ``task(points, out, start)`` on pieces, where `start` is a piece's index in C order."""
    points = value if type(value) is np.ndarray and value.dtype is dtype else numbers(value, dtype, name)
    if out is None:
        out = results = np.empty(points.shape, COMPLEX128)
    else:
        results = output(out, COMPLEX128, "out")
        if results.shape != points.shape:
            raise InputError(_WRONG_SHAPE, points.shape, results.shape)
    nanoseconds = nanoseconds_each * points.size
    if points.ndim == 1 and points.dtype is dtype and is_brief(threads, nanoseconds):
        task(points, results, 0)
        return out
    check_apart(results, **{name: points})

    def piece(start: int, stop: int) -> None:
        with np.nditer(
            (points, results),
            ("buffered", "delay_bufalloc", "external_loop", "grow_inner", "ranged", "zerosize_ok"),
            (("readonly",), ("writeonly",)),
            (dtype, COMPLEX128),
            order="C",
            casting="same_kind",
            buffersize=_CONVERTED_AT_ONCE,
        ) as chunks:
            chunks.iterrange = start, stop  # type: ignore[misc]
            for some_points, some_results in chunks:
                task(some_points, some_results, chunks.iterindex)

    spread(piece, points.size, nanoseconds, threads, BLOCK)
    return out


@by_type
def flat(array: Any) -> Any:
    """In compiled code: the array in one dimension, copied only if it has several and is not in C order."""
    if array.ndim == 1:
        return lambda array: array
    return lambda array: np.ascontiguousarray(array).reshape(array.size)


@by_type
def results_for(points: Any, out: Any) -> Any:
    """In compiled code: the array to return, and a 1-D array for the kernel that `deliver` moves into it."""

    def allocate(points: Array, out: None) -> tuple[Array, Array]:
        results = np.empty(points.size, COMPLEX128)
        return results.reshape(points.shape), results

    def check(points: Array, out: Array) -> tuple[Array, Array]:
        results = output(out, COMPLEX128, "out")
        check_points(points, results)
        return results, flat(results)

    return allocate if out == types.none else check


@by_type
def deliver(results: Any, out: Any) -> Any:
    def copy(results: Array, out: Array) -> Array:
        for i in range(len(results)):
            out.flat[i] = results[i]
        return out

    return (lambda results, out: out) if out.ndim == 1 or out.layout == "C" else copy
