"""`render`: many runs summed over a range of sample numbers."""

import math
from collections.abc import Iterable

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, integer, real
from numkern._runtime.threads import spread
from numkern._simd.lanes import fma
from numkern._simd.memory import load_whole, store, store_whole
from numkern._simd.views import AnyMatrix, Complexes, Matrix, scratch
from numkern.spectral.bounds import run_limits
from numkern.spectral.evaluate import PHASE_COST, STEP_COST
from numkern.spectral.ladder import BLOCK, PASS, WIDEST, Frequencies, sum_block
from numkern.spectral.run import CONJUGATE, Run, mirror_of

#: Every sample number up to this is a double.
_LAST_SAMPLE = 2**53
#: Blocks that each run sums before the next has its turn.
_SPAN = 8 * BLOCK


@kernel(inline=True)
def _per_sample(frequency: float, rate: float) -> tuple[float, float]:
    """``frequency / rate`` as a high and a low part. The remainder of a division is exact."""
    high = frequency / rate
    return high, fma(-high, rate, frequency) / rate


@kernel
def _render(hertz: Matrix, layout: AnyMatrix, lines: Complexes, rate: float, start: int, out: Matrix) -> None:
    """Add the runs in order into the one or two rows of `out`."""
    samples, sums = scratch(1, _SPAN, np.float64)[0], scratch(2, BLOCK, np.float64)
    totals = scratch(2, _SPAN, np.float64)
    for span in range(0, out.shape[1], _SPAN):
        count, used = min(_SPAN, out.shape[1] - span), 0
        for i in range(_SPAN):
            samples[i], totals[0, i], totals[1, i] = start + span + i, 0.0, 0.0
        for r in range(len(hertz)):
            offset, step = _per_sample(hertz[r, 0], rate), _per_sample(hertz[r, 1], rate)
            frequencies = Frequencies(offset[0], offset[1], step[0], step[1], layout[r, 0])
            mirror = layout[r, 1]
            amps, held = lines[used:][: layout[r, 2]], lines[used + layout[r, 2] :][: layout[r, 3]]
            used += len(amps) + len(held)
            for block in range(0, count, BLOCK):
                sum_block(
                    frequencies, amps, mirror, held, samples[:count][block : block + BLOCK], WIDEST, sums
                )
                for part in range(len(out)):
                    for i in range(0, BLOCK, PASS.width):
                        total = totals[part, block + i :]
                        store_whole(total, load_whole(total, PASS) + load_whole(sums[part, i:], PASS))
        for part in range(len(out)):
            for i in range(0, count, PASS.width):
                store(out[part, span + i :], load_whole(totals[part, i:], PASS))


def render(
    runs: Run | Iterable[Run], rate: float, count: int, start: int = 0, *, threads: int | None = None
) -> Array:
    """The sum of `runs`, in their order, at the instants n / rate for `count` samples n from `start`.

    Phases come from the exact n / rate, so late samples are as accurate as early ones, and any split
    into blocks gives the same samples. Lines above half the rate alias.

    Parameters
    ----------
    runs : Run or iterable of Run
    rate : float
        Samples per second.
    count, start : int
        Sample numbers may be negative, and stay within ±2⁵³.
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
    # Only the ratio matters. At a rate near 1, no remainder underflows unless it is negligible.
    unit_rate, exponent = math.frexp(rate)
    hertz, layout, lines, peak = [], [], [np.empty(0, COMPLEX128)], 0.0
    for run in [runs] if isinstance(runs, Run) else runs:
        mirror, held = mirror_of(run)
        # Whole turns per sample drop out, and fmod is exact.
        hertz.append([math.ldexp(math.fmod(f, rate), -exponent) for f in (run.offset, run.step)])
        layout.append([run.first, mirror, len(run.amps), len(held)])
        lines += run.amps, held
        reach, bound = run_limits(run, True)
        peak += reach + bound
    if peak == math.inf:
        raise ValueError("the reaches of the runs overflow when added")
    is_real = all(mirror == CONJUGATE for _, mirror, _, _ in layout)
    out = np.empty(count, FLOAT64 if is_real else COMPLEX128)
    parts = out.view(FLOAT64).reshape(count, 1 if is_real else 2).T
    table = np.array(hertz).reshape(-1, 2), np.array(layout, np.int64).reshape(-1, 4), np.concatenate(lines)
    cost = count * (PHASE_COST * len(hertz) + STEP_COST * len(table[2]))
    spread(lambda i, j: _render(*table, unit_rate, start + i, parts[:, i:j]), count, cost, threads, BLOCK)
    return out
