"""Copies that transpose and widen in registers."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.lanes import Shape, full
from numkern._simd.memory import load, load_whole, store, store_whole
from numkern._simd.tile import SQUARE, VECTOR
from numkern._simd.views import (
    AnyMatrix,
    Matrix,
    View,
    dense,
    is_dense,
    scratch,
    sized,
)

_STRIP = Shape(4, VECTOR.width)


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
