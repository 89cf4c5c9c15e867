import numpy as np

from bench.table import add, lazy, optional
from numkern import spectral

POINTS = 20_001


def _each(rng, lines):
    amps, t = rng.normal(size=(lines, 2)).view(complex)[:, 0], rng.random(POINTS)
    run, out = spectral.Run(31.5, 7.25, amps), np.empty(POINTS, complex)

    def ladder():
        each = optional("baselines").each
        return lambda: each(run.offset, run.step, amps, 0, None, t, out)

    def nufft():
        # The finest precision that it accepts for this size.
        plan = optional("finufft").Plan(2, (lines,), eps=lines * 2.0**-52, isign=1, nthreads=1)

        def call():  # with the centre frequency left out, which favours it
            plan.setpts(2 * np.pi * run.step * t)
            plan.execute(amps, out)

        return call

    return lambda: spectral.each(run, t, out, threads=1), lazy(ladder), lazy(nufft)


def _horner(rng, degree):
    amps = rng.normal(size=degree + 1) + 1j
    z = spectral.cis(rng.random(100_003))
    out = np.empty(100_003, complex)
    return lambda: spectral.horner(amps, z, out, threads=1), lambda: np.polyval(amps[::-1], z)


def _cis(rng):
    turns, out = rng.random(POINTS), np.empty(POINTS, complex)
    return lambda: spectral.cis(turns, out, threads=1), lambda: np.exp(2j * np.pi * turns, out=out)


def _render(rng):
    runs = [spectral.Run(f, f, np.full(30, 0.5), mirror="conjugate") for f in (220, 277.2, 329.6)]
    k = np.arange(48_000)
    return (
        lambda: spectral.render(runs, 48_000, len(k), threads=1),
        lambda: sum(
            (z * np.polyval(run.amps, z)).real
            for run in runs
            for z in [np.exp(2j * np.pi * run.step / 48_000 * k)]
        ),
    )


for lines, target in {2: 7, 16: 7, 64: 7, 256: 4, 1024: 2.5, 4096: 2.5}.items():
    peers = {"Rust AVX2 ladder": target} | ({"FINUFFT": 1 if lines == 256 else None} if lines >= 256 else {})
    add(
        "spectral", f"each, {lines} lines", _each, lines, targets=peers, flops=8 * lines * POINTS, fused=False
    )
for degree in 8, 45, 256:
    add(
        "spectral",
        f"horner, degree {degree}",
        _horner,
        degree,
        targets={"np.polyval": 8},
        flops=8 * degree * 100_003,
        fused=False,
    )
add("spectral", "cis", _cis, targets={"np.exp": None})
add(
    "spectral",
    "render, 3 runs of 30 lines",
    _render,
    targets={"np.polyval": None},
    flops=8 * 90 * 48_000,
    fused=False,
)
