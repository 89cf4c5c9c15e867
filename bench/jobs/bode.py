"""A Bode plot of a flexible structure, from its resonances far into the stop band.

SLICOT and modal sums are faster than the peer, but wrong in the stop band.
"""

import numpy as np

from numkern import hessenberg

TITLE = "Bode plot of a chain of 20 masses, at 2,000 frequencies"
PEER = "NumPy's stacked solve"
TOLERANCE = 1e-7


def inputs():
    one, states = np.eye(20), np.eye(40)
    springs = np.eye(20, k=1) + np.eye(20, k=-1) - 2 * one
    a = np.block([[0 * one, one], [springs, 0.01 * springs - 0.01 * one]])
    return a, states[:, 20:21], states[19:20], np.logspace(-2, 1, 2000)


def _curves(response):
    return 20 * np.log10(np.abs(response[:, 0, 0])), np.unwrap(np.angle(response[:, 0, 0]))


def ours(a, b, c, omega):
    return _curves(hessenberg.frequency_response(a, b, c, 0, 1j * omega))


def peer(a, b, c, omega):
    matrices = np.empty((len(omega), *a.shape), complex)
    matrices[:] = -a
    np.einsum("sii->si", matrices).imag = omega[:, None]
    return _curves(c @ np.linalg.solve(matrices, b[None]))
