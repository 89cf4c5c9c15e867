"""The whole solve for one batch of shifts, a shift in each lane."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._runtime.threads import Result, spread
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.lanes import full, larger
from numkern._simd.memory import load_number, load_whole, store_number, store_whole
from numkern._simd.numbers import conj, fused_product, magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyVector, DenseMatrix, DenseStack, DenseVector, Matrix, Vector, View
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.solver.diagonal import FLOOR, SMALLEST, solve_tile
from numkern.hessenberg.solver.guards import lane_size, moderating, rescale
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
    rotate,
    update,
)

U = 2.0**-53
#: A further row of the constants: ‖H‖ + |μ|.
_NORM = SHIFT + 2


class Hessenberg(NamedTuple):
    """2^exponent times an upper Hessenberg matrix, with its largest row sum of magnitudes."""

    h: Matrix
    norm: float
    exponent: int


@kernel(inline=True)
def tile_size(n: int) -> int:
    """Results depend on it, so it depends on nothing else."""
    return 16 if n <= 256 else 32 if n <= 1500 else 64


@kernel(inline=True)
def batch_lanes(blocks: int, shifts: int) -> int:
    """Enough lanes to repay reading H, and few enough to stay in cache."""
    most = max(1, 256 // blocks // WIDTH)
    registers = -(-shifts // WIDTH)
    return -(-registers // max(1, -(-registers // most))) * WIDTH


@kernel(inline=True)
def work_size(n: int, blocks: int, lanes: int) -> int:
    """The doubles for a batch's state, for its results, and for `solve_batch`."""
    return (
        room_for(n + n // 16 + 80, blocks * lanes) + room_for(n, 3 * lanes) + 8 * room_for(blocks + 4, lanes)
    )


def spread_shifts(
    task: Callable[[int, int], Result], count: int, n: int, blocks: int, threads: int | None
) -> list[Result]:
    """Cut `count` shifts into whole registers for the threads."""
    return spread(task, count, count * blocks * n * (1.0 + 0.01 * n), threads, WIDTH, even=True)


@kernel(inline=True)
def _set_shift(a: Hessenberg, n: int, shift: complex, floor: float, constants: View, pivots: View) -> int:
    """Fill one lane's constants, and return the exponent by which its whole matrix is scaled."""
    size = floor_log2(max(abs(shift.real), abs(shift.imag))) + a.exponent
    own = -size if shift != 0 and (size > 300 or (a.norm == 0.0 and size < -300)) else 0
    re, im = shift.real, shift.imag
    constants[SCALE] = 1.0
    if own or a.exponent:
        re, im = scaled(re, a.exponent + own), scaled(im, a.exponent + own)
        constants[SCALE] = scaled(1.0, min(own, 0))
    constants[SHIFT], constants[SHIFT + 1] = re, im
    norm = constants[SCALE] * a.norm + (abs(re) + abs(im))
    # At least 1, so that one bound also covers the quotient by a pivot.
    constants[REACH] = max(1.0, 4.0 * norm)
    pivots[FLOOR], pivots[SMALLEST] = max(floor * (abs(re) + abs(im)), n * 2.0**-969), np.inf
    constants[_NORM] = norm
    return a.exponent + own


@kernel(lazy=True)
def _moderate(b: Matrix, guard: Vector) -> int:
    exponent = rescale(b, moderating(guard[BOUND]))
    guard[BOUND] = lane_size(b)
    return exponent


@kernel(inline=True)
def _start(
    a: Hessenberg,
    shifts: View,
    floor: float,
    state: View,
    results: View,
    constants: View,
    guards: View,
    pivots: View,
) -> None:
    """Set each lane's constants and last column, and bring its right-hand sides to a moderate scale."""
    (n, _, lanes), words, sides = state.shape, shifts.itemsize // 8, len(results) - 1
    for lane in range(lanes):  # idle lanes repeat the last shift
        mu = complex(shifts[min(lane, len(shifts) - 1)])
        own = _set_shift(a, n, mu, floor, constants[:, lane], pivots[:, lane])
        for side in range(sides):
            results[side, lane] = -own
    for lane in range(0, lanes, WIDTH):
        shift, scale = (
            load_number(constants[SHIFT:, lane:], shifts),
            load_whole(constants[SCALE, lane:], VECTOR),
        )
        for i in range(n):
            store_number(
                state[i, sides * words :, lane:], scale * a.h[i, n - 1] - shift * (1.0 if i == n - 1 else 0.0)
            )
        for side in range(sides):
            bound = full(VECTOR, 0.0)
            for i in range(n):
                bound = larger(bound, magnitude(load_number(state[i, side * words :, lane:], shifts)))
            store_whole(guards[side, BOUND, lane:], bound)
    for side in range(sides):
        for lane in range(lanes):
            guards[side, EXPONENT, lane] = 0.0
            if moderating(guards[side, BOUND, lane]):
                b = state[:, side * words : (side + 1) * words, lane]
                results[side, lane] += _moderate(b, guards[side, :, lane])


@kernel(inline=True)
def _finish(shifts: View, state: View, results: View, turns: View, exponents: View) -> None:
    """Bring all tiles to one exponent, and rotate y back into x."""
    (n, _, lanes), words, sides = state.shape, shifts.itemsize // 8, len(results) - 1
    size = tile_size(n)
    for side in range(sides):
        y = state[:, side * words : (side + 1) * words]
        for lane in range(lanes):
            least = exponents[0, side, lane]  # exponents only fall, from the bottom tile up
            results[side, lane] += least
            if least:
                for q in range(n, 0, -size):
                    behind = int(least - exponents[(q - 1) // size, side, lane])
                    rescale(y[max(0, q - size) : q, :, lane], behind)
        for lane in range(0, lanes, WIDTH):
            first = fused_product(
                conj(load_number(turns[0, 1:, lane:], shifts)), load_number(y[0, :, lane:], shifts)
            )
            rotate(y[:, :, lane:], first, y[1:, :, lane:], turns[1:, :, lane:], 1.0, shifts)


@kernel(lazy=True)
def _leave_tile(
    state: DenseStack,
    panel: Matrix,
    turns: DenseStack,
    lifted: DenseStack,
    constants: DenseMatrix,
    guards: DenseStack,
    shifts: AnyVector,
) -> None:
    """Take the solved last rows of `state` out of those above them."""
    lift(lifted, state[len(panel) :], turns, guards, shifts)
    update(state[: len(panel)], panel, lifted, constants, guards, True, shifts)


@kernel
def solve_batch(
    a: Hessenberg, shifts: AnyVector, floor: float, state: DenseStack, results: DenseMatrix, work: DenseVector
) -> None:
    """Replace the right-hand sides in `state` by x, with (H − μI) x = 2^e b.

    `results` gets a row of e for each right-hand side, then each shift's smallest pivot relative to
    n u (‖H‖ + |μ|), which is zero where one had to be raised: to `floor` |μ|, or clear of underflow.
    """
    (n, blocks, lanes), words = state.shape, shifts.itemsize // 8
    sides, size = blocks // words - 1, tile_size(n)
    turns, work = carve_state(work, n, 1 + words, lanes)
    lifted, work = carve_state(work, size + 1, blocks, lanes)
    guards, work = carve_state(work, sides, 4, lanes)
    exponents, work = carve_state(work, n // size + 1, sides, lanes)
    constants, work = carve(work, _NORM + 1, lanes)
    pivots = carve(work, 3, lanes)[0]

    _start(a, shifts, floor, state, results, constants, guards, pivots)
    for q in range(n, 0, -size):
        p = max(0, q - size)
        for side in range(sides):
            for lane in range(lanes):
                guards[side, TILE_EXPONENT, lane] = guards[side, EXPONENT, lane]
                guards[side, TILE_BOUND, lane] = guards[side, BOUND, lane]
        solve_tile(a.h, p, state[p:q], turns[p:q], constants, guards, pivots, shifts)
        for side in range(sides):
            for lane in range(lanes):
                exponents[(q - 1) // size, side, lane] = guards[side, TILE_EXPONENT, lane]
        if p:
            _leave_tile(state[:q], a.h[:p, p - 1 : q - 1], turns[p:q], lifted, constants, guards, shifts)
    _finish(shifts, state, results, turns, exponents)
    for lane in range(lanes):
        smallest = pivots[SMALLEST, lane]
        results[sides, lane] = (
            0.0 if smallest < pivots[FLOOR, lane] else smallest / (n * U * constants[_NORM, lane])
        )
