"""Matrices that are known to be hard, and the measures of LAPACK's tests."""

import numpy as np
import scipy.linalg

EPS = 2.0**-52


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def gaussian(rng, dtype, *shape):
    return rng.normal(size=(*shape, 2)).view(complex)[..., 0] if dtype is complex else rng.normal(size=shape)


def with_values(rng, dtype, m, n, values):
    u, v = (np.linalg.qr(gaussian(rng, dtype, size, min(m, n)))[0] for size in (m, n))
    return u * values @ adjoint(v)


def hard(rng, dtype, m, n):
    """A stack of them."""
    p, plain = min(m, n), gaussian(rng, dtype, m, n)
    grades = np.logspace(0, -40, max(m, n))
    wilkinson = np.diag(abs(np.arange(max(m, n)) - max(m, n) // 2)) + np.eye(max(m, n), k=1)
    return np.array(
        [
            plain,
            0 * plain,
            np.eye(m, n),
            np.eye(m, n, 1),
            np.ones((m, n)),
            np.outer(plain[:, 0], plain[0]),
            plain * (np.arange(n) % 2),
            plain * (np.arange(m) % 2)[:, None],
            with_values(rng, dtype, m, n, np.arange(p) // 2),
            with_values(rng, dtype, m, n, 1 + 1e-14 * np.arange(p)),
            with_values(rng, dtype, m, n, np.logspace(0, -20, p)),
            plain * grades[:n],
            plain * grades[:m, None][::-1] * grades[:n][::-1],
            plain * 1e-250 ** (np.arange(n) % 2),
            scipy.linalg.hilbert(max(m, n))[:m, :n],
            (wilkinson + wilkinson.T)[:m, :n],
            plain * 1e300,
            plain * 1e-300,
        ]
    )


def sizes(a):
    """The largest entry of each matrix, as a matrix."""
    return abs(a).max(axis=(-2, -1), keepdims=True, initial=1e-305)


def assert_small(miss, order, multiple=4):
    assert abs(miss).max(initial=0) <= multiple * max(order, 3) * EPS


def assert_orthonormal(q):
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1]), q.shape[-2])
