import numpy as np

from bench.compiled import filter_by_eigen
from bench.kalman import in_loops, kalman, problem

TITLE = "2,000 Kalman filters of 6 states, 200 steps"
PEER = "Numba loops"
COMPILED_PEERS = {"Eigen": filter_by_eigen}


def inputs():
    return problem(np.random.default_rng(0), 6, 2000, 200)


def ours(x, p, zs, *model):
    return kalman.scan((x, p), (zs,), model)[1][0]


def peer(x, p, zs, *model):
    likelihoods = np.empty(zs.shape[:2])
    for i in range(len(x)):
        in_loops(x[i].copy(), p[i].copy(), zs[:, i], *model, likelihoods[:, i])
    return likelihoods
