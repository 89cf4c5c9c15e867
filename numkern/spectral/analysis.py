"""`analyze`: from values at any instants to lines."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, converted, finite, integer, numbers, real
from numkern._runtime.threads import spread, team
from numkern._simd.across import total
from numkern._simd.lanes import Shape
from numkern._simd.memory import load, load_complex, store_number, store_whole
from numkern._simd.numbers import conj, fused_product
from numkern._simd.views import Complexes, DenseMatrix, Vector, of, scratch
from numkern.spectral import fourier
from numkern.spectral.evaluate import refuse_instant
from numkern.spectral.grid import MARGIN, Places, deposit, line_phase, locate, step_phase
from numkern.spectral.ladder import BLOCK, PASS, Frequencies
from numkern.spectral.phase import rotor, wrap
from numkern.spectral.run import FIRST_LIMIT

#: A row for each series.
Series = Annotated[Any, of(types.complex128, 2)]

#: Up to this many lines are summed directly. It and the next two decide the order of the sums.
_MOST_DIRECT = 32
_PARTIALS = Shape(1, 32)
#: A *batch* of instants starts from zero, and batches are added in order. None is shorter than the grid.
_BATCH = 2**14
#: The series that share one pass over the instants, as two rows each.
_GROUP, _GROUP_ROWS = 4, 8
#: Rough nanoseconds for each instant and series, and for each cell.
_COST = 6.0


@kernel
def _add_directly(
    offset: float, step: float, first: int, t: Vector, values: Series, sums: DenseMatrix
) -> None:
    """Two rows of `sums` hold the conjugates of a series' partial sums, line after line."""
    f = Frequencies(offset, 0.0, step, 0.0, 0.0, first)
    for i in range(0, len(t), _PARTIALS.width):
        instants = load(t[i:], _PARTIALS)
        high, low = step_phase(f, instants)
        first_line, z = rotor(line_phase(f, 0, instants, high, low)), rotor(wrap(high + low))
        for series in range(len(values)):
            term = fused_product(conj(load(values[series, i:], _PARTIALS)), first_line)
            for line in range(0, sums.shape[1], _PARTIALS.width):
                partials = sums[2 * series :, line:]
                store_number(partials, load_complex(partials, _PARTIALS) + term)
                term = fused_product(term, z)


@kernel
def _join_partials(out: Complexes, sums: DenseMatrix) -> None:
    for line in range(len(out)):
        partials = load_complex(sums[:, line * _PARTIALS.width :], _PARTIALS)
        out.real[line], out.imag[line] = total(partials.real), 0.0 - total(partials.imag)


@kernel
def _add_to_cells(
    offset: float, step: float, first: int, t: Vector, values: Series, cells: DenseMatrix
) -> None:
    """Two rows of `cells` take a series' conjugates, relative to the line `first`."""
    f = Frequencies(offset, 0.0, step, 0.0, 0.0, first)
    work, turned = scratch(5, BLOCK, np.float64), scratch(_GROUP_ROWS, BLOCK, np.float64)
    places, rotors = Places(scratch(1, BLOCK, np.int64)[0], work[1], work[2]), work[3:]
    for block in range(0, len(t), BLOCK):
        count = min(BLOCK, len(t) - block)
        for i in range(0, count, PASS.width):
            store_whole(work[0, i:], load(t[block + i :], PASS))
        locate(f, 0, cells.shape[1] - MARGIN, work[0, :count], places, rotors)
        for series in range(len(values)):
            for i in range(0, count, PASS.width):
                some = conj(load(values[series, block + i :], PASS))
                store_number(turned[2 * series :, i:], fused_product(some, load_complex(rotors[:, i:], PASS)))
        deposit(places, turned, count, cells)


