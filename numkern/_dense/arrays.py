"""Products and norms of arrays, summed in a fixed order, which NumPy does not promise."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.product.matrices import multiply_fused, shared_product
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.inputs import FLOAT64, Array
from numkern._simd.memory import load, store
from numkern._simd.tile import VECTOR
from numkern._simd.views import Matrix, Vector


def product(a: Array, b: Array, threads: int | None) -> Array:
    """``a @ b`` for a real `a` and a real or complex `b`."""
    parts = b if b.dtype is FLOAT64 else np.ascontiguousarray(b).view(FLOAT64)
    out = np.empty((len(a), parts.shape[1]))
    shared_product(out, a, parts, ASSIGN, threads)
    return out if parts is b else out.view(b.dtype)


@kernel
def _add_rows(x: Matrix, sums: Vector) -> None:
    for i in range(len(x)):
        for j in range(0, len(sums), VECTOR.width):
            store(sums[j:], load(sums[j:], VECTOR) + load(x[i, j:], VECTOR))


def column_sums(x: Array) -> Array:
    _add_rows(x, sums := np.zeros(x.shape[1]))
    return sums


@kernel
def add_column_squares(x: Matrix, sums: Vector) -> None:
    """Unfused, in the order of the rows."""
    for i in range(len(x)):
        for j in range(0, x.shape[1], VECTOR.width):
            entries = load(x[i, j:], VECTOR)
            store(sums[j : x.shape[1]], load(sums[j:], VECTOR) + entries * entries)


def column_norms(x: Array) -> Array:
    """For real or complex entries of moderate size."""
    return np.sqrt(column_sums(x * x if x.dtype.kind == "f" else x.real * x.real + x.imag * x.imag))


def inner(a: Array, b: Array) -> float:
    """A dot product from Python, as one fused chain."""
    out = np.empty((1, 1))
    multiply_fused(out, a[None], b[:, None], ASSIGN)
    return float(out[0, 0])
