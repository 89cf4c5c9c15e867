"""C (sI − A)⁻¹ B + D by way of the Hessenberg form, with an estimate of each entry's error."""

from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import product
from numkern._dense.product.tiled import ASSIGN, sweep
from numkern._runtime.inputs import COMPLEX128, INT64, Array
from numkern._runtime.pseudorandom import scattered
from numkern._simd.exponents import scaled
from numkern._simd.lanes import full
from numkern._simd.memory import load_number, store_whole
from numkern._simd.numbers import magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyStack, Complexes, DenseVector, Integers, Matrix, View
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.matrices import Form, survey
from numkern.hessenberg.response.estimate import OF_A, OF_S, OUTPUTS, Origin, weights_for
from numkern.hessenberg.solver.batch import Hessenberg, U, batch_lanes, solve_batch, spread_shifts, work_size
from numkern.hessenberg.solver.step import carve_state, flattened

#: The relative error that an entry may have, in |re| + |im|. That is within 1e-8 in modulus.
TOLERANCE = 2.0**-28
#: The estimate is raised by this factor.
_CAUTION = 16.0
#: A point may be a pole from this nκ on, and if a pivot is this many times less than the norm.
_NEAR_POLE, _LOST_PIVOT = 2.0**41, 2.0**46
#: Verdicts on a point.
REGULAR, DOUBTFUL, SINGULAR = range(3)


class Model(NamedTuple):
    """A balanced model. The columns of B and of Cᵀ have a size of 1, and an exponent each."""

    a: Array
    b: Array
    b_exponents: Array
    c: Array
    c_exponents: Array
    direct: Array

    def dual(self) -> "Model":
        return Model(self.a.T, self.c, self.c_exponents, self.b, self.b_exponents, self.direct.T)


