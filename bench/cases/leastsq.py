import functools
import os

import numba
import numpy as np
import scipy.linalg
from sklearn.linear_model import Ridge

from bench.table import add, lazy, optional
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


def _stream(rng, size, summation):
    x, y = _data(rng, *size)
    return lambda: _streamed([(x, y)], *size[1:], summation), lambda: np.linalg.lstsq(x, y, rcond=None)


def _chunked(rng, size):
    x, y = _data(rng, *size)
    chunks = [(x[i : i + 100], y[i : i + 100]) for i in range(0, len(x), 100)]
    return lambda: _streamed(chunks, *size[1:]), lambda: _streamed([(x, y)], *size[1:])


def _gated(rng, size):
    x, y, gate = *_data(rng, *size), 1.0 * (rng.random(size[0]) < 0.05)
    settings = *size[1:], "pairwise"
    return lambda: _streamed([(x, y, gate)], *settings), lambda: _streamed([(x, y)], *settings)


def _threads(rng, size):
    x, y = _data(rng, *size)
    return lambda: leastsq.lstsq(x, y, threads=2), lambda: leastsq.lstsq(x, y, threads=1)


def _regress(rng, n, m, cov):
    x, y = _data(rng, n, m, 1)

    def peer():
        model, full = optional("statsmodels.api").OLS, np.c_[np.ones(n), x]
        return lambda: model(y, full, hasconst=True).fit(cov_type=cov.replace("classical", "nonrobust")).bse

    return lambda: leastsq.regress(x, y, cov=cov, threads=1), lazy(peer)


def _wide_ridge(rng, n, m):
    x, y = _data(rng, n, m, 1)
    return lambda: leastsq.lstsq(x, y, True, 1.0, threads=1), lambda: Ridge().fit(x, y)


def _in_polars(x, y, query, **columns):
    def prepare():
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        frame = optional("polars").DataFrame(x).with_columns(y=y[:, 0], **columns)
        return functools.partial(query, frame, optional("polars_ds"), frame.columns[: x.shape[1]])

    return lazy(prepare)


def _by_group(rng, n, m, count):
    x, y, groups = *_data(rng, n, m, 1), rng.integers(0, count, n)

    def query(frame, pds, names):
        return frame.group_by("group").agg(pds.lin_reg(*names, target="y"))

    return lambda: leastsq.by_group(x, y, groups, threads=1), _in_polars(x, y, query, group=groups)


def _rolling(rng, n, m, window):
    x, y = _data(rng, n, m, 1)

    def query(frame, pds, names):
        return frame.select(pds.rolling_lin_reg(*names, target="y", window_size=window))

    def statsmodels():
        model = optional("statsmodels.regression.rolling").RollingOLS
        return lambda: model(y, x, window).fit(params_only=True)

    return lambda: leastsq.rolling(x, y, window, threads=1), _in_polars(x, y, query), lazy(statsmodels)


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
        _stream,
        size,
        "double-double",
        targets={"np.linalg.lstsq": 1},
    )
add("leastsq", f"chunks of 100 rows {SIZES[1]}", _chunked, SIZES[1], targets={"one call": 0.5})
for size in SIZES[:3]:
    add("leastsq", f"95% of gates zero {size}", _gated, size, targets={"no gate": 5})
for size in SIZES[1:]:
    add("leastsq", f"two threads {size}", _threads, size, targets={"one thread": 1.7})
for size in SIZES[:3]:
    add("leastsq", f"default stream {size}", _stream, size, "auto", targets={"np.linalg.lstsq": 4})
for cov, target in ("classical", 25), ("HC1", 12):
    add(
        "leastsq", f"regress (327000, 32), {cov}", _regress, 327_000, 32, cov, targets={"statsmodels": target}
    )
add(
    "leastsq",
    "ridge with an intercept (100, 20000)",
    _wide_ridge,
    100,
    20_000,
    targets={"sklearn Ridge": 1.5},
)
add("leastsq", "by_group (200000, 4), 4000 groups", _by_group, 200_000, 4, 4000, targets={"polars-ds": 5})
add(
    "leastsq",
    "rolling (200000, 4), window 250",
    _rolling,
    200_000,
    4,
    250,
    targets={"polars-ds": 5, "RollingOLS": 50},
)
