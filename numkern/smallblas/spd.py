"""`cholesky` and `solve_spd`: symmetric positive definite matrices, singly or in stacks."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._core.across import any_lane
from numkern._core.compiler import by_type, jittable, kernel
from numkern._core.errors import FactorError, InputError
from numkern._core.inputs import FLOAT64, Array, converted, finite, numbers
from numkern._core.lanes import full, larger, select, sqrt
from numkern._core.memory import load, load_whole, store_whole
from numkern._core.threads import LONGEST_TASK, is_brief, spread, team
from numkern._core.tile import SQUARE, VECTOR
from numkern._core.views import DenseVector, Matrix, Stack, Vector, View, as_column, restride
from numkern._dense.batched import GROUP, factor_group, substitute_group, transfer
from numkern._dense.cholesky import factor, solve_factored
from numkern._dense.copying import aligned_zeros, carve, copy, fill, room_for
from numkern.smallblas.batches import Batches, batch_shape

#: Up to this order and number of right-hand sides, the matrices of a stack go one to a lane.
_LANE_LIMIT = 32
#: Above this order, threads share each matrix of a short stack.
_THREADED_ORDER = 512
#: How far a[i, j] and a[j, i] may differ, relative to sqrt(a[i, i] a[j, j]), by the precision they came in.
_ASYMMETRY, _SINGLE_ASYMMETRY = 2.0**-30, 2.0**-14
#: A solution this much larger than its right-hand side, with the diagonal scaled to one, shows a singular
#: matrix. Pivots alone do not: an earlier small one amplifies the noise in the next.
_GROWTH = 2.0**47


@kernel(inline=True)
def _pivot_floor(n: int) -> float:
    """A squared pivot this small, relative to its diagonal entry, is rounding noise."""
    return (4.0 + sqrt(float(n))) * 2.0**-52


@kernel(inline=True)
def _in_lanes(a: Stack, b: Stack, out: Stack, solving: bool, asymmetry: float, work: DenseVector) -> int:
    n = a.shape[1]
    lower, work = carve(work, n * n, GROUP.width)
    x, work = carve(work, n * b.shape[2], GROUP.width)
    roots, work = carve(work, n, GROUP.width)
    reciprocals, work = carve(work, n, GROUP.width)
    allowed, work = carve(work, b.shape[2], GROUP.width)
    verdicts = carve(work, 1, GROUP.width)[0]
    for s in range(0, len(out), GROUP.width):
        transfer(a[s : s + GROUP.width], lower, True)
        verdict = full(GROUP, 0.0)
        for i in range(n):
            root = sqrt(load_whole(lower[i * n + i], GROUP))
            store_whole(roots[i], root)
            for j in range(i):
                gap = abs(load_whole(lower[i * n + j], GROUP) - load_whole(lower[j * n + i], GROUP))
                verdict = select(gap <= asymmetry * root * load_whole(roots[j], GROUP), verdict, np.nan)
                store_whole(lower[j * n + i], full(GROUP, 0.0))
        verdict += factor_group(lower, n, reciprocals, _pivot_floor(n))
        if solving:
            transfer(b[s : s + GROUP.width], x, True)
            for c in range(len(allowed)):
                size = full(GROUP, 0.0)
                for i in range(n):
                    size = larger(
                        abs(load_whole(x[i * len(allowed) + c], GROUP)) / load_whole(roots[i], GROUP), size
                    )
                store_whole(allowed[c], _GROWTH * size)
            substitute_group(lower, n, reciprocals, x, False)
            substitute_group(lower, n, reciprocals, x, True)
            for i in range(n):
                for c in range(len(allowed)):
                    size = abs(load_whole(x[i * len(allowed) + c], GROUP)) * load_whole(roots[i], GROUP)
                    verdict += select(size <= load_whole(allowed[c], GROUP), 0.0 * size, np.nan)
        transfer(out[s : s + GROUP.width], x if solving else lower, False)
        store_whole(verdicts, verdict)
        for lane in range(min(GROUP.width, len(out) - s) if any_lane(verdict != 0.0) else 0):
            if verdicts[0, lane] != 0.0:
                return s + lane
    return -1


@kernel
def _prepare(a: Matrix, u: Matrix, floors: Vector, asymmetry: float) -> bool:
    """Put the lower triangle of `a` into the upper of `u`, and say whether `a` is finite and symmetric."""
    copy(u, a.T)
    for i in range(len(a)):
        floors[i] = sqrt(a[i, i])
    for i in range(0, len(a), SQUARE.rows):
        for j in range(0, i + 1, SQUARE.width):
            gap = abs(load(a[i:, j:], SQUARE) - load(u[i:, j:], SQUARE))
            # Rows past the edge become zeros, like the lanes past it.
            inside = load(floors[i:], SQUARE).T
            if any_lane((inside != 0.0) & ~(gap <= asymmetry * inside * load(floors[j:], VECTOR))):
                return False
    for i in range(len(a)):
        floors[i] = _pivot_floor(len(a)) * abs(a[i, i])
    return True


@kernel
def _to_lower(out: Matrix, u: Matrix) -> None:
    for i in range(0, len(u), SQUARE.rows):
        copy(out[i : i + SQUARE.rows, : i + SQUARE.rows], u[: i + SQUARE.rows, i : i + SQUARE.rows].T)
    for i in range(len(u)):
        fill(out[i : i + 1, i + 1 :], 0.0)


@kernel
def _deliver(out: Matrix, x: Matrix, a: Matrix, b: Matrix) -> bool:
    """Copy a solution, and say whether it is finite and within its growth."""
    copy(out, x)
    for j in range(0, x.shape[1], VECTOR.width):
        given = found = probe = full(VECTOR, 0.0)
        for i in range(len(x)):
            root = sqrt(a[i, i])
            size = abs(load(x[i, j:], VECTOR)) * root
            given, found, probe = (
                larger(abs(load(b[i, j:], VECTOR)) / root, given),
                larger(size, found),
                probe + 0.0 * size,
            )
        if any_lane(~(found + probe <= _GROWTH * given)):
            return False
    return True


@jittable()
def _singly(a: Any, b: Any, out: Any, solving: bool, asymmetry: float, u: Any, x: Any, threads: Any) -> int:
    """One matrix after another. `u` has a row more than `a`. A repeated matrix is factored once."""
    n = a.shape[1]
    for s in range(len(out)):
        if (s == 0 or a.strides[0] != 0) and not (
            _prepare(a[s], u[:n], u[n], asymmetry) and factor(u[:n], u[n], threads) == n
        ):
            return s
        if solving:
            copy(x, b[s])
            solve_factored(u[:n], x, threads)
            if not _deliver(out[s], x, a[s], b[s]):
                return s
        else:
            _to_lower(out[s], u[:n])
    return -1


@kernel(inline=True)
def _stretched(stack: Stack, count: int) -> Stack:
    step = stack.strides[0] if len(stack) > 1 else 0
    return restride(stack, (count, *stack.shape[1:]), (step, *stack.strides[1:]))


@kernel(inline=True)
def _carved(a: Stack, b: Stack, out: Stack, solving: bool, asymmetry: float, work: DenseVector) -> int:
    u, work = carve(work, a.shape[1] + 1, a.shape[1])
    return _singly(a, b, out, solving, asymmetry, u, carve(work, b.shape[1], b.shape[2])[0], None)


@kernel
def _stack(a: Stack, b: Stack, out: Stack, solving: bool, asymmetry: float) -> int:
    """Fill `out` with solutions or factors. Returns the first matrix that fails, or -1."""
    n, columns = a.shape[1], b.shape[2]
    if a.shape[2] != n or b.shape[1] != n or len(a) not in (1, len(out)) or len(b) not in (1, len(out)):
        raise InputError("a must be square and match b, got shapes {} and {}", a.shape, b.shape)
    if n == 0:
        return -1
    left, right = _stretched(a, len(out)), _stretched(b, len(out))
    if max(n, columns) <= _LANE_LIMIT and 3 * len(out) > n - 4:
        # Zeros, so that idle lanes hold nothing slow.
        return _in_lanes(
            left,
            right,
            out,
            solving,
            asymmetry,
            np.zeros(room_for(n * (n + columns + 2) + columns + 3, GROUP.width)),
        )
    return _carved(left, right, out, solving, asymmetry, np.empty(room_for(n + 1, n) + room_for(n, columns)))


@kernel
def _refuse(a: Matrix, b: Matrix, index: tuple[int, ...], asymmetry: float) -> None:
    """Name what is wrong with the system at `index` of a stack."""
    for i in range(len(a)):
        for j in range(len(a)):
            if not abs(a[i, j]) < np.inf:
                raise InputError("a must be finite, got {}{:at}", a[i, j], index + (i, j))
        for j in range(b.shape[1]):
            if not abs(b[i, j]) < np.inf:
                raise InputError("b must be finite, got {}{:at}", b[i, j], index + (i, j))
    for i in range(len(a)):
        for j in range(i):
            if abs(a[i, j] - a[j, i]) > asymmetry * sqrt(abs(a[i, i])) * sqrt(abs(a[j, j])):
                raise InputError(
                    "a must be symmetric, got {}{:at} opposite {}", a[i, j], index + (i, j), a[j, i]
                )
    if _stack(a, b[:, :0], np.empty(a.shape), False, asymmetry) >= 0:
        raise FactorError("the matrix{:at} is not positive definite", index)
    raise FactorError("the matrix{:at} is singular to working precision, or its solution overflows", index)


def _asymmetry(a: Array) -> float:
    return _SINGLE_ASYMMETRY if a.dtype.kind == "f" and a.itemsize < 8 else _ASYMMETRY


def _run(a: Array, b: Array, solving: bool, threads: int | None, vector: bool = False) -> Array:
    n, columns, asymmetry = a.shape[-1], b.shape[-1], _asymmetry(a)
    out = np.empty((*batch_shape(a.shape, b.shape), n, columns if solving else n))
    batch, each = out.shape[:-2], 1.5 + n * n * (0.35 + 0.004 * n + 0.04 * columns)
    count = math.prod(batch)
    direct = len(batch) <= 1 and a.dtype is b.dtype is FLOAT64 and is_brief(threads, count * each)
    if direct and _stack(a, b, out, solving, asymmetry) < 0:
        return out
    batches = Batches(out, a, b)
    one_by_one = n > _THREADED_ORDER and (count < team(threads, count * each) or each > LONGEST_TASK)

    def task(start: int, stop: int) -> None:
        for first, (results, *inputs) in batches.between(start, stop):
            left, right = (x.astype(FLOAT64, copy=False) for x in inputs)
            if one_by_one:
                u, x = aligned_zeros(n + 1, n), np.empty((n, columns))
                failed = _singly(left, right, results, solving, asymmetry, u, x, threads)
            else:
                failed = _stack(left, right, results, solving, asymmetry)
            if failed >= 0:
                finite(a, "a")  # by its own indices, which broadcasting hides
                finite(b[..., 0] if vector else b, "b")
                index = tuple(map(int, np.unravel_index(first + failed, batch)))
                _refuse(left[failed], right[failed], index, asymmetry)

    if one_by_one:
        task(0, count)
    else:
        spread(task, count, count * each, threads, GROUP.width if n <= _LANE_LIMIT else 1)
    return out


def _square(a: ArrayLike) -> Array:
    array = numbers(a, FLOAT64, "a")
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise ValueError(f"a must be a square matrix or a stack of them, got shape {array.shape}")
    return array


@kernel(inline=True)
def _run_compiled(a: Stack, b: Stack, out: Stack, solving: bool, stacked: bool, asymmetry: float) -> None:
    failed = _stack(a, b, out, solving, asymmetry)
    if failed >= 0 and stacked:
        _refuse(_stretched(a, len(out))[failed], _stretched(b, len(out))[failed], (failed,), asymmetry)
    elif failed >= 0:
        _refuse(a[0], b[0], (), asymmetry)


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
