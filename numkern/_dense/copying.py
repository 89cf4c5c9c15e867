"""Workspaces, and copies into them that transpose and widen in registers."""

import numpy as np

from numkern._core.compiler import jittable, kernel
from numkern._core.inputs import Array
from numkern._core.lanes import full
from numkern._core.memory import load, load_whole, store, store_whole
from numkern._core.tile import SQUARE, VECTOR
from numkern._core.views import AnyMatrix, DenseMatrix, DenseVector, Matrix, dense, is_dense, reshape, sized

_LINE = 8


@jittable()
def padded(columns: int) -> int:
    """A row length of an odd number of cache lines, so that rows spread over all cache sets."""
    return ((columns + _LINE - 1) // _LINE | 1) * _LINE


@kernel(inline=True)
def room_for(rows: int, columns: int) -> int:
    """The doubles that `carve` takes, at most."""
    return rows * padded(columns) + _LINE


@kernel(inline=True)
def carve(work: DenseVector, rows: int, columns: int) -> tuple[DenseMatrix, DenseVector]:
    """A matrix with aligned, padded rows from the front of `work`, and the rest of `work`."""
    aligned = work[-work.address // 8 % _LINE :]
    return sized(reshape(aligned, (rows, padded(columns))), (rows, columns)), aligned[rows * padded(columns) :]


def aligned_zeros(rows: int, columns: int) -> Array:
    """What `carve` gives, for Python. The padding is zero too."""
    memory = np.zeros(rows * padded(columns) + _LINE)
    start = -memory.ctypes.data // 8 % _LINE
    return memory[start : start + rows * padded(columns)].reshape(rows, padded(columns))[:, :columns]


@kernel
def fill(target: Matrix, value: float) -> None:
    for i in range(len(target)):
        for j in range(0, target.shape[1], VECTOR.width):
            store(target[i, j:], full(VECTOR, value))


@kernel
def copy(target: Matrix, source: AnyMatrix) -> None:
    """``target[:] = source`` from float32 or float64, whichever way each is laid out."""
    if abs(target.strides[0]) < abs(target.strides[1]) and len(target) > 1:
        target, source = target.T, source.T
    rows, columns = source.shape
    if is_dense(source) or not is_dense(source.T):
        for i in range(rows):
            for j in range(0, columns, VECTOR.width):
                store(target[i, j:], load(source[i, j:], VECTOR))
        return
    turned = dense(source.T)
    for j in range(0, columns, SQUARE.width):
        for i in range(0, rows, SQUARE.width):
            if min(rows - i, columns - j) >= SQUARE.width and is_dense(target):
                store_whole(dense(target)[i:, j:], load_whole(turned[j:, i:], SQUARE).T)
            else:
                store(target[i:rows, j:columns], load(turned[j:, i:], SQUARE).T)
