"""How long a new process waits. A first call is compared with Numba's first compilation of a triple loop."""

import functools

import numpy as np

from bench.table import SelfTimed, add, seconds_in_a_new_process
from numkern import hessenberg, leastsq, ortho, smallblas, spectral

BEFORE = """
import numba, numpy as np
rng = np.random.default_rng(0)
a, stack = np.eye(3) + 1, np.tile(np.eye(3) + 1, (1000, 1, 1))
six, tall = rng.normal(size=(1000, 6, 6)), rng.normal(size=(2000, 5))
square = rng.normal(size=(50, 50))
@numba.njit
def triple(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
"""
KALMAN = """
from bench.kalman import *
x, p, zs, *model = problem(rng, 6, 100, 9)
one = x[0], p[0], zs[:, 0], *model, np.empty(9)
"""
#: The import, the call, and the most triple loops' time that it should take.
FIRST_CALLS = {
    "each": ("spectral", "each(Run(1, 1, [1]), a)", 5),
    "matmul": ("smallblas", "matmul(stack, stack)", 3),
    "solve_spd": ("smallblas", "solve_spd(stack, stack)", 4),
    **{name: ("linalg", f"{name}(six)", 4) for name in ("inv", "qr", "eigh", "svd", "pinv")},
    "accumulate": ("leastsq", "accumulate(np.eye(5), np.eye(5), tall, tall)", 5),
    "orthonormalize": ("ortho", "orthonormalize(tall, tall[:, 0], [0, 1], np.eye(2000, 2))", 5),
    "lstsq": ("leastsq", "lstsq(tall, tall[:, 0])", 10),
    "eigenvectors": ("hessenberg", "eigenvectors(square, np.linalg.eigvals(square))", 10),
    "frequency_response": (
        "hessenberg",
        "frequency_response(square, square[0], square[1], 0, 1j * square[2])",
        10,
    ),
    "SchurEliminator": ("schur", "SchurEliminator([0], [0]).solve([a], [a], a[:1], a[:1], a[:1])", 10),
    "MARS": ("estimators", "MARS(max_degree=2).fit(tall, tall[:, 0] * tall[:, 1])", 18),
}


@functools.cache
def _unit():
    return min(seconds_in_a_new_process(BEFORE, "triple(a, a, a + 0)") for _ in range(3))


def _timed(imports, call, cold):
    return SelfTimed(lambda: seconds_in_a_new_process(BEFORE + imports, call, cold))


def _cold(rng, imports, call, peer=None):
    return _timed(imports, call, True), _timed(imports, peer, True) if peer else SelfTimed(_unit)


def _warm(rng, imports, call):
    seconds_in_a_new_process(BEFORE + imports, call)
    return [_timed(imports, call, False)]


def _import(rng, family):
    return [
        SelfTimed(functools.partial(seconds_in_a_new_process, "", f"import {name}"))
        for name in (f"numkern.{family}", "numba")
    ]


def _tiny(rng, call):
    return [call]


for family in "spectral", "smallblas", "linalg", "leastsq", "ortho", "hessenberg":
    add("start", f"import numkern.{family}", _import, family, targets={"import numba": 1 / 1.2})
for name, (family, call, units) in FIRST_CALLS.items():
    imports = f"from numkern.{family} import *"
    add("start", f"first {name}, empty cache", _cold, imports, call, targets={"a triple loop": 1 / units})
    add("start", f"first {name}, warm cache", _warm, imports, call, targets={})
add(
    "start",
    "first vectorized Kalman step, empty cache",
    _cold,
    KALMAN,
    "kalman(x, p, zs[0], *model)",
    targets={"a triple loop": 1 / 4},
)
add(
    "start",
    "first @njit Kalman filter on smallblas, empty cache",
    _cold,
    KALMAN,
    "on_smallblas(*one)",
    "in_loops(*one)",
    targets={"plain loops": 1 / 4},
)

a, x, run, q = np.eye(4), np.ones(4), spectral.Run(1, 1, [1, 2]), np.eye(4, 1, dtype=np.float32)
c, gram, z, single, mask = np.ones(4), np.eye(4), np.empty(4, complex), np.ones(4, np.float32), np.arange(1)
for name, call in {
    "at": lambda: spectral.at(run, 0.5),
    "each": lambda: spectral.each(run, x, z),
    "mmm_1x4": lambda: smallblas.mmm_1x4(x, a, c),
    "matvec": lambda: smallblas.matvec(a, x, c),
    "solve_spd": lambda: smallblas.solve_spd(a, x),
    "accumulate": lambda: leastsq.accumulate(gram, c, a, x),
    "dot_widen": lambda: ortho.dot_widen(single, single),
    "orthonormalize": lambda: ortho.orthonormalize(q, single, mask, q),
    "orthonormalize_col": lambda: ortho.orthonormalize_col(c, q),
    "solve_shifted": lambda: hessenberg.solve_shifted(a, x, x),
}.items():
    add("start", f"tiny {name}", _tiny, call, targets={})
