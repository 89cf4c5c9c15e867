"""`cholesky` and `solve_spd`: symmetric positive definite matrices, singly or in stacks."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._dense.batched import GROUP
from numkern._runtime.inputs import FLOAT64, Array, converted, finite, numbers
from numkern._runtime.threads import LONGEST_TASK, is_brief, spread, team
from numkern._simd.views import Stack, View, as_column
from numkern._simd.workspace import aligned_zeros
from numkern.smallblas.batches import Batches, batch_shape
from numkern.smallblas.spd_kernels import (
    LANE_LIMIT,
    refuse,
    singly,
    stretched,
    whole_stack,
)

#: Above this order, threads share each matrix of a short stack.
_THREADED_ORDER = 1100
#: How far a[i, j] and a[j, i] may differ, relative to sqrt(a[i, i] a[j, j]), by the precision they came in.
_ASYMMETRY, _SINGLE_ASYMMETRY = 2.0**-30, 2.0**-14


def _asymmetry(a: Array) -> float:
    return _SINGLE_ASYMMETRY if a.dtype.kind == "f" and a.itemsize < 8 else _ASYMMETRY


def _run(a: Array, b: Array, solving: bool, threads: int | None, vector: bool = False) -> Array:
    n, columns, asymmetry = a.shape[-1], b.shape[-1], _asymmetry(a)
    out = np.empty((*batch_shape(a.shape, b.shape), n, columns if solving else n))
    batch, each = out.shape[:-2], 1.5 + n * n * (0.35 + 0.004 * n + 0.04 * columns)
    count = math.prod(batch)
    direct = len(batch) <= 1 and a.dtype is b.dtype is FLOAT64 and is_brief(threads, count * each)
    if direct and whole_stack(a, b, out, solving, asymmetry) < 0:
        return out
    batches = Batches(out, a, b)
    one_by_one = n > _THREADED_ORDER and (count < team(threads, count * each) or each > LONGEST_TASK)

    def task(start: int, stop: int) -> None:
        for first, (results, *inputs) in batches.between(start, stop):
            left, right = (x.astype(FLOAT64, copy=False) for x in inputs)
            if one_by_one:
                u, x = aligned_zeros(n + 1, n), np.empty((n, columns))
                failed = singly(left, right, results, solving, asymmetry, u, x, threads)
            else:
                failed = whole_stack(left, right, results, solving, asymmetry)
            if failed >= 0:
                finite(a, "a")  # by its own indices, which broadcasting hides
                finite(b[..., 0] if vector else b, "b")
                index = tuple(map(int, np.unravel_index(first + failed, batch)))
                refuse(left[failed], right[failed], index, asymmetry)

    if one_by_one:
        task(0, count)
    else:
        spread(task, count, count * each, threads, GROUP.width if n <= LANE_LIMIT else 1)
    return out


def _square(a: ArrayLike) -> Array:
    array = numbers(a, FLOAT64, "a")
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise ValueError(f"a must be a square matrix or a stack of them, got shape {array.shape}")
    return array


@kernel(inline=True)
def _run_compiled(a: Stack, b: Stack, out: Stack, solving: bool, stacked: bool, asymmetry: float) -> None:
    failed = whole_stack(a, b, out, solving, asymmetry)
    if failed >= 0 and stacked:
        refuse(stretched(a, len(out))[failed], stretched(b, len(out))[failed], (failed,), asymmetry)
    elif failed >= 0:
        refuse(a[0], b[0], (), asymmetry)


@kernel(inline=True)
def _solve_vectors(a: View, b: View, out: View, asymmetry: float) -> None:
    _run_compiled(a, as_column(b), as_column(out), True, len(out.shape) > 1, asymmetry)


@by_type
def _compiled(a: Any, b: Any) -> Any:
    """`solve_spd` in compiled code, or `cholesky` without a `b`."""
    if getattr(a, "ndim", 0) not in (2, 3) or (b != types.none and getattr(b, "ndim", 0) not in (1, 2, 3)):
        raise TypingError(f"compiled code takes matrices and 3-D stacks, got {a} and {b}")
    asymmetry, stacked = _asymmetry(np.empty(0, str(a.dtype))), a.ndim == 3 or getattr(b, "ndim", 0) == 3
    skipped = 0 if stacked else 1

    def factors(a: Array, b: None) -> Array:
        left, out = converted(a, FLOAT64, "a"), np.empty(a.shape)
        _run_compiled(left, np.empty((a.shape[-1], 0)), out, False, stacked, asymmetry)
        return out

    def vectors(a: Array, b: Array) -> Array:
        out = np.empty(a.shape[:-1])
        _solve_vectors(converted(a, FLOAT64, "a"), converted(b, FLOAT64, "b"), out, asymmetry)
        return out

    def matrices(a: Array, b: Array) -> Array:
        shape = len(a) if a.ndim == 3 and (b.ndim == 2 or len(a) != 1) else len(b), b.shape[-2], b.shape[-1]
        out = np.empty(shape[skipped:])
        _run_compiled(converted(a, FLOAT64, "a"), converted(b, FLOAT64, "b"), out, True, stacked, asymmetry)
        return out

    return factors if b == types.none else vectors if b.ndim == 1 else matrices


@jittable(lambda a: _compiled(a, None))
def cholesky(a: ArrayLike, *, threads: int | None = None) -> Array:
    """The lower triangular L with ``L @ L.T = a``, for `a` of shape (..., n, n).

    Raises
    ------
    ValueError
        If `a` is not finite, or is asymmetric beyond rounding.
    numpy.linalg.LinAlgError
        If a matrix is not positive definite to working precision. The first one is named.

    Examples
    --------
    >>> cholesky([[4, 2], [2, 5]])
    array([[2., 0.],
           [1., 2.]])
    """
    matrices = _square(a)
    return _run(matrices, np.empty((matrices.shape[-1], 0)), False, threads)


@jittable(lambda a, b: _compiled(a, converted(b, FLOAT64, "b")))
def solve_spd(a: ArrayLike, b: ArrayLike, *, threads: int | None = None) -> Array:
    """Solve ``a @ x = b`` by `cholesky`, with its refusals.

    `b` is one vector only when it is 1-D. Otherwise it has shape (..., n, columns), and its stack
    broadcasts with that of `a`.

    Examples
    --------
    >>> solve_spd([[4, 2], [2, 5]], [8, 12])
    array([1., 2.])
    """
    matrices, right = _square(a), numbers(b, FLOAT64, "b")
    if right.shape[-2:][:1] != matrices.shape[-1:]:
        hint = "a vector or (..., n, columns)"
        raise ValueError(f"b must be {hint} with n = {matrices.shape[-1]}, got shape {right.shape}")
    if right.ndim == 1:
        return _run(matrices, right[:, None], True, threads, vector=True)[..., 0]
    return _run(matrices, right, True, threads)
