import numpy as np
import scipy.linalg


def _random(rng, n):
    return np.triu(rng.normal(size=(n, n)), -1)


def _reducible(rng, n):
    h = _random(rng, n)
    h[n // 2 :, : n // 2] = 0
    return h


def _frank(rng, n):
    i, j = np.indices((n, n))
    return np.triu(n - np.maximum(i, j), -1).astype(float)


FAMILIES = {
    "random": lambda rng, n: scipy.linalg.hessenberg(rng.normal(size=(n, n))),
    "truncated": _random,
    "grcar": lambda rng, n: np.triu(np.tril(np.ones((n, n)), 3)) - np.eye(n, k=-1),
    "frank": _frank,
    "companion": lambda rng, n: scipy.linalg.companion(np.r_[1, rng.normal(size=n)]),
    "jordan": lambda rng, n: np.eye(n, k=1) + 0.5 * np.eye(n) + 1e-9 * np.eye(n, k=-1),
    "triangular": lambda rng, n: np.triu(_random(rng, n)),
    "reducible": _reducible,
    "zero": lambda rng, n: np.zeros((n, n)),
}
