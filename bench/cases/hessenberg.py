import numpy as np
import scipy.linalg

from bench.table import add, lazy, optional
from numkern import hessenberg, linalg
from tests.lapack import dhsein


def _spectrum(rng, n, count, paired):
    """A dense Hessenberg matrix with known, well-conditioned eigenvalues."""
    schur = np.diag(rng.normal(size=n)) + np.triu(rng.normal(size=(n, n)), 1) / n**1.5
    values, rows = schur.diagonal()[:count].copy(), 2 * np.arange(count)
    if paired:
        values = schur[rows, rows] + 1j * rng.uniform(0.1, 1, count)
        schur[rows + 1, rows + 1] = values.real
        schur[rows, rows + 1] = values.imag
        schur[rows + 1, rows] = -values.imag
    q = np.linalg.qr(rng.normal(size=(n, n)))[0]
    return np.ascontiguousarray(scipy.linalg.hessenberg(q @ schur @ q.T)), values


def _vectors(rng, *problem):
    h, values = _spectrum(rng, *problem)
    return lambda: hessenberg.eigenvectors(h, values, threads=1), dhsein(h, values)


def _threads(rng, n):
    h, values = _spectrum(rng, n, 100, True)
    return [lambda threads=threads: hessenberg.eigenvectors(h, values, threads=threads) for threads in (2, 1)]


def _solve_threads(rng, n):
    h, shifts = _spectrum(rng, n, 400, True)
    return [
        lambda threads=threads: hessenberg.solve_shifted(h, shifts, h[0], threads=threads)
        for threads in (2, 1)
    ]


def _response(rng, n):
    a = rng.normal(size=(n, n))
    b = rng.normal(size=(n, 1))
    c = rng.normal(size=(1, n))
    s = 1j * np.logspace(-2, 2, 1000)

    def slicot():
        tb05ad = optional("slycot").tb05ad

        def call():
            reduced = tb05ad(n, 1, 1, s[0], a, b, c, job="NG")[:3]
            return [tb05ad(n, 1, 1, point, *reduced, job="NH")[0] for point in s[1:]]

        return call

    def partial_fractions():
        poles, vectors = np.linalg.eig(a)
        return 1 / (s[:, None] - poles) @ ((c @ vectors)[0] * np.linalg.solve(vectors, b)[:, 0])

    return lambda: hessenberg.frequency_response(a, b, c, 0, s, threads=1), lazy(slicot), partial_fractions


def _stop_band(rng, masses, dense):
    """Every point needs a second try."""
    one, n, s = np.eye(masses), 2 * masses, 1j * np.logspace(1, 3, 20)
    springs = np.eye(masses, k=1) + np.eye(masses, k=-1) - 2 * one
    q, identity = np.linalg.qr(rng.normal(size=(n, n)))[0] if dense else np.eye(n), np.eye(n)
    a, b, c = q @ np.block([[0 * one, one], [springs, -0.01 * one]]) @ q.T, q[:, masses], q[:, masses - 1]
    return (
        lambda: hessenberg.frequency_response(a, b, c, 0, s, threads=1),
        lambda: [c @ np.linalg.solve(point * identity - a, b) for point in s],
    )


def _like_numpy(rng, name, shape):
    a, ours, theirs = rng.normal(size=shape), getattr(linalg, name), getattr(np.linalg, name)
    return lambda: ours(a, threads=1), lambda: theirs(a)


def _ten_vectors(rng, n):
    a = rng.normal(size=(n, n))

    def ours():
        reduction = hessenberg.reduce(a, threads=1)
        values = np.sort(hessenberg.eigenvalues(reduction, threads=1))
        return hessenberg.eigenvectors(reduction, values[-10:], threads=1)

    return ours, lambda: np.linalg.eig(a)


def _reduce(rng, n):
    a = rng.normal(size=(n, n))
    return lambda: hessenberg.reduce(a, threads=1), lambda: scipy.linalg.hessenberg(
        a, calc_q=True, check_finite=False
    )


for n, count, paired, target in [
    (500, 100, False, 5), (2000, 100, False, 25), (4000, 100, False, 60),
    (500, 100, True, 8), (2000, 100, True, 40), (2000, 1, False, 1.5), (777, 37, True, None),
]:  # fmt: skip
    name = f"{count} {'complex' if paired else 'real'} eigenvector{'s' * (count > 1)}, n = {n}"
    add(
        "hessenberg",
        name,
        _vectors,
        n,
        count,
        paired,
        targets={"dhsein": target},
        flops=2 * n * n * count * (1 + paired),
    )
for n in 50, 200, 1000:
    targets = {"slycot tb05ad": 10, "eig, partial fractions": 1.5}
    add(
        "hessenberg",
        f"1,000 frequencies, n = {n}",
        _response,
        n,
        targets=targets,
        flops=4000 * n * n + 14 * n**3 / 3,
    )
for masses, dense in (8, False), (100, False), (100, True):
    name = f"20 frequencies in the stop band, {'dense' if dense else 'banded'}, n = {2 * masses}"
    add("hessenberg", name, _stop_band, masses, dense, targets={"a loop of np.linalg.solve": 1})
for name in "eigvals", "eig":
    for n in 50, 200, 500, 1000:
        add("hessenberg", f"{name}, n = {n}", _like_numpy, name, (n, n), targets={"NumPy": 1.5})
    for n in 3, 10:
        add("hessenberg", f"{name}, 1,000 of {n}x{n}", _like_numpy, name, (1000, n, n), targets={"NumPy": 1})
for n in 50, 200, 500, 1000:
    add("hessenberg", f"eigenvalues and ten vectors, n = {n}", _ten_vectors, n, targets={"np.linalg.eig": 2})
for n in 200, 601, 2000:
    add(
        "hessenberg",
        f"reduce, n = {n}",
        _reduce,
        n,
        targets={"scipy.linalg.hessenberg": 1},
        flops=14 * n**3 / 3,
    )
add("hessenberg", "two threads, 100 eigenvectors, n = 2000", _threads, 2000, targets={"one thread": 1.7})
add("hessenberg", "two threads, 400 shifts, n = 2000", _solve_threads, 2000, targets={"one thread": 1.7})
