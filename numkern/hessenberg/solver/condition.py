"""Whether H − μI is singular to working precision, whatever the caller's right-hand side is.

A fixed probe is solved beside it, and the probe's growth is a lower bound on the norm of the inverse. Where
that comes near the limit, a solve with the adjoint follows, which removes the probe's luck.
"""

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._runtime.pseudorandom import spaced
from numkern._simd.exponents import scaled
from numkern._simd.lanes import full, sqrt
from numkern._simd.memory import load_number, load_whole, store_number, store_whole
from numkern._simd.numbers import conj, square
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyVector, DenseMatrix, DenseStack, DenseVector, View, restride, strided
from numkern._simd.workspace import carve
from numkern.hessenberg.solver.batch import Hessenberg, U, solve_batch

#: A probe whose growth falls short of the limit by more than this is believed.
_LUCK = 2.0**-22


@kernel(lazy=True)
def set_probe(side: DenseStack) -> None:
    """A unit vector in every lane."""
    squares = 0.0
    for i in range(len(side)):
        squares += spaced(i) * spaced(i)
    length = sqrt(squares)
    for i in range(len(side)):
        for part in range(side.shape[1]):
            for lane in range(0, side.shape[2], WIDTH):
                store_whole(side[i, part, lane:], full(VECTOR, 0.0 if part else spaced(i) / length))


@kernel(inner=True)
def _measure(
    a: Hessenberg, shifts: AnyVector, x: DenseStack, exponents: DenseVector, out: DenseMatrix
) -> None:
    """Each lane's norm, and below it that norm's share of the limit 1 / (n u (‖H‖ + |μ|))."""
    for lane in range(0, x.shape[2], WIDTH):
        squares = full(VECTOR, 0.0)
        for i in range(len(x)):
            squares += square(load_number(x[i, :, lane:], shifts))
        store_whole(out[0, lane:], sqrt(squares))
    for lane in range(len(shifts)):
        up, shift = -int(exponents[lane]), complex(shifts[lane])
        size = scaled(a.norm, up - a.exponent) + scaled(abs(shift.real), up) + scaled(abs(shift.imag), up)
        out[1, lane] = len(x) * U * size * out[0, lane]


@kernel(inline=True)
def _solve_adjoint(
    a: Hessenberg,
    shifts: View,
    state: DenseStack,
    norms: DenseVector,
    results: DenseMatrix,
    work: DenseVector,
) -> None:
    """For each lane's unit vector. The result is conjugated and reversed: Hᵀ reversed is Hessenberg."""
    n = len(state)
    for lane in range(0, state.shape[2], WIDTH):
        norm = load_whole(norms[lane:], VECTOR)
        for i in range((n + 1) // 2):
            upper, lower = state[i, :, lane:], state[n - 1 - i, :, lane:]
            first, second = load_number(upper, shifts), load_number(lower, shifts)
            store_number(upper, conj(second) / norm)
            store_number(lower, conj(first) / norm)
    turned = restride(a.h[n - 1 :, n - 1 :], (n, n), (-a.h.strides[1], -a.h.strides[0]))
    solve_batch(Hessenberg(strided(turned), n * a.norm, a.exponent), shifts, U, state, results, work)


@kernel(lazy=True)
def judge(
    a: Hessenberg,
    shifts: AnyVector,
    state: DenseStack,
    results: DenseMatrix,
    singular: AnyVector,
    work: DenseVector,
) -> None:
    """Fill `singular`. It overwrites `state` and `results`, those of `solve_batch` from the probe on."""
    measures, work = carve(work, 4, state.shape[2])
    first, second, is_open = measures[:2], measures[2:], False
    _measure(a, shifts, state, results[0], first)
    for lane in range(len(shifts)):
        singular[lane] = results[1, lane] <= 1.0 or first[1, lane] >= 1.0
        is_open |= not singular[lane] and first[1, lane] >= _LUCK
    if is_open:
        _solve_adjoint(a, shifts, state, first[0], results, work)
        _measure(a, shifts, state, results[0], second)
        for lane in range(len(shifts)):
            singular[lane] |= first[1, lane] >= _LUCK and second[1, lane] >= 1.0
