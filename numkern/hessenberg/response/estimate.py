"""The weights that estimate the error of a response from the Hessenberg form.

The estimate is u (1 + κ) Σ weights |x| for the states x, where κ measures how near the point is to a pole.
Rounding in the reduction mixes all states, so the weights are equal. A companion form has no such
rounding and gives each state to full precision, so there the weights are the entries of C.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import INT64, Array
from numkern._runtime.pseudorandom import spaced
from numkern._simd.exponents import scaled
from numkern._simd.lanes import sqrt
from numkern._simd.views import DenseVector, Integers, Matrix, Vector, scratch
from numkern._simd.workspace import carve
from numkern.hessenberg.matrices import Form
from numkern.hessenberg.solver.batch import Hessenberg, solve_batch, work_size
from numkern.hessenberg.solver.guards import rescale
from numkern.hessenberg.solver.step import carve_state

#: The first rows of the weights give |A||x| and |x|, as they bear on κ. A row for each output follows.
#: After the states' columns, the first row has the size of each input, which κ is relative to,
#: and the second has the factor by which the pivots count.
OF_A, OF_S, OUTPUTS = range(3)
#: The points at which a typical input is compared with the model's, and the lanes for both.
_SAMPLES, _LANES = 4, 8
#: By luck alone, one input may excite this many times more than another.
_LUCK = 8.0
_NO_EXPONENTS = np.zeros(0, INT64)


class Origin(NamedTuple):
    """Of a balanced matrix: the norm before, the states' exponents, and whether it is the model's own A."""

    norm: float
    exponents: Array
    is_exact: bool


@kernel(inline=True)
def _is_companion(h: Matrix, b: Matrix) -> bool:
    """Whether the inputs and all feedback enter the first state."""
    for i in range(1, len(h)):
        for j in range(b.shape[1]):
            if b[i, j] != 0.0:
                return False
        for j in range(i + 1, len(h)):
            if h[i, j] != 0.0:
                return False
    return True


@kernel
def _weigh_evenly(norm: float, b: Matrix, c: Matrix, exponents: Integers, weights: Matrix) -> float:
    """For errors that are even over the states 2^exponents x. Returns a measure of the estimate's size."""
    n, root, of_inputs, of_outputs = len(b), sqrt(float(len(b))), 0.0, 0.0
    for i in range(n):
        weights[OF_S, i] = scaled(1.0, exponents[i] if len(exponents) else 0)
        weights[OF_A, i] = norm / root * weights[OF_S, i]
    units, least = weights[OF_S], np.inf
    for i in range(n):
        least = min(least, units[i])
    weights[OF_S, n] = least / units[0] / root
    for j in range(b.shape[1]):
        size = 0.0
        for i in range(n):
            size += abs(b[i, j]) * units[i]
        weights[OF_A, n + j], of_inputs = size, of_inputs + size
    for o in range(c.shape[1]):
        squares = 0.0
        for i in range(n):
            squares += (c[i, o] / units[i]) * (c[i, o] / units[i])
        size = sqrt(squares) / root
        for i in range(n):
            weights[OUTPUTS + o, i] = size * units[i]
        of_outputs += size
    return norm * of_inputs * of_outputs


@kernel
def _weigh_unreduced(
    h: Matrix,
    norm: float,
    b: Matrix,
    c: Matrix,
    given_norm: float,
    exponents: Integers,
    is_exact: bool,
    weights: Matrix,
) -> None:
    """`h` is a Hessenberg matrix of `given_norm`, balanced by `exponents`.

    Balancing can grade B and C against each other, which inflates an even estimate. The states as given
    then serve better. They must serve unless that matrix `is_exact`, since it was rounded in them.
    """
    balanced = _weigh_evenly(norm, b, c, exponents[:0], weights)
    if is_exact and _is_companion(h, b):
        for i in range(len(h)):
            weights[OF_A, i], weights[OF_S, i] = abs(h[0, i]), 1.0 if i == 0 else 0.0
            for o in range(c.shape[1]):
                weights[OUTPUTS + o, i] = abs(c[i, o])
        return
    steepest = 0  # a rotation mixes neighbours, whose scales differ by up to this
    for i in range(1, len(h)):
        steepest = max(steepest, abs(exponents[i] - exponents[i - 1]))
    if scaled(_weigh_evenly(given_norm, b, c, exponents, weights), steepest) < balanced or not is_exact:
        rescale(weights[OUTPUTS:, : len(h)], steepest)
    else:
        _weigh_evenly(norm, b, c, exponents[:0], weights)


@kernel(inline=True)
def _unexcited(work: DenseVector, a: Hessenberg, b: Matrix, units: Vector) -> float:
    """How many times more the states grow from a typical input than from one of `b`, at some samples."""
    (n, inputs), most = b.shape, 0.0
    state, work = carve_state(work, n, 2 * inputs + 2, _LANES)
    results, work = carve(work, inputs + 1, _LANES)
    points, growth = scratch(1, _LANES, np.complex128)[0], scratch(1, _LANES, np.float64)[0]
    for lane in range(_LANES):
        sample = lane % _SAMPLES  # three frequencies below the norm, and one in discrete time
        frequency = scaled(a.norm / sqrt(n + 0.5), 3 - 5 * sample - a.exponent)
        points[lane] = complex(0.0, frequency) if sample else complex(0.99, 0.13)
        for j in range(inputs):
            for i in range(n):
                state[i, 2 * j, lane] = b[i, j] if lane < _SAMPLES else spaced(i) / units[i]
    solve_batch(a, points, 0.0, state, results, work)
    for j in range(inputs):
        for lane in range(_LANES):
            before = after = 0.0
            for i in range(n):
                before += abs(b[i, j] * units[i] if lane < _SAMPLES else spaced(i))
                after += (abs(state[i, 2 * j, lane]) + abs(state[i, 2 * j + 1, lane])) * units[i]
            growth[lane] = scaled(after / before, int(results[0, 0] - results[j, lane]))
        for lane in range(_SAMPLES):
            most = max(most, growth[_SAMPLES + lane] / growth[lane])
    return most


@kernel
def _allow_for_unexcited(h: Matrix, norm: float, scale: int, b: Matrix, weights: Matrix) -> None:
    """Rounding in a reduction excites all states, also those that grow most and that B leaves alone."""
    work = np.zeros(work_size(len(h), 2 * b.shape[1] + 2, _LANES))
    factor = max(1.0, _unexcited(work, Hessenberg(h, norm, scale), b, weights[OF_S]) / _LUCK)
    for i in range(len(h)):
        weights[OF_A, i] *= factor
        weights[OF_S, i] *= factor


def weights_for(form: Form, b: Array, c: Array, origin: Origin | None) -> Array:
    """For a matrix that was balanced from `origin`, or else reduced after balancing."""
    (h, norm, _), weights = form, np.empty((OUTPUTS + c.shape[1], len(b) + b.shape[1]))
    if origin:
        _weigh_unreduced(h, norm, b, c, *origin, weights)
    else:
        _weigh_evenly(norm, b, c, _NO_EXPONENTS, weights)
    if not (origin and origin.is_exact):
        _allow_for_unexcited(*form, b, weights)
    return weights
