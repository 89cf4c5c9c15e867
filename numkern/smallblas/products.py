"""`matmul` and `matvec`, with NumPy's broadcasting."""

import functools
import math
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._compile.primitives import value_of
from numkern._dense.product.routes import spread_product
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, numbers, output
from numkern._runtime.overlap import check_apart
from numkern._runtime.threads import checked_threads, is_brief, spread, team
from numkern._simd.views import View, as_column
from numkern.smallblas.batches import CONVERTED_AT_ONCE, Batches, batch_shape
from numkern.smallblas.operands import NEEDS_OUT, check_stacks, mode_of
from numkern.smallblas.skinny import is_skinny, skinny_products
from numkern.smallblas.stacks import any_products, route
from numkern.smallblas.staging import is_scattered, staged_products, widening

Axes = tuple[int, ...]

#: An input of up to this many items is always converted whole.
_TINY = 1 << 14


@functools.lru_cache(maxsize=1024)
def _result_shape(a: Axes, b: Axes) -> Axes:
    if a[-1] != b[-2]:
        raise ValueError(f"a has {a[-1]} columns, so the other operand must have as many rows, got {b[-2]}")
    return *batch_shape(a, b), a[-2], b[-1]


@functools.lru_cache(maxsize=1024)
def _plan(op: str, c: Axes, a: Axes, b: Axes, *strides: Axes) -> tuple[int, Any, int, float, bool]:
    """The mode, route, count and duration of a product, and whether one direct call should do it."""
    if c != _result_shape(a, b):
        raise ValueError(f"out must have shape {_result_shape(a, b)}, got {c}")
    mode, count = mode_of(op), math.prod(c[:-2])
    way = route(a[-2], *b[-2:], mode, *(s[-2:] for s in strides))
    nanoseconds = count * way.nanoseconds_each
    direct = len(c) <= 3 and is_brief(None, nanoseconds) and not any(map(is_scattered, (a, b), strides[1:]))
    return mode, way, count, nanoseconds, direct


def _small_as_float64(x: Array, uses: int) -> Array:
    """A matrix whose items are each used several times repays a copy that leaves the cache."""
    most = CONVERTED_AT_ONCE if x.ndim == 2 and uses > 1 else _TINY
    return x.astype(FLOAT64, copy=False) if x.size <= most else x


def _multiply(c: Array, a: Array, b: Array, op: str, threads: int | None) -> None:
    if a.dtype is not FLOAT64:
        a = _small_as_float64(a, b.shape[-1])
    if b.dtype is not FLOAT64:
        b = _small_as_float64(b, a.shape[-2])
    if type(op) is not str:
        mode_of(op)  # refuses what the cache could not hash
    mode, way, count, nanoseconds, direct = _plan(
        op, c.shape, a.shape, b.shape, c.strides, a.strides, b.strides
    )
    if direct and a.dtype is b.dtype is FLOAT64 and (threads is None or checked_threads(threads) == 1):
        return way.kernel_for(count)(c, a, b, mode)
    check_apart(c, a=a, b=b)
    alike = c.ndim <= 3 and c.shape[:-2] == a.shape[:-2] == b.shape[:-2]
    if alike and c.size and is_brief(threads, nanoseconds):
        c, a, b = (c, a, b) if c.ndim == 3 else (c[None], a[None], b[None])
        return staged_products(c, a, b, mode)
    batches, workers = Batches(c, a, b), team(threads, nanoseconds)

    def whole_matrices(start: int, stop: int) -> None:
        for _, (results, left, right) in batches.between(start, stop):
            staged_products(results, left, right, mode)

    if not c.size or ((workers == 1 or count >= 4 * workers) and is_brief(1, way.nanoseconds_each)):
        spread(whole_matrices, count if c.size else 0, nanoseconds, workers)
        return
    for number in range(count):
        _, (results, left, right) = next(batches.between(number, number + 1))
        spread_product(staged_products, results, left, right, mode, way.nanoseconds_each, threads)


def _result(out: Array | None, shape: Axes, op: str) -> Array:
    if out is None:
        if mode_of(op) != ASSIGN:
            raise ValueError(NEEDS_OUT)
        return np.empty(shape)
    if output(out, FLOAT64, "out").shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    return out


def _operand(value: Any, name: str, rank: int) -> Array:
    array = numbers(value, FLOAT64, name)
    if array.ndim < rank:
        raise ValueError(f"{name} must be at least {rank}-D, got shape {array.shape}")
    return array


@by_type
def _compiled_result(a: Any, b: Any, vector: Any, out: Any, mode: Any) -> Any:
    tail = 1 if value_of(vector) else 2
    if not (2 <= a.ndim <= 3 and tail <= b.ndim <= tail + 1):
        raise TypingError(f"compiled products take matrices and 3-D stacks, got ranks {a.ndim} and {b.ndim}")
    rank = tail + (a.ndim == 3 or b.ndim > tail)
    if out != types.none:
        if getattr(out, "ndim", None) != rank:
            raise TypingError(f"out must be a {rank}-D array, got {out}")
        return lambda a, b, vector, out, mode: output(out, FLOAT64, "out")

    def allocate(a: Array, b: Array, vector: bool, out: None, mode: int) -> Array:
        if mode != ASSIGN:
            raise InputError(NEEDS_OUT)
        count = len(a) if a.ndim == 3 and (b.ndim == tail or len(a) != 1) else len(b)
        shape = count, a.shape[-2], b.shape[-1]
        return np.empty(shape[first:last])

    first, last = 1 + tail - rank, 1 + tail
    return allocate


