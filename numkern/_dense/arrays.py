"""Products and norms that return a new array, summed in a fixed order, which NumPy does not promise."""

import numpy as np

from numkern._core.inputs import FLOAT64, Array
from numkern._dense.product import shared_product
from numkern._dense.sweep import ASSIGN


def product(a: Array, b: Array, threads: int | None) -> Array:
    """``a @ b`` for a real `a` and a real or complex `b`."""
    parts = b if b.dtype is FLOAT64 else np.ascontiguousarray(b).view(FLOAT64)
    out = np.empty((len(a), parts.shape[1]))
    shared_product(out, a, parts, ASSIGN, threads)
    return out if parts is b else out.view(b.dtype)


def column_sums(x: Array) -> Array:
    return product(np.ones((1, len(x))), x, 1)[0]


def column_norms(x: Array) -> Array:
    """For real or complex entries of moderate size."""
    return np.sqrt(column_sums(x * x if x.dtype.kind == "f" else x.real * x.real + x.imag * x.imag))
