import numpy as np

from bench.table import add, lazy, optional
from numkern import spectral

POINTS, INSTANTS = 20_001, 48_000


def _each(rng, lines):
    amps, t = rng.normal(size=(lines, 2)).view(complex)[:, 0], rng.random(POINTS)
    run, out = spectral.Run(31.5, 7.25, amps), np.empty(POINTS, complex)

    phases = 2 * np.pi * (run.step * t % 1)
    return lambda: spectral.each(run, t, out, threads=1), _ducc(
        "u2nu", phases, grid=amps, forward=False, out=out
    )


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


def _scattered(rng, length):
    """Complex numbers, instants, and their phases in radians for a step of 7.25."""
    t = rng.random(INSTANTS)
    return rng.normal(size=(length, 2)).view(complex)[:, 0], t, 2 * np.pi * (7.25 * t % 1)


def _ducc(name, x, **arguments):
    """The peers get their phases ready made and the centre frequency left out, which favours them."""

    def prepare():
        transform = getattr(optional("ducc0").nufft, name)
        return lambda: transform(coord=x[:, None], epsilon=1e-13, nthreads=1, **arguments)

    return lazy(prepare)


def _finufft(name, lines, *arguments, **options):
    def prepare():
        transform = getattr(optional("finufft"), name)
        finest = max(1e-13, lines * 2.0**-52)  # it refuses 1e-13 on long runs
        return lambda: transform(*arguments, eps=finest, nthreads=1, **options)

    return lazy(prepare)


def _table(rng, lines):
    (amps, t, x), out = _scattered(rng, lines), np.empty(INSTANTS, complex)
    run = spectral.Run(31.5, 7.25, amps)
    return (
        lambda: spectral.each(spectral.tabulate(run, threads=1), t, out, threads=1),
        _ducc("u2nu", x, grid=amps, forward=False, out=out),
        _finufft("nufft1d2", lines, x, amps, out=out, isign=1),
    )


def _analyze(rng, lines):
    (values, t, x), out = _scattered(rng, INSTANTS), np.empty(lines, complex)
    return (
        lambda: spectral.analyze(t, values, 31.5, 7.25, lines, threads=1),
        _ducc("nu2u", x, points=values, forward=True, out=out),
        _finufft("nufft1d1", lines, x, values, out=out, isign=-1),
    )


def _render_table(rng):
    amps, out = 0.5j / np.arange(1, 4001), np.empty(INSTANTS)
    run, x = (
        spectral.Run(0.0, 5.5, amps, 1, "conjugate"),
        2 * np.pi * (5.5 * np.arange(INSTANTS) / 48_000 % 1),
    )
    return (
        lambda: spectral.render(spectral.tabulate(run, threads=1), 48_000, INSTANTS, out=out, threads=1),
        _ducc("u2nu", x, grid=amps, forward=False, out=np.empty(INSTANTS, complex)),
    )


for lines in 256, 1024, 4097, 8192, 65_536, 524_289, 1_000_000:
    target = 2 if lines <= 8192 else 1
    add(
        "spectral",
        f"tabulate and each, {lines} lines",
        _table,
        lines,
        targets={"ducc0": target, "FINUFFT": target},
    )
for lines in 256, 1024, 4097, 8192:
    add("spectral", f"analyze, {lines} lines", _analyze, lines, targets={"ducc0": 1.5, "FINUFFT": 1.5})
add("spectral", "tabulate and render, 4000 real lines", _render_table, targets={"ducc0": 3})
for lines in 2, 16, 64, 256, 1024, 4096:
    add(
        "spectral",
        f"each, {lines} lines",
        _each,
        lines,
        targets={"ducc0": None},
        flops=8 * lines * POINTS,
        fused=False,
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
