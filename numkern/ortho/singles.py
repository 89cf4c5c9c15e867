"""Reading inputs as float32, and the rules that both Gram-Schmidt kernels share."""

from typing import Any

import numpy as np
from numba import types

from numkern._compile.decorators import by_type, kernel
from numkern._runtime.failures import ItemInputError, is_raising
from numkern._runtime.inputs import FLOAT32, FLOAT64, Array, converted, numbers, real
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape, to_single
from numkern._simd.memory import load, load_whole, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, DenseMatrix, View

#: Without a `tol`, a residual of this share of the column's own energy is float32 noise.
NOISE = 2.0**-42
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


by_type(_compiled_floats, floats)


def rules(tol: float | None, retry: float, errors: str) -> tuple[float, float, bool]:
    """The options as kernels take them: `tol`, `retry`, and whether a failure raises."""
    return RELATIVE if tol is None else real(tol, "tol", 0.0), real(retry, "retry", 0.0), is_raising(errors)


@kernel(inline=True)
def _threshold(value: float) -> float:
    return value if 0.0 <= value < np.inf else np.nan


def _compiled_rules(tol: Any, retry: Any, errors: Any) -> Any:
    """A threshold may have been computed from bad data. It then becomes NaN, and fails as the data do."""
    if tol == types.none:
        return lambda tol, retry, errors: (RELATIVE, _threshold(retry), is_raising(errors))
    return lambda tol, retry, errors: (_threshold(tol), _threshold(retry), is_raising(errors))


by_type(_compiled_rules, rules)


@kernel(inline=True)
def load_single(view: View, shape: Shape) -> Lanes:
    return load(view, shape) if view.itemsize == 4 else to_single(load(view, shape))


@kernel(inline=True)
def stage(buffer: DenseMatrix, source: AnyMatrix) -> DenseMatrix:
    """A row-major copy of `source` in `buffer`, in float32 values."""
    block = buffer[: len(source), : source.shape[1]]
    copy(block, source)
    if source.itemsize == 8:
        for i in range(len(block)):
            for j in range(0, block.shape[1], VECTOR.width):
                store_whole(block[i, j:], to_single(load_whole(block[i, j:], VECTOR)))
    return block


@kernel(lazy=True)
def refuse_projection(q: AnyMatrix, tol: float, retry: float, index: int) -> None:
    """Name what spoiled the projection of a sound column."""
    if np.isnan(tol + retry):
        raise ItemInputError("tol and retry must be finite and at least 0.0", index)
    for i in range(len(q)):
        for j in range(q.shape[1]):
            if not abs(to_single(q[i, j])) < np.inf:
                raise ItemInputError("q must be finite in float32, got {}{:at}", index, q[i, j], (i, j))
    raise ItemInputError("the projection overflows: the columns of q must have unit norms", index)
