"""`orthonormalize`."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT32, FLOAT64, INT64, Array, converted, output, ranked
from numkern._runtime.overlap import overlaps, repeats
from numkern._runtime.threads import is_brief, spread
from numkern._simd.tile import TILE
from numkern._simd.views import AnyMatrix, AnyVector, Vector, View, is_dense, reshape, scratch
from numkern.ortho.passes import GROUP, orthonormalize_group
from numkern.ortho.singles import floats, tolerance


class Orthonormalized(NamedTuple):
    """What `orthonormalize` gives.

    Attributes
    ----------
    columns : ndarray of float32
        (n, p), each of unit norm or zero.
    coefficients : ndarray
        (m, p), each column's coordinates along `q`, summed over both passes.
    energy : ndarray
        (p,), the squared norm of each stored residual before it was normalised.
    retries : int
        How many columns were projected twice.
    """

    columns: Array
    coefficients: Array
    energy: Array
    retries: int


@jittable()
def workspace(m: int, p: int) -> Array:
    """A `work` array for `orthonormalize` with up to m columns in `q` and p entries in `mask`.

    Examples
    --------
    >>> workspace(3, 2).shape
    (14,)
    """
    return np.empty((2 * m + 1) * p)


@kernel(inline=True)
def _touches(result: View, basis: View, x: View, mask: View, q: View) -> bool:
    """Only the masked columns of `basis` are read, so others may be the output."""
    touched = repeats(result) or overlaps(result, x) or overlaps(result, mask) or overlaps(result, q)
    for c in range(len(mask) if overlaps(result, basis) else 0):
        touched |= overlaps(result, basis[:, mask[c]])
    return touched


@kernel
def _orthonormalize(
    basis: AnyMatrix,
    x: AnyVector,
    mask: AnyVector,
    q: AnyMatrix,
    tol: float,
    out: AnyMatrix,
    work: Vector,
    start: int,
    stop: int,
) -> int:
    """Do columns `start` to `stop`. `work` holds the coefficients, the energies and the second pass."""
    (n, m), p = q.shape, len(mask)
    if len(basis) != n or len(x) != n or out.shape != (n, p):
        message = "basis, x and q must have n rows, and out shape (n, {}), got {}, {}, {} and {}"
        raise InputError(message, p, basis.shape, x.shape, q.shape, out.shape)
    if len(work) < (2 * m + 1) * p or not is_dense(work):
        raise InputError(
            "work must be contiguous with at least {} entries, got {}: see workspace",
            (2 * m + 1) * p,
            len(work),
        )
    for c in range(p):
        if not 0 <= mask[c] < basis.shape[1]:
            raise InputError(
                "mask must hold columns of basis, from 0 to {}, got {}{:at}",
                basis.shape[1] - 1,
                mask[c],
                (c,),
            )
    if _touches(out, basis, x, mask, q) or _touches(work, basis, x, mask, q) or overlaps(out, work):
        raise InputError("out and work must not overlap an input, each other or themselves")
    t, energy, again = reshape(work, (p, m)), work[p * m :], reshape(work[p * (m + 1) :], (p, m))
    listed, retries, groups = scratch(1, GROUP, np.int64)[0], 0, max(1, -((start - stop) // GROUP))
    step = max(1, -((start - stop) // (groups * TILE.rows))) * TILE.rows
    for j in range(start, stop, step):
        end = min(j + step, stop)
        for c in range(j, end):
            listed[c - j] = mask[c]
        retries += orthonormalize_group(
            basis, x, listed[: end - j], q, tol, out[:, j:end], t[j:end], again[j:end], energy[j:]
        )
    return retries


def _indices(mask: Any) -> Array:
    return mask if type(mask) is np.ndarray and mask.dtype is _INT32 else converted(mask, INT64, "mask")


_INT32 = np.dtype(np.int32)
by_type(
    lambda mask: (
        (lambda mask: mask)
        if getattr(mask, "dtype", None) == types.int32
        else (lambda mask: converted(mask, INT64, "mask"))
    ),
    _indices,
)


@jittable()
def _arguments(basis: Any, x: Any, mask: Any, q: Any, tol: Any, out: Any, work: Any) -> Any:
    listed, known = ranked(_indices(mask), "mask", 1), ranked(floats(q, "q"), "q", 2)
    if out is None:
        columns = np.empty((len(listed), len(known)), FLOAT32).T
    else:
        columns = ranked(output(out, FLOAT32, "out"), "out", 2)
    if work is None:
        spare = workspace(known.shape[1], len(listed))
    else:
        spare = ranked(output(work, FLOAT64, "work"), "work", 1)
    return (
        ranked(floats(basis, "basis"), "basis", 2),
        ranked(floats(x, "x"), "x", 1),
        listed,
        known,
        tolerance(tol),
        columns,
        spare,
    )


@jittable()
def _result(arguments: Any, retries: int) -> Orthonormalized:
    m, p, work = arguments[3].shape[1], len(arguments[2]), np.ascontiguousarray(arguments[6])
    return Orthonormalized(arguments[5], work[: p * m].reshape(p, m).T, work[p * m : p * (m + 1)], retries)


def _compiled(
    basis: Any, x: Any, mask: Any, q: Any, tol: Any = None, out: Any = None, work: Any = None
) -> Orthonormalized:
    arguments = _arguments(basis, x, mask, q, tol, out, work)
    return _result(arguments, _orthonormalize(*arguments, 0, len(arguments[2])))


@jittable(_compiled)
def orthonormalize(
    basis: ArrayLike,
    x: ArrayLike,
    mask: ArrayLike,
    q: ArrayLike,
    tol: float | None = None,
    out: Array | None = None,
    work: Array | None = None,
    *,
    threads: int | None = None,
) -> Orthonormalized:
    """Make each column ``basis[:, j] * x``, for j in `mask`, orthogonal to `q` and of unit norm.

    The columns are not made orthogonal to each other. Inputs are rounded to float32. With `out` and
    `work`, float32 and float64 input in any layout needs no allocation.

    Parameters
    ----------
    basis : array_like
        (n, any), fastest in Fortran order.
    x : array_like
        (n,).
    mask : array_like of int
        p columns of `basis`, which may repeat.
    q : array_like
        (n, m), with orthonormal columns.
    tol : float, optional
        By default a column is zeroed when its residual is float32 noise beside its own norm. With a
        number, it is zeroed when its energy s is at most `tol`, and otherwise divided by sqrt(s + tol).
    out : ndarray of float32, optional
        (n, p), fastest in Fortran order.
    work : ndarray, optional
        From `workspace`. The returned coefficients and energies are views of it.
    threads : int, optional

    Raises
    ------
    ValueError
        If an input is not finite, or a product overflows or underflows float32.

    Examples
    --------
    >>> orthonormalize(np.eye(2), [5, 7], [0, 1], [[1], [0]]).columns
    array([[0., 0.],
           [0., 1.]], dtype=float32)
    """
    arguments = _arguments(basis, x, mask, q, tol, out, work)
    (n, m), p = arguments[3].shape, len(arguments[2])
    cost = n * p * (0.5 + 0.04 * m)
    if is_brief(threads, cost):
        return _result(arguments, _orthonormalize(*arguments, 0, p))
    pieces = spread(functools.partial(_orthonormalize, *arguments), p, cost, threads, TILE.rows, even=True)
    return _result(arguments, sum(pieces))
