"""The constants of `numkern.spectral.window` from their definitions.

python -m tests.spectral.window    print them
"""

import mpmath as mp

BETA, TAPS = 37.5, 16


def transform(frequency):
    """The window's Fourier transform, at a frequency in turns per cell."""
    root = mp.sqrt(BETA**2 - (TAPS * mp.pi * frequency) ** 2)
    return TAPS * mp.sinh(root) / root


def window(cells):
    return mp.besseli(0, BETA * mp.sqrt(1 - (2 * cells / TAPS) ** 2)) / transform(0)


def interpolated(function, low, high, terms):
    """The polynomial through Chebyshev's nodes, from the constant up."""
    nodes = [low + (high - low) * (1 + mp.cospi((i + mp.mpf(0.5)) / terms)) / 2 for i in range(terms)]
    powers = mp.matrix([[x**p for p in range(terms)] for x in nodes])
    return [float(c) for c in mp.lu_solve(powers, [function(x) for x in nodes])]


def constants():
    with mp.workprec(160):
        taps = [interpolated(lambda x, k=k: window(k - 7.5 - x), -0.5, 0.5, 13) for k in range(TAPS // 2)]
        correction = interpolated(lambda square: transform(0) / transform(mp.sqrt(square)), 0, 1 / 16, 16)
    return [list(row) for row in zip(*taps)], correction


if __name__ == "__main__":
    taps, correction = constants()
    for rows in taps, [correction]:
        for row in rows:
            print("\n".join(" ".join(f"{x:23.16e}" for x in row[i : i + 4]) for i in range(0, len(row), 4)))
        print()