@kernel(inline=True)
def _respond_in(work: DenseVector, lanes: int, a: Hessenberg, model: Any, s: View, answers: Any) -> int:
    (b, b_exponents, c, c_exponents, direct, weights), (out, unsure, verdicts) = model, answers
    (n, inputs), outputs, troubled = b.shape, c.shape[1], 0
    state, work = carve_state(work, n, 2 * inputs + 2, lanes)
    sums, work = carve_state(work, outputs, 2 * inputs, lanes)
    bounds, work = carve_state(work, len(weights), inputs, lanes)
    results, work = carve(work, inputs + 1, lanes)
    for first in range(0, len(s), lanes):
        for i in range(n):
            for block in range(2 * inputs):
                for lane in range(0, lanes, WIDTH):
                    store_whole(state[i, block, lane:], full(VECTOR, 0.0 if block % 2 else -b[i, block // 2]))
        solve_batch(a, s[first : first + lanes], 0.0, state, results, work)
        sweep(flattened(sums), c.T, flattened(state[:, : 2 * inputs]), ASSIGN, True)
        for i in range(n):
            for j in range(inputs):
                for lane in range(0, lanes, WIDTH):
                    store_whole(state[i, j, lane:], magnitude(load_number(state[i, 2 * j :, lane:], s)))
        sweep(flattened(bounds), weights[:, :n], flattened(state[:, :inputs]), ASSIGN, True)
        for lane in range(min(lanes, len(s) - first)):
            point, of_pivots = first + lane, 1.0 / (n * U * results[inputs, lane])
            verdicts[point] = REGULAR
            for j in range(inputs):
                solved = -int(results[j, lane])
                bound, size = bounds[:, j, lane], weights[OF_A, n + j]
                of_states = scaled(bound[OF_A], solved - a.exponent)
                of_states += scaled(magnitude(s[point]) * bound[OF_S], solved)
                of_states = of_states / size if size else 0.0
                kappa = of_states + weights[OF_S, n] * of_pivots
                if not (n * kappa < _NEAR_POLE and of_pivots < _LOST_PIVOT):
                    verdicts[point], troubled = DOUBTFUL, troubled + 1
                for o in range(outputs):
                    exponent = b_exponents[j] + c_exponents[o] + solved
                    real = scaled(sums[o, 2 * j, lane], exponent) + direct[o, j]
                    out[point, o, j] = entry = complex(real, scaled(sums[o, 2 * j + 1, lane], exponent) + 0.0)
                    error = scaled(_CAUTION * U * (1.0 + kappa) * bound[OUTPUTS + o], exponent)
                    unsure[point, o, j] = not error <= TOLERANCE * magnitude(entry) < np.inf
                    troubled += unsure[point, o, j]
    return troubled


@kernel
def _respond(
    h: Matrix,
    norm: float,
    scale: int,
    b: Matrix,
    b_exponents: Integers,
    c: Matrix,
    c_exponents: Integers,
    direct: Matrix,
    weights: Matrix,
    s: Complexes,
    out: AnyStack,
    unsure: AnyStack,
    verdicts: Integers,
) -> int:
    """Returns zero if no entry is unsure and no point doubtful."""
    blocks = 2 * b.shape[1] + 2
    lanes = batch_lanes(blocks, len(s))
    work = np.empty(work_size(len(h), blocks, lanes) + 2 * room_for(len(weights), blocks * lanes))
    model = b, b_exponents, c, c_exponents, direct, weights
    return _respond_in(work, lanes, Hessenberg(h, norm, scale), model, s, (out, unsure, verdicts))


@kernel
def _has_real(s: Complexes) -> bool:
    found = False
    for i in range(len(s)):
        found |= s[i].imag == 0.0
    return found


def transfer(
    model: Model,
    origin: Origin,
    reduction: tuple[Form, Array | None],
    s: Array,
    out: Array,
    unsure: Array,
    verdicts: Array,
    threads: int | None,
) -> bool:
    """Fill `out`, `unsure` and `verdicts`, and return whether all is well."""
    (h, norm, scale), q = reduction
    _, b, b_exponents, c, c_exponents, direct = model
    if q is not None:
        both = product(q.T, np.concatenate([b, c], axis=1), threads)
        b, c = both[:, : len(b_exponents)], both[:, len(b_exponents) :]
    # The dual system, reversed, is Hessenberg too. A companion form keeps its digits with the full line
    # as its first row. Otherwise the fewer inputs win, since each costs a solve.
    fuller = np.count_nonzero(h[:, -1]) - np.count_nonzero(h[0]) if q is None else 0
    if (fuller or b.shape[1] - c.shape[1]) > 0:
        h, b, b_exponents, c, c_exponents = h.T[::-1, ::-1], c[::-1], c_exponents, b[::-1], b_exponents
        direct, out, unsure, norm = direct.T, out.swapaxes(1, 2), unsure.swapaxes(1, 2), survey(h)[0]
        origin = origin._replace(exponents=-origin.exponents[::-1])
    if scale:
        origin = origin._replace(norm=np.ldexp(origin.norm, scale))
    weights = weights_for((h, norm, scale), b, c, origin if q is None else None)
    fixed = h, norm, scale, b, b_exponents, c, c_exponents, direct, weights

    def task(i: int, j: int) -> int:
        return _respond(*fixed, s[i:j], out[i:j], unsure[i:j], verdicts[i:j])

    troubled = sum(spread_shifts(task, len(s), len(h), 2 * b.shape[1] + 2, threads))
    # B may not excite a pole. Exact ones lie on the real axis, at 0 or 1, so there a typical input looks too.
    if _has_real(s):
        real, probe, none = np.flatnonzero(s.imag == 0), scattered(1, len(h), 1), np.zeros(1, INT64)
        second, ignored = np.empty(len(real), INT64), np.empty((len(real), 1, 1), COMPLEX128)
        typical = probe, none, probe, none, direct, weights_for((h, norm, scale), probe, probe, None)
        _respond(h, norm, scale, *typical, s[real], ignored, np.empty(ignored.shape, bool), second)
        verdicts[real[second == DOUBTFUL]] = DOUBTFUL
        troubled += int(np.count_nonzero(second))
    return not troubled
