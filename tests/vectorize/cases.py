import numpy as np

import numkern
from numkern._runtime.pseudorandom import scattered
from tests.case import Case, definite, paired
from tests.vectorize.trees import forest, forest_inputs


@numkern.vectorize("(n),(n,n),(m),(n,n),(n,n),(m,n),(m,m)->(n),(n,n),()")
def kalman(x, p, z, f, q, h, r):
    x, p = f @ x, f @ p @ f.T + q
    s, miss = h @ p @ h.T + r, z - h @ x
    gain = np.linalg.solve(s, h @ p).T
    return (
        x + gain @ miss,
        p - gain @ h @ p,
        -(miss @ np.linalg.solve(s, miss) + np.log(np.linalg.det(s))) / 2,
    )


def model(n, m):
    return scattered(60, n, n) / 2, definite(61, n), scattered(62, m, n), definite(63, m)


@numkern.vectorize("(),()->(k)")
def elementary(x, y):
    unary = np.exp, np.expm1, np.sin, np.cos, np.tan, np.tanh, np.arcsin, np.arccos
    binary = np.arctan2, np.hypot, np.power, np.remainder
    huge = np.sin(x * 1e200)
    return np.array(
        [huge, np.log(abs(x)), np.log1p(x), *(f(x) for f in unary), *(f(abs(x), y) for f in binary)]
    )


@numkern.vectorize("(n),(n,n)->(n),()")
def mixed(z, a):
    w = np.where(z.real > 0, np.sqrt(z), np.exp(z) / z.conj())
    return a @ w, np.linalg.norm(w) * np.linalg.svd(a, compute_uv=False).max()


def filtered(x, p, zs, f, q, h, r, threads=None):
    (x, p), (likelihood,) = kalman.scan((x, p), (zs,), (f, q, h, r), threads=threads)
    return x, p, likelihood


#: They are checked on every CPU. The rules for input are tested beside this file.
CASES = {
    "vectorize trees": Case(forest, forest_inputs()),
    "vectorize": Case(elementary, (scattered(64, 37), 30 * scattered(65, 37))),
    "vectorize mixed": Case(mixed, (paired(66, 11, 2), scattered(67, 11, 2, 2))),
    "vectorize scan": Case(
        filtered, (scattered(68, 11, 3), definite(69, 3), scattered(70, 5, 11, 2), *model(3, 2))
    ),
    "vectorize fixed": Case(
        mixed.fixed((2,), (2, 2)),
        (paired(66, 2), scattered(67, 2, 2), np.zeros(2, complex), np.zeros(1)),
        written=(2, 3),
        compiles=True,
    ),
}
