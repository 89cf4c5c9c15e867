import numpy as np

from numkern import spectral
from numkern._runtime.pseudorandom import scattered
from tests.case import Case, paired


def made_run(amps, mirror, t):
    return spectral.each(spectral.Run(-3.7, 0.61, amps, -5, mirror), t)


def tabulated(amps, mirror, t, *, threads=None):
    table = spectral.tabulate(spectral.Run(-3.7, 0.61, amps, -5, mirror), threads=threads)
    return spectral.each(table, t), spectral.bound(table)


held = spectral.Run(440.1, 0.37, paired(1, 37), -11, paired(2, 5))
real = spectral.Run(0.0, 55.0, paired(3, 9), 1, "conjugate")
steep = (scattered(11, 1100, 2) / np.arange(1, 1101)[:, None] ** 2).view(complex)[:, 0]
harmonic = spectral.Run(0.0, 55.0, paired(12, 200), 1, "conjugate")


def rendered(out, *, threads=None):
    return spectral.render([real, spectral.tabulate(harmonic)], 44100.0, 1111, 10**12, out, threads=threads)


loose = {"compiles": True, "refuses_nan": False}

CASES = {
    "spectral.Run": Case(
        made_run, (paired(4, 6), paired(5, 8), scattered(6, 9)), free_axes={(0, 0), (1, 0), (2, 0)}
    ),
    "spectral.at": Case(spectral.at, (held, 1e9 / 7), compiles=True),
    "spectral.each": Case(
        spectral.each, (held, 1e6 * scattered(7, 3, 67), np.zeros((3, 67), complex)), (2,), True
    ),
    "spectral.bound": Case(spectral.bound, (held,), compiles=True),
    "spectral.reach": Case(spectral.reach, (real,), compiles=True),
    "spectral.steps": Case(spectral.steps, (held,), compiles=True),
    "spectral.horner": Case(
        spectral.horner,
        (paired(8, 23), paired(9, 131), np.zeros(131, complex)),
        (2,),
        **loose,
        free_axes={(0, 0)},
    ),
    "spectral.cis": Case(spectral.cis, (9 * scattered(10, 131), np.zeros(131, complex)), (1,), **loose),
    "spectral.render": Case(spectral.render, ([held, real], 44100.0, 1111, 10**12)),
    "spectral.render table": Case(rendered, (np.zeros(1111),), (0,)),
    "spectral.tabulate": Case(
        tabulated,
        (steep, paired(13, 70) / 2**20, 1e6 * scattered(14, 77)),
        covers=("spectral.Table",),
        free_axes={(0, 0), (1, 0), (2, 0)},
    ),
    "spectral.analyze": Case(
        spectral.analyze, (1e6 * scattered(15, 77), paired(16, 5, 77), 3.3, 0.37, 150, -9), free_axes={(1, 0)}
    ),
    "spectral.analyze short": Case(spectral.analyze, (1e6 * scattered(15, 77), paired(16, 77), 3.3, 0.37, 9)),
}

WITHOUT_RESULT = {"spectral.widths"}
