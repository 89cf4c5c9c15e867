"""The row-order update of a Gram matrix and a cross term: one unfused outer product for each row."""

from numkern._compile.decorators import kernel
from numkern._dense.product.blocked import blocked_product
from numkern._dense.product.matrices import multiply_unfused
from numkern._dense.product.tiled import CONTINUE
from numkern._simd.copying import copy
from numkern._simd.memory import load, prefetch, store
from numkern._simd.tile import VECTOR
from numkern._simd.views import Matrix, dense, is_dense
from numkern._simd.workspace import LINE

#: Rows of about this many numbers stay in cache from the Gram update to the cross term's.
_CACHED = 1 << 15
_BYTES_AHEAD = 2048


@kernel(inline=True)
def add_outer_products(sums: Matrix, left: Matrix, right: Matrix) -> None:
    """Add ``outer(left[k], right[k])`` for each k in turn."""
    multiply_unfused(sums, left.T, right, CONTINUE)


@kernel(lazy=True)
def _one_column(gram: Matrix, cross: Matrix, design: Matrix, target: Matrix) -> None:
    """Each row waits for the adder, so both sums go through it side by side."""
    square, products = gram[0, 0], load(cross, VECTOR)
    for row in range(len(design)):
        prefetch(target[row], _BYTES_AHEAD)
        d = design[row, 0]
        square, products = square + d * d, products + d * load(dense(target)[row], VECTOR)
    gram[0, 0] = square
    store(cross, products)


@kernel(lazy=True)
def _mirror(gram: Matrix, start: int, stop: int) -> None:
    for i in range(start, stop, LINE):
        copy(gram[i : i + LINE, :i], gram[:i, i : i + LINE].T)


@kernel
def update_columns(
    gram: Matrix, cross: Matrix, design: Matrix, target: Matrix, halved: bool, start: int, stop: int
) -> None:
    """Columns `start` to `stop` of `gram`, with their mirror image if `halved`, and those rows of `cross`."""
    if len(gram) == 1 and 0 < target.shape[1] <= VECTOR.width and is_dense(target):
        return _one_column(gram, cross, design, target)
    if start == stop:
        return None
    if not is_dense(gram):
        gram = gram.T  # the update is symmetric
    strip, step = gram[:, start:stop], max(256, _CACHED // max(1, len(gram)))
    for row in range(0, len(design), step):
        rows = design[row : row + step]
        own = rows[:, start:stop]
        top = start if halved else len(gram)
        add_outer_products(strip[:top], rows[:, :top], own)
        if halved:
            blocked_product(strip[start:stop], own.T, own, CONTINUE, True, False)
        add_outer_products(cross[start:stop].T, target[row : row + step], own)
    if halved:
        _mirror(gram, start, stop)
