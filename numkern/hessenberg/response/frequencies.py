"""`frequency_response`."""

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense.arrays import product
from numkern._runtime.failures import Errors, ItemFactorError, ItemInputError, is_raising
from numkern._runtime.inputs import COMPLEX128, FLOAT64, INT64, Array, converted, finite, numbers, ranked
from numkern._runtime.threads import checked_threads
from numkern.hessenberg.balancing import balanced, split
from numkern.hessenberg.matrices import Reduction, given_form, reduced, source_of, survey
from numkern.hessenberg.qr.whole import eigenproblems
from numkern.hessenberg.response.estimate import Origin
from numkern.hessenberg.response.second_try import redo
from numkern.hessenberg.response.transfer import SINGULAR, Model, transfer

#: A point is called a pole within these shares of its own size and of A's. Multiple poles scatter that far.
_OF_POINT, _OF_MATRIX = 2.0**-15, 2.0**-22
_ILL_CONDITIONED = (
    "the realisation is too ill-conditioned at s = {}{:at}: rounding the entries of A decides the response "
    "there, although its nearest pole is {:.2g} away. Use a modal form, or second-order sections"
)
_REMEDY = '. Pass errors="nan" to keep the other points'


def _checked(n: int, b: ArrayLike, c: ArrayLike, d: ArrayLike | None) -> tuple[Array, Array, Array]:
    inputs, outputs = finite(converted(b, FLOAT64, "b"), "b"), finite(converted(c, FLOAT64, "c"), "c")
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    outputs = outputs[None] if outputs.ndim == 1 else outputs
    if len(ranked(inputs, "b", 2)) != n or ranked(outputs, "c", 2).shape[1] != n:
        raise ValueError(
            f"b must have {n} rows and c {n} columns, got shapes {inputs.shape} and {outputs.shape}"
        )
    shape = len(outputs), inputs.shape[1]
    if d is None or (type(d) in (int, float) and not d):
        return inputs, outputs, np.zeros(shape)
    direct = finite(converted(d, FLOAT64, "d"), "d")
    if direct.ndim == 1 and 1 in shape and direct.size == shape[0] * shape[1]:
        direct = direct.reshape(shape)
    if direct.shape not in ((), shape):
        raise ValueError(f"d must be a number or have shape {shape}, got {direct.shape}")
    return inputs, outputs, direct if direct.ndim else np.full(shape, direct)


def _balanced_model(a: Array, b: Array, c: Array, direct: Array) -> tuple[Model, Array]:
    even, exponents = balanced(a)
    return Model(even, *split(b, exponents, -1), *split(c.T, exponents), direct), exponents


def _refuse(a: Array, s: Array, failed: Array, verdicts: Array) -> None:
    first = int(failed.argmax())
    position, point = np.unravel_index(first, s.shape), s.flat[first]
    named = first if s.ndim == 1 else tuple(map(int, position)), point, position
    if not np.isfinite(point):
        raise ItemInputError("s must be finite, got {}{:at}", *named)
    if verdicts[first] != SINGULAR:
        raise ItemFactorError("the point s = {}{:at} has a response that overflows" + _REMEDY, *named)
    distance = np.abs(eigenproblems(a, False, False, None)[0] - point).min()
    if distance > _OF_POINT * abs(point) + _OF_MATRIX * np.abs(balanced(a)[0]).max():
        raise ItemFactorError(_ILL_CONDITIONED + _REMEDY, *named, distance)
    raise ItemFactorError("the point s = {}{:at} is a pole: sI − A is singular there" + _REMEDY, *named)


def frequency_response(
    a: ArrayLike | Reduction,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike | None,
    s: ArrayLike,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """C (sI − A)⁻¹ B + D at each point of `s`, of shape ``(*s.shape, outputs, inputs)``.

    Each entry has a relative error of about 1e-8 or less, however far into the stop band it lies.
    A point's bits do not depend on the others.

    Parameters
    ----------
    a : array_like or Reduction
        Real, (n, n).
    b, c, d : array_like
        Real, (n, inputs), (outputs, n) and (outputs, inputs). A 1-D `b` is one input, a 1-D `c` one
        output, and `d` may be a number or None.
    s : array_like of complex
        ``1j * omega``, or ``exp(1j * omega * dt)`` in discrete time. A number counts as a list of one.
    errors : {"raise", "nan"}
        With "nan", a point that fails has NaN for all its entries.
    threads : int, optional

    Raises
    ------
    numpy.linalg.LinAlgError
        At a pole, where rounding A would decide the response, and where the response overflows.
        Its `index` is the first such point's: an integer, or a tuple if `s` has several axes.

    Examples
    --------
    >>> frequency_response([[-1]], [1], [2], 0, [0j, 1j]).ravel().round(12)
    array([2.+0.j, 1.-1.j])
    """
    raising, grid = is_raising(errors), numbers(s, COMPLEX128, "s")
    if grid.dtype.kind != "c" and grid.size:
        raise TypeError(f"s must be complex, got dtype {grid.dtype}: pass 1j * omega")
    grid = converted(grid if grid.ndim else grid[None], COMPLEX128, "s")
    points, (matrix, q) = grid.ravel(), given_form(a)
    norm, _, is_upper = survey(matrix)
    inputs, outputs, direct = given = _checked(len(matrix), b, c, d)
    out, verdicts = np.empty((len(points), *direct.shape), COMPLEX128), np.zeros(len(points), INT64)
    is_finite = np.isfinite(points)
    if not (is_well := np.count_nonzero(is_finite) == len(points)):
        points = np.where(is_finite, points, 1j)
    if out.size and matrix.size:
        if q is not None:
            inputs, outputs = product(q.T, inputs, threads), product(outputs, q, threads)
        elif not (is_upper or matrix[0, -1]) and survey(matrix.T)[2]:
            # Reversed, a companion form keeps its zeros.
            matrix, inputs, outputs = matrix[::-1, ::-1], inputs[::-1], outputs[:, ::-1]
        model, exponents = _balanced_model(matrix, inputs, outputs, direct)
        unsure, source = np.empty(out.shape, bool), source_of(a)
        origin, reduction = Origin(norm, exponents, source is None), reduced(model.a, None, threads)
        if not transfer(model, origin, reduction, points, out, unsure, verdicts, threads):
            if source is None:
                redo(model, reduction, points, unsure, out, verdicts, threads)
            else:
                redo(_balanced_model(source, *given)[0], None, points, unsure, out, verdicts, threads)
            is_well = False
    else:
        checked_threads(threads)
        out[:] = direct
    if not is_well and (failed := ~(is_finite & np.isfinite(out).all((1, 2))) | (verdicts == SINGULAR)).any():
        if raising:
            _refuse(matrix, grid, failed, verdicts)
        out[failed] = complex(np.nan, np.nan)
    return out if grid.ndim == 1 else out.reshape(grid.shape + direct.shape)
