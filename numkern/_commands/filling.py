"""Filling the cache: a call of each kernel that does not depend on a shape, and of the common shapes."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from numkern import hessenberg, leastsq, linalg, ortho, schur, smallblas, spectral
from numkern._compile import cache
from numkern._runtime.pseudorandom import scattered

Calls = Iterator[Callable[[], Any]]

#: One small matrix, a short stack, a large matrix, and long stacks of the orders that are met most.
_SHAPES = (5, 5), (9, 5, 5), (130, 130), (300, 2, 2), (300, 3, 3), (300, 4, 4), (1000, 6, 6)
_BAR = 40


def _matrices() -> Calls:
    for shape in _SHAPES:
        a, vector = scattered(1, *shape), scattered(2, shape[-1])
        definite = a + a.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])
        for unary in (
            linalg.inv,
            linalg.det,
            linalg.qr,
            linalg.eigh,
            linalg.svd,
            linalg.cholesky,
            smallblas.cholesky,
        ):
            yield partial(unary, definite)
        for family, right in itertools.product((linalg, smallblas), (vector, a)):
            yield partial(family.matmul, a, right)
            yield partial(family.solve_spd, definite, right)
        yield from (partial(linalg.solve, a, right) for right in (vector, a))
        yield partial(linalg.lstsq, a, vector)


def _spectra() -> Calls:
    t = scattered(3, 99)
    for run in spectral.Run(1, 2, t), spectral.Run(0, 2, scattered(4, 600), mirror="conjugate"):
        yield partial(spectral.each, run, t)
        yield partial(spectral.at, run, 0.5)
        yield partial(spectral.bound, run)
        yield partial(spectral.render, run, 8000, 99)
        yield partial(lambda run: spectral.each(spectral.tabulate(run), t), run)
    yield from (partial(spectral.analyze, t, t, 0, 1, count) for count in (9, 999))
    yield partial(spectral.horner, t, t)
    yield partial(spectral.cis, t)


def _fits() -> Calls:
    for columns in 5, 130:
        x, y = scattered(5, 999, columns), scattered(6, 999)
        for design in x, np.c_[x, x[:, 0]]:
            yield partial(leastsq.lstsq, design, y, True)
        yield partial(leastsq.lstsq, x.T, x[0], True, 1.0)
        yield partial(leastsq.regress, x, y, cov="HC1")
        yield partial(leastsq.accumulate, np.eye(columns), np.zeros(columns), x, y)
    x, q = scattered(5, 999, 3), np.eye(999, 2, dtype=np.float32)
    yield partial(leastsq.by_group, x, y, np.arange(999) % 9)
    yield partial(leastsq.rolling, x, y, 20)
    yield partial(ortho.orthonormalize, x, y, [0, 1], q)
    yield partial(ortho.orthonormalize_col, y.copy(), q)
    yield partial(ortho.dot_widen, y, y)
    if importlib.util.find_spec("sklearn"):
        from numkern.estimators import MARS

        yield partial(MARS(max_degree=2).fit, x, abs(x[:, 0]) * x[:, 1])


def _systems() -> Calls:
    for n in 9, 130:
        a, b = scattered(7, n, n), scattered(8, n)
        yield partial(hessenberg.frequency_response, a, b, b, 0, 1j * b)
        yield partial(hessenberg.solve_shifted, a, b, b)
        yield partial(linalg.eig, a)
        for matrix in a, a + a.T:
            yield partial(lambda x: hessenberg.eigenvectors(x, hessenberg.eigenvalues(x)), matrix)
    chain, ends = np.eye(40, k=1) + np.eye(40, k=-1) - 3 * np.eye(40), np.eye(40)[[0, -1]]
    mixing = np.linalg.qr(scattered(12, 40, 40))[0]
    for a, b, c in (chain, *ends), (mixing.T @ chain @ mixing, *(ends @ mixing)):  # into the stop band
        yield partial(hessenberg.frequency_response, a, b, c, 0, [0.1j, 1j, 100j], errors="nan")
    rows = np.arange(900)
    blocks = scattered(9, 900, 2, 3), scattered(10, 900, 2, 9), scattered(11, 900, 2)
    for cameras in rows % 7, (rows // 3 + rows % 3) // 3:
        yield partial(lambda index: schur.SchurEliminator(rows // 3, index).solve(*blocks, 1.0, 1.0), cameras)


def fill_cache() -> int:
    """Returns the exit status."""
    calls = [*_matrices(), *_spectra(), *_fits(), *_systems()]
    print(f"Compiling into {cache.FOLDER}")
    for done, call in enumerate(calls, 1):
        call()
        print(f"\r[{'#' * (_BAR * done // len(calls)):{_BAR}}] {done}/{len(calls)}", end="", flush=True)
    kernels = len(list(cache.FOLDER.glob("*")))
    print(f"\n{kernels} kernels are cached." if kernels else "\nNothing could be written there.")
    return int(not kernels)
