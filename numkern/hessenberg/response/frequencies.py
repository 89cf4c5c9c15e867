"""`frequency_response`."""

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import kernel
from numkern._dense.arrays import product
from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, converted, finite, numbers, ranked
from numkern._runtime.pseudorandom import scattered
from numkern._simd.views import AnyStack, Integers, Matrix, broadcast
from numkern.hessenberg.balancing import balanced, split
from numkern.hessenberg.matrices import Reduction, given_form, survey
from numkern.hessenberg.response.transfer import DOUBTFUL, POLE, REGULAR, transfer
from numkern.hessenberg.solver.batch import U

_NO_DIRECT = np.zeros(())


def _model(n: int, b: ArrayLike, c: ArrayLike, d: ArrayLike | None) -> tuple[Array, Array, Array]:
    inputs, outputs = finite(converted(b, FLOAT64, "b"), "b"), finite(converted(c, FLOAT64, "c"), "c")
    direct = (
        _NO_DIRECT
        if d is None or (type(d) in (int, float) and not d)
        else finite(converted(d, FLOAT64, "d"), "d")
    )
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    outputs = outputs[None] if outputs.ndim == 1 else outputs
    if len(ranked(inputs, "b", 2)) != n or ranked(outputs, "c", 2).shape[1] != n:
        raise ValueError(
            f"b must have {n} rows and c {n} columns, got shapes {inputs.shape} and {outputs.shape}"
        )
    shape = len(outputs), inputs.shape[1]
    if direct.ndim == 1 and 1 in shape and direct.size == shape[0] * shape[1]:
        direct = direct.reshape(shape)
    if direct.shape not in ((), shape):
        raise ValueError(f"d must be a number or have shape {shape}, got {direct.shape}")
    return inputs, outputs, direct if direct.ndim else direct[None, None]


@kernel
def _add_direct(out: AnyStack, direct: Matrix, verdicts: Integers) -> int:
    """Add D, which may be one number. Returns the first point that is a pole or overflows, or -1."""
    d = broadcast(direct, out.shape[1:])
    for point in range(len(out)):
        sound = verdicts[point] != POLE
        for o, j in np.ndindex(d.shape):
            out[point, o, j] += d[o, j]
            sound &= out[point, o, j] - out[point, o, j] == 0
        if not sound:
            return point
    return -1


def frequency_response(
    a: ArrayLike | Reduction,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike | None,
    s: ArrayLike,
    *,
    threads: int | None = None,
) -> Array:
    """C (sI − A)⁻¹ B + D at each point of `s`, of shape (len(s), outputs, inputs).

    The model is balanced by powers of two and reduced once. A point's bits do not depend on the others.

    Parameters
    ----------
    a : array_like or Reduction
        Real, (n, n). A reduction was made before balancing, so pass a badly scaled matrix as it is.
    b, c, d : array_like
        Real, (n, inputs), (outputs, n) and (outputs, inputs). A 1-D `b` is one input, a 1-D `c` one
        output, and `d` may be a number or None.
    s : array_like of complex
        ``1j * omega``, or ``exp(1j * omega * dt)`` in discrete time.
    threads : int, optional

    Raises
    ------
    numpy.linalg.LinAlgError
        At a point that is a pole to working precision, or whose response overflows. It is named.

    Examples
    --------
    >>> frequency_response([[-1]], [1], [2], 0, [0j, 1j]).ravel().round(12)
    array([2.+0.j, 1.-1.j])
    """
    points = np.atleast_1d(numbers(s, COMPLEX128, "s"))
    if points.dtype.kind != "c" and points.size:
        raise TypeError(f"s must be complex, got dtype {points.dtype}: pass 1j * omega")
    points = finite(ranked(points.astype(COMPLEX128, copy=False), "s", 1), "s")
    matrix, q = given_form(a)
    upper = survey(matrix)[2]
    inputs, outputs, direct = _model(len(matrix), b, c, d)
    out = np.zeros((len(points), len(outputs), inputs.shape[1]), COMPLEX128)
    verdicts = np.zeros(len(points), np.int64)
    if out.size and matrix.size:
        if q is not None:
            inputs, outputs = product(q.T, inputs, threads), product(outputs, q, threads)
        elif not upper and survey(matrix.T)[2]:  # reversed, a companion form keeps its zeros
            matrix, inputs, outputs = matrix[::-1, ::-1], inputs[::-1], outputs[:, ::-1]
        matrix, exponents = balanced(matrix)
        verdicts = transfer(
            out, matrix, split(inputs, exponents, -1), split(outputs.T, exponents), points, threads
        )
        if np.count_nonzero(verdicts) and (doubtful := verdicts == DOUBTFUL).any():
            verdicts[doubtful] = np.where(_lost_in_rounding(matrix, points[doubtful], threads), POLE, REGULAR)
    if (point := _add_direct(out, direct, verdicts)) >= 0:
        fault = (
            "is a pole: sI − A is singular there"
            if verdicts[point] == POLE
            else "has a response that overflows"
        )
        raise FactorError("the point s = {}{:at} {}", points[point], (point,), fault)
    return out


def _lost_in_rounding(a: Array, s: Array, threads: int | None) -> Array:
    """Whether nudging each entry of `a` by a few roundings moves a typical response by a tenth.

    Norms cannot tell a pole from a chain of integrators, whose large response is exact.
    """
    n, none = len(a), np.zeros(1, np.int64)
    nudge, answers = a * (scattered(3, n, n) * (max(16, 4 * n) * U)), np.empty((3, len(s), 1, 1), COMPLEX128)
    for answer, sign in zip(answers, (0, 1, -1)):
        transfer(answer, a + sign * nudge, (scattered(1, n, 1), none), (scattered(2, n, 1), none), s, threads)
    with np.errstate(all="ignore"):
        parts = answers.view(FLOAT64)[:, :, 0]
        return np.abs(parts[1:] - parts[0]).max(axis=(0, 2)) > 0.1 * np.abs(parts[0]).max(axis=1)
