"""`orthonormalize_col`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import FLOAT64, Array, output, ranked
from numkern._runtime.overlap import overlaps, repeats
from numkern._runtime.threads import checked_threads
from numkern._simd.across import largest, total
from numkern._simd.exponents import binade
from numkern._simd.lanes import Lanes, Shape, fma, full, larger, sqrt
from numkern._simd.memory import load, prefetch_span, store
from numkern._simd.views import (
    AnyMatrix,
    DenseVector,
    Vector,
    View,
)
from numkern.ortho.singles import NOISE, RELATIVE, floats, refuse_projection, rules
from numkern.ortho.strips import panel_room, project

#: The partial sums of a norm. Results depend on them.
_PARTIALS = Shape(1, 32)
_BYTES_AHEAD = 2048


class ColumnResult(NamedTuple):
    """The residual's norm, whether it was large enough to normalise, and 1 if it was projected twice."""

    norm: float
    accepted: bool
    retries: int


@kernel(inline=True)
def _next(v: View, i: int) -> Lanes:
    prefetch_span(v[i:], _BYTES_AHEAD, 8 * _PARTIALS.width)
    return load(v[i:], _PARTIALS)


@kernel(inline=True)
def _energy(v: DenseVector) -> float:
    sums = full(_PARTIALS, 0.0)
    for i in range(0, len(v), _PARTIALS.width):
        x = _next(v, i)
        sums = fma(x, x, sums)
    return total(sums)


@kernel(inner=True)
def _scale_into(out: Vector, v: Vector, factor: float) -> float:
    """Returns the energy of the result."""
    sums = full(_PARTIALS, 0.0)
    for i in range(0, len(v), _PARTIALS.width):
        x = _next(v, i) * factor + 0.0
        store(out[i:], x)
        sums = fma(x, x, sums)
    return total(sums)


@kernel(lazy=True)
def _refuse(v: Vector, q: AnyMatrix, tol: float, retry: float, energy: float) -> None:
    for i in range(len(v)):
        if not abs(v[i]) < np.inf:
            raise InputError("v must be finite, got {}{:at}", v[i], (i,))
    if energy < np.inf and not np.isnan(tol + retry):
        raise InputError("the norm of v overflows: rescale it")
    refuse_projection(q, tol, retry, 0)


@kernel
def _orthonormalize_col(
    v: Vector, q: AnyMatrix, tol: float, retry: float, raising: bool, copy: DenseVector, room: View
) -> tuple[float, bool, int]:
    """Work on `copy`, so that `v` outlasts a refusal."""
    if len(q) != len(v):
        raise InputError("q must have a row for each of v's {} entries, got shape {}", len(v), q.shape)
    if repeats(v) or overlaps(v, q):
        raise InputError("v must not overlap q or itself")
    size = full(_PARTIALS, 0.0)
    for i in range(0, len(v), _PARTIALS.width):
        size = larger(abs(_next(v, i)), size)
    up, down = binade(largest(size))
    own = _scale_into(copy, v, down)
    projected = project(copy, q, room)
    energy = _energy(copy)
    retries = int(energy < retry * projected)
    if retries:
        project(copy, q, room)
        energy = _energy(copy)
    norm = sqrt(energy) * up
    if not norm < np.inf or np.isnan(tol + retry):
        if raising:
            _refuse(v, q, tol, retry, energy)
        _scale_into(v, copy, np.nan)
        return np.nan, False, 0
    accepted = energy > (NOISE * own if tol == RELATIVE else tol * down * down)
    _scale_into(v, copy, 1.0 / sqrt(energy) if accepted else up)
    return norm, accepted, retries


def _serially(v: Any, q: Any, tol: Any = None, retry: float = 1.0, errors: str = "nan") -> ColumnResult:
    column, known = ranked(output(v, FLOAT64, "v"), "v", 1), ranked(floats(q, "q"), "q", 2)
    copy, room = np.empty(len(column)), panel_room(known)
    return ColumnResult(*_orthonormalize_col(column, known, *rules(tol, retry, errors), copy, room))


@jittable(_serially)
def orthonormalize_col(
    v: Array,
    q: ArrayLike,
    tol: float | None = None,
    *,
    retry: float = 1.0,
    errors: Errors = "raise",
    threads: int | None = None,
) -> ColumnResult:
    """Make `v` orthogonal to the columns of `q` and of unit norm, in place, by modified Gram-Schmidt.

    A `v` that is not accepted is left as its residual. After a refusal it is unchanged.

    Parameters
    ----------
    v : ndarray of float64
        (n,).
    q : array_like
        (n, m), rounded to float32, and fastest as float32 in Fortran order.
    tol : float, optional
        By default `v` is accepted unless its residual is float32 noise beside its own norm. With a
        number, it is accepted when the residual's energy exceeds `tol`.
    retry : float
        `v` is projected again when its residual's energy is below `retry` times the energy taken out.
        Less than 1 saves passes, and lets errors compound as columns are appended to `q`.
    errors : {"raise", "nan"}
        With "nan", the default inside ``@njit``, input that is not finite makes `v` and the norm NaN.
    threads : int, optional
        Accepted like everywhere else. Each strip waits on the last, so one thread does the work.

    Examples
    --------
    >>> v = np.array([3.0, 0.0, 4.0])
    >>> orthonormalize_col(v, [[1], [0], [0]]), v
    (ColumnResult(norm=4.0, accepted=True, retries=0), array([0., 0., 1.]))
    """
    checked_threads(threads)
    return _serially(v, q, tol, retry, errors)
