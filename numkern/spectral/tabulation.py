"""`tabulate`, and the bound of its result."""

import math

import numpy as np

from numkern._runtime.inputs import COMPLEX128, Array, integer
from numkern._runtime.threads import checked_threads
from numkern._simd.workspace import aligned_zeros
from numkern.spectral import fourier, grid, window
from numkern.spectral.bounds import SMALLEST, UNIT, limits, run_limits
from numkern.spectral.run import CONJUGATE, HELD, Run, mirror_of
from numkern.spectral.table import NO_CELLS, Table

#: The ladder's error grows along a run, and from this line on a grid of any size has less.
_LONGEST_HEAD = 64
#: A real run of harmonics gets a real grid, which is 1.5 times as fast to read and twice as slow to make.
_MOST_HARMONICS = 4096


def relative_error(size: int) -> float:
    """A limit on the error that a grid of `size` cells gives any line, relative to its magnitude."""
    in_cells = (
        fourier.ROUNDING_PER_LEVEL * (size.bit_length() - 1) + window.WEIGHTS_ROUNDING + grid.CELL_ROUNDING
    )
    in_line = window.ALIASING + window.CORRECTION_ROUNDING + grid.LINE_ROUNDING
    return (window.MOST_CORRECTION * in_cells + in_line + 1.0) * UNIT  # the 1 covers products of errors


def _split(run: Run, relative: float, reach: float, allowed: float) -> tuple[int, float, float]:
    """The fewest leading lines that the ladder must keep for the bound to be within what is `allowed`.

    Returns their number, the reach of the others, and the bound. The ladder's allowance for its first
    rotor is nearly twice that rotor's error, and so covers adding the two parts.
    """
    mirror, held = mirror_of(run)

    def limits_of(lines: slice) -> tuple[float, float]:
        return limits(run.amps[lines], run.first, mirror, held[lines], True)

    def grid_bound(reach: float) -> float:
        return reach * relative + 4 * SMALLEST if reach else 0.0

    head, bound = 0, grid_bound(reach)
    beyond = limits_of(slice(_LONGEST_HEAD, None))[0] if bound > allowed else 0.0
    while bound > allowed and head < _LONGEST_HEAD:
        head = max(1, 2 * head)
        reach = limits_of(slice(head, _LONGEST_HEAD))[0] + beyond
        bound = limits_of(slice(head))[1] + grid_bound(reach)
    return head, reach, bound


def _grids(
    sides: list[Array], head: int, gap: int, size: int, centre: int, scale: float, threads: int | None
) -> Array:
    """The cells for each array of amplitudes, without its `head`, and after a `gap` of silent lines."""
    cells = aligned_zeros(2 * len(sides), size + grid.MARGIN)
    for side, amps in enumerate(sides):
        lines = np.concatenate([np.zeros(gap + head, COMPLEX128), amps[head:]]) if gap + head else amps
        fourier.to_cells(lines, centre, 1 / scale, cells[2 * side : 2 * side + 2], threads)
    cells[:, size:] = cells[:, : grid.MARGIN]
    return cells


def tabulate(run: Run, *, threads: int | None = None) -> Table:
    """Prepare a long run, so that an instant costs the same for any number of lines.

    `at`, `each`, `render`, `bound` and `reach` take the table in the run's place. Its `bound` is no larger
    than the run's. A table is immutable, and can be passed into ``@njit`` code.

    Parameters
    ----------
    run : Run
        Of up to 2²⁶ lines. A long one's table takes 32 to 64 bytes for each, or twice that if the mirror
        has amplitudes of its own. Up to 64 lines, the table gives the run's own bits.
    threads : int, optional

    Examples
    --------
    >>> from numkern.spectral import at, bound
    >>> run = Run(0.0, 1.0, np.ones(100_000))
    >>> table = tabulate(run)
    >>> round(abs(at(table, 1e9)), 6), bound(table) < bound(run)
    (100000.0, True)
    """
    checked_threads(threads)
    mirror, held = mirror_of(run)
    lines = integer(max(len(run.amps), len(held)), "the number of lines", 0, fourier.LINE_LIMIT)
    reach, bound = run_limits(run, True)
    if lines <= _LONGEST_HEAD:
        return Table(run, lines, NO_CELLS, 0, 1.0, (reach, bound))
    harmonics = run.first + lines
    is_harmonic = (
        mirror == CONJUGATE and run.offset == 0 and lines <= harmonics <= min(2 * lines, _MOST_HARMONICS)
    )
    size, centre = fourier.layout(2 * harmonics if is_harmonic else lines)
    head, rest, bound = _split(run, relative_error(size), reach, bound)
    if not rest:
        return Table(run, head, NO_CELLS, 0, 1.0, (reach, bound))
    # Cells near 1 neither overflow nor underflow.
    scale = math.ldexp(1.0, max(-1022, min(math.frexp(rest)[1], 1022)))
    sides = [run.amps, held.conj()] if mirror == HELD else [run.amps]
    if is_harmonic:
        cells = _grids(sides, head, run.first, size, 0, scale, threads)[:1]
    else:
        cells = _grids(sides, head, 0, size, centre, scale, threads)
    cells.flags.writeable = False
    return Table(run, head, cells, centre, scale, (reach, bound))
