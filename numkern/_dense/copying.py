"""Workspaces, and copies into them that transpose and widen in registers."""

import numpy as np

from numkern._core.compiler import jittable, kernel
from numkern._core.inputs import FLOAT64, Array
from numkern._core.lanes import Shape, full
from numkern._core.memory import load, load_whole, store, store_whole
from numkern._core.tile import SQUARE, VECTOR
from numkern._core.views import (
    AnyMatrix,
    DenseMatrix,
    DenseVector,
    Matrix,
    View,
    dense,
    is_dense,
    reshape,
    scratch,
    sized,
)

#: The doubles in a cache line.
LINE = 8
_STRIP = Shape(4, VECTOR.width)


@jittable()
def padded(columns: int) -> int:
    """A row length of an odd number of cache lines, so that rows spread over all cache sets."""
    return ((columns + LINE - 1) // LINE | 1) * LINE


@kernel(inline=True)
def room_for(rows: int, columns: int) -> int:
    """The doubles that `carve` takes, at most."""
    return rows * padded(columns) + LINE


@kernel(inline=True)
def aligned(work: View) -> View:
    """`work` from its first whole cache line on."""
    return work[-work.address % (8 * LINE) // work.itemsize :]


@kernel
def unaligned_bytes(work: View) -> int:
    return aligned(work).address - work.address


@kernel(inline=True)
def carve(work: DenseVector, rows: int, columns: int) -> tuple[DenseMatrix, DenseVector]:
    """A matrix with aligned, padded rows from the front of `work`, and the rest of `work`."""
    lines, step = aligned(work), padded(columns)
    return sized(reshape(lines, (rows, step)), (rows, columns)), lines[rows * step :]


def aligned_zeros(rows: int, columns: int) -> Array:
    """What `carve` gives, for Python. The padding is zero too."""
    step = padded(columns)
    memory = np.zeros(rows * step + LINE)
    return np.ndarray((rows, columns), FLOAT64, memory, unaligned_bytes(memory), (8 * step, 8))


@kernel
def fill(target: Matrix, value: float) -> None:
    for i in range(len(target)):
        for j in range(0, target.shape[1], VECTOR.width):
            store(target[i, j:], full(VECTOR, value))


@kernel(inline=True)
def _turn(target: View, source: View) -> None:
    """Copy the transpose of `source`, which has at least a square's rows."""
    (columns, rows), square = source.shape, scratch(SQUARE.rows, SQUARE.width, np.float64)
    for right in range(0, columns, SQUARE.width):
        j = min(right, columns - SQUARE.width)
        if rows < SQUARE.rows:
            store_whole(square, load(sized(source[j:], (SQUARE.rows, rows)), SQUARE).T)
            for i in range(rows):
                store_whole(target[i, j:], load_whole(square[i], VECTOR))
        else:
            for down in range(0, rows, SQUARE.rows):
                i = min(down, rows - SQUARE.rows)
                store_whole(target[i:, j:], load_whole(source[j:, i:], SQUARE).T)


@kernel
def copy(target: AnyMatrix, source: AnyMatrix) -> None:
    """``target[:] = source`` from float32 or float64, whichever way each is laid out.

    The last registers of a row overlap the ones before them, which is cheaper than a mask.
    """
    if abs(target.strides[0]) < abs(target.strides[1]) and len(target) > 1:
        target, source = target.T, source.T
    rows, columns = source.shape
    whole, turn = is_dense(target) and columns >= VECTOR.width, is_dense(source.T) and not is_dense(source)
    if whole and turn:
        _turn(dense(target), dense(source.T))
    elif turn:
        for j in range(0, columns, SQUARE.width):
            for i in range(0, rows, SQUARE.rows):
                store(target[i:rows, j:columns], load(dense(source.T)[j:, i:], SQUARE).T)
    elif whole and is_dense(source) and rows >= _STRIP.rows:
        for down in range(0, rows, _STRIP.rows):
            for right in range(0, columns, VECTOR.width):
                i, j = min(down, rows - _STRIP.rows), min(right, columns - VECTOR.width)
                store_whole(dense(target)[i:, j:], load_whole(dense(source)[i:, j:], _STRIP))
    else:
        for i in range(rows):
            for j in range(0, columns, VECTOR.width):
                store(target[i, j:columns], load(source[i, j:], VECTOR))