def _in_batches(
    add: Callable[..., None], t: Array, values: Array, columns: int, batch: int, threads: int | None
) -> Array:
    """What ``add(t, values, sums)`` leaves in zeroed sums for each batch, added in order."""

    def summed(number: int) -> Array:
        sums = np.zeros((2 * len(values), columns))
        for start in range(number * batch, min(len(t), (number + 1) * batch), _BATCH):
            some = slice(start, start + _BATCH)
            add(converted(t[some], FLOAT64, "t"), converted(values[:, some], COMPLEX128, "values"), sums)
        return sums

    def several(first: int, start: int, stop: int) -> list[Array]:
        return [summed(first + number) for number in range(start, stop)]

    def in_order() -> Iterator[Array]:
        batches, cost = max(1, -(-len(t) // batch)), _COST * values.size
        workers = min(batches, team(threads, cost))
        # Short batches go several to a thread, so that waking it pays. Each thread holds only a few grids.
        wave = workers * (1 if workers == 1 or batch > _BATCH else 4)
        for first in range(0, batches, wave):
            count = min(wave, batches - first)
            for piece in spread(functools.partial(several, first), count, cost * count / batches, workers):
                yield from piece

    return functools.reduce(operator.iadd, in_order())


def _analyze(
    t: Array, values: Array, offset: float, step: float, first: int, out: Array, threads: int | None
) -> None:
    """For one group of series."""
    count = out.shape[1]
    if count <= _MOST_DIRECT:
        add = functools.partial(_add_directly, offset, step, first)
        sums = _in_batches(add, t, values, count * _PARTIALS.width, _BATCH, threads)
        for series, lines in enumerate(out):
            _join_partials(lines, sums[2 * series :])
        return
    size, centre = fourier.layout(count)
    add = functools.partial(_add_to_cells, offset, step, first + centre)
    cells = _in_batches(add, t, values, size + MARGIN, max(_BATCH, size), threads)
    cells[:, :MARGIN] += cells[:, size:]
    for series, lines in enumerate(out):
        fourier.to_lines(lines, centre, cells[2 * series : 2 * series + 2], threads)


def analyze(
    t: ArrayLike,
    values: ArrayLike,
    offset: float,
    step: float,
    count: int,
    first: int = 0,
    *,
    threads: int | None = None,
) -> Array:
    """The sums Σᵢ valuesᵢ exp(−2πi f tᵢ) at evenly spaced frequencies f, for values at any instants.

    This is the adjoint of `each`. The instants need no order, and large ones cost no accuracy. With n of
    them and b = max(16384, 4 `count`), the error of each sum is within
    (1100 + 9 min(n, b) + n / 1800) 2⁻⁵³ Σᵢ |valuesᵢ|, unless that underflows.

    Parameters
    ----------
    t : array_like
        Seconds, in any shape.
    values : array_like
        Real or complex, in the shape of `t`. Further axes in front hold several series.
    offset, step : float
        The frequencies are ``offset + step * k`` Hz, for k counting up from `first`.
    count : int
        How many, up to 2²⁶.
    first : int
        Within ±2⁴⁸.
    threads : int, optional

    Returns
    -------
    ndarray of complex128
        The axes of the series, and then one of length `count`.

    Raises
    ------
    ValueError
        If an instant or a value is not finite, or a phase or a sum overflows.

    Examples
    --------
    >>> t = np.sqrt(np.arange(1000.0))
    >>> sums = analyze(t, np.cos(2 * np.pi * 7 * t), 0.0, 0.01, 2000)
    >>> int(abs(sums).argmax())
    700
    """
    instants, given = numbers(t, FLOAT64, "t"), numbers(values, COMPLEX128, "values")
    offset, step = real(offset, "offset"), real(step, "step")
    count = integer(count, "count", 0, fourier.LINE_LIMIT)
    first = integer(first, "first", -FIRST_LIMIT, FIRST_LIMIT)
    leading = given.shape[: max(0, given.ndim - instants.ndim)]
    if given.shape != leading + instants.shape:
        raise ValueError(f"the shape of values must end in that of t, {instants.shape}, got {given.shape}")
    instants, series = instants.reshape(-1), given.reshape(math.prod(leading), instants.size)
    out, cost = np.empty((len(series), count), COMPLEX128), _COST * len(series) * (len(instants) + 3 * count)
    workers = team(threads, cost)
    by_series = len(series) >= _GROUP * workers

    def groups(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):  # what is not finite is refused below
            for i in range(start, stop, _GROUP):
                some = slice(i, min(i + _GROUP, stop))
                _analyze(instants, series[some], offset, step, first, out[some], 1 if by_series else threads)

    spread(groups, len(series), cost, workers if by_series else 1, _GROUP)
    if not (out.size and np.isfinite(out.view(FLOAT64)).all()):
        refuse_instant(converted(instants, FLOAT64, "t"), max(abs(offset), abs(step)), 0)
        finite(converted(given, COMPLEX128 if given.dtype.kind == "c" else FLOAT64, "values"), "values")
        if out.size:
            raise ValueError("the sum of the values overflows: rescale them")
    return out.reshape(*leading, count)
