import ctypes
import functools

import numba
import numpy as np

from bench.table import EIGEN, add, lazy, native, pointers
from numkern import linalg as la

#: What `eigen_stacks.cc` has.
IN_EIGEN = {("eigh", 3): 0, ("svd", 3): 1, ("inv", 3): 2, ("solve", 3): 3, ("solve", 6): 6, ("solve", 9): 9}


def _operands(rng, name, stack, m, n, dtype=float):
    def drawn(*shape):
        values = rng.normal(size=(*stack, *shape, 2))
        return (values.view(complex) if np.dtype(dtype).kind == "c" else values)[..., 0].astype(dtype)

    a = drawn(m, n)
    if name in ("eigh", "cholesky"):
        return (a @ a.conj().swapaxes(-1, -2) + np.eye(m, dtype=dtype),)
    return (a, drawn(m, 1)) if name in ("solve", "lstsq") else (a, drawn(n, n)) if name == "matmul" else (a,)


def _stack(rng, name, m, n, dtype=float):
    count = min(2048, max(256, 49_152 // (m * n)))
    operands = _operands(rng, name, (count,), m, n, dtype)
    peer = functools.partial(getattr(np.linalg, name), *operands)
    if name == "matmul":
        peer = functools.partial(np.matmul, *operands, out=np.matmul(*operands))

    def eigen():
        arrays = (*operands, np.empty((count, m)), np.empty((count, 2, m, m)))[:3]
        stack = native("eigen_stacks.cc", "stack", None, *EIGEN)
        return lambda: stack(IN_EIGEN[name, m], ctypes.c_long(count), *pointers(*arrays))

    def loop():
        return [np.linalg.lstsq(a, b) for a, b in zip(*operands)]

    return lambda: getattr(la, name)(*operands, threads=1), loop if name == "lstsq" else peer, lazy(eigen)


def _one(rng, name, n):
    operands = _operands(rng, name, (), n, n)
    return lambda: getattr(la, name)(*operands, threads=1), lambda: getattr(np.linalg, name)(*operands)


def _in_a_loop(rng, name, n):
    def loop(function):
        @numba.njit
        def unary(a):
            for i in range(len(a)):
                function(a[i])

        @numba.njit
        def binary(a, b):
            for i in range(len(a)):
                function(a[i], b[i])

        return functools.partial(binary if operands[1:] else unary, *operands)

    operands = _operands(rng, name, (1000,), n, n)
    return loop(getattr(la, name)), loop(getattr(np.linalg, name))


def _add_stack(name, m, n, target, dtype=float, eigen=None):
    label = f"{name}, stack of {m}x{n}{'' if dtype is float else f', {np.dtype(dtype)}'}"
    targets = {"NumPy": target} | ({"Eigen": eigen} if (name, m) in IN_EIGEN and dtype is float else {})
    add("linalg", label, _stack, name, m, n, dtype, targets=targets)


for name in "solve", "inv", "det":
    for n, target in (2, 25), (3, 25), (4, 25), (6, 8), (8, 8), (9, 3), (12, 3), (16, 3):
        _add_stack(name, n, n, target, eigen=5 if name == "solve" else None)
for name, eigen in ("eigh", 3), ("svd", 10):
    for n, target in (2, 25), (3, 25), (4, 8), (6, 8), (10, 2), (16, 2):
        _add_stack(name, n, n, target, eigen=eigen)
for name, target in ("qr", 8), ("lstsq", 25):
    for m, n in (4, 3), (8, 4), (17, 5), (32, 6):
        _add_stack(name, m, n, target)
for n in 2, 3, 4:
    for dtype in np.float32, complex:
        _add_stack("matmul", n, n, 4, dtype)
    for name in "solve", "svd":
        _add_stack(name, n, n, 8, complex)
for name in "solve", "inv", "det", "cholesky", "qr", "eigh", "svd":
    for n in 3, 6:
        add("linalg", f"{name}, {n}x{n} in @njit", _in_a_loop, name, n, targets={"Numba's np.linalg": 3})
for name, target in ("solve", 0.8), ("inv", 0.8), ("qr", 0.8), ("eigh", 0.25), ("svd", 0.25):
    for n in 17, 50, 200, 1000:
        add("linalg", f"{name}, one {n}x{n}", _one, name, n, targets={"NumPy": target})
