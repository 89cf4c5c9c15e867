"""A Lomb-Scargle periodogram. SciPy's costs observations × frequencies, so the peer is a non-uniform FFT."""

import functools

import numpy as np

from examples.lomb_scargle import observations, periodogram
from numkern import spectral

TITLE = "Lomb-Scargle periodogram, 200,000 observations at 30,000 frequencies"
PEER = "ducc0"
TOLERANCE = 1e-8


def inputs():
    t, y = observations(200_000)
    return t - t[0], y, 2e-4, 30_000  # the peer would lose digits on Julian dates


def ours(t, y, step, count):
    return periodogram(t, y, step, count, functools.partial(spectral.analyze, threads=1))


def _analyze_by_ducc(t, values, offset, step, count, first):
    """Twice the lines, centred on zero frequency, cost less than a phase factor for each instant."""
    from ducc0.nufft import nu2u

    sums, phases = np.empty(2 * (first + count), complex), 2 * np.pi * step * t[:, None]
    nu2u(points=values + 0j, coord=phases, forward=True, epsilon=1e-13, nthreads=1, out=sums)
    return sums[-count:]


def peer(t, y, step, count):
    return periodogram(t, y, step, count, _analyze_by_ducc)
