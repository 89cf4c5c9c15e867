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


def _similar(rng, a):
    q = np.linalg.qr(rng.normal(size=a.shape))[0]
    return q @ a @ q.T


def _repeated(block, n):
    return np.kron(np.eye(n), block)[:n, :n]


def _day(rng, n):
    """Day's matrix, on which Francis's shifts make no progress."""
    links = 1e-9 * (np.arange(n - 1) % 2)
    return _repeated([[0, 1], [1, 0]], n) + np.diag(links, 1) - np.diag(links, -1)


#: Matrices that are not Hessenberg, or that are hard for the QR algorithm.
FULL = {
    "gaussian": lambda rng, n: rng.normal(size=(n, n)),
    "symmetric": lambda rng, n: _similar(rng, np.diag(np.arange(n) // 3.0)),
    "skew": lambda rng, n: np.eye(n, k=1) - np.eye(n, k=-1),
    "permutation": lambda rng, n: np.eye(n)[rng.permutation(n)],
    "ones": lambda rng, n: np.ones((n, n)),
    "lower": lambda rng, n: np.tril(rng.normal(size=(n, n))),
    "digraph": lambda rng, n: 1.0 * (rng.random((n, n)) < 2 / n),
    "vandermonde": lambda rng, n: np.vander(np.linspace(0, 1, n)),
    "graded": lambda rng, n: rng.normal(size=(n, n)) * np.outer(*[np.logspace(-60, 0, n)] * 2),
    "repeated pairs": lambda rng, n: _similar(rng, _repeated([[1, 2], [-2, 1]], n)),
    "defective pairs": lambda rng, n: _repeated([[1.0, 2], [-2, 1]], n) + np.eye(n, k=2),
    "day": _day,
}
