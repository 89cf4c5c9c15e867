"""`render`: many runs summed over a range of sample numbers."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, integer, output, real
from numkern._runtime.overlap import check_apart
from numkern._runtime.threads import spread
from numkern._simd.lanes import fma
from numkern._simd.memory import load, load_whole, store, store_whole
from numkern._simd.views import AnyMatrix, Complexes, DenseMatrix, Matrix, scratch
from numkern.spectral.bounds import run_limits
from numkern.spectral.ladder import BLOCK, PASS, WIDEST, Frequencies
from numkern.spectral.run import CONJUGATE, Run
from numkern.spectral.table import Table, cost_of, lines_of, sum_lines

#: Every sample number up to this is a double.
_LAST_SAMPLE = 2**53
#: Blocks that each run sums before the next has its turn.
_SPAN = 8 * BLOCK
_SILENCE = Run(0.0, 0.0, [], mirror="conjugate")


@kernel(inline=True)
def _per_sample(frequency: float, rate: float) -> tuple[float, float, float]:
    """``frequency / rate`` as a sum of three parts. The remainder of a division is exact."""
    high = frequency / rate
    remainder = fma(-high, rate, frequency)
    low = remainder / rate
    return high, low, fma(-low, rate, remainder) / rate


@kernel
def _render(
    hertz: Matrix,
    layout: AnyMatrix,
    lines: Complexes,
    cells: DenseMatrix,
    centre: int,
    scale: float,
    rate: float,
    start: int,
    fresh: bool,
    out: Matrix,
) -> None:
    """Add the runs in order to the rows of `out`, or to zero if `fresh`. The cells are the last run's."""
    samples, sums = scratch(1, _SPAN, np.float64)[0], scratch(2, BLOCK, np.float64)
    totals = scratch(2, _SPAN, np.float64)
    for span in range(0, out.shape[1], _SPAN):
        count, used = min(_SPAN, out.shape[1] - span), 0
        for i in range(_SPAN):
            samples[i], totals[0, i], totals[1, i] = start + span + i, 0.0, 0.0
        if not fresh:
            for part in range(len(out)):
                for i in range(0, count, PASS.width):
                    store_whole(totals[part, i:], load(out[part, span + i :], PASS))
        for r in range(len(hertz)):
            offset, step = _per_sample(hertz[r, 0], rate), _per_sample(hertz[r, 1], rate)
            frequencies = Frequencies(offset[0], offset[1], step[0], step[1], step[2], layout[r, 0])
            mirror, own_cells = layout[r, 1], cells if r == len(hertz) - 1 else cells[:0]
            amps, held = lines[used:][: layout[r, 2]], lines[used + layout[r, 2] :][: layout[r, 3]]
            used += len(amps) + len(held)
            for block in range(0, count, BLOCK):
                t = samples[:count][block : block + BLOCK]
                sum_lines(frequencies, amps, mirror, held, own_cells, centre, scale, t, WIDEST, sums)
                for part in range(len(out)):
                    for i in range(0, BLOCK, PASS.width):
                        total = totals[part, block + i :]
                        store_whole(total, load_whole(total, PASS) + load_whole(sums[part, i:], PASS))
        for part in range(len(out)):
            for i in range(0, count, PASS.width):
                store(out[part, span + i :], load_whole(totals[part, i:], PASS))


def _stages(runs: list[Run | Table], rate: float) -> tuple[list[tuple[Any, ...]], float]:
    """The leading arguments for each call of `_render`, and the nanoseconds that a sample takes in all.

    A call ends with each run that has cells, so that those are never copied.
    """
    # Only the ratio matters. At a rate near 1, no remainder underflows unless it is negligible.
    unit_rate, exponent = math.frexp(rate)
    stages, hertz, layout, cost = [], [], [], 0.0
    lines: list[Array] = []
    for number, run in enumerate(runs, 1):
        offset, step, amps, first, mirror, held, cells, centre, scale = lines_of(run)
        # Whole turns per sample drop out, and fmod is exact.
        hertz.append([math.ldexp(math.fmod(f, rate), -exponent) for f in (offset, step)])
        layout.append([first, mirror, len(amps), len(held)])
        lines += amps, held
        cost += cost_of(amps, held, cells)
        if len(cells) or number == len(runs):
            ladders = np.array(hertz), np.array(layout, np.int64), np.concatenate(lines)
            stages.append((*ladders, cells, centre, scale, unit_rate))
            hertz, layout, lines = [], [], []
    return stages, cost


def render(
    runs: Run | Table | Iterable[Run | Table],
    rate: float,
    count: int,
    start: int = 0,
    out: Array | None = None,
    *,
    threads: int | None = None,
) -> Array:
    """The sum of `runs`, in their order, at the instants n / rate for `count` samples n from `start`.

    Phases come from the exact n / rate, so late samples are as accurate as early ones, and any split
    into blocks gives the same samples. Lines above half the rate alias.

    Parameters
    ----------
    runs : Run, Table, or an iterable of them
    rate : float
        Samples per second.
    count, start : int
        Sample numbers may be negative, and stay within ±2⁵³.
    out : ndarray, optional
        Of length `count`, and of the result's dtype.
    threads : int, optional

    Returns
    -------
    ndarray
        float64 if every mirror is conjugate, else complex128.

    Examples
    --------
    >>> render([Run(12_000.0, 0.0, [0.5], mirror="conjugate")], 48_000, 4, start=48_000 * 3600)
    array([ 1.,  0., -1.,  0.])
    """
    rate = real(rate, "rate")
    if rate <= 0:
        raise ValueError(f"rate must be positive, got {rate}")
    start = integer(start, "start", -_LAST_SAMPLE, _LAST_SAMPLE)
    count = integer(count, "count", 0, _LAST_SAMPLE - start)
    listed = [runs] if isinstance(runs, Run | Table) else list(runs) or [_SILENCE]
    if sum(sum(run_limits(run, True)) for run in listed) == math.inf:
        raise ValueError("the reaches of the runs overflow when added")
    stages, cost = _stages(listed, rate)
    is_real = all(mirror == CONJUGATE for _, layout, *_ in stages for mirror in layout[:, 1].tolist())
    dtype = FLOAT64 if is_real else COMPLEX128
    if out is None:
        out = samples = np.empty(count, dtype)
    else:
        samples = output(out, dtype, "out")
        if samples.shape != (count,):
            raise ValueError(f"out must have shape {(count,)}, got {samples.shape}")
        check_apart(samples)
    parts = samples[:, None].view(FLOAT64).T

    def piece(i: int, j: int) -> None:
        for number, stage in enumerate(stages):
            _render(*stage, start + i, number == 0, parts[:, i:j])

    spread(piece, count, cost * count, threads, BLOCK)
    return out
