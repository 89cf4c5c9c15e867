"""The kernel for stacks of products of every shape, and the choice of a faster one."""

import functools
import math
from collections.abc import Callable
from typing import Any

from numkern._compile.cache import is_stored
from numkern._compile.decorators import kernel
from numkern._dense.product.routes import TERM_COST, multiply_unfused
from numkern._dense.product.tiled import update_tile
from numkern._dense.product.unrolled import meet_whole
from numkern._runtime.inputs import Array
from numkern._runtime.overlap import check_apart
from numkern._simd.lanes import Shape, full
from numkern._simd.tile import NARROW_TILE, tile_product
from numkern._simd.views import Matrix, Stack, dense, is_dense, sized
from numkern.smallblas.operands import check_stacks, fetch_ahead, item
from numkern.smallblas.shaped import Strides, shaped_kernel
from numkern.smallblas.skinny import is_skinny, skinny_products

StackKernel = Callable[[Any, Any, Any, int], None]

#: A shape gets its own kernel once it has spent this many nanoseconds in the general one.
_REPAYS_COMPILING, _REPAYS_LOADING = 100e6, 2e6
#: Larger matrices gain nothing from constant sizes.
_LARGEST = 96
#: One product is cut into a stack when a side of its output is this long, and the other sizes this short.
_LONG, _SHORT = 2048, 16
#: What it costs to start one tile and one general product, in scalar terms.
_TILE_START, _PRODUCT_START = 16, 60
_ONE = Shape(1, 1)


@kernel(inline=True)
def _item_by_item(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    for i in range(len(c)):
        for j in range(c.shape[1]):
            meet_whole(
                c[i:, j:], tile_product(full(_ONE, 0.0), a[i:], sized(b[:, j:], (len(b), 1)), False), mode
            )


@kernel
def any_products(c: Stack, a: Stack, b: Stack, mode: int) -> None:
    check_stacks(c, a, b)
    (_, m, n), k = c.shape, b.shape[1]
    one_tile = m <= NARROW_TILE.rows and n <= NARROW_TILE.width and is_dense(b)
    if m * n * (k + 2) <= 2 * k + (_TILE_START if one_tile else _PRODUCT_START):
        for s in range(len(c) if c.size else 0):
            _item_by_item(c[s], item(a, s), item(b, s), mode)
    elif one_tile:
        for s in range(len(c)):
            fetch_ahead(c, s, m * n)
            update_tile(c[s], item(a, s), dense(item(b, s)), mode, NARROW_TILE, False)
    else:
        for s in range(len(c)):
            fetch_ahead(a, s, m * k)
            fetch_ahead(b, s, k * n)
            multiply_unfused(c[s], item(a, s), item(b, s), mode)


class Route:
    """Picks the kernel for one shape and layout, by the time spent on them so far."""

    def __init__(self, m: int, k: int, n: int, mode: int, *strides: Strides) -> None:
        self.nanoseconds_each = 1.0 + TERM_COST * m * k * n + 0.06 * (m * k + k * n + m * n)
        self._key: tuple[Any, ...] = m, k, n, mode, *strides
        self._fixed: StackKernel | None = None
        self._general: StackKernel = skinny_products if is_skinny(m, k, n) else any_products
        self._spent = 0.0
        self._due = _REPAYS_LOADING if min(m, k, n) > 0 and max(m, k, n) <= _LARGEST else math.inf

    def kernel_for(self, count: int) -> StackKernel:
        if self._fixed is None and count > 1:
            self._spent += count * (20.0 + 2 * self.nanoseconds_each)
            if self._spent >= self._due:
                candidate = shaped_kernel(*self._key)
                self._due = _REPAYS_COMPILING
                if self._spent >= self._due or is_stored(candidate):
                    self._fixed = candidate
        return self._fixed or self._general


class _LongRoute:
    """A tall matrix times a small one is a stack of blocks of rows. A wide product is its transpose."""

    def __init__(self, m: int, k: int, n: int, mode: int, *strides: Strides) -> None:
        self._whole = Route(m, k, n, mode, *strides)
        self.nanoseconds_each = self._whole.nanoseconds_each
        self._wide = n > m
        if self._wide:
            m, n, strides = n, m, (strides[0][::-1], strides[2][::-1], strides[1][::-1])
        tiny = max(k, n) <= 4 and strides[0][1] == strides[1][1] == 8
        self._rows = 16 // max(k, n) if tiny else 24  # two registers of AVX-512, or two tiles
        self._count, self._blocks = m // self._rows, route(self._rows, k, n, mode, *strides)

    def kernel_for(self, count: int) -> StackKernel:
        if count == 1 and self._blocks.kernel_for(self._count) is not any_products:
            return self._in_blocks
        return self._whole.kernel_for(count)

    def _in_blocks(self, c: Array, a: Array, b: Array, mode: int) -> None:
        check_apart(c, a=a, b=b)
        c, a, b = (x.reshape(x.shape[-2:]) for x in (c, a, b))
        c, a, b = (c.T, b.T, a.T) if self._wide else (c, a, b)
        blocks, edge = (self._count, self._rows, -1), self._count * self._rows
        self._blocks.kernel_for(0)(c[:edge].reshape(blocks), a[:edge].reshape(blocks), b, mode)
        any_products(c[edge:], a[edge:], b, mode)


@functools.lru_cache(maxsize=4096)
def route(m: int, k: int, n: int, mode: int, *strides: Strides) -> Route | _LongRoute:
    long = max(m, n) >= _LONG and 1 < min(m, n) <= _SHORT and 0 < k <= _SHORT
    return (_LongRoute if long else Route)(m, k, n, mode, *strides)
