import numba
import numpy as np
import scipy.linalg

from bench.table import add
from numkern import leastsq


@numba.njit
def _rank_one(gram, cross, design, target):
    for row in range(len(design)):
        for i in range(len(gram)):
            d = design[row, i]
            for j in range(len(gram)):
                gram[i, j] += d * design[row, j]
            for j in range(target.shape[1]):
                cross[i, j] += d * target[row, j]


def _accumulate(rng, n, m):
    arguments = np.zeros((m, m)), np.zeros((m, 1)), rng.normal(size=(n, m)), rng.normal(size=(n, 1))
    return lambda: leastsq.accumulate(*arguments, threads=1), lambda: _rank_one(*arguments)


def _data(rng, n, m, p, form="C order"):
    x, y = rng.normal(size=(n, m)), rng.normal(size=(n, p))
    return [
        np.array(v, "f4" if form == "float32" else "f8", order="F" if form == "F order" else "C")
        for v in (x, y)
    ]


def _lstsq(rng, size, form):
    x, y = _data(rng, *size, form)

    def normal():
        a, b = x.astype(float, copy=False), y.astype(float, copy=False)
        return scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(a.T @ a, check_finite=False), a.T @ b, check_finite=False
        )

    return lambda: leastsq.lstsq(x, y, threads=1), normal, lambda: np.linalg.lstsq(x, y, rcond=None)


def _against_svd(rng, size):
    return _lstsq(rng, size, "C order")[::2]


def _streamed(chunks, *settings):
    total = leastsq.NormalEquations(*settings)
    for chunk in chunks:
        total.accumulate(*chunk, threads=1)
    return total.solve(threads=1)


def _exact(rng, size):
    x, y = _data(rng, *size)
    return lambda: _streamed([(x, y)], *size[1:], "double-double"), lambda: np.linalg.lstsq(x, y, rcond=None)


def _chunked(rng, size):
    x, y = _data(rng, *size)
    chunks = [(x[i : i + 100], y[i : i + 100]) for i in range(0, len(x), 100)]
    return lambda: _streamed(chunks, *size[1:]), lambda: _streamed([(x, y)], *size[1:])


def _gated(rng, size):
    x, y, gate = *_data(rng, *size), 1.0 * (rng.random(size[0]) < 0.05)
    return lambda: _streamed([(x, y, gate)], *size[1:]), lambda: _streamed([(x, y)], *size[1:])


def _threads(rng, size):
    x, y = _data(rng, *size)
    return lambda: leastsq.lstsq(x, y, threads=2), lambda: leastsq.lstsq(x, y, threads=1)


for n, m in (20_000, 8), (5000, 37), (2000, 256), (500, 1000):
    add(
        "leastsq",
        f"accumulate, M = {m}",
        _accumulate,
        n,
        m,
        targets={"plain loop": 5},
        flops=n * m * (m + 2),
        fused=False,
    )
SIZES = [(10**6, 8, 1), (10**6, 32, 4), (10**5, 256, 16), (20_000, 1000, 1)]
for size in [*SIZES, (500_001, 13, 3), (150_001, 77, 2)]:
    n, m, p = size
    for form in ["C order", "F order", "float32"][: 3 if size in SIZES else 1]:
        targets = {"normal equations": 2.5 if m <= 32 else 1.6 if m <= 256 else 1}
        targets |= {"np.linalg.lstsq": 15 if m <= 256 else None} if form == "C order" else {}
        traffic = n * (m + p) * (4 if form == "float32" else 8)
        add(
            "leastsq",
            f"lstsq {size}, {form}",
            _lstsq,
            size,
            form,
            targets=targets,
            flops=n * m * (m + 2 * p),
            traffic=traffic,
        )
for size in (300, 12, 1), (100, 5000, 1):
    add("leastsq", f"lstsq {size}", _against_svd, size, targets={"np.linalg.lstsq": 1})
for size in SIZES:
    add(
        "leastsq",
        f"double-double {size}",
        _exact,
        size,
        targets={"np.linalg.lstsq": 1},
    )
add("leastsq", f"chunks of 100 rows {SIZES[1]}", _chunked, SIZES[1], targets={"one call": 0.5})
for size in SIZES[:3]:
    add("leastsq", f"95% of gates zero {size}", _gated, size, targets={"no gate": 5})
for size in SIZES[1:]:
    add("leastsq", f"two threads {size}", _threads, size, targets={"one thread": 1.7})
