"""`tile_update`: the solver's step, for one tile of real data that the caller owns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._compile.target import WIDTH
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors, ItemInputError, is_raising
from numkern._runtime.inputs import FLOAT64, INT64, Array, converted, output, ranked
from numkern._runtime.overlap import overlaps, repeats
from numkern._simd.copying import copy, fill
from numkern._simd.views import DenseVector, Integers, Matrix, Vector, View, as_column
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.solver.guards import headroom, lane_size, rescale
from numkern.hessenberg.solver.step import (
    BOUND,
    EXPONENT,
    REACH,
    SCALE,
    SHIFT,
    TILE_BOUND,
    TILE_EXPONENT,
    carve_state,
    lift,
    update,
)

_EXPONENT_LIMIT = 2**50
_SHAPES = (
    "y and v must be (m, n), panel (m, k) with k ≥ 1, x, c and s (k, n), and the rest (n,): got y {}, v {}, "
    "panel {}, x {}, c {}, s {} and the rest {}"
)


_NAMES = ("y", "panel", "v", "x", "c", "s", "shifts")
_PANEL = _NAMES.index("panel")


class _NotFinite(ItemInputError):
    def __init__(self, message: str, index: Any = None, argument: int | None = None, *values: object) -> None:
        super().__init__(message, index, *(() if argument is None else (_NAMES[argument], *values)))


@kernel(inner=True)
def _check(
    values: Matrix, argument: int, y: Matrix, y_exponent: Integers, failed: View, raising: bool
) -> float:
    """Refuse overlap, and find what is not finite. Returns the largest row sum of magnitudes."""
    if (overlaps(y, values) if argument else repeats(y)) or overlaps(y_exponent, values):
        raise InputError("y and y_exponent must not overlap an input, each other or themselves")
    norm = 0.0
    for i in range(len(values)):
        row = 0.0
        for j in range(values.shape[1]):
            row += abs(values[i, j])
        norm = max(norm, row)
        if row < np.inf:
            continue
        for j in range(values.shape[1]):
            if not abs(values[i, j]) < np.inf:
                first, end = (0, len(failed)) if argument == _PANEL else (j, j + 1)
                if raising:
                    raise _NotFinite("{} must be finite, got {}{:at}", first, argument, values[i, j], (i, j))
                for shift in range(first, end):
                    failed[shift] = True
    return norm


@kernel(inline=True)
def _step(
    work: DenseVector,
    lanes: int,
    y: Matrix,
    y_exponent: Integers,
    x_exponent: Integers,
    given: Any,
    norm: float,
    apply_shift: bool,
    failed: View,
    raising: bool,
) -> None:
    (panel, v, x, c, s, shifts), (m, n) = given, y.shape
    above, work = carve_state(work, m, 2, lanes)
    solved, work = carve_state(work, len(x), 1, lanes)
    turns, work = carve_state(work, len(x), 2, lanes)
    lifted, work = carve_state(work, len(x) + 1, 2, lanes)
    guards, work = carve_state(work, 1, 4, lanes)
    constants, guard = carve(work, SHIFT + 1, lanes)[0], guards[0]
    for target, source in (
        (above[:, 0], y),
        (above[:, 1], v),
        (solved[:, 0], x),
        (turns[:, 0], s),
        (turns[:, 1], c),
    ):
        copy(target[:, :n], source)
    for j in range(n):
        if max(abs(y_exponent[j] + 0.0), abs(x_exponent[j] + 0.0)) > _EXPONENT_LIMIT:
            if raising:
                message = "exponents must lie within ±2**50, got {} and {}{:at}"
                raise ItemInputError(message, j, y_exponent[j], x_exponent[j], (j,))
            failed[j] = True
        if failed[j]:
            continue
        lane = solved[:, :, j]
        guard[TILE_EXPONENT, j] = x_exponent[j] + rescale(lane, headroom(lane_size(lane), 0.0, 0.0))
        guard[EXPONENT, j], guard[BOUND, j] = y_exponent[j], lane_size(above[:, :1, j])
        constants[SCALE, j], constants[SHIFT, j] = 1.0, shifts[j]
        constants[REACH, j] = norm + lane_size(above[:, 1:, j]) + (abs(shifts[j]) if apply_shift else 0.0)
    lift(lifted, solved, turns, guards, shifts)
    for j in range(n):
        if not guard[TILE_BOUND, j] < np.inf:
            if raising:
                raise ItemInputError("c and s of shift {} are not rotations: applying them overflows", j, j)
            failed[j] = True
    update(above, panel, lifted, constants, guards, apply_shift, shifts)
    copy(y, above[:, 0, :n])
    for j in range(n):
        if failed[j]:
            fill(y[:, j : j + 1], np.nan)
        else:
            y_exponent[j] = int(guard[EXPONENT, j])


@kernel
def _tile_update(
    y: Matrix,
    y_exponent: Integers,
    panel: Matrix,
    v: Matrix,
    x: Matrix,
    x_exponent: Integers,
    c: Matrix,
    s: Matrix,
    shifts: Vector,
    apply_shift: bool,
    raising: bool,
) -> None:
    (m, n), k = y.shape, len(x)
    fitting = v.shape == y.shape and panel.shape == (m, k) and x.shape == c.shape == s.shape == (k, n)
    if not (fitting and k > 0 and len(y_exponent) == len(x_exponent) == len(shifts) == n):
        others = y_exponent.shape, x_exponent.shape, shifts.shape
        raise InputError(_SHAPES, y.shape, v.shape, panel.shape, x.shape, c.shape, s.shape, others)
    if repeats(y_exponent) or overlaps(y_exponent, x_exponent) or overlaps(y, x_exponent):
        raise InputError("y and y_exponent must not overlap an input, each other or themselves")
    norm, failed = 0.0, np.zeros(n, np.bool_)
    for argument, values in enumerate((y, panel, v, x, c, s, as_column(shifts).T)):
        row_sum = _check(values, argument, y, y_exponent, failed, raising)
        norm = row_sum if argument == _PANEL else norm
    lanes = -(-n // WIDTH) * WIDTH
    work = np.zeros(room_for(m + 3 * k + 1, 2 * lanes) + 8 * room_for(1, 4 * lanes))
    _step(
        work,
        lanes,
        y,
        y_exponent,
        x_exponent,
        (panel, v, x, c, s, shifts),
        norm,
        apply_shift,
        failed,
        raising,
    )


@jittable()
def _matrix(value: Any, name: str) -> Array:
    return ranked(converted(value, FLOAT64, name), name, 2)


def _checked(
    y: Any,
    y_exponent: Any,
    panel: Any,
    v: Any,
    x: Any,
    x_exponent: Any,
    c: Any,
    s: Any,
    shifts: Any,
    apply_shift: Any,
    errors: str = "nan",
) -> None:
    _tile_update(
        ranked(output(y, FLOAT64, "y"), "y", 2),
        ranked(output(y_exponent, INT64, "y_exponent"), "y_exponent", 1),
        _matrix(panel, "panel"),
        _matrix(v, "v"),
        _matrix(x, "x"),
        ranked(converted(x_exponent, INT64, "x_exponent"), "x_exponent", 1),
        _matrix(c, "c"),
        _matrix(s, "s"),
        ranked(converted(shifts, FLOAT64, "shifts"), "shifts", 1),
        bool(apply_shift),
        is_raising(errors),
    )


@jittable(_checked)
def tile_update(
    y: Array,
    y_exponent: Array,
    panel: ArrayLike,
    v: ArrayLike,
    x: ArrayLike,
    x_exponent: ArrayLike,
    c: ArrayLike,
    s: ArrayLike,
    shifts: ArrayLike,
    apply_shift: bool,
    *,
    errors: Errors = "raise",
) -> None:
    """Subtract R[I, J] x from the tile y, in place and without overflow, for n real shifts.

    J = p:q is a solved tile of k rows, and I a tile of m rows above it. A stored column is 2^exponent
    times the true one. Nothing is written before all checks pass. Threads may update different tiles
    at once, and need no lock.

    Parameters
    ----------
    y, y_exponent : ndarray
        float64 (m, n) and int64 (n,), both updated.
    panel : array_like
        H[I, p-1:q-1], unshifted, of shape (m, k).
    v : array_like
        The rows I of J's cross-over columns, (m, n).
    x, x_exponent : array_like
        The solved tile before its back-transformation, (k, n), and its integer exponents.
    c, s : array_like
        The rotations p to q-1, (k, n).
    shifts : array_like
    apply_shift : bool
        Whether the last row of I is p-1.
    errors : {"raise", "nan"}
        With "nan", the default inside ``@njit``, a shift with unusable values gets a column of NaN in `y`.

    Examples
    --------
    >>> y, exponent = np.array([[10.0]]), np.array([0])
    >>> tile_update(y, exponent, [[2]], [[3]], [[5]], [0], [[0.6]], [[0.8]], [0.5], True)
    >>> y.round(12)
    array([[7.]])
    """
    _checked(y, y_exponent, panel, v, x, x_exponent, c, s, shifts, apply_shift, errors)
