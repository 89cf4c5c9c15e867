"""Between the cells of a grid and one block of instants.

A grid samples one period of a run's lines, taken relative to the line at its centre. Its real and imaginary
parts are two rows of cells. Each row ends in a margin, where the taps of the last cells run on.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd import numbers
from numkern._simd.across import pair_sums
from numkern._simd.lanes import Lanes, Shape, fma, round_even, to_bits
from numkern._simd.memory import load_complex, load_whole, prefetch, store_number, store_whole
from numkern._simd.numbers import Complex, conj, fused_product
from numkern._simd.tile import VECTOR
from numkern._simd.views import CACHE_LINE, DenseMatrix, DenseVector, View, scratch
from numkern.spectral.ladder import BLOCK, PASS, Frequencies
from numkern.spectral.phase import fine_turns, rotor, turns, wrap
from numkern.spectral.run import CONJUGATE
from numkern.spectral.window import HALF, TAPS, weights

#: Room for the taps, and a cache line that keeps the rows in different cache sets.
MARGIN = TAPS + 8
#: In units of 2⁻⁵³, relative to a line: its phase (16), rotor (3), product with it (2), place in a cell (1)
#: and two sums with other parts of a table. Adding up the taps rounds five times, relative to a cell.
LINE_ROUNDING, CELL_ROUNDING = 24.0, 5.0

#: Adding this leaves a whole number in the low bits. Even NaN then gives a cell of the grid.
_TO_LOW_BITS = 1.5 * 2.0**52
#: In a grid of this many cells, it pays to fetch the taps this many instants early.
_UNCACHED, _AHEAD = 2**14, 8
_PARTIALS = Shape(1, HALF.width * WIDTH)
_BLOCK_OF_PARTIALS = (BLOCK + 1) * HALF.width  # one more, so that two rows are not a page apart


class Places(NamedTuple):
    """For each instant: its first tap's cell, its distance from the middle of its taps, and that squared."""

    cell: View
    offset: DenseVector
    square: DenseVector


@kernel(inline=True)
def step_phase(f: Frequencies, t: Lanes) -> tuple[Lanes, Lanes]:
    return fine_turns(f.step, f.step_low, f.step_lowest, t)


@kernel(inline=True)
def line_phase(f: Frequencies, line: int, t: Lanes, high: Lanes, low: Lanes) -> Lanes:
    """The phase of one line at the instants `t`, from the two words of their `step_phase`."""
    phase = turns(high, low, float(f.first + line))
    return phase if f.offset == 0.0 else wrap(phase + turns(f.offset, f.offset_low, t))


@kernel(inline=True)
def _place(places: Places, i: int, size: int, high: Lanes, low: Lanes) -> None:
    position = high * size
    below = round_even(position - 0.5)
    offset = fma(low, size, position - (below + 0.5))
    store_whole(places.offset[i:], offset)
    store_whole(places.square[i:], offset * offset)
    store_whole(places.cell[i:], to_bits(below + (_TO_LOW_BITS + 1 - HALF.width)) & size - 1)


@kernel(inner=True)
def locate(
    f: Frequencies, centre: int, size: int, t: DenseVector, places: Places, rotors: DenseMatrix
) -> None:
    """Find the instants' `places`, and the `rotors` of the centre line. `t` is padded to whole passes."""
    for i in range(0, len(t), PASS.width):
        instants = load_whole(t[i:], PASS)
        high, low = step_phase(f, instants)
        _place(places, i, size, high, low)
        store_whole(rotors[0, i:], line_phase(f, centre, instants, high, low))
    for i in range(0, len(t), PASS.width):
        store_number(rotors[:, i:], rotor(load_whole(rotors[0, i:], PASS)))


@kernel(inline=True)
def _prefetch_taps(cells: DenseMatrix, cell: int) -> None:
    for part in range(2):
        for ahead in range(0, 8 * TAPS + 1, CACHE_LINE):
            prefetch(cells[part, cell:], ahead)


@kernel(inline=True)
def _total_by_instant(partials: DenseVector) -> Lanes:
    return pair_sums(pair_sums(pair_sums(load_whole(partials, _PARTIALS))))


@kernel(lazy=True)
def add_grids(
    f: Frequencies,
    mirror: int,
    cells: DenseMatrix,
    centre: int,
    scale: float,
    t: DenseVector,
    sums: DenseMatrix,
) -> None:
    """Add the lines of a grid to `sums`. A second grid holds the conjugate of a mirror."""
    work, partials = scratch(4, BLOCK, np.float64), scratch(2, _BLOCK_OF_PARTIALS, np.float64)
    places, rotors = Places(scratch(1, BLOCK, np.int64)[0], work[0], work[1]), work[2:]
    locate(f, centre, cells.shape[1] - MARGIN, t, places, rotors)
    for row in range(0, len(cells) - 1, 2):
        for i in range(-(-len(t) // WIDTH) * WIDTH):
            (left, right), near = weights(places.offset[i], places.square[i]), cells[row:, places.cell[i] :]
            if cells.shape[1] >= _UNCACHED:
                _prefetch_taps(cells[row:], places.cell[i + _AHEAD & BLOCK - 1])
            partial = numbers.fma(
                left, load_complex(near, HALF), right * load_complex(near[:, HALF.width :], HALF)
            )
            store_number(partials[:, HALF.width * i :], partial)
        for i in range(0, len(t), WIDTH):
            some = partials[:, HALF.width * i :]
            centred = Complex(_total_by_instant(some[0]), _total_by_instant(some[1]))
            total = fused_product(centred, load_complex(rotors[:, i:], VECTOR)) * scale
            if row:
                total = conj(total)
            elif mirror == CONJUGATE:
                total += conj(total)
            store_number(sums[:, i:], load_complex(sums[:, i:], VECTOR) + total)


@kernel(lazy=True)
def add_real_grid(
    f: Frequencies, cells: DenseVector, scale: float, t: DenseVector, sums: DenseMatrix
) -> None:
    """The same for the real part of a grid that is centred on zero frequency, and so needs no rotor."""
    work, partials = scratch(2, BLOCK, np.float64), scratch(1, _BLOCK_OF_PARTIALS, np.float64)[0]
    places = Places(scratch(1, BLOCK, np.int64)[0], work[0], work[1])
    for i in range(0, len(t), PASS.width):
        high, low = step_phase(f, load_whole(t[i:], PASS))
        _place(places, i, len(cells) - MARGIN, high, low)
    for i in range(-(-len(t) // WIDTH) * WIDTH):
        (left, right), near = weights(places.offset[i], places.square[i]), cells[places.cell[i] :]
        partial = fma(left, load_whole(near, HALF), right * load_whole(near[HALF.width :], HALF))
        store_whole(partials[HALF.width * i :], partial)
    for i in range(0, len(t), WIDTH):
        total = _total_by_instant(partials[HALF.width * i :]) * scale
        store_number(sums[:, i:], load_complex(sums[:, i:], VECTOR) + Complex(total + total, total - total))


@kernel(inline=True)
def deposit(places: Places, values: DenseMatrix, count: int, cells: DenseMatrix) -> None:
    """Add each row of `values`, instant by instant, to the cells around it in the same row of `cells`."""
    for i in range(count):
        (left, right), cell = weights(places.offset[i], places.square[i]), places.cell[i]
        for row in range(len(cells)):
            first, last, value = cells[row, cell:], cells[row, cell + HALF.width :], values[row, i]
            store_whole(first, fma(left, value, load_whole(first, HALF)))
            store_whole(last, fma(right, value, load_whole(last, HALF)))
