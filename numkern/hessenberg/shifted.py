"""`solve_shifted`."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import product
from numkern._dense.householder import reduce_in_place, reduction_rows
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors, ItemInputError, is_raising
from numkern._runtime.inputs import COMPLEX128, FLOAT64, INT64, Array, converted, numbers, ranked
from numkern._simd.copying import copy, fill
from numkern._simd.lanes import full
from numkern._simd.memory import load, load_number, store, store_number
from numkern._simd.numbers import in_lanes, with_positive_zeros
from numkern._simd.tile import VECTOR
from numkern._simd.views import (
    AnyMatrix,
    AnyVector,
    DenseVector,
    Integers,
    Matrix,
    View,
    as_parts,
    broadcast,
    restride,
)
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.columns import settle
from numkern.hessenberg.matrices import Form, Reduction, given_form, measure, moderated, reduced
from numkern.hessenberg.solver.batch import Hessenberg, U, batch_lanes, solve_batch, spread_shifts, work_size
from numkern.hessenberg.solver.condition import judge, set_probe
from numkern.hessenberg.solver.step import carve_state


class ShiftedSolution(NamedTuple):
    """``(a - shifts[j] * I) @ x[:, j] = 2**exponent[j] * b``, up to rounding.

    `singular` marks the shifts at which the matrix is singular to working precision.
    """

    x: Array
    exponent: Array
    singular: Array


@kernel(inline=True)
def _solve_in(
    work: DenseVector,
    lanes: int,
    a: Hessenberg,
    shifts: View,
    b: View,
    x: View,
    exponent: View,
    singular: View,
) -> None:
    words, sides = shifts.itemsize // 8, 2 if len(singular) else 1
    state, work = carve_state(work, len(x), (sides + 1) * words, lanes)
    results, work = carve(work, sides + 1, lanes)
    for first in range(0, len(shifts), lanes):
        some = shifts[first : first + lanes]
        used = -(-len(some) // WIDTH) * WIDTH
        batch = restride(state, (len(x), state.shape[1], used), (state.strides[0], 8 * used, 8))
        for i in range(len(x)):
            for lane in range(0, used, WIDTH):
                if b.strides[1] == 0:
                    store_number(batch[i, :, lane:], in_lanes(b[i, 0], full(VECTOR, 0.0)))
                else:
                    store_number(batch[i, :, lane:], load(b[i, first + lane :], VECTOR))
        if len(singular):
            set_probe(batch[:, words : 2 * words])
        solve_batch(a, some, U, batch, results, work)
        for i in range(len(x)):
            for lane in range(0, used, WIDTH):
                store(x[i, first + lane :], with_positive_zeros(load_number(batch[i, :, lane:], shifts)))
        for lane in range(len(some)):
            exponent[first + lane] = int(results[0, lane])
        if len(singular):
            judge(a, some, batch[:, words:], results[1:], singular[first:], work)


@kernel
def solve_hessenberg(
    h: Matrix,
    norm: float,
    scale: int,
    shifts: AnyVector,
    b: AnyMatrix,
    x: AnyMatrix,
    exponent: Integers,
    singular: AnyVector,
) -> None:
    """`shifts`, `b` and `x` are all real or all complex. `b` has one column, or one for each shift.

    An empty `singular` saves the condition estimate.
    """
    if x.size:
        blocks = (3 if len(singular) else 2) * shifts.itemsize // 8
        lanes, a = batch_lanes(blocks, len(shifts)), Hessenberg(h, norm, scale)
        work = np.empty(work_size(len(h), blocks, lanes))
        _solve_in(work, lanes, a, shifts, broadcast(b, x.shape), x, exponent, singular)


@jittable()
def _blank(n: int, shifts: Array) -> ShiftedSolution:
    count = len(shifts)
    return ShiftedSolution(
        np.empty((n, count), shifts.dtype), np.zeros(count, INT64), np.zeros(count, np.bool_)
    )


def _solve_reduced(form: Form, shifts: Array, b: Array, threads: int | None) -> ShiftedSolution:
    """The solution for a Hessenberg matrix, with its exponents not yet settled."""
    x, exponent, singular = solution = _blank(len(b), shifts)

    def task(i: int, j: int) -> None:
        sides = b if b.shape[1] == 1 else b[:, i:j]
        solve_hessenberg(*form, shifts[i:j], sides, x[:, i:j], exponent[i:j], singular[i:j])

    spread_shifts(task, len(shifts), len(b), 3 * shifts.itemsize // 8, threads)
    return solution


@kernel(inline=True)
def _turn(out: View, q: Matrix, x: View) -> None:
    for part in range(x.itemsize // 8):
        multiply_fused(as_parts(out)[:, :, part], q, as_parts(x)[:, :, part], ASSIGN)


@kernel(inline=True)
def _solve_full_in(memory: DenseVector, tops: Integers, a: Matrix, scale: int, arrays: Any) -> None:
    (shifts, b, turned, y, x, exponent, singular), n = arrays, len(a)
    room = carve(memory, 2 * n + reduction_rows(n), n)[0]
    h, q = room[:n], room[n : 2 * n]
    copy(h, a)
    reduce_in_place(h, q, room[2 * n :], None)
    settle(b, tops, False)
    _turn(turned, q.T, b)
    solve_hessenberg(h, measure(h)[0], scale, shifts, turned, y, exponent, singular)
    _turn(x, q, y)
    for j in range(len(exponent)):
        exponent[j] += tops[j % len(tops)]


@kernel(lazy=True)
def _solve_full(
    a: Matrix,
    scale: int,
    shifts: AnyVector,
    b: AnyMatrix,
    turned: AnyMatrix,
    y: AnyMatrix,
    x: AnyMatrix,
    exponent: Integers,
    singular: AnyVector,
) -> None:
    """For compiled callers. It overwrites `b`. `turned` and `y` are spare, and shaped like `b` and `x`."""
    memory, tops = (
        np.zeros(room_for(2 * len(a) + reduction_rows(len(a)), len(a))),
        np.zeros(b.shape[1], INT64),
    )
    _solve_full_in(memory, tops, a, scale, (shifts, b, turned, y, x, exponent, singular))


@kernel
def _check(n: int, shifts: AnyVector, b: AnyMatrix, raising: bool) -> bool:
    """Whether all is finite."""
    if len(b) != n or b.shape[1] not in (1, len(shifts)):
        raise InputError("b must have {} rows, and one column or {}, got shape {}", n, len(shifts), b.shape)
    for j in range(max(len(shifts), b.shape[1])):
        if j < len(shifts) and shifts[j] - shifts[j] != 0:
            if raising:
                raise ItemInputError("shifts must be finite, got {}{:at}", j, shifts[j], (j,))
            return False
        if j < b.shape[1]:
            for i in range(n):
                if b[i, j] - b[i, j] != 0:
                    if raising:
                        raise ItemInputError(
                            "b must be finite, got {} in row {}, column {}", j, b[i, j], i, j
                        )
                    return False
    return True


@kernel(lazy=True)
def _mark_failures(
    everywhere: bool, shifts: AnyVector, b: AnyMatrix, x: AnyMatrix, exponent: Integers, singular: AnyVector
) -> None:
    for j in range(len(shifts)):
        if everywhere or not _check(len(b), shifts[j : j + 1], b[:, j % b.shape[1] :][:, :1], False):
            fill(as_parts(x)[:, j], np.nan)
            exponent[j], singular[j] = 0, True


@kernel(lazy=True)
def _refuse_matrix(a: Matrix) -> None:
    for i in range(len(a)):
        for j in range(len(a)):
            if not abs(a[i, j]) < np.inf:
                raise InputError("a must be finite, got {}{:at}", a[i, j], (i, j))


@by_type
def _compiled(a: Any, shifts: Any, b: Any, errors: Any) -> Any:
    if getattr(a, "ndim", 0) != 2 or getattr(b, "ndim", 0) not in (1, 2):
        raise TypingError(f"in compiled code a must be a matrix and b an array, got {a} and {b}")
    paired = any(isinstance(getattr(x, "dtype", x), types.Complex) for x in (shifts, b))
    dtype, vector = COMPLEX128 if paired else FLOAT64, b.ndim == 1

    def solve(a: Array, shifts: Array, b: Array, errors: str) -> ShiftedSolution:
        h, norm, scale, is_hessenberg = moderated(converted(a, FLOAT64, "a"))
        mu, given = np.atleast_1d(converted(shifts, dtype, "shifts")), converted(b, dtype, "b")
        sides, raising = np.expand_dims(given, 1) if vector else given, is_raising(errors)
        is_finite = _check(len(h), mu, sides, raising)
        x, exponent, singular = solution = _blank(len(h), mu)
        if norm != norm:
            if raising:
                _refuse_matrix(h)
        elif is_hessenberg:
            solve_hessenberg(h, norm, scale, mu, sides, x, exponent, singular)
        else:
            spare = sides.copy(), np.empty(sides.shape, dtype), np.empty(x.shape, dtype)
            _solve_full(h, scale, mu, *spare, x, exponent, singular)
        settle(x, exponent, True)
        if norm != norm or not is_finite:
            _mark_failures(norm != norm, mu, sides, x, exponent, singular)
        return solution

    return solve


def real_or_complex(value: Any, name: str) -> Array:
    """Numbers as float64, or as complex128 if their dtype is complex or one of some objects is."""
    if type(value) is np.ndarray and (value.dtype is FLOAT64 or value.dtype is COMPLEX128):
        return value
    array = numbers(value, COMPLEX128, name)
    if array.dtype.kind == "c" and (np.asarray(value).dtype.kind == "c" or array.imag.any()):
        return array.astype(COMPLEX128, copy=False)
    return array.real.astype(FLOAT64, copy=False)


@jittable(lambda a, shifts, b, errors="nan": _compiled(a, shifts, b, errors))
def solve_shifted(
    a: ArrayLike | Reduction,
    shifts: ArrayLike,
    b: ArrayLike,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> ShiftedSolution:
    """Solve (A − μI) x = 2^exponent b for each shift μ, without overflow.

    Parameters
    ----------
    a : array_like or Reduction
        Real and square. It is reduced first unless it is upper Hessenberg.
    shifts : array_like
        Real or complex. A shift's bits do not depend on the others.
    b : array_like
        Real or complex: a vector for all shifts, or a column for each.
    errors : {"raise", "nan"}
        With "nan", the default inside ``@njit``, a shift whose input is not finite gets NaN and is
        marked `singular`. A shift that is only singular never raises.
    threads : int, optional

    Returns
    -------
    ShiftedSolution
        `x` has a column for each shift. `exponent` is 0 wherever the plain solution is safely
        representable. Elsewhere the column's largest entry is near 1.

    Examples
    --------
    >>> x, exponent, _ = solve_shifted([[2.0**-900]], [0.0], [2.0**900])
    >>> x, exponent
    (array([[1.]]), array([-1800]))
    """
    matrix, q = given_form(a)
    mu, sides = ranked(np.atleast_1d(real_or_complex(shifts, "shifts")), "shifts", 1), real_or_complex(b, "b")
    if mu.dtype != sides.dtype:
        mu, sides = mu.astype(COMPLEX128, copy=False), sides.astype(COMPLEX128, copy=False)
    sides, raising = sides[:, None] if sides.ndim == 1 else ranked(sides, "b", 2), is_raising(errors)
    is_finite = _check(len(matrix), mu, sides, raising)
    if is_spoiled := not raising and np.isnan(measure(matrix)[0]):
        matrix, q = np.zeros(matrix.shape), None
    form, q = reduced(matrix, q, threads)
    if q is None:
        solution = _solve_reduced(form, mu, sides, threads)
    else:
        scaled, exponent = np.array(sides, order="C"), np.zeros(sides.shape[1], INT64)
        settle(scaled, exponent, False)
        x, more, singular = _solve_reduced(form, mu, product(q.T, scaled, threads), threads)
        solution = ShiftedSolution(product(q, x, threads), more + exponent, singular)
    settle(solution.x, solution.exponent, True)
    if is_spoiled or not is_finite:
        _mark_failures(is_spoiled, mu, sides, *solution)
    return solution
