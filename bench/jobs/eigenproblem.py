"""The stability of a large linear system: its spectrum, and the shapes of the modes that grow fastest."""

import numpy as np

from numkern import hessenberg

TITLE = "All eigenvalues of a 500x500 matrix, and its ten least stable modes"
PEER = "np.linalg.eig"
TOLERANCE = 1e-8


def inputs():
    return (np.random.default_rng(0).normal(size=(500, 500)) / 500**0.5 - np.eye(500),)


def ours(a):
    reduction = hessenberg.reduce(a)
    values = np.sort(hessenberg.eigenvalues(reduction))
    return values.real, values.imag, np.abs(hessenberg.eigenvectors(reduction, values[-10:]))


def peer(a):
    values, vectors = np.linalg.eig(a)
    order = values.argsort()
    return values.real[order], values.imag[order], np.abs(vectors[:, order[-10:]])
