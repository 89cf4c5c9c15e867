import numba
import numpy as np

from bench.table import add, lazy, optional
from numkern import ortho


def _basis(rng, n, m):
    return np.ascontiguousarray(np.linalg.qr(rng.normal(size=(n, m)))[0], np.float32)


def _batch(rng, n, m, p, retried):
    q, x, mask = _basis(rng, n, m), rng.uniform(0.99, 1, n).astype(np.float32), np.arange(p)
    basis = np.asfortranarray(q @ rng.normal(size=(m, p)) if retried else rng.normal(size=(n, p)), np.float32)
    out, work = np.empty((n, p), np.float32, "F"), ortho.workspace(m, p)
    wide_q = np.empty((n, m))
    v = np.empty((n, p), order="F")
    along = np.empty((n, p), order="F")
    t = np.empty((m, p))

    def with_numpy():
        wide_q[:], v[:] = q, np.multiply(basis, x[:, None], out=out)
        for _ in range(1 + retried):
            np.matmul(wide_q, np.matmul(wide_q.T, v, out=t), out=along)
            v[:] = np.subtract(v, along, out=out, casting="same_kind")
            energy = np.einsum("ij,ij->j", v, v)
        np.multiply(out, (energy**-0.5).astype(np.float32), out=out)

    assert ortho.orthonormalize(basis, x, mask, q).retries == p * retried
    return lambda: ortho.orthonormalize(basis, x, mask, q, None, out, work, threads=1), with_numpy


@numba.njit
def _plain_column(v, q):
    for j in range(q.shape[1]):
        coefficient = 0.0
        for i in range(len(v)):
            coefficient += q[i, j] * v[i]
        for i in range(len(v)):
            v[i] -= coefficient * q[i, j]
    v /= np.sqrt((v * v).sum())


def _column(rng, n, m, order):
    q, v, along = np.array(_basis(rng, n, m), order=order), rng.normal(size=n), np.empty(n)
    wide = q.astype(float)

    def classical():
        np.subtract(v, np.matmul(wide, v @ wide, out=along), out=v)
        np.divide(v, np.sqrt(v @ v), out=v)

    return lambda: ortho.orthonormalize_col(v, q), lambda: _plain_column(v, q), classical


@numba.njit
def _thousand_dots(a, b):
    total = 0.0
    for _ in range(1000):
        total += ortho.dot_widen(a, b)
    return total


def _dot(rng, n):
    a, b = rng.random((2, n), np.float32)

    def peer():
        dot = optional("numkong").dot
        return lambda: [dot(a, b) for _ in range(1000 if n == 4096 else 1)]

    return (lambda: _thousand_dots(a, b)) if n == 4096 else (lambda: ortho.dot_widen(a, b, threads=1)), lazy(
        peer
    )


for size in (
    (1000, 8, 8),
    (10**4, 32, 32),
    (10**5, 64, 64),
    (10**5, 200, 100),
    (10**6, 20, 10),
    (33_333, 27, 13),
):
    for retried in False, True:
        name, flops = f"orthonormalize {size}{', all retried' * retried}", 4 * np.prod(size) * (1 + retried)
        add("ortho", name, _batch, *size, retried, targets={"NumPy, same steps": 1.5}, flops=flops)
for size in (10**4, 32), (10**5, 64), (33_333, 27):
    name = f"orthonormalize_col {size}"
    add("ortho", f"{name}, C order", _column, *size, "C", targets={"plain loop": 4, "NumPy, classical": 1})
    add("ortho", f"{name}, F order", _column, *size, "F", targets={"plain loop": None, "NumPy, classical": 1})
add("ortho", "1,000 dot_widen of 4,096 in @njit", _dot, 4096, targets={"numkong": 2})
add("ortho", "dot_widen, 1e6", _dot, 10**6, targets={"numkong": 1.1})
add("ortho", "dot_widen, 3e7", _dot, 3 * 10**7, targets={"numkong": 1.1}, traffic=24e7)
