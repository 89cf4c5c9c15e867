import numpy as np

from numkern import leastsq
from numkern._runtime.pseudorandom import scattered
from tests.case import Case


def streamed(summation, intercept):
    def run(design, target, factors, *, threads=None):
        extra = {"weight" if intercept else "gate": factors}
        total = leastsq.NormalEquations(design_columns, 2, summation, intercept)
        total.accumulate(design, target, **extra, threads=threads)
        total.accumulate(design, target, threads=threads)
        return total.gram, total.cross, total.rows, total.solve(0.125, threads=threads)

    design_columns = 19
    return Case(
        run,
        (scattered(30, 1300, 19), scattered(31, 1300, 2), scattered(32, 1300).clip(0)),
        covers=("leastsq.Solution",),
    )


def regressed(cov):
    def run(design, target, weight, *, threads=None):
        cluster = np.arange(700) % 37 if cov == "cluster" else None
        fit = leastsq.regress(design, target, True, weight, cov, cluster, threads=threads)
        return fit.params, fit.stderr, fit.covariance, fit.r2, fit.sigma, fit.predict(design)

    return Case(run, (x, x[:, 0] + y, 1.5 + y), covers=("leastsq.Regression",), free_axes={(0, 1)})


def grouped(design, target, *, threads=None, errors="raise"):
    return leastsq.by_group(design, target, np.arange(700) ** 2 % 199, True, errors=errors, threads=threads)


loose = {"compiles": True, "refuses_nan": False}
x, y = scattered(33, 700, 7), scattered(34, 700)

CASES = {
    "leastsq.accumulate": Case(
        leastsq.accumulate,
        (scattered(26, 19, 19), scattered(27, 19, 3), scattered(28, 301, 19), scattered(29, 301, 3)),
        (0, 1),
        **loose,
    ),
    "leastsq.NormalEquations": streamed("pairwise", True),
    "leastsq.NormalEquations row": streamed("row", False),
    "leastsq.NormalEquations double-double": streamed("double-double", True),
    "leastsq.lstsq": Case(leastsq.lstsq, (x, 3 * x[:, 0] + 1e-9 * y, True, 0.0, 1 + y), free_axes={(0, 1)}),
    "leastsq.lstsq deficient": Case(
        leastsq.lstsq, (np.c_[x, 3 * x[:, 1], x[:, 2] + x[:, 3]], y), free_axes={(0, 1)}
    ),
    "leastsq.NormalEquations auto": streamed("auto", True),
    "leastsq.regress": regressed("classical"),
    "leastsq.regress HC3": regressed("HC3"),
    "leastsq.regress cluster": regressed("cluster"),
    "leastsq.by_group": Case(grouped, (x, y), covers=("leastsq.GroupFits",), free_axes={(0, 1)}),
    "leastsq.rolling": Case(
        leastsq.rolling, (x[:, :3].copy(), y, 23), covers=("leastsq.RollingFits",), free_axes={(0, 1)}
    ),
    "leastsq.lstsq wide ridge": Case(
        leastsq.lstsq, (scattered(38, 11, 300), scattered(39, 11), True, 0.5), free_axes={(0, 1)}
    ),
    "leastsq.lstsq wide": Case(
        leastsq.lstsq, (scattered(36, 11, 300), scattered(37, 11)), free_axes={(0, 1)}
    ),
}
