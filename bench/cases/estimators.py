import shutil
import subprocess

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge, RidgeCV

from bench.table import Missing, SelfTimed, add, lazy
from numkern.estimators import MARS, StreamingRidge, StreamingRidgeCV

EARTH = """
suppressMessages(library(earth))
rows <- matrix(scan(file("stdin"), quiet = TRUE), ncol = 11, byrow = TRUE)
cat(system.time(earth(rows[, 1:10], rows[, 11], degree = {}, nk = 41, thresh = 0))[["elapsed"]])
"""


def _mars(rng, n, degree):
    X, y = make_friedman1(n, noise=1, random_state=0)

    def earth():
        if (
            not shutil.which("Rscript")
            or subprocess.run(["Rscript", "-e", "library(earth)"], capture_output=True).returncode
        ):
            raise Missing("earth")
        command = ["Rscript", "-e", EARTH.format(degree)]
        text = "\n".join(" ".join(map(str, [*row, t])) for row, t in zip(X, y))
        return SelfTimed(lambda: float(subprocess.check_output(command, input=text, text=True)))

    return lambda: MARS(41, degree, threshold=0, threads=1).fit(X, y), lazy(earth)


def _threads(rng, n):
    X, y = make_friedman1(n, noise=1, random_state=0)
    return [lambda threads=threads: MARS(41, 2, threshold=0, threads=threads).fit(X, y) for threads in (2, 1)]


def _ridge_cv(rng):
    X, y, alphas = rng.normal(size=(327_000, 32)), rng.normal(size=327_000), np.geomspace(1e-3, 1e3, 50)
    return lambda: StreamingRidgeCV(alphas, threads=1).fit(X, y), lambda: RidgeCV(alphas).fit(X, y)


def _ridge(rng, shape):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    return lambda: StreamingRidge(threads=1).fit(X, y), lambda: Ridge().fit(X, y)


for n, degree, target in (10**4, 2, 5), (10**5, 2, 10), (30_001, 1, None):
    add(
        "estimators",
        f"MARS, Friedman 1, n = {n}, degree {degree}",
        _mars,
        n,
        degree,
        targets={"R earth": target},
    )
add("estimators", "MARS, two threads, n = 100000", _threads, 10**5, targets={"one thread": 1.7})
for shape in (200_000, 30), (100, 20_000):
    add("estimators", f"StreamingRidge {shape}", _ridge, shape, targets={"sklearn Ridge": None})
add("estimators", "StreamingRidgeCV (327000, 32), 50 alphas", _ridge_cv, targets={"sklearn RidgeCV": 25})
