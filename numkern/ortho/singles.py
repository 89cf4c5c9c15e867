"""Reading inputs as float32, and the rules that both Gram-Schmidt kernels share."""

from typing import Any

import numpy as np
from numba import types

from numkern._compile.decorators import by_type, kernel
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT32, FLOAT64, Array, converted, numbers, real
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape, to_single
from numkern._simd.memory import load, load_whole, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, DenseMatrix, View

#: Without a `tol`, a residual of this share of the column's own energy is float32 noise.
NOISE = 2.0**-42
#: A projection is repeated when it leaves less than this share of the energy that it took.
NINTH = 1.0 / 9.0
#: What kernels get for a `tol` of None.
RELATIVE = -1.0


def floats(value: Any, name: str) -> Array:
    """An array of float32, or of float64 that the kernel rounds as it reads."""
    if type(value) is np.ndarray and (value.dtype is FLOAT32 or value.dtype is FLOAT64):
        return value
    array = numbers(value, FLOAT64, name)
    return converted(array, FLOAT32 if np.can_cast(array.dtype, FLOAT32) else FLOAT64, name)


def _compiled_floats(value: Any, name: Any) -> Any:
    if isinstance(value, types.Array) and value.dtype == types.float32:
        return lambda value, name: value
    return lambda value, name: converted(value, FLOAT64, name)


def tolerance(tol: float | None) -> float:
    return RELATIVE if tol is None else real(tol, "tol", 0.0)


def _compiled_tolerance(tol: Any) -> Any:
    def checked(tol: float) -> float:
        if not 0 <= tol < np.inf:
            raise InputError("tol must be finite and at least 0.0, got {}", tol)
        return float(tol)

    return (lambda tol: RELATIVE) if tol == types.none else checked


by_type(_compiled_floats, floats)
by_type(_compiled_tolerance, tolerance)


@kernel(inline=True)
def load_single(view: View, shape: Shape) -> Lanes:
    return load(view, shape) if view.itemsize == 4 else to_single(load(view, shape))


@kernel(inline=True)
def stage(buffer: DenseMatrix, source: AnyMatrix) -> DenseMatrix:
    """A row-major copy of `source` in `buffer`, in float32 values."""
    block = buffer[: len(source), : source.shape[1]]
    copy(block, source)
    for i in range(len(block) if source.itemsize == 8 else 0):
        for j in range(0, block.shape[1], VECTOR.width):
            store_whole(block[i, j:], to_single(load_whole(block[i, j:], VECTOR)))
    return block


@kernel(inner=True)
def check_q(q: AnyMatrix) -> None:
    for i in range(len(q)):
        for j in range(q.shape[1]):
            if not abs(to_single(q[i, j])) < np.inf:
                raise InputError("q must be finite in float32, got {}{:at}", q[i, j], (i, j))
    raise InputError("the projection overflows: the columns of q must have unit norms")
