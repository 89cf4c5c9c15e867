"""Render a band-limited sawtooth chord to a WAV file.

python examples/chord.py [chord.wav]
"""

import argparse
import wave

import numpy as np

from numkern import spectral

RATE, SECONDS = 48_000, 3
A_MAJOR = 220.0, 277.18, 329.63, 440.0


def sawtooth(frequency: float) -> spectral.Run:
    """Every harmonic below half the rate, and none above it to alias."""
    k = np.arange(1, np.ceil(RATE / 2 / frequency))
    return spectral.Run(0.0, frequency, -0.5j / k, first=1, mirror="conjugate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", default="chord.wav")
    path, runs, n = parser.parse_args().path, [sawtooth(f) for f in A_MAJOR], np.arange(RATE * SECONDS)
    samples = spectral.render(runs, RATE, len(n)) * np.minimum(n / 480, 1 - n / len(n))
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, RATE, len(n), "NONE", ""))
        file.writeframes(np.rint(samples * 30_000 / np.abs(samples).max()).astype(np.int16).tobytes())
    lines, error = sum(map(spectral.steps, runs)), sum(map(spectral.bound, runs))
    print(f"{path}: {lines} lines, within {error:.0e} before rounding to 16 bits")


if __name__ == "__main__":
    main()
