"""Find the period of a variable star in unevenly spaced observations, by a Lomb-Scargle periodogram.

python examples/lomb_scargle.py [periodogram.png]
"""

import argparse
from collections.abc import Callable

import numpy as np

from numkern import spectral

PERIOD = 0.61803  # days


def observations(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Julian dates on random nights of three years, and the star's brightness on them."""
    rng = np.random.default_rng(0)
    t = np.sort(2_460_000 + rng.integers(0, 1096, count) + rng.uniform(0, 0.35, count))
    return t, 12 + 0.4 * np.sin(2 * np.pi * t / PERIOD) + rng.normal(0, 0.5, count)


def periodogram(
    t: np.ndarray,
    y: np.ndarray,
    step: float,
    count: int,
    analyze: Callable[..., np.ndarray] = spectral.analyze,
) -> np.ndarray:
    """The power at 1 to `count` times `step`, from two sums at each frequency (Press and Rybicki)."""
    signal = analyze(t, y - y.mean(), 0.0, step, count, first=1)
    sampling = analyze(t, np.ones(len(t)), 0.0, 2 * step, count, first=1)
    n = len(t)
    return (n * abs(signal) ** 2 - (signal**2 * sampling.conj()).real) / (n**2 - abs(sampling) ** 2)


def main() -> None:
    from matplotlib.figure import Figure
    from scipy.signal import lombscargle

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", default="periodogram.png")
    path, (t, y), step, count = parser.parse_args().path, observations(400), 2e-4, 20_000
    frequencies, power = step * np.arange(1, count + 1), periodogram(t, y, step, count)
    # SciPy rounds each phase, so it is given dates that start near zero.
    expected = lombscargle(t - t[0], y - y.mean(), 2 * np.pi * frequencies)
    print(f"period {1 / frequencies[power.argmax()]:.4f} days")
    print(f"largest difference from SciPy {abs(power - expected).max() / power.max():.0e}")

    figure = Figure((8, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(frequencies, power, linewidth=0.7, label="numkern")
    axes.plot(frequencies, -expected, linewidth=0.7, label="scipy.signal.lombscargle, negated")
    axes.set(xlabel="cycles per day", ylabel="power", title="The star, and its aliases a day apart")
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    main()
