"""How large a run can get, and how far its computed sum can be from the exact one."""

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.errors import InputError
from numkern._simd.lanes import sqrt
from numkern._simd.views import Complexes
from numkern.spectral.run import CONJUGATE, Run, mirror_of

_U = 2.0**-53
_SMALLEST = 2.0**-1074
# Relative errors in units of _U. A complex product costs √5 (Brent, Percival and Zimmermann), a sum 1.
_FIRST_ROTOR, _PER_FIRST, _STEP_ROTOR, _LADDER_STEP = 32.0, 12.0, 24.0, 3.2360679774998


@kernel(inner=True)
def _ladder_totals(amps: Complexes, first: int) -> tuple[float, float]:
    """The sum of the magnitudes, and the sum of each times its line's relative error."""
    size = error = 0.0
    for j in range(len(amps)):
        re, im = abs(amps.real[j]), abs(amps.imag[j])
        scale = 2.0**-600 if re + im > 2.0**400 else 2.0**600 if re + im < 2.0**-400 else 1.0
        re, im = re * scale, im * scale
        magnitude = sqrt(re * re + im * im) / scale
        x = (_FIRST_ROTOR + _PER_FIRST * abs(first) + _STEP_ROTOR * j + _LADDER_STEP * (j + 1)) * _U
        size += magnitude
        error += magnitude * (x + x * x)  # at least expm1(x), for x below 1
    return size, error


@kernel
def limits(amps: Complexes, first: int, mirror: int, held: Complexes, raising: bool) -> tuple[float, float]:
    """A run's reach and bound, both rounded up. If they overflow, it raises or both are NaN."""
    other = amps if mirror == CONJUGATE else held
    (up, up_error), (down, down_error) = _ladder_totals(amps, first), _ladder_totals(other, first)
    size, lines = up + down, len(amps) + len(other)
    # A product that underflows is off by an absolute amount, here and in the ladder.
    underflow = lines * _SMALLEST if size > 0.0 else 0.0
    reach = size * (1.0 + 2.0 * (lines + 1) * _U) + underflow
    bound = ((1.0 + _U) * (up_error + down_error) + _U * size) * (
        1.0 + 4.0 * (lines + 2) * _U
    ) + 8.0 * underflow
    if reach + 2.0 * bound < np.inf:
        return reach, bound
    if raising:
        raise InputError("the run's reach overflows: the magnitudes of its amplitudes add up to {}", size)
    return np.nan, np.nan


@jittable()
def run_limits(run: Run, raising: bool) -> tuple[float, float]:
    mirror, held = mirror_of(run)
    return limits(run.amps, run.first, mirror, held, raising)


@jittable(lambda run: run_limits(run, False)[0])
def reach(run: Run) -> float:
    """An upper limit on the exact sum's magnitude: that of the amplitudes, added and rounded up.

    Examples
    --------
    >>> round(reach(Run(0.0, 1.0, [3 + 4j, 1], mirror="conjugate")), 9)
    12.0
    """
    return run_limits(run, True)[0]


@jittable(lambda run: run_limits(run, False)[1])
def bound(run: Run) -> float:
    """An upper limit on the error of `at`, `each` and `render`, at every instant they accept.

    Examples
    --------
    >>> print(f"{bound(Run(440.0, 0.0, [1.0])):.1e}")
    4.0e-15
    """
    return run_limits(run, True)[1]
