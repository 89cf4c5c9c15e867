"""What the traced passes share: blocks of constant shape, their products, weights, and prefetching."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from numkern._compile.target import WIDTH
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN
from numkern._dense.product.unrolled import FIXED_LIMIT, fixed_product
from numkern._runtime.inputs import FLOAT64
from numkern._simd.bridge import call
from numkern._simd.flow import Variable, span, while_
from numkern._simd.grids import Grid, packed_strides
from numkern._simd.storage import Memory, on_heap
from numkern._simd.tracing import fma, opaque, select, smaller
from numkern._simd.views import CACHE_LINE, DenseStack
from numkern.schur.layout import Layout
from numkern.schur.passes.binding import Indices, Sizes
from numkern.schur.structure import Structure

#: A block is singular when its condition number, with the diagonal scaled to one, reaches about this.
SINGULAR = 2.0**46
#: Sums of squares below this have lost digits to underflow.
TINY = 2.0**-960
#: How many rows or cells ahead a pass asks for its operands, and for how many bytes at most.
AHEAD, _FETCHED = 8, 512
#: The most rows of a loop, and the most steps of a product, that are written out.
_UNROLLED_ROWS, _UNROLLED_TERMS = 4, 128
#: The most entries of a work array on the stack.
_STACK = 1024


class Kind(NamedTuple):
    """One kind of kept block: where it meets the rows, its part of F, and each cell's Z."""

    where: Structure
    f: DenseStack
    z: DenseStack


def whole_registers(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def extent(size: int) -> Any:
    """`size` as the bound of a loop, which then unrolls only if it is short."""
    return size if size <= _UNROLLED_ROWS else opaque(size)


def packed(array: Grid, *shape: int) -> Grid:
    """A C-ordered array whose items along the first axis have this constant shape."""
    return replace(array, shape=(array.shape[0], *shape), strides=packed_strides((1, *shape), 8))


def scratch(*shape: int) -> Grid:
    """A work array. The compiler keeps a small one in registers."""
    if math.prod(shape) <= _STACK:
        return Grid.on_stack(shape, 0.0)
    return Grid(Memory(on_heap(8 * math.prod(shape)), FLOAT64), shape, packed_strides(shape, 8))


def _registers(*blocks: Grid) -> Iterator[list[Grid]]:
    """Each column of some equally wide blocks. Where all are dense, a register's worth at a time."""
    width, step = blocks[0].shape[1], WIDTH if all(block.is_known_dense for block in blocks) else 1
    edge = 0 if width <= FIXED_LIMIT else width - width % step
    for j in span(0, opaque(edge) if edge else 0, step):
        yield [block[:, j].stored(width=step * (step > 1)) for block in blocks]
    for j in range(edge, width, step):
        lanes = min(step, width - j)
        yield [block[:, j].stored(width=lanes * (lanes > 1)) for block in blocks]


def assign(target: Grid, source: Grid | float) -> None:
    for i in span(extent(target.shape[0])):
        if isinstance(source, Grid):
            for to, given in _registers(target, source):
                to[i] = given[i]
        else:
            for (to,) in _registers(target):
                to[i] = source


def product(c: Grid, a: Grid, b: Grid, mode: int) -> None:
    """Assign, add or subtract a fused product, whose sums start from +0.0 on every route."""
    (m, n), k = c.shape, b.shape[0]
    step = WIDTH if c.is_known_dense and b.is_known_dense else 1
    if max(m, n) > FIXED_LIMIT:
        call(multiply_fused, c, a, b, mode)
    elif m * k * -(-n // step) > _UNROLLED_TERMS:
        fixed_product(c, a, b, mode, True)
    else:
        for column, terms in _registers(c, b):
            right = [terms[p] for p in range(k)]
            for i in range(m):
                total: Any = 0.0
                for p in range(k):
                    total = fma(a[i, p], right[p], total)
                column[i] = (
                    total if mode == ASSIGN else column[i] + total if mode == ADD else column[i] - total
                )


def weighed(sizes: Sizes, block: Grid, weight: Grid, r: Any) -> Grid:
    """Row block `r` times its weights."""
    if not sizes.weighted:
        return block
    copy = scratch(*block.shape)
    for i in span(extent(sizes.rows)):
        for to, given in _registers(copy, block):
            to[i] = weight[r, i] * given[i]
    return copy


def fetch(block: Grid, count: int = 1) -> None:
    """Ask for a packed block, or for `count` of them from this one on."""
    size = min(8 * count * math.prod(block.shape), _FETCHED)
    for offset in range(0, size + CACHE_LINE - 8, CACHE_LINE):
        block.storage.prefetch(block.origin + offset)


def ahead(members: Indices, at: Any, steps: int = AHEAD) -> Any:
    return members[smaller(at + steps, members.length - 1)]


def listed(starts: Indices, i: Any) -> Iterator[Any]:
    """The places of list `i`, among lists that are laid end to end."""
    return span(starts[i], starts[i + 1])


def block_at(layout: Layout, values: Grid, i: Any, j: Any, shape: tuple[int, int]) -> Grid:
    """The stored block at positions `i` and `j` of S, where `j` is not the earlier."""
    node = layout.node_of[i]
    first = layout.list_starts[node]
    low, high = Variable(first), Variable(layout.list_starts[node + 1] - 1)
    with while_(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        is_later = layout.lists[middle] < j
        low.value, high.value = select(is_later, middle + 1, low.value), select(is_later, high.value, middle)
    row, stride = layout.block_starts[i] - layout.block_starts[layout.node_starts[node]], layout.strides[node]
    corner = layout.offsets[node] + row * stride + layout.columns[low.value] - layout.columns[first]
    return Grid(values.storage, shape, (8 * stride, 8), 8 * corner)
