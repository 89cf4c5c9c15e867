"""How long a new process waits. These rows have a time limit in place of a peer's ratio."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from bench.table import SelfTimed, add
from numkern import hessenberg, leastsq, ortho, smallblas, spectral

FIRST_CALLS = {
    "each": ("from numkern.spectral import *", "each(Run(1, 1, [1]), a)", 3),
    "matmul": ("from numkern.smallblas import *", "matmul(a, a)", 3),
    "accumulate": ("from numkern.leastsq import *", "accumulate(a + 0, a + 0, a, a)", 3),
    "orthonormalize": ("from numkern.ortho import *", "orthonormalize(a, a[0], [0], np.eye(3, 1))", 3),
    "orthonormalize_col": (
        "from numkern.ortho import *",
        "orthonormalize_col(a[0], np.eye(3, 1, dtype='f4'))",
        3,
    ),
    "tile_update": (
        "from numkern.hessenberg import *",
        "tile_update(a + 0, np.arange(3), a, a, a, [0] * 3, a, a, a[0], 1)",
        3,
    ),
    "solve_spd": ("from numkern.smallblas import *", "solve_spd(a, a)", 10),
    "lstsq": ("from numkern.leastsq import *", "lstsq(a[:, [0, 0]], a[0])", 10),
    "eigenvectors": ("from numkern.hessenberg import *", "eigenvectors(a, [4])", 10),
    "frequency_response": ("from numkern.hessenberg import *", "frequency_response(a, a, a, 0, 1j)", 10),
    "SchurEliminator": (
        "from numkern.schur import *",
        "SchurEliminator([0], [0]).solve([a], [a], a[:1], a[:1], a[:1])",
        10,
    ),
    "MARS": (
        "from numkern.estimators import *",
        "MARS(max_degree=2).fit(x := np.random.rand(200, 2), x.prod(axis=1))",
        10,
    ),
}


def _seconds(before, timed, cache=None):
    code = f"import time\n{before}\nstart = time.perf_counter()\n{timed}\nprint(time.perf_counter() - start)"
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    return float(subprocess.check_output([sys.executable, "-c", code], env=env))


def _first_call(rng, imports, call, cold):
    before = f"import numpy as np\n{imports}\na = np.eye(3) + 1"

    def from_nothing():
        with tempfile.TemporaryDirectory() as cache:
            return _seconds(before, call, cache)

    if not cold:
        _seconds(before, call)
    return [SelfTimed(from_nothing if cold else lambda: _seconds(before, call))]


def _import(rng, family):
    return SelfTimed(lambda: _seconds("", f"import numkern.{family}")), SelfTimed(
        lambda: _seconds("", "import numba")
    )


def _tiny(rng, call):
    return [call]


for family in "spectral", "smallblas", "leastsq", "ortho", "hessenberg":
    add("start", f"import numkern.{family}", _import, family, targets={"import numba": 1 / 1.2})
for cold in True, False:
    for name, (imports, call, limit) in FIRST_CALLS.items():
        label = f"first {name}, {f'empty cache (aim {limit} s)' if cold else 'warm cache (aim 0.5 s)'}"
        add("start", label, _first_call, imports, call, cold, targets={})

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
    add("start", f"tiny {name} (aim 2 µs over its kernel)", _tiny, call, targets={})
