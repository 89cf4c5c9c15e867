"""C (sI − A)⁻¹ B for a balanced model, with a verdict on each point."""

from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import product
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.inputs import Array
from numkern._runtime.pseudorandom import scattered
from numkern._simd.exponents import scaled
from numkern._simd.lanes import full, larger
from numkern._simd.memory import load_number, store_whole
from numkern._simd.numbers import magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyStack, Complexes, DenseVector, Integers, Matrix, View
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.matrices import reduced, survey
from numkern.hessenberg.solver.batch import Hessenberg, U, batch_lanes, solve_batch, spread_shifts, work_size
from numkern.hessenberg.solver.step import carve_state, flattened

#: A point is doubtful when a pivot, or the states' growth, comes within this factor of showing singularity.
#: On the real axis, where poles are often exact, the smaller factor settles it.
_MARGIN, _REAL_MARGIN = 2.0**10, 4.0
REGULAR, DOUBTFUL, POLE = range(3)

#: Columns of size 1, and the exponent of each.
Split = tuple[Array, Array]


@kernel(inline=True)
def _respond_in(
    work: DenseVector, lanes: int, a: Hessenberg, b: Any, c: Any, s: View, out: View, verdicts: View
) -> None:
    (n, inputs), outputs = b[0].shape, c[0].shape[1]
    state, work = carve_state(work, n, 2 * inputs + 2, lanes)
    sums, work = carve_state(work, outputs, 2 * inputs, lanes)
    results, work = carve(work, inputs + 1, lanes)
    sizes, work = carve(work, inputs, lanes)
    for first in range(0, len(s), lanes):
        for i in range(n):
            for block in range(2 * inputs):
                for lane in range(0, lanes, WIDTH):
                    store_whole(
                        state[i, block, lane:], full(VECTOR, 0.0 if block % 2 else -b[0][i, block // 2])
                    )
        solve_batch(a, s[first : first + lanes], 0.0, state, results, work)
        multiply_fused(flattened(sums), c[0].T, flattened(state[:, : 2 * inputs]), ASSIGN)
        for j in range(inputs):
            for lane in range(0, lanes, WIDTH):
                size = full(VECTOR, 0.0)
                for i in range(n):
                    size = larger(size, magnitude(load_number(state[i, 2 * j :, lane:], s)))
                store_whole(sizes[j, lane:], size)
        for lane in range(min(lanes, len(s) - first)):
            point, pivot = first + lane, results[inputs, lane]
            rounding = n * U * (scaled(a.norm, -a.exponent) + abs(s.real[point]) + abs(s.imag[point]))
            margin = pivot
            for j in range(inputs):
                solved = -int(results[j, lane])
                margin = min(margin, 1.0 / (rounding * scaled(sizes[j, lane], solved)))
                for o in range(outputs):
                    re, im = sums[o, 2 * j, lane], sums[o, 2 * j + 1, lane]
                    exponent = b[1][j] + c[1][o] + solved
                    out[point, o, j] = complex(scaled(re, exponent), scaled(im, exponent))
            certain = pivot == 0.0 or (margin <= _REAL_MARGIN and s.imag[point] == 0.0)
            verdicts[point] = POLE if certain else DOUBTFUL if margin <= _MARGIN else REGULAR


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
    verdicts: Integers,
) -> None:
    blocks = 2 * b.shape[1] + 2
    lanes = batch_lanes(blocks, len(s))
    work = np.empty(work_size(len(h), blocks, lanes) + room_for(c.shape[1] + 2, blocks * lanes))
    _respond_in(work, lanes, Hessenberg(h, norm, scale), (b, b_exponents), (c, c_exponents), s, out, verdicts)


def transfer(out: Array, a: Array, b: Split, c: Split, s: Array, threads: int | None) -> Array:
    """Fill `out` and return the verdicts. `c` is transposed, like `b`."""
    (h, norm, scale), q = reduced(a, None, threads)
    if q is not None:
        b, c = (product(q.T, b[0], threads), b[1]), (product(q.T, c[0], threads), c[1])
    # The dual system, reversed, is Hessenberg too. A companion form keeps its digits with the full line
    # as its first row. Otherwise the fewer inputs win, since each costs a solve.
    fuller = np.count_nonzero(h[:, -1]) - np.count_nonzero(h[0]) if q is None else 0
    if (fuller or len(b[1]) - len(c[1])) > 0:
        h, b, c, out = h.T[::-1, ::-1], (c[0][::-1], c[1]), (b[0][::-1], b[1]), out.swapaxes(1, 2)
        norm = survey(h)[0]
    verdicts = np.empty(len(s), np.int64)

    def task(i: int, j: int) -> None:
        _respond(h, norm, scale, *b, *c, s[i:j], out[i:j], verdicts[i:j])

    spread_shifts(task, len(s), len(h), 2 * len(b[1]) + 2, threads)
    # B may not excite a pole. Exact ones lie on the real axis, at 0 or 1, so there a typical input looks too.
    if np.count_nonzero(s.imag) < len(s):
        real = np.flatnonzero(s.imag == 0)
        probe, second = (scattered(1, len(h), 1), np.zeros(1, np.int64)), np.empty_like(real)
        _respond(h, norm, scale, *probe, *probe, s[real], np.empty((len(real), 1, 1), s.dtype), second)
        verdicts[real] = np.maximum(verdicts[real], second)
    return verdicts
