"""The Horner ladder, and a run's sum over one block of instants."""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.lanes import Lanes, Shape, by_register, full
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.views import Complexes, DenseMatrix, DenseVector, afresh, scratch
from numkern.spectral.phase import rotor, turns, wrap
from numkern.spectral.run import CONJUGATE, HELD

#: Instants that are summed side by side.
BLOCK = 64

# A rung waits on the one before it, so a pass keeps sums in half the registers, and reads z from memory.
# Narrower passes finish a block.
_NARROW, _MIDDLE, _WIDE = (Shape(1, WIDTH * n) for n in (1, REGISTERS // 8, REGISTERS // 4))
WIDEST = _WIDE.width
WIDTHS = (_NARROW.width, _MIDDLE.width, WIDEST)
#: Lanes for everything but the ladder.
PASS = Shape(1, 2 * WIDTH)


class Frequencies(NamedTuple):
    """A run's offset and step in turns per unit of time, each as a high and a low part."""

    offset: float
    offset_low: float
    step: float
    step_low: float
    first: int


def widths() -> tuple[int, ...]:
    """The numbers of instants that one pass of the ladder can carry on this CPU, ascending.

    `each` takes any of them as its `width`, and all give the same bits. The last is the default.

    Examples
    --------
    >>> len(widths())
    3
    """
    return WIDTHS


@kernel(inline=True)
def _rung(re: Lanes, im: Lanes, z_re: Lanes, z_im: Lanes, a_re: float, a_im: float) -> tuple[Lanes, Lanes]:
    return (re * z_re - im * z_im) + a_re, (re * z_im + im * z_re) + a_im


@kernel(inline=True)
def _climb(amps: Complexes, z: DenseMatrix, sums: DenseMatrix, shape: Shape) -> int:
    """Sum ``amps[j] * z**j`` in each lane by Horner's rule. Unfused: every width rounds alike."""
    top = len(amps) - 1
    re = full(shape, amps.real[top] if top >= 0 else 0.0)
    im = full(shape, amps.imag[top] if top >= 0 else 0.0)
    for j in range(top - 1, -1, -1):
        z = afresh(z)
        z_re, z_im = load_whole(z[0], shape), load_whole(z[1], shape)
        re, im = by_register(_rung, (re, im, z_re, z_im, amps.real[j], amps.imag[j]))
    store_whole(sums[0], re)
    store_whole(sums[1], im)
    return shape.width


@kernel(inner=True)
def ladder(amps: Complexes, z: DenseMatrix, sums: DenseMatrix, count: int, width: int) -> None:
    """The polynomial at the first `count` points of a block. Rows 0 and 1 are real and imaginary parts."""
    done = 0
    while done < count:
        room = min(width, count - done + _NARROW.width - 1)
        if room >= _WIDE.width:
            done += _climb(amps, z[:, done:], sums[:, done:], _WIDE)
        elif room >= _MIDDLE.width:
            done += _climb(amps, z[:, done:], sums[:, done:], _MIDDLE)
        else:
            done += _climb(amps, z[:, done:], sums[:, done:], _NARROW)


@kernel(inline=True)
def _times(a_re: Lanes, a_im: Lanes, b: DenseMatrix) -> tuple[Lanes, Lanes]:
    b_re, b_im = load_whole(b[0], PASS), load_whole(b[1], PASS)
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re


@kernel(inline=True)
def _rotors(phases: DenseVector, out: DenseMatrix) -> None:
    for i in range(0, len(phases), PASS.width):
        cos, sin = rotor(load_whole(phases[i:], PASS))
        store_whole(out[0, i:], cos)
        store_whole(out[1, i:], sin)


@kernel(inner=True)
def sum_block(
    f: Frequencies,
    amps: Complexes,
    mirror: int,
    held: Complexes,
    t: DenseVector,
    width: int,
    sums: DenseMatrix,
) -> None:
    """A run's sum at up to `BLOCK` instants. `t` and the two rows of `sums` are padded to whole passes."""
    work, count = scratch(8, BLOCK, np.float64), len(t)
    starts, steps, first_line, z, down = work[0, :count], work[1, :count], work[2:4], work[4:6], work[6:8]
    for i in range(0, count, PASS.width):
        instants = load_whole(t[i:], PASS)
        step = turns(f.step, f.step_low, instants)
        store_whole(steps[i:], step)
        store_whole(starts[i:], wrap(turns(f.offset, f.offset_low, instants) + wrap(f.first * step)))
    _rotors(starts, first_line)
    if (f.offset == 0.0 and f.first == 1) or max(len(amps), len(held)) <= 1:
        z = first_line  # the same phase, or one that no rung uses
    else:
        _rotors(steps, z)
    ladder(amps, z, sums, count, width)
    if mirror == HELD:
        conjugate = work[:2]
        for i in range(0, count, PASS.width):
            store_whole(conjugate[0, i:], load_whole(z[0, i:], PASS))
            store_whole(conjugate[1, i:], -load_whole(z[1, i:], PASS))
        ladder(held, conjugate, down, count, width)
    for i in range(0, count, PASS.width):
        cos, sin = load_whole(first_line[0, i:], PASS), load_whole(first_line[1, i:], PASS)
        re, im = _times(cos, sin, sums[:, i:])
        if mirror == CONJUGATE:
            re, im = re + re, im - im
        elif mirror == HELD:
            mirror_re, mirror_im = _times(cos, -sin, down[:, i:])
            re, im = re + mirror_re, im + mirror_im
        store_whole(sums[0, i:], re)
        store_whole(sums[1, i:], im)
