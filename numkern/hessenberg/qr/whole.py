"""From a stack of real matrices to their eigenvalues and eigenvectors."""

import math
from typing import Any

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._dense.householder import reduce_in_place, reduction_rows
from numkern._dense.product.matrices import shared_product
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.failures import ItemFactorError, ItemInputError
from numkern._runtime.inputs import COMPLEX128, INT64, Array
from numkern._runtime.threads import checked_threads, is_brief, spread
from numkern._simd.copying import fill
from numkern._simd.views import AnyMatrix, AnyStack, DenseVector, Integers, Matrix, Stack, View, sized
from numkern._simd.workspace import aligned_zeros, carve, room_for
from numkern.hessenberg.columns import fix_phases
from numkern.hessenberg.qr.blocks import read_values
from numkern.hessenberg.qr.bulges import MARGIN
from numkern.hessenberg.qr.double_shift import small_schur
from numkern.hessenberg.qr.multishift import FAILED, SMALL, shrink
from numkern.hessenberg.qr.preparation import prepare
from numkern.hessenberg.qr.triangular import PANEL, cut_before, substitute, unpack

#: How a matrix fared.
_SOLVED, _NOT_FINITE, _NOT_CONVERGED, _OVERFLOWS = range(4)
#: From this order on, Python drives the stages, so that threads can share them and Ctrl-C can end them.
_LARGE = 256


@jittable()
def _room_shape(n: int) -> tuple[int, int]:
    return 2 * (n + 1) + reduction_rows(n), n + (MARGIN if n > SMALL else 1)


@jittable()
def _carved(room: Any, n: int, with_vectors: bool) -> tuple[Any, Any, Any]:
    """The Hessenberg matrix, its Schur vectors as rows, and space for work."""
    return room[:n, :n], room[n + 1 : 2 * n + 1, : n if with_vectors else 0], room[2 * n + 2 :, :n]


@jittable()
def _find_values(
    a: Any, values: Any, h: Any, zt: Any, work: Any, order: Any, exponents: Any, balancing: bool, threads: Any
) -> int:
    """Leaves a Schur form in `h`. That, `zt` and `work` start as zeros."""
    is_finite, is_hessenberg, scale = prepare(a, h, order, exponents, balancing)
    if not is_finite:
        return _NOT_FINITE
    if is_hessenberg:
        for i in range(zt.shape[1]):
            zt[i, i] = 1.0
    else:
        reduce_in_place(h, zt.T, work, threads)
    high = len(h)
    if high <= SMALL:
        high = 0 if small_schur(h, zt) else FAILED
    while high > 0:
        high = shrink(h, zt, high)
    if high == FAILED:
        return _NOT_CONVERGED
    return _SOLVED if read_values(h, -scale, values) else _OVERFLOWS


@jittable()
def _find_vectors(out: Any, t: Any, zt: Any, work: Any, order: Any, exponents: Any, threads: Any) -> None:
    n = end = len(t)
    while end:
        first = cut_before(t, end, PANEL)
        x, packed = work[:end, : end - first], work[n : 2 * n, : end - first]
        substitute(t[:end, :end], first, x)
        shared_product(packed, zt[:end].T, x, ASSIGN, threads)
        unpack(t[first:end, first:end], packed, order, exponents, out[:, first:end])
        end = first
    fix_phases(out)


@kernel(lazy=True)
def _find_vectors_serially(
    out: AnyMatrix, t: Matrix, zt: Matrix, work: Matrix, order: Integers, exponents: Integers
) -> None:
    _find_vectors(out, t, zt, work, order, exponents, None)


@kernel(inline=True)
def _solve_in(
    memory: DenseVector,
    indices: View,
    a: Stack,
    values: View,
    vectors: View,
    outcomes: Integers,
    balancing: bool,
) -> None:
    n, with_vectors = a.shape[1], vectors.size > 0
    room = carve(memory, *_room_shape(n))[0]
    h, zt, work = _carved(room, n, with_vectors)
    for i in range(len(a)):
        fill(sized(room, (1, len(room) * room.strides[0] // 8)), 0.0)
        outcomes[i] = _find_values(a[i], values[i], h, zt, work, indices[0], indices[1], balancing, None)
        if with_vectors and outcomes[i] == _SOLVED:
            _find_vectors_serially(vectors[i], h, zt, work, indices[0], indices[1])


@kernel
def _solve_small(a: Stack, values: AnyMatrix, vectors: AnyStack, outcomes: Integers, balancing: bool) -> None:
    n = a.shape[1]
    memory = np.empty(room_for(*_room_shape(n)))
    _solve_in(memory, np.empty((2, n), np.int64), a, values, vectors, outcomes, balancing)


def _solve_large(a: Array, values: Array, vectors: Array, balancing: bool, threads: int | None) -> int:
    n, with_vectors = len(a), vectors.size > 0
    h, zt, work = _carved(aligned_zeros(*_room_shape(n)), n, with_vectors)
    order, exponents = np.empty((2, n), INT64)
    outcome = _find_values(a, values, h, zt, work, order, exponents, balancing, threads)
    if with_vectors and outcome == _SOLVED:
        _find_vectors(vectors, h, zt, work, order, exponents, threads)
    return outcome


def _refuse(a: Array, outcomes: Array) -> None:
    first = tuple(map(int, np.unravel_index(np.flatnonzero(outcomes)[0], outcomes.shape)))
    if outcomes[first] == _NOT_FINITE:
        place = np.unravel_index(np.isfinite(a[first]).argmin(), a.shape[-2:])
        raise ItemInputError("a must be finite, got {}{:at}", first, a[first][place], (*first, *place))
    if outcomes[first] == _OVERFLOWS:
        raise ItemFactorError("an eigenvalue of the matrix{:at} overflows: scale it down", first, first)
    raise ItemFactorError("the QR algorithm did not converge for the matrix{:at}", first, first)


def eigenproblems(
    a: Array, with_vectors: bool, raising: bool, threads: int | None, balancing: bool = True
) -> tuple[Array, Array]:
    """The complex values and vectors of square float64 matrices, with any leading axes.

    `balancing` only harms the Hessenberg form of a matrix that was well scaled (Watkins).
    """
    n, count = a.shape[-1], math.prod(a.shape[:-2])
    stack, columns = a.reshape(count, n, n), n * with_vectors
    values, vectors = np.empty((count, n), COMPLEX128), np.empty((count, n, columns), COMPLEX128)
    outcomes, cost = np.zeros(count, INT64), count * n * n * (60.0 + 0.5 * n) * (1 + with_vectors)
    if n >= _LARGE:
        checked_threads(threads)
        outcomes[:] = [_solve_large(*problem, balancing, threads) for problem in zip(stack, values, vectors)]
    elif is_brief(threads, cost):
        _solve_small(stack, values, vectors, outcomes, balancing)
    else:

        def task(i: int, j: int) -> None:
            _solve_small(stack[i:j], values[i:j], vectors[i:j], outcomes[i:j], balancing)

        spread(task, count, cost, threads)
    if np.count_nonzero(outcomes):
        if raising:
            _refuse(a, outcomes.reshape(a.shape[:-2]))
        values[outcomes != _SOLVED] = vectors[outcomes != _SOLVED] = complex(np.nan, np.nan)
    return values.reshape(a.shape[:-1]), vectors.reshape(*a.shape[:-1], columns)
