"""Run every family on a fixed problem: check its bits, and time it beside NumPy."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern import __version__, hessenberg, leastsq, linalg, ortho, smallblas, spectral, vectorize
from numkern._compile import target
from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered

Calls = tuple[Callable[[], Any], Callable[[], Any]]


def _lines() -> Calls:
    amps, t = scattered(1, 64, 2).view(complex)[:, 0], 3600 * scattered(2, 4099)
    run = spectral.Run(27.5, 110.25, amps)
    return (
        lambda: spectral.each(run, t, threads=1),
        lambda: np.exp(2j * np.pi * 27.5 * t) * np.polyval(amps[::-1], np.exp(2j * np.pi * 110.25 * t)),
    )


def _products() -> Calls:
    a, b, out = scattered(3, 3001, 3, 3), scattered(4, 3001, 3, 3), np.empty((3001, 3, 3))
    return lambda: smallblas.matmul(a, b, out, threads=1), lambda: np.matmul(a, b, out=out)


def _principal_axes() -> Calls:
    a = scattered(12, 3001, 3, 3)
    return lambda: linalg.eigh(a, threads=1), lambda: np.linalg.eigh(a)


def _formula() -> Calls:
    def density(a: Any, x: Any) -> Any:
        covariance = a @ a.swapaxes(-1, -2) + np.eye(3)
        distance = (x * np.linalg.solve(covariance, x[..., None])[..., 0]).sum(axis=-1)
        return np.exp(-distance / 2) / np.sqrt(np.linalg.det(covariance))

    fused, arrays = vectorize("(n,n),(n)->()")(density), (scattered(13, 3001, 3, 3), scattered(14, 3001, 3))
    return lambda: fused(*arrays, threads=1), lambda: density(*arrays)


def _fit() -> Calls:
    x, y = scattered(5, 50_003, 31), scattered(6, 50_003)
    return lambda: leastsq.lstsq(x, y, threads=1), lambda: np.linalg.lstsq(x, y, rcond=None)


def _gram_schmidt() -> Calls:
    basis, x = scattered(7, 24, 8192).astype(np.float32).T, scattered(8, 8192).astype(np.float32)
    # Walsh functions: orthonormal exactly.
    bits = (np.arange(8192)[:, None, None] & np.arange(32)[:, None]) >> np.arange(5) & 1
    q = ((1 - 2 * (bits.sum(axis=2) % 2)) / np.sqrt(8192)).astype(np.float32)

    def with_numpy() -> Any:
        v, wide = (basis * x[:, None]).astype(float), q.astype(float)
        v -= wide @ (wide.T @ v)
        return (v / np.linalg.norm(v, axis=0)).astype(np.float32)

    return lambda: ortho.orthonormalize(basis, x, np.arange(24), q, threads=1), with_numpy


def _shifted() -> Calls:
    h, shifts, b = np.triu(scattered(9, 101, 101), -1), 12 + scattered(10, 67), scattered(11, 101, 1)
    return (
        lambda: hessenberg.solve_shifted(h, shifts, b, threads=1),
        lambda: np.linalg.solve(h - shifts[:, None, None] * np.eye(101), b[None]),
    )


CHECKS = {
    "linalg.eigh": (_principal_axes, "2576d59ca7f337a972cb8da745a45a35aa44469fa4e03987b1bc8cc952507fef"),
    "vectorize": (_formula, "18c9185e8aaefcb16f7055b940af9c526315ec4d3c2ed8e7fad068a0b850443b"),
    "spectral.each": (_lines, "82bb1db815fbbcdb38a23c63f04c7bd3ae641ea26ac5a376a3dec2ea1a8e0eb4"),
    "smallblas.matmul": (_products, "563b010dff7460007e5e44f137ca4f4079e6f1fe00e3e7909f3b09b95aa2b785"),
    "leastsq.lstsq": (_fit, "4b254e8e52db598fc45c6d3e7615b395bd29b1fa7fd6242923dabc4b76883af8"),
    "ortho.orthonormalize": (
        _gram_schmidt,
        "16940a0e6352813c4ae457d91bdcbb183ce994593d27ab0d0d83f2e99fa5a997",
    ),
    "hessenberg.solve_shifted": (
        _shifted,
        "3c71f29080b6833470985a3aa6394d915585c334d0dff34ffe0919d5fed1dc82",
    ),
}


def _seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=15))


def check() -> int:
    """Returns the exit status."""
    vectors = f"{target.ISA} x{target.WIDTH}"
    print(f"numkern {__version__} on {target.CPU}: {target.ISA}, {target.WIDTH} doubles in a vector")
    print("The first run compiles each family. Both sides are timed on one thread.\n")
    mismatches = 0
    for number, (name, (problem, expected)) in enumerate(CHECKS.items(), 1):
        print(f"[{number}/{len(CHECKS)}] {name:25}", end="", flush=True)
        ours, theirs = problem()
        found, seconds = digest(ours()), _seconds(ours)
        verdict = f"matches {found[:12]}" if found == expected else f"MISMATCH: {found}, not {expected}"
        print(
            f"{vectors} {seconds * 1e6:8.0f} us {_seconds(theirs) / seconds:6.1f}x NumPy   SHA-256 {verdict}"
        )
        mismatches += found != expected
    return int(mismatches > 0)
