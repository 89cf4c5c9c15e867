"""Random expressions of a vector, a matrix and a number, which are the same on every machine."""

import random

import numpy as np

import numkern
from numkern._runtime.pseudorandom import scattered

#: For each kind of result, the ways to make it and the kinds of their operands. None amplifies errors much.
RULES = {
    "number": [
        (lambda x, y: x * y - 0.5, "number", "number"),
        (lambda x, y: np.arctan2(x, 2 + abs(y)), "number", "number"),
        (lambda u, v: u @ v, "vector", "vector"),
        (lambda v: np.tanh(np.linalg.norm(v)), "vector"),
        (lambda v: v.max() - v[1], "vector"),
        (lambda a: np.trace(a) / 3, "matrix"),
    ],
    "vector": [
        (lambda a, v: a @ v, "matrix", "vector"),
        (lambda u, v: np.cross(u, v), "vector", "vector"),
        (lambda u, v: np.where(u < 0.3, v, np.sin(u)), "vector", "vector"),
        (lambda v, x: v[::-1] / (1 + x**2), "vector", "number"),
        (lambda a: np.log1p(abs(a).sum(axis=0)), "matrix"),
        (lambda a, v: np.linalg.solve(a @ a.T + np.eye(3), v), "matrix", "vector"),
    ],
    "matrix": [
        (lambda a, b: a @ b.T / 2, "matrix", "matrix"),
        (lambda u, v: np.outer(u, v), "vector", "vector"),
        (lambda a, x: np.clip(a, -1, 1) + np.exp(-abs(x)), "matrix", "number"),
        (lambda u, a: np.stack([u, a[0], a[:, 2]]), "vector", "matrix"),
        (lambda v, a: np.maximum(np.diag(v), a), "vector", "matrix"),
    ],
}


def grown(draw, kind, depth):
    if not depth:
        return lambda *leaves: leaves[list(RULES).index(kind)]
    rule, *kinds = RULES[kind][int(draw.random() * len(RULES[kind]))]
    branches = [grown(draw, kind, depth - 1) for kind in kinds]
    return lambda *leaves: rule(*(branch(*leaves) for branch in branches))


TREES = [grown(random.Random(seed), "number", 2 + seed % 3) for seed in range(12)]


@numkern.vectorize("(),(3),(3,3)->(k)")
def forest(x, v, a):
    return np.array([tree(x, v, a) for tree in TREES])


def forest_inputs():
    return scattered(71, 43), scattered(72, 43, 3), scattered(73, 43, 3, 3)