def _compiled_matmul(a: Any, b: Any, out: Any = None, op: str = "=") -> Array:
    left, right, mode = converted(a, FLOAT64, "a"), converted(b, FLOAT64, "b"), mode_of(op)
    result = _compiled_result(left, right, False, out, mode)
    if is_skinny(left.shape[-2], left.shape[-1], right.shape[-1]):
        skinny_products(result, left, right, mode)
    else:
        any_products(result, left, right, mode)
    return result


@jittable(_compiled_matmul)
def matmul(
    a: ArrayLike, b: ArrayLike, out: Array | None = None, op: str = "=", *, threads: int | None = None
) -> Array:
    """``out op a @ b``, for matrices of any size and for stacks, which broadcast as in NumPy.

    Parameters
    ----------
    a, b : array_like
        Of shapes (..., m, k) and (..., k, n). Transposed and strided views need no copy.
    out : ndarray of float64, optional
        Of shape (..., m, n) and any strides, such as a block of a larger matrix.
    op : {"=", "+=", "-="}
        ``"="`` never reads `out`. The others need it.
    threads : int, optional
        By default, all usable cores once the work repays them.

    Examples
    --------
    >>> s = np.zeros((3, 3))
    >>> _ = matmul([[1], [2]], [[3, 4]], s[1:, 1:], "-=")
    >>> s
    array([[ 0.,  0.,  0.],
           [ 0., -3., -4.],
           [ 0., -6., -8.]])
    """
    if not (type(a) is type(b) is np.ndarray and a.dtype is b.dtype is FLOAT64 and a.ndim > 1 and b.ndim > 1):
        a, b = _operand(a, "a", 1), _operand(b, "b", 1)
        if b.ndim == 1:
            rows = matvec(
                np.atleast_2d(a), b, out if out is None or a.ndim > 1 else out[None], op, threads=threads
            )
            return out if out is not None else rows if a.ndim > 1 else rows[0]
        if a.ndim == 1:
            return matvec(b.swapaxes(-1, -2), a, out, op, threads=threads)
    if out is None:
        out = _result(out, _result_shape(a.shape, b.shape), op)
    _multiply(output(out, FLOAT64, "out"), a, b, op, threads)
    return out


@kernel(inline=True)
def _columns(c: View, a: View, x: View, mode: int) -> None:
    any_products(as_column(c), a, as_column(x), mode)


@kernel(inline=True)
def _single_columns(c: View, a: View, x: View, mode: int) -> None:
    check_stacks(as_column(c), a, as_column(x))
    if len(c):
        widening(as_column(c).T, as_column(x).T, a.T, mode)


def _is_read_in_place(a: Any, x: Any) -> bool:
    return (
        getattr(a, "dtype", None) == types.float32
        and a.ndim == 2
        and a.layout in "CF"
        and getattr(x, "ndim", 0) == 1
    )


@by_type
def _matrices(a: Any, x: Any) -> Any:
    return (lambda a, x: a) if _is_read_in_place(a, x) else (lambda a, x: converted(a, FLOAT64, "a"))


@by_type
def _times_vectors(c: Any, a: Any, x: Any, mode: Any) -> Any:
    chosen = _single_columns if a.dtype == types.float32 else _columns
    return lambda c, a, x, mode: chosen(c, a, x, mode)


def _compiled_matvec(a: Any, x: Any, out: Any = None, op: str = "=") -> Array:
    left, right, mode = _matrices(a, x), converted(x, FLOAT64, "x"), mode_of(op)
    result = _compiled_result(left, right, True, out, mode)
    _times_vectors(result, left, right, mode)
    return result


@jittable(_compiled_matvec)
def matvec(
    a: ArrayLike, x: ArrayLike, out: Array | None = None, op: str = "=", *, threads: int | None = None
) -> Array:
    """``out op a @ x``, for `a` (..., m, k), `x` (..., k) and `out` (..., m). Otherwise as `matmul`.

    Examples
    --------
    >>> matvec([[0, -1], [1, 0]], [[1, 0], [0, 2]])
    array([[ 0.,  1.],
           [-2.,  0.]])
    """
    if not (type(a) is type(x) is np.ndarray and a.dtype is x.dtype is FLOAT64 and a.ndim > 1 and x.ndim):
        a, x = _operand(a, "a", 2), _operand(x, "x", 1)
    columns = x[..., None]
    out = _result(out, _result_shape(a.shape, columns.shape)[:-1], op)
    _multiply(np.asarray(out)[..., None], a, columns, op, threads)
    return out
