"""`at`, `each`, `horner` and `cis`: one complex result for each point."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors, ItemInputError, is_raising
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, converted, integer, output, ranked, real
from numkern._runtime.overlap import check_apart, overlaps
from numkern._simd.across import any_lane
from numkern._simd.memory import load, load_complex, prefetch_span, store, store_number, store_whole
from numkern._simd.views import Complexes, DenseMatrix, Vector, View, scratch
from numkern.spectral.bounds import limits
from numkern.spectral.ladder import BLOCK, PASS, WIDEST, WIDTHS, Frequencies, ladder
from numkern.spectral.phase import rotor, wrap
from numkern.spectral.pointwise import check_points, deliver, flat, over_points, results_for
from numkern.spectral.run import Run
from numkern.spectral.table import PHASE_COST, STEP_COST, Table, cost_of, lines_of, sum_lines

_BYTES_AHEAD = 2048


@kernel
def _each(
    offset: float,
    step: float,
    amps: Complexes,
    first: int,
    mirror: int,
    held: Complexes,
    cells: DenseMatrix,
    centre: int,
    scale: float,
    t: Vector,
    out: Complexes,
    width: int,
    start: int,
    raising: bool,
) -> None:
    """Unless it is `raising`, a phase that is not finite reaches its sum as NaN."""
    check_points(t, out)
    if width != WIDTHS[0] and width != WIDTHS[1] and width != WIDTHS[2]:
        raise InputError("width must be one of {}, got {}", WIDTHS, width)
    if np.isnan(limits(amps, first, mirror, held, raising)[0]):
        offset = np.nan
    work, frequencies = scratch(3, BLOCK, np.float64), Frequencies(offset, 0.0, step, 0.0, 0.0, first)
    fastest = max(abs(offset), abs(step))
    for block in range(0, len(t), BLOCK):
        instants, sums = t[block : block + BLOCK], out[block : block + BLOCK]
        for i in range(0, len(instants), PASS.width):
            some = load(instants[i:], PASS)
            store_whole(work[0, i:], some)
            if raising and any_lane(~(abs(fastest * some) < np.inf)):
                refuse_instant(instants, fastest, start + block)
        padded = work[0, : len(instants)]
        sum_lines(frequencies, amps, mirror, held, cells, centre, scale, padded, width, work[1:])
        for i in range(0, len(instants), PASS.width):
            store(sums[i:], load_complex(work[1:, i:], PASS))


@kernel(lazy=True)
def refuse_instant(t: Vector, frequency: float, start: int) -> None:
    """Raise for the first instant that has no phase, if there is one."""
    for i in range(len(t)):
        if not abs(t[i]) < np.inf:
            raise ItemInputError("t must be finite, got {} at flat index {}", start + i, t[i], start + i)
        if not abs(frequency * t[i]) < np.inf:
            message = "the phase {} Hz × {} overflows at flat index {} of t"
            raise ItemInputError(message, start + i, frequency, t[i], start + i)


@kernel
def _at(
    offset: float,
    step: float,
    amps: Complexes,
    first: int,
    mirror: int,
    held: Complexes,
    cells: DenseMatrix,
    centre: int,
    scale: float,
    t: float,
    raising: bool,
) -> complex:
    instant, out = scratch(1, 1, np.float64)[0], scratch(1, 1, np.complex128)[0]
    instant[0] = t
    _each(offset, step, amps, first, mirror, held, cells, centre, scale, instant, out, WIDEST, 0, raising)
    return out[0]


@kernel(inline=True)
def _check_amps(out: View, amps: Complexes) -> None:
    if overlaps(out, amps):
        raise InputError("out must not overlap amps")


@kernel
def _horner(amps: Complexes, z: Complexes, out: Complexes) -> None:
    check_points(z, out)
    work = scratch(4, BLOCK, np.float64)
    for block in range(0, len(z), BLOCK):
        points, sums = z[block : block + BLOCK], out[block : block + BLOCK]
        for i in range(0, len(points), PASS.width):
            prefetch_span(points[i:], _BYTES_AHEAD, 16 * PASS.width)
            prefetch_span(sums[i:], _BYTES_AHEAD, 16 * PASS.width)
            store_number(work[:, i:], load(points[i:], PASS))
        ladder(amps, work[:2], work[2:], len(points), WIDEST)
        for i in range(0, len(points), PASS.width):
            store(sums[i:], load_complex(work[2:, i:], PASS))


@kernel
def _cis(turns: Vector, out: Complexes) -> None:
    check_points(turns, out)
    for i in range(0, len(turns), PASS.width):
        store(out[i:], rotor(wrap(load(turns[i:], PASS))))


def _compiled_at(run: Run | Table, t: float) -> complex:
    return _at(*lines_of(run), float(t), False)


@jittable(_compiled_at)
def at(run: Run | Table, t: float) -> complex:
    """The sum of a run's lines at the instant `t`, in seconds.

    Examples
    --------
    >>> at(Run(0.25, 0.0, [2.0]), 1e12 + 1)
    2j
    """
    return _at(*lines_of(run), real(t, "t"), True)


def _compiled_each(
    run: Run | Table, t: Any, out: Any = None, width: Any = None, errors: str = "nan"
) -> Array:
    instants = converted(t, FLOAT64, "t")
    shaped, sums = results_for(instants, out)
    lanes = WIDEST if width is None else width
    raising = is_raising(errors)
    _each(*lines_of(run), flat(instants), sums, lanes, 0, raising)
    return deliver(sums, shaped)


@jittable(_compiled_each)
def each(
    run: Run | Table,
    t: ArrayLike,
    out: Array | None = None,
    width: int | None = None,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """`at` for every instant of `t`, with the same bits.

    Parameters
    ----------
    run : Run or Table
    t : array_like
        Seconds, in any shape.
    out : ndarray of complex128, optional
        In the shape of `t`.
    width : int, optional
        One of `widths()`. It changes the speed and no bit.
    errors : {"raise", "nan"}
        What an instant without a sum gives. Inside ``@njit`` the default is "nan".
    threads : int, optional
        By default, all usable cores once the work repays them.

    Raises
    ------
    ValueError
        If an instant is not finite, or its phase or the run's reach overflows. An instant's place
        in ``t.flat`` is the exception's `index`.

    Examples
    --------
    >>> each(Run(1.0, 0.0, [1.0]), [0.0, 0.25, 0.5])
    array([ 1.+0.j,  0.+1.j, -1.+0.j])
    """
    lines = _, _, amps, _, _, held, cells, _, _ = lines_of(run)
    lanes = WIDEST if width is None else integer(width, "width", 1, BLOCK)
    raising = is_raising(errors)

    def task(instants: Array, sums: Array, start: int) -> None:
        _each(*lines, instants, sums, lanes, start, raising)

    return over_points(task, t, FLOAT64, "t", out, cost_of(amps, held, cells), threads)


def _compiled_horner(amps: Any, z: Any, out: Any = None) -> Array:
    points = converted(z, COMPLEX128, "z")
    shaped, sums = results_for(points, out)
    coefficients = converted(amps, COMPLEX128, "amps")
    _check_amps(shaped, coefficients)
    _horner(coefficients, flat(points), sums)
    return deliver(sums, shaped)


@jittable(_compiled_horner)
def horner(amps: ArrayLike, z: ArrayLike, out: Array | None = None, *, threads: int | None = None) -> Array:
    """The polynomial Σⱼ amps[j] zʲ at every point of `z`, by Horner's rule, unfused.

    Powers ascend, unlike those of `numpy.polyval`. The result is complex128 in the shape of `z`.

    Examples
    --------
    >>> horner([1, 0, 2], [1j, 3])
    array([-1.+0.j, 19.+0.j])
    """
    coefficients = ranked(converted(amps, COMPLEX128, "amps"), "amps", 1)
    if out is not None:
        check_apart(output(out, COMPLEX128, "out"), amps=coefficients)

    def task(points: Array, sums: Array, start: int) -> None:
        _horner(coefficients, points, sums)

    return over_points(task, z, COMPLEX128, "z", out, STEP_COST * (len(coefficients) + 4), threads)


def _compiled_cis(turns: Any, out: Any = None) -> Array:
    phases = converted(turns, FLOAT64, "turns")
    shaped, rotors = results_for(phases, out)
    _cis(flat(phases), rotors)
    return deliver(rotors, shaped)


@jittable(_compiled_cis)
def cis(turns: ArrayLike, out: Array | None = None, *, threads: int | None = None) -> Array:
    """exp(2πi turns), with each part within 2⁻⁵² for every finite input. Quarter turns are exact.

    Examples
    --------
    >>> cis([0.25, 1e15 + 0.5])
    array([ 0.+1.j, -1.+0.j])
    """
    return over_points(lambda x, y, start: _cis(x, y), turns, FLOAT64, "turns", out, PHASE_COST / 2, threads)
