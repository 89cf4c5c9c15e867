"""One Kalman filter, written in each of the ways that are compared."""

import numba
import numpy as np

import numkern
from numkern import smallblas


@numkern.vectorize("(n),(n,n),(m),(n,n),(n,n),(m,n),(m,m)->(n),(n,n),()")
def kalman(x, p, z, f, q, h, r):
    x, p = f @ x, f @ p @ f.T + q
    s, miss = h @ p @ h.T + r, z - h @ x
    gain = np.linalg.solve(s, h @ p).T
    return (
        x + gain @ miss,
        p - gain @ h @ p,
        -(miss @ np.linalg.solve(s, miss) + np.log(np.linalg.det(s))) / 2,
    )


def problem(rng, n, count, steps):
    """x, p, zs, and a shared model that measures half as many numbers as it has states."""
    m = n // 2
    f, h = 0.9 * np.linalg.qr(rng.normal(size=(n, n)))[0], rng.normal(size=(m, n))
    x, p, zs = (
        rng.normal(size=(count, n)),
        np.tile(np.eye(n), (count, 1, 1)),
        rng.normal(size=(steps, count, m)),
    )
    return x, p, zs, f, 0.1 * np.eye(n), h, np.eye(m)


def on_stacks(x, p, z, f, q, h, r, xp=np):
    """One step, with one solve for both right-hand sides. `xp` is NumPy or JAX's."""
    x, p = f @ x[..., None], f @ p @ f.swapaxes(-1, -2) + q
    hp, miss = h @ p, z[..., None] - h @ x
    s = hp @ h.swapaxes(-1, -2) + r
    solved = xp.linalg.solve(s, xp.concatenate([hp, miss], axis=-1))
    gain, distance = solved[..., :-1].swapaxes(-1, -2), (miss * solved[..., -1:]).sum(axis=(-2, -1))
    return (x + gain @ miss)[..., 0], p - gain @ hp, -(distance + xp.log(xp.linalg.det(s))) / 2


@numba.njit
def _product(a, b, out, start, sign):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = (0.0 if start is None else start[i, j]) + sign * total


@numba.njit(error_model="numpy")
def in_loops(state, p, zs, f, q, h, r, likelihoods):
    """As one would write it for speed: nothing is allocated in a step, and one elimination serves all."""
    (m, n), x = h.shape, state.reshape(-1, 1)
    fx, fp, hp, miss, system = (
        np.empty((n, 1)),
        np.empty((n, n)),
        np.empty((m, n)),
        np.empty((m, 1)),
        np.empty((m, m + n + 1)),
    )
    for t in range(len(zs)):
        _product(f, x, fx, None, 1.0)
        _product(f, p, fp, None, 1.0)
        _product(fp, f.T, p, q, 1.0)
        _product(h, p, hp, None, 1.0)
        _product(hp, h.T, system, r, 1.0)
        _product(h, fx, miss, None, -1.0)
        for i in range(m):
            miss[i, 0] += zs[t, i]
            system[i, -1] = miss[i, 0]
            for j in range(n):
                system[i, m + j] = hp[i, j]
        determinant, distance = 1.0, 0.0
        for k in range(m):
            determinant *= system[k, k]
            scale = 1.0 / system[k, k]
            for j in range(k, m + n + 1):
                system[k, j] *= scale
            for i in range(m):
                if i != k:
                    for j in range(k + 1, m + n + 1):
                        system[i, j] -= system[i, k] * system[k, j]
        for i in range(m):
            distance += miss[i, 0] * system[i, -1]
        _product(system[:, m:-1].T, miss, x, fx, 1.0)
        _product(system[:, m:-1].T, hp, p, p, -1.0)
        likelihoods[t] = -(distance + np.log(determinant)) / 2


@numba.njit
def on_smallblas(x, p, zs, f, q, h, r, likelihoods):
    for t in range(len(zs)):
        x, predicted = smallblas.matvec(f, x), q.copy()
        smallblas.matmul(smallblas.matmul(f, p), f.T, predicted, "+=")
        hp, s, miss = smallblas.matmul(h, predicted), r.copy(), zs[t].copy()
        smallblas.matmul(hp, h.T, s, "+=")
        smallblas.matvec(h, x, miss, "-=")
        gain = smallblas.solve_spd(s, hp).T
        smallblas.matvec(gain, miss, x, "+=")
        p = smallblas.matmul(gain, hp, predicted, "-=")
        likelihoods[t] = x[0]
