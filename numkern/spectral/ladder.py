"""The Horner ladder, and a run's sum over one block of instants."""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.formulas import formula
from numkern._simd.lanes import Lanes, Shape, full, lane_numbers
from numkern._simd.memory import load_complex, load_whole, store_number, store_whole
from numkern._simd.numbers import Complex, conj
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
    """A run's offset and step in turns per unit of time, each as a sum of ever smaller parts."""

    offset: float
    offset_low: float
    step: float
    step_low: float
    step_lowest: float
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


@formula
def _offset_by(numbers: Lanes, first: Lanes) -> Lanes:
    return numbers + (first + 0.0)


@kernel(inline=True)
def counted(shape: Shape, first: int) -> Lanes:
    """The doubles `first`, `first` + 1 and so on."""
    return _offset_by(lane_numbers(shape), first)


@formula
def _rung(total: Complex, z: Complex, amp: Complex) -> Complex:
    return total * z + amp


@kernel(inline=True)
def _climb(amps: Complexes, z: DenseMatrix, sums: DenseMatrix, shape: Shape) -> int:
    """Sum ``amps[j] * z**j`` in each lane by Horner's rule. Unfused: every width rounds alike."""
    top = amps[len(amps) - 1] if len(amps) else 0j
    total = Complex(full(shape, top.real), full(shape, top.imag))
    for j in range(len(amps) - 2, -1, -1):
        z = afresh(z)
        total = _rung(total, load_complex(z, shape), amps[j])
    store_number(sums, total)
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
def _rotors(phases: DenseVector, out: DenseMatrix) -> None:
    for i in range(0, len(phases), PASS.width):
        store_number(out[:, i:], rotor(load_whole(phases[i:], PASS)))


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
            store_number(conjugate[:, i:], conj(load_complex(z[:, i:], PASS)))
        ladder(held, conjugate, down, count, width)
    for i in range(0, count, PASS.width):
        turn = load_complex(first_line[:, i:], PASS)
        total = turn * load_complex(sums[:, i:], PASS)
        if mirror == CONJUGATE:
            total += conj(total)
        elif mirror == HELD:
            total += conj(turn) * load_complex(down[:, i:], PASS)
        store_number(sums[:, i:], total)
