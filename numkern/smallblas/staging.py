"""Products of operands that kernels cannot read well where they lie, through small float64 copies."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.product.gemv import ONE_ROW, flat_product
from numkern._runtime.inputs import FLOAT32, FLOAT64, Array
from numkern._simd.copying import copy
from numkern._simd.tile import TILE
from numkern._simd.views import AnyMatrix, AnyStack, Matrix, Stack, restride
from numkern._simd.workspace import LINE
from numkern.smallblas.batches import CONVERTED_AT_ONCE
from numkern.smallblas.stacks import route

#: Copies of this many items stay in the second cache level until they are multiplied.
_STAGED = 3 << 14
#: Smaller matrices are read where they lie, or converted by NumPy. Fewer are not worth transposing.
_FEWEST_ITEMS, _FEWEST_MATRICES = 24, 16


def is_scattered(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether a stack runs along its memory, so that each item of a matrix is in another cache line."""
    return (
        len(shape) > 2
        and strides[-3] in (4, 8)
        and shape[-3] >= _FEWEST_MATRICES
        and shape[-2] * shape[-1] >= _FEWEST_ITEMS
    )


@kernel
def _restack(target: Stack, source: AnyStack) -> None:
    """A copy into packed matrices: in one piece if they are laid out alike, and else a row at a time."""
    (count, rows, columns), (step, down, across), size = source.shape, source.strides, source.itemsize
    if 8 * down == size * target.strides[1] and 8 * across == size * target.strides[2]:
        flat = count, rows * columns
        copy(restride(target, flat, (target.strides[0], 8)), restride(source, flat, (step, size)))
    elif columns == 1:
        copy(target[:, :, 0], source[:, :, 0])
    else:
        for i in range(rows):
            copy(target[:, i], source[:, i])


def _staged(x: Array) -> Array:
    if x.dtype in (FLOAT32, FLOAT64) and x.shape[1] * x.shape[2] >= _FEWEST_ITEMS:
        if x.strides[0] > x.strides[2] > x.strides[1]:
            return _staged(x.swapaxes(1, 2)).swapaxes(1, 2)
        items = x.shape[1] * x.shape[2]
        step = items if items % (8 * LINE) else items + LINE  # so that matrices spread over the cache sets
        _restack(room := np.empty((len(x), step))[:, :items].reshape(x.shape), x)
        return room
    return x.astype(FLOAT64)


def _direct(c: Array, a: Array, b: Array, mode: int) -> None:
    way = route(*a.shape[1:], b.shape[2], mode, c.strides[1:], a.strides[1:], b.strides[1:])
    way.kernel_for(len(c))(c, a, b, mode)


@kernel
def widening(c: Matrix, x: Matrix, b: AnyMatrix, mode: int) -> None:
    """One row times a float32 matrix, which is read where it lies."""
    flat_product(c, x, b, mode, ONE_ROW, False)


def _is_dense_single(x: Array) -> bool:
    return x.dtype is FLOAT32 and 4 in x.strides[1:] and x.size > 0


def _one(c: Array, a: Array, b: Array, mode: int) -> None:
    """A stack of one. A large matrix of another dtype is halved until its copies are small."""
    if c.shape[1] == 1 and _is_dense_single(b):
        widening(c[0], a[0].astype(FLOAT64, copy=False), b[0], mode)
    elif c.shape[2] == 1 and _is_dense_single(a):
        widening(c[0].T, b[0].T.astype(FLOAT64, copy=False), a[0].T, mode)
    elif a.dtype != FLOAT64 and a.size > CONVERTED_AT_ONCE and (half := a.shape[1] // 2) >= TILE.rows:
        for rows in slice(half), slice(half, None):
            _one(c[:, rows], a[:, rows], b, mode)
    elif b.dtype != FLOAT64 and b.size > CONVERTED_AT_ONCE and (half := b.shape[2] // 2) >= TILE.width:
        for columns in slice(half), slice(half, None):
            _one(c[..., columns], a, b[..., columns], mode)
    else:
        _direct(c, a.astype(FLOAT64, copy=False), b.astype(FLOAT64, copy=False), mode)


def staged_products(c: Array, a: Array, b: Array, mode: int) -> None:
    """Multiply three equally long stacks of any dtype and layout."""
    (count, m, k), n = a.shape, b.shape[2]
    gather_a, gather_b = is_scattered(a.shape, a.strides), is_scattered(b.shape, b.strides)
    stage_a, stage_b = gather_a or a.dtype != FLOAT64, gather_b or b.dtype != FLOAT64
    if not (stage_a or stage_b):
        return _direct(c, a, b, mode)
    items = k * (m * stage_a + n * stage_b)
    step = _STAGED // (items + 1)
    if (gather_a or gather_b) and _FEWEST_MATRICES * items <= CONVERTED_AT_ONCE:
        step = max(1, step // _FEWEST_MATRICES) * _FEWEST_MATRICES
    if step < 2 or count == 1:
        for s in range(count):
            _one(c[s : s + 1], a[s : s + 1], b[s : s + 1], mode)
        return
    for s in range(0, count, step):
        left, right = a[s : s + step], b[s : s + step]
        _direct(
            c[s : s + step], _staged(left) if stage_a else left, _staged(right) if stage_b else right, mode
        )
