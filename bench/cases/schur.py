import ctypes
import os
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from bench.compiled import adjust_by_ceres, ceres
from bench.table import SelfTimed, add, lazy, pointers
from examples.bundle_adjust import adjust, linearise, make_scene, read_bal
from numkern.schur import SchurEliminator

BAL_FILE = os.environ.get("BAL_FILE")
POINTS_PER_CAMERA, VIEWS = 20, 5


def _scene():
    scene = read_bal(Path(BAL_FILE)) if BAL_FILE else make_scene(49, 7776)
    return scene._make(map(np.ascontiguousarray, scene))


def _solvers(sparse, point, camera, e, f, b):
    """All three get the damping of Ceres's first step. Only SciPy's time includes an analysis."""
    eliminator = SchurEliminator(point, camera)
    dampings = [0.01 * norms for norms in eliminator.column_norms(e, f)]

    def with_ceres():
        solve, counts = ceres("seconds_per_solve"), (ctypes.c_long(sparse), ctypes.c_long(len(b)))
        return SelfTimed(lambda: solve(*counts, *pointers(point, camera, e, f, b)))

    rows = np.arange(len(b) + 1)
    big_e, big_f = scipy.sparse.bsr_array((e, point, rows)), scipy.sparse.bsr_array((f, camera, rows))
    e_t, f_t = big_e.T, big_f.T
    squares_e, squares_f = (np.eye(d.shape[1]) * d[:, None] ** 2 for d in dampings)
    diagonal = scipy.sparse.bsr_array((squares_f, rows[: len(squares_f)], rows[: len(squares_f) + 1]))

    def with_scipy():
        v, w, g = e_t @ big_e, e_t @ big_f, e_t @ b.ravel()
        v.data = np.linalg.inv(v.data + squares_e)
        w_t = w.T
        s, rhs = f_t @ big_f + diagonal - w_t @ (v @ w), f_t @ b.ravel() - w_t @ (v @ g)
        if sparse:
            options = {"SymmetricMode": True}
            z = scipy.sparse.linalg.splu(s.tocsr().T, "MMD_AT_PLUS_A", 0.0, options=options).solve(rhs)
        else:
            z = np.linalg.solve(s.toarray(), rhs)
        return v @ (g - w @ z), z

    return lambda: eliminator.solve(e, f, b, *dampings, threads=1), lazy(with_ceres), with_scipy


def _dense(rng):
    b, e, f = linearise(scene := _scene())
    return _solvers(False, scene.point_index, scene.camera_index, e, f, b)


def views(rng, shape, cameras):
    """Each point is seen by five cameras in a row, or five of a 3 x 3 square. All are numbered at random."""
    points, side = POINTS_PER_CAMERA * cameras, round(cameras**0.5)
    if shape == "grid":
        row, column = rng.integers(0, side - 2, (2, points, 1))
        down, across = divmod(rng.random((points, 9)).argsort()[:, :VIEWS], 3)
        seen = (row + down) * side + column + across
    else:
        first = rng.integers(0, cameras - (shape == "path") * (VIEWS - 1), (points, 1))
        seen = (first + np.arange(VIEWS)) % cameras
    return np.arange(points).repeat(VIEWS), np.unique(
        rng.permutation(cameras)[seen.ravel()], return_inverse=True
    )[1]


def _sparse(rng, shape, cameras):
    point, camera = views(rng, shape, cameras)
    return _solvers(
        True, point, camera, *(rng.normal(size=(len(point), 2, *size)) for size in ([3], [9], []))
    )


def _whole(rng):
    scene = _scene()

    def with_ceres():
        ceres("adjust")
        return lambda: adjust_by_ceres(scene, sparse=False)

    return lambda: min(cost for cost, _ in adjust(scene, threads=1)), lazy(with_ceres)


name = Path(BAL_FILE).name.split(".")[0] if BAL_FILE else "made-up scene"
add("schur", f"solve, {name}", _dense, targets={"Ceres DENSE_SCHUR": 3, "scipy.sparse": 6})
add("schur", f"whole adjustment, {name}", _whole, targets={"Ceres DENSE_SCHUR": 2})
for shape, cameras in ("path", 1000), ("path", 10_000), ("loop", 3000), ("grid", 1024), ("grid", 2500):
    targets = {"Ceres SPARSE_SCHUR": 2, "scipy.sparse and splu": 6}
    add("schur", f"solve, {shape} of {cameras:,} cameras", _sparse, shape, cameras, targets=targets)
