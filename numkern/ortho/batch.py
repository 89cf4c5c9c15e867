"""`orthonormalize`."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import FLOAT32, FLOAT64, INT64, Array, converted, output, ranked
from numkern._runtime.overlap import overlaps, repeats
from numkern._runtime.threads import is_brief, spread
from numkern._simd.tile import TILE
from numkern._simd.views import AnyMatrix, AnyVector, Vector, View, is_dense, reshape, scratch
from numkern.ortho.passes import GROUP, orthonormalize_group
from numkern.ortho.singles import floats, rules

_INT32 = np.dtype(np.int32)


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


@kernel(inner=True)
def _touches(result: View, basis: View, x: View, mask: View, q: View) -> bool:
    """Only the masked columns of `basis` are read, so others may be the output."""
    touched = repeats(result) or overlaps(result, x) or overlaps(result, mask) or overlaps(result, q)
    if overlaps(result, basis):
        for c in range(len(mask)):
            touched |= overlaps(result, basis[:, mask[c]])
    return touched


@kernel
def _orthonormalize(
    basis: AnyMatrix,
    x: AnyVector,
    mask: AnyVector,
    q: AnyMatrix,
    out: AnyMatrix,
    work: Vector,
    tol: float,
    retry: float,
    raising: bool,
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
        results = out[:, j:end], t[j:end], again[j:end], energy[j:]
        retries += orthonormalize_group(basis, x, listed[: end - j], q, *results, tol, retry, raising, j)
    return retries


def _indices(mask: Any) -> Array:
    """int32 is read as it is, so that it needs no allocation."""
    return mask if type(mask) is np.ndarray and mask.dtype is _INT32 else converted(mask, INT64, "mask")


def _compiled_indices(mask: Any) -> Any:
    if getattr(mask, "dtype", None) == types.int32:
        return lambda mask: mask
    return lambda mask: converted(mask, INT64, "mask")


by_type(_compiled_indices, _indices)


@jittable()
def _arrays(basis: Any, x: Any, mask: Any, q: Any, out: Any, work: Any) -> Any:
    """The same arguments, as the kernel takes them."""
    listed, known = ranked(_indices(mask), "mask", 1), ranked(floats(q, "q"), "q", 2)
    if out is None:
        columns = np.empty((len(listed), len(known)), FLOAT32).T
    else:
        columns = ranked(output(out, FLOAT32, "out"), "out", 2)
    if work is None:
        spare = workspace(known.shape[1], len(listed))
    else:
        spare = ranked(output(work, FLOAT64, "work"), "work", 1)
    factors = ranked(floats(basis, "basis"), "basis", 2), ranked(floats(x, "x"), "x", 1)
    return (*factors, listed, known, columns, spare)


@jittable()
def _result(arrays: Any, retries: int) -> Orthonormalized:
    _, _, mask, q, out, work = arrays
    m, p, numbers = q.shape[1], len(mask), np.ascontiguousarray(work)
    return Orthonormalized(out, numbers[: p * m].reshape(p, m).T, numbers[p * m : p * (m + 1)], retries)


def _compiled(
    basis: Any,
    x: Any,
    mask: Any,
    q: Any,
    tol: Any = None,
    out: Any = None,
    work: Any = None,
    retry: float = 1.0,
    errors: str = "nan",
) -> Orthonormalized:
    arrays = _arrays(basis, x, mask, q, out, work)
    return _result(arrays, _orthonormalize(*arrays, *rules(tol, retry, errors), 0, len(mask)))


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
    retry: float = 1.0,
    errors: Errors = "raise",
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
    retry : float
        A column is projected again when its residual's energy is below `retry` times the energy taken
        out. Less than 1 saves passes, and lets errors compound as columns are appended to `q`.
    errors : {"raise", "nan"}
        With "nan", the default inside ``@njit``, a failed column and its coefficients and energy are NaN.
    threads : int, optional

    Raises
    ------
    ValueError
        If an input is not finite, or a product overflows or underflows float32. Its `index` is the
        place in `mask` of the first column that fails.

    Examples
    --------
    >>> orthonormalize(np.eye(2), [5, 7], [0, 1], [[1], [0]]).columns
    array([[0., 0.],
           [0., 1.]], dtype=float32)
    """
    arrays, options = _arrays(basis, x, mask, q, out, work), rules(tol, retry, errors)
    _, _, listed, known, _, _ = arrays
    (n, m), p = known.shape, len(listed)
    cost = n * p * (0.5 + 0.04 * m)
    if is_brief(threads, cost):
        return _result(arrays, _orthonormalize(*arrays, *options, 0, p))
    task = functools.partial(_orthonormalize, *arrays, *options)
    return _result(arrays, sum(spread(task, p, cost, threads, TILE.rows, even=True)))
