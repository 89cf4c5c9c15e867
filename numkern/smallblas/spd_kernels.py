"""Factoring and solving a stack of positive definite matrices, with the checks that may refuse one."""

from typing import Any

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._dense.batched import GROUP, factor_group, substitute_group, transfer
from numkern._dense.cholesky import factor, solve_factored
from numkern._runtime.errors import FactorError, InputError
from numkern._simd.across import any_lane
from numkern._simd.copying import copy, fill
from numkern._simd.lanes import full, larger, select, sqrt
from numkern._simd.memory import load, load_whole, store_whole
from numkern._simd.tile import SQUARE, VECTOR
from numkern._simd.views import DenseVector, Matrix, Stack, Vector, broadcast
from numkern._simd.workspace import carve, room_for

#: Up to this order and number of right-hand sides, the matrices of a stack go one to a lane.
LANE_LIMIT = 32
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
            given = larger(abs(load(b[i, j:], VECTOR)) / root, given)
            found, probe = larger(size, found), probe + 0.0 * size
        if any_lane(~(found + probe <= _GROWTH * given)):
            return False
    return True


@jittable()
def singly(a: Any, b: Any, out: Any, solving: bool, asymmetry: float, u: Any, x: Any, threads: Any) -> int:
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
def stretched(stack: Stack, count: int) -> Stack:
    return broadcast(stack, (count, *stack.shape[1:]))


@kernel(inline=True)
def _carved(a: Stack, b: Stack, out: Stack, solving: bool, asymmetry: float, work: DenseVector) -> int:
    u, work = carve(work, a.shape[1] + 1, a.shape[1])
    return singly(a, b, out, solving, asymmetry, u, carve(work, b.shape[1], b.shape[2])[0], None)


@kernel
def whole_stack(a: Stack, b: Stack, out: Stack, solving: bool, asymmetry: float) -> int:
    """Fill `out` with solutions or factors. Returns the first matrix that fails, or -1."""
    n, columns = a.shape[1], b.shape[2]
    if a.shape[2] != n or b.shape[1] != n or len(a) not in (1, len(out)) or len(b) not in (1, len(out)):
        raise InputError("a must be square and match b, got shapes {} and {}", a.shape, b.shape)
    if n == 0:
        return -1
    left, right = stretched(a, len(out)), stretched(b, len(out))
    if max(n, columns) <= LANE_LIMIT and 3 * len(out) > n - 4:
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
def refuse(a: Matrix, b: Matrix, index: tuple[int, ...], asymmetry: float) -> None:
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
    if whole_stack(a, b[:, :0], np.empty(a.shape), False, asymmetry) >= 0:
        raise FactorError("the matrix{:at} is not positive definite", index)
    raise FactorError("the matrix{:at} is singular to working precision, or its solution overflows", index)
