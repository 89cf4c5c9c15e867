"""`frequency_response`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._core.compiler import kernel
from numkern._core.errors import FactorError
from numkern._core.exponents import scaled
from numkern._core.inputs import COMPLEX128, FLOAT64, Array, converted, finite, numbers, ranked
from numkern._core.lanes import full
from numkern._core.memory import store_whole
from numkern._core.target import WIDTH
from numkern._core.threads import spread
from numkern._core.tile import VECTOR
from numkern._core.views import AnyStack, Complexes, DenseVector, Integers, Matrix
from numkern._dense.copying import carve, room_for
from numkern._dense.product import ASSIGN, multiply_fused
from numkern.hessenberg.balancing import MOST_SWEEPS, sweep
from numkern.hessenberg.batch import Hessenberg, batch_lanes, cost, solve_batch, work_size
from numkern.hessenberg.matrices import Reduction, given_form, product, reduced, survey
from numkern.hessenberg.step import carve_state, flattened

#: A pole leaves a pivot of a few n u (‖H‖ + |s|), since the reduction rounds too.
_POLE = 4.0


@kernel(inline=True)
def _respond_in(
    work: DenseVector, lanes: int, a: Hessenberg, b: Matrix, c: Matrix, exponents: Any, s: Complexes, out: Any
) -> None:
    (n, inputs), (b_exponents, c_exponents) = b.shape, exponents
    state, work = carve_state(work, n, 2 * inputs + 2, lanes)
    outputs, work = carve_state(work, len(c), 2 * inputs, lanes)
    results, work = carve(work, inputs + 1, lanes)
    for first in range(0, len(s), lanes):
        for i in range(n):
            for block in range(2 * inputs):
                for lane in range(0, lanes, WIDTH):
                    store_whole(state[i, block, lane:], full(VECTOR, 0.0 if block % 2 else -b[i, block // 2]))
        solve_batch(a, s[first : first + lanes], state, results, work)
        multiply_fused(flattened(outputs), c, flattened(state[:, : 2 * inputs]), ASSIGN)
        for lane in range(min(lanes, len(s) - first)):
            if results[inputs, lane] <= _POLE:
                out[first + lane, 0, 0] = np.nan
                continue
            for o in range(len(c)):
                for i in range(inputs):
                    exponent = b_exponents[i] + c_exponents[o] - int(results[i, lane])
                    re, im = outputs[o, 2 * i, lane], outputs[o, 2 * i + 1, lane]
                    out[first + lane, o, i] = complex(scaled(re, exponent), scaled(im, exponent))


@kernel
def _respond(
    h: Matrix,
    norm: float,
    scale: int,
    b: Matrix,
    b_exponents: Integers,
    c: Matrix,
    c_exponents: Integers,
    s: Complexes,
    out: AnyStack,
) -> None:
    """C (sI − H)⁻¹ B at each point, with NaN as the first entry at a pole."""
    blocks = 2 * b.shape[1] + 2
    lanes = batch_lanes(blocks, len(s))
    work = np.empty(work_size(len(h), blocks, lanes) + room_for(len(c), blocks * lanes))
    _respond_in(work, lanes, Hessenberg(h, norm, scale), b, c, (b_exponents, c_exponents), s, out)


def _split(matrix: Array, exponents: Array) -> tuple[Array, Array]:
    """Write 2^exponents times the rows as columns of size 1 and an exponent for each, without overflow."""
    lowest = np.iinfo(np.int32).min
    tops = np.where(matrix != 0, np.frexp(matrix)[1] + exponents[:, None], lowest).max(axis=0)
    tops = np.where(tops == lowest, 0, tops)
    return np.ldexp(matrix, (exponents[:, None] - tops).clip(-4000, 4000).astype(np.intc)), tops


def _model(n: int, b: ArrayLike, c: ArrayLike, d: ArrayLike | None) -> tuple[Array, Array, Array]:
    inputs, outputs, direct = (
        finite(converted(x, FLOAT64, name), name) for x, name in zip((b, c, 0 if d is None else d), "bcd")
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
    return inputs, outputs, direct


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
    if out.size and matrix.size:
        if q is not None:
            inputs, outputs = product(q.T, inputs, threads), product(outputs, q, threads)
        elif not upper and survey(matrix.T)[2]:  # reversed, a companion form keeps its zeros
            matrix, inputs, outputs = matrix[::-1, ::-1], inputs[::-1], outputs[:, ::-1]
        _fill(out, np.array(matrix, order="C"), inputs, outputs.T, points, threads)
    with np.errstate(over="ignore"):
        out += direct
    if not np.isfinite(out).all():
        point = int(np.isfinite(out).all(axis=(1, 2)).argmin())
        fault = (
            "is a pole: sI − A is singular there"
            if np.isnan(out[point, 0, 0])
            else "has a response that overflows"
        )
        raise FactorError("the point s = {}{:at} {}", points[point], (point,), fault)
    return out


def _fill(out: Array, a: Array, b: Array, c: Array, s: Array, threads: int | None) -> None:
    """Balance and reduce `a` in place, and evaluate the model. `c` is transposed, like `b`."""
    exponents = np.zeros(len(a), np.int64)
    for _ in range(MOST_SWEEPS):
        if not sweep(a, exponents):
            break
    (b, b_exponents), (c, c_exponents) = _split(b, -exponents), _split(c, exponents)
    (h, norm, scale), q = reduced(a, None, threads)
    if q is not None:
        b, c = product(q.T, b, threads), product(q.T, c, threads)
    if b.shape[1] > c.shape[1]:
        # Each input costs a solve, so take the dual system. Reversed, its matrix is Hessenberg too.
        h, b, c, out = h.T[::-1, ::-1], c[::-1], b[::-1], out.swapaxes(1, 2)
        b_exponents, c_exponents = c_exponents, b_exponents
        norm = survey(h)[0]

    def task(i: int, j: int) -> None:
        _respond(h, norm, scale, b, b_exponents, c.T, c_exponents, s[i:j], out[i:j])

    spread(task, len(s), len(s) * cost(len(h), 2 * b.shape[1] + 2), threads, WIDTH, even=True)
