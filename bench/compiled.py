"""Whole jobs by the peers that are written in C++."""

import ctypes

import numpy as np

from bench.table import EIGEN, native, pointers


def ceres(function):
    return native("ceres_schur.cc", function, ctypes.c_double, "-std=c++17", *EIGEN, "-lceres", "-lglog")


def adjust_by_ceres(scene, sparse):
    """The final cost."""
    given = map(np.ascontiguousarray, (scene.point_index, scene.camera_index, scene.observed))
    arrays = *given, scene.points.copy(), scene.cameras.copy()
    return ceres("adjust")(ctypes.c_long(sparse), ctypes.c_long(len(scene.observed)), *pointers(*arrays))


def filter_by_eigen(x, p, zs, *model):
    """The likelihoods of a bank of Kalman filters."""
    filters, found = native("eigen_kalman.cc", "filters", None, *EIGEN), np.empty(zs.shape[:2])
    given = (ctypes.c_void_p * 7)(*pointers(x, p, zs, *model))
    filters(x.shape[1], *map(ctypes.c_long, found.shape[::-1]), given, *pointers(found))
    return found
