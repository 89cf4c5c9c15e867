"""`solve_shifted`."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import product
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, converted, numbers, ranked
from numkern._simd.lanes import full
from numkern._simd.memory import load, load_number, store, store_number
from numkern._simd.numbers import in_lanes, with_positive_zeros
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, AnyVector, DenseVector, Integers, Matrix, View, broadcast, restride
from numkern._simd.workspace import carve
from numkern.hessenberg.columns import settle
from numkern.hessenberg.matrices import Reduction, given_form, moderated, reduced
from numkern.hessenberg.solver.batch import Hessenberg, U, batch_lanes, solve_batch, spread_shifts, work_size
from numkern.hessenberg.solver.step import carve_state


class ShiftedSolution(NamedTuple):
    """``(a - shifts[j] * I) @ x[:, j] = 2**exponent[j] * b``, up to rounding.

    `singular` marks the shifts at which a pivot was at the level of rounding.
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
    state, work = carve_state(work, len(x), shifts.itemsize // 4, lanes)
    results, work = carve(work, 2, lanes)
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
        solve_batch(a, some, U, batch, results, work)
        for i in range(len(x)):
            for lane in range(0, used, WIDTH):
                store(x[i, first + lane :], with_positive_zeros(load_number(batch[i, :, lane:], shifts)))
        for lane in range(len(some)):
            exponent[first + lane], singular[first + lane] = int(results[0, lane]), results[1, lane] <= 1.0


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
    """`shifts`, `b` and `x` are all real or all complex. `b` has one column, or one for each shift."""
    if x.size:
        blocks = shifts.itemsize // 4
        lanes, sides = batch_lanes(blocks, len(shifts)), broadcast(b, x.shape)
        _solve_in(
            np.empty(work_size(len(h), blocks, lanes)),
            lanes,
            Hessenberg(h, norm, scale),
            shifts,
            sides,
            x,
            exponent,
            singular,
        )


def _solve_reduced(
    form: tuple[Array, float, int], shifts: Array, b: Array, threads: int | None
) -> ShiftedSolution:
    """The solution for a Hessenberg matrix, with its exponents not yet settled."""
    n, count = len(b), len(shifts)
    x = np.empty((n, count), shifts.dtype)
    exponent = np.zeros(count, np.int64)
    singular = np.zeros(count, bool)

    def task(i: int, j: int) -> None:
        solve_hessenberg(
            *form, shifts[i:j], b if b.shape[1] == 1 else b[:, i:j], x[:, i:j], exponent[i:j], singular[i:j]
        )

    spread_shifts(task, count, n, shifts.itemsize // 4, threads)
    return ShiftedSolution(x, exponent, singular)


@kernel
def _check(n: int, shifts: AnyVector, b: AnyMatrix, vector: bool) -> None:
    if len(b) != n or not (vector or b.shape[1] in (1, len(shifts))):
        raise InputError("b must have {} rows, and one column or {}, got shape {}", n, len(shifts), b.shape)
    for j in range(len(shifts)):
        if shifts[j] - shifts[j] != 0:
            raise InputError("shifts must be finite, got {}{:at}", shifts[j], (j,))
    for i in range(n):
        for j in range(b.shape[1]):
            if b[i, j] - b[i, j] != 0:
                raise InputError("b must be finite, got {} in row {}, column {}", b[i, j], i, j)


@by_type
def _compiled(a: Any, shifts: Any, b: Any) -> Any:
    if getattr(a, "ndim", 0) != 2 or getattr(b, "ndim", 0) not in (1, 2):
        raise TypingError(f"in compiled code a must be a Hessenberg matrix and b an array, got {a} and {b}")
    paired = any(isinstance(getattr(x, "dtype", x), types.Complex) for x in (shifts, b))
    dtype, vector = COMPLEX128 if paired else FLOAT64, b.ndim == 1

    def solve(a: Array, shifts: Array, b: Array) -> ShiftedSolution:
        h, norm, scale, is_hessenberg = moderated(converted(a, FLOAT64, "a"))
        if not is_hessenberg:
            raise InputError("in compiled code a must be upper Hessenberg: reduce it first")
        mu, given = np.atleast_1d(converted(shifts, dtype, "shifts")), converted(b, dtype, "b")
        sides = np.expand_dims(given, 1) if vector else given
        _check(len(h), mu, sides, vector)
        x = np.empty((len(h), len(mu)), dtype)
        exponent = np.zeros(len(mu), np.int64)
        singular = np.zeros(len(mu), np.bool_)
        solve_hessenberg(h, norm, scale, mu, sides, x, exponent, singular)
        settle(x, exponent, True)
        return ShiftedSolution(x, exponent, singular)

    return solve


def real_or_complex(value: Any, name: str) -> Array:
    """Numbers as float64, or as complex128 if their dtype is complex or one of some objects is."""
    if type(value) is np.ndarray and (value.dtype is FLOAT64 or value.dtype is COMPLEX128):
        return value
    array = numbers(value, COMPLEX128, name)
    if array.dtype.kind == "c" and (np.asarray(value).dtype.kind == "c" or array.imag.any()):
        return array.astype(COMPLEX128, copy=False)
    return array.real.astype(FLOAT64, copy=False)


@jittable(lambda a, shifts, b: _compiled(a, shifts, b))
def solve_shifted(
    a: ArrayLike | Reduction, shifts: ArrayLike, b: ArrayLike, *, threads: int | None = None
) -> ShiftedSolution:
    """Solve (A − μI) x = 2^exponent b for each shift μ, without overflow.

    Parameters
    ----------
    a : array_like or Reduction
        Real and square. It is reduced first unless it is upper Hessenberg, as it must be in ``@njit``.
    shifts : array_like
        Real or complex. A shift's bits do not depend on the others.
    b : array_like
        Real or complex: a vector for all shifts, or a column for each.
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
    vector = sides.ndim == 1
    sides = sides[:, None] if vector else ranked(sides, "b", 2)
    _check(len(matrix), mu, sides, vector)
    form, q = reduced(matrix, q, threads)
    if q is None:
        solution = _solve_reduced(form, mu, sides, threads)
    else:
        sides, exponent = np.array(sides, order="C"), np.zeros(sides.shape[1], np.int64)
        settle(sides, exponent, False)
        x, more, singular = _solve_reduced(form, mu, product(q.T, sides, threads), threads)
        solution = ShiftedSolution(product(q, x, threads), more + exponent, singular)
    settle(solution.x, solution.exponent, True)
    return solution
