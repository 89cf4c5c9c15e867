"""Workspaces, and copies into them that transpose and widen in registers."""

import numpy as np

from numkern._core.compiler import jittable, kernel
from numkern._core.inputs import Array
from numkern._core.lanes import Shape, full
from numkern._core.memory import load, load_whole, store, store_whole
from numkern._core.tile import SQUARE, VECTOR
from numkern._core.views import AnyMatrix, DenseMatrix, DenseVector, Matrix, dense, is_dense, reshape, sized

_LINE = 8
_STRIP = Shape(4, VECTOR.width)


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
    return sized(reshape(aligned, (rows, padded(columns))), (rows, columns)), aligned[
        rows * padded(columns) :
    ]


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
    turn = is_dense(source.T) and not is_dense(source)
    # Whole registers and squares first, without a look at the edges.
    edge = columns & -VECTOR.width if is_dense(target) and (turn or is_dense(source)) else 0
    if turn:
        bottom = rows & -SQUARE.rows
        for j in range(0, columns, SQUARE.width):
            for i in range(0, bottom if j < edge else 0, SQUARE.rows):
                store_whole(dense(target)[i:, j:], load_whole(dense(source.T)[j:, i:], SQUARE).T)
            for i in range(bottom if j < edge else 0, rows, SQUARE.rows):
                store(target[i:rows, j:columns], load(dense(source.T)[j:, i:], SQUARE).T)
        return
    bottom = rows & -_STRIP.rows
    for i in range(0, bottom if edge else 0, _STRIP.rows):
        for j in range(0, edge, VECTOR.width):
            store_whole(dense(target)[i:, j:], load_whole(dense(source)[i:, j:], _STRIP))
    for i in range(0 if edge < columns else bottom, rows, _STRIP.rows):
        for j in range(edge if i < bottom else 0, columns, VECTOR.width):
            store(target[i:rows, j:columns], load(source[i:, j:], _STRIP))
