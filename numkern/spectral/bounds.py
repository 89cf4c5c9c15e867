"""How large a run can get, and how far its computed sum can be from the exact one."""

from typing import Any

import numpy as np

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._runtime.errors import InputError
from numkern._simd.lanes import Lanes, select, sqrt
from numkern._simd.memory import load, store_whole
from numkern._simd.numbers import Complex
from numkern._simd.views import Complexes, scratch
from numkern.spectral.ladder import BLOCK, PASS, counted
from numkern.spectral.run import CONJUGATE, Run, mirror_of
from numkern.spectral.table import Table, is_table

UNIT = 2.0**-53
SMALLEST = 2.0**-1074
# Relative errors in units of UNIT. A complex product costs √5 (Brent, Percival and Zimmermann), a sum 1.
_FIRST_ROTOR, _PER_FIRST, _STEP_ROTOR, _LADDER_STEP = 32.0, 12.0, 24.0, 3.2360679774998


@kernel(inline=True)
def _magnitudes(amps: Complex) -> Lanes:
    re, im = abs(amps.real), abs(amps.imag)
    huge, tiny = re + im > 2.0**400, re + im < 2.0**-400
    scale = select(huge, 2.0**-600, select(tiny, 2.0**600, 1.0))
    re, im = re * scale, im * scale
    return sqrt(re * re + im * im) * select(huge, 2.0**600, select(tiny, 2.0**-600, 1.0))


@kernel(inner=True)
def _ladder_totals(amps: Complexes, first: int) -> tuple[float, float]:
    """The sum of the magnitudes, and the sum of each times its line's relative error."""
    size = error = 0.0
    terms = scratch(2, BLOCK, np.float64)
    for block in range(0, len(amps), BLOCK):
        some = amps[block : block + BLOCK]
        for i in range(0, len(some), PASS.width):
            j, magnitudes = counted(PASS, block + i), _magnitudes(load(some[i:], PASS))
            x = (_FIRST_ROTOR + _PER_FIRST * abs(first) + _STEP_ROTOR * j + _LADDER_STEP * (j + 1.0)) * UNIT
            store_whole(terms[0, i:], magnitudes)
            store_whole(terms[1, i:], magnitudes * (x + x * x))  # at least expm1(x), for x below 1
        for i in range(len(some)):
            size, error = size + terms[0, i], error + terms[1, i]
    return size, error


@kernel
def limits(amps: Complexes, first: int, mirror: int, held: Complexes, raising: bool) -> tuple[float, float]:
    """A run's reach and bound, both rounded up. If they overflow, it raises or both are NaN."""
    up, up_error = _ladder_totals(amps, first)
    down, down_error = (up, up_error) if mirror == CONJUGATE else _ladder_totals(held, first)
    size, lines = up + down, len(amps) + len(amps if mirror == CONJUGATE else held)
    # A product that underflows is off by an absolute amount, here and in the ladder.
    underflow = lines * SMALLEST if size > 0.0 else 0.0
    reach = size * (1.0 + 2.0 * (lines + 1) * UNIT) + underflow
    bound = ((1.0 + UNIT) * (up_error + down_error) + UNIT * size) * (
        1.0 + 4.0 * (lines + 2) * UNIT
    ) + 8.0 * underflow
    if reach + 2.0 * bound < np.inf:
        return reach, bound
    if raising:
        raise InputError("the run's reach overflows: the magnitudes of its amplitudes add up to {}", size)
    return np.nan, np.nan


def _computed_limits(run: Any, raising: bool) -> Any:
    mirror, held = mirror_of(run)
    return limits(run.amps, run.first, mirror, held, raising)


def run_limits(run: Run | Table, raising: bool) -> tuple[float, float]:
    return run.limits if isinstance(run, Table) else _computed_limits(run, raising)


by_type(
    lambda run, raising: (lambda run, raising: run.limits) if is_table(run) else _computed_limits, run_limits
)


@jittable(lambda run: run_limits(run, False)[0])
def reach(run: Run | Table) -> float:
    """An upper limit on the exact sum's magnitude: that of the amplitudes, added and rounded up.

    Examples
    --------
    >>> round(reach(Run(0.0, 1.0, [3 + 4j, 1], mirror="conjugate")), 9)
    12.0
    """
    return run_limits(run, True)[0]


@jittable(lambda run: run_limits(run, False)[1])
def bound(run: Run | Table) -> float:
    """An upper limit on the error of `at`, `each` and `render`, at every instant they accept.

    Examples
    --------
    >>> print(f"{bound(Run(440.0, 0.0, [1.0])):.1e}")
    4.0e-15
    """
    return run_limits(run, True)[1]
