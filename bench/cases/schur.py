import ctypes
import os
from pathlib import Path

import numpy as np
import scipy.sparse

from bench.table import SelfTimed, add, lazy, native, pointers
from examples.bundle_adjust import linearise, make_scene, read_bal
from numkern.schur import SchurEliminator

BAL_FILE = os.environ.get("BAL_FILE")


def _solve(rng):
    scene = read_bal(Path(BAL_FILE)) if BAL_FILE else make_scene(49, 7776)
    (b, e, f), point, camera = linearise(scene), scene.point_index.copy(), scene.camera_index.copy()
    eliminator = SchurEliminator(point, camera)
    dampings = [np.ones_like(x) for x in (scene.points, scene.cameras)]

    def ceres():
        flags = "-std=c++17", "-I/usr/include/eigen3", "-lceres", "-lglog"
        solve = native("ceres_schur.cc", "seconds_per_solve", ctypes.c_double, *flags)
        return SelfTimed(lambda: solve(ctypes.c_long(len(b)), *pointers(point, camera, e, f, b)))

    rows = np.arange(len(b) + 1)
    big_e, big_f = scipy.sparse.bsr_array((e, point, rows)), scipy.sparse.bsr_array((f, camera, rows))
    e_t, f_t = big_e.T, big_f.T

    def s_alone():
        v, w = e_t @ big_e, e_t @ big_f
        v.data = np.linalg.inv(v.data + np.eye(3))
        return (f_t @ big_f - w.T @ (v @ w)).toarray()

    return lambda: eliminator.solve(e, f, b, *dampings, threads=1), lazy(ceres), s_alone


name = f"solve, {Path(BAL_FILE).name.split('.')[0] if BAL_FILE else 'made-up scene'}"
add("schur", name, _solve, targets={"Ceres DENSE_SCHUR": 2.5, "scipy.sparse, S alone": 6})
