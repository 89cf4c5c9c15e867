"""The blocked Cholesky solve of normal equations, with the trace that tells whether they are of full rank."""

import math
from typing import Any

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._dense.arrays import add_column_squares
from numkern._dense.cholesky import factor, solve_factored, substitute
from numkern._runtime.inputs import Array
from numkern._runtime.threads import is_brief
from numkern._simd.copying import copy, fill
from numkern._simd.lanes import sqrt
from numkern._simd.views import Matrix, Vector

_INVERTED_AT_ONCE = 192
#: Below this order, no product of the factorisation repays a thread.
_THREADED_ORDER = 640


@kernel
def _set_up(gram: Matrix, cross: Matrix, norms: Vector, ridge: float, m: int, u: Matrix, x: Matrix) -> int:
    """Copy the system, in which a zero column gets a unit pivot. Returns the number of other columns."""
    n = nonzero = len(x)
    copy(u[:n], gram[:n, :n])
    copy(x, cross)
    fill(u[n:], 0.0)
    for j in range(n):
        nonzero -= norms[j] == 0.0
        u[j, j] = 1.0 if norms[j] == 0.0 else u[j, j] + (ridge if j < m else 0.0)
    return nonzero


@kernel
def _set_roots(block: Matrix, norms: Vector) -> None:
    fill(block, 0.0)
    for j in range(min(block.shape)):
        block[j, j] = sqrt(norms[j])


@kernel
def _total(terms: Vector) -> float:
    total = 0.0
    for j in range(len(terms)):
        total += terms[j]
    return total


@jittable()
def _full_rank(
    gram: Any, cross: Any, norms: Any, ridge: float, m: int, u: Any, x: Any, inverse: Any, threads: Any
) -> Any:
    """Solve into `x`. Returns the rank, and the trace of the scaled inverse: infinite if there is none."""
    n = len(x)
    rank = _set_up(gram, cross, norms, ridge, m, u, x)
    if factor(u[:n], u[n], threads) < n:
        return rank, math.inf
    solve_factored(u[:n], x, threads)
    for j in range(0, n, inverse.shape[1]):
        _set_roots(inverse[j:], norms[j:])
        substitute(u[j:n, j:].T, inverse[j:], threads)
        add_column_squares(inverse[j:, : n - j], u[n, j:])
    return rank, _total(u[n, :n])


@kernel
def _full_rank_serially(
    gram: Matrix, cross: Matrix, norms: Vector, ridge: float, m: int, u: Matrix, x: Matrix, inverse: Matrix
) -> tuple[int, float]:
    return _full_rank(gram, cross, norms, ridge, m, u, x, inverse, None)


def try_full_rank(
    gram: Array, cross: Array, norms: Array, ridge: float, m: int, threads: int | None
) -> tuple[Any, ...]:
    """The solution as a stack of one, U⁻ᵀ with scaled columns, and what `_full_rank` returns.

    `gram` is read above its diagonal. Unless U⁻ᵀ comes back square, it is only workspace.
    """
    n, p = cross.shape
    span = min(n, _INVERTED_AT_ONCE)
    x, u, inverse = np.empty((1, n, p)), np.empty((n + 1, n | 8)), np.empty((n, span))
    nanoseconds = 0.01 * n * n * (n + p)
    if is_brief(1 if threads is None and n < _THREADED_ORDER else threads, nanoseconds):
        return x, inverse, *_full_rank_serially(gram, cross, norms, ridge, m, u[:, :n], x[0], inverse)
    return x, inverse, *_full_rank(gram, cross, norms, ridge, m, u[:, :n], x[0], inverse, threads)
