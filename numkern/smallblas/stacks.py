"""Kernels for stacks of products: one for every shape, and those compiled for one shape and layout."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._core.across import regroup
from numkern._core.cache import is_stored
from numkern._core.compiler import kernel
from numkern._core.lanes import Shape, add_product, full
from numkern._core.memory import load_whole, prefetch
from numkern._core.target import REGISTERS, WIDTH
from numkern._core.tile import NARROW_TILE, VECTOR, fitted_tiles
from numkern._core.views import Stack, View, dense, is_dense, restride, scratch, sized
from numkern._dense.copying import copy, padded
from numkern._dense.fixed import fixed_product, meet_whole
from numkern._dense.flat import turned_product
from numkern._dense.product import TERM_COST, multiply_unfused
from numkern._dense.sweep import update_tile
from numkern.smallblas.operands import check_memory, check_stacks, item
from numkern.smallblas.skinny import is_skinny, skinny_products

Strides = tuple[int, int]
StackKernel = Callable[[Any, Any, Any, int], None]

#: A shape gets its own kernel once it has spent this many nanoseconds in the general one.
_REPAYS_COMPILING, _REPAYS_LOADING = 100e6, 2e6
#: Larger matrices gain nothing from constant sizes.
_LARGEST = 96
#: Longer rows leave room in the registers for too few of them.
_WIDEST = (1 + REGISTERS // 8) * WIDTH
_BY_ROWS, _ACROSS_ROWS, _TURNED, _STREAMED = range(4)


@kernel
def any_products(c: Stack, a: Stack, b: Stack, mode: int) -> None:
    check_stacks(c, a, b)
    if c.size and c.shape[1] <= NARROW_TILE.rows and c.shape[2] <= NARROW_TILE.width and is_dense(b):
        for s in range(len(c)):
            update_tile(c[s], item(a, s), dense(item(b, s)), mode, NARROW_TILE, False)
    else:
        for s in range(len(c)):
            multiply_unfused(c[s], item(a, s), item(b, s), mode)


@kernel(inline=True)
def _across_rows(c: View, a: View, b: View, mode: int, shapes: Any) -> None:
    """For rows too short to fill a register: lanes run over the whole output, fed by shuffles."""
    grid, flat_c, flat_a, flat_b = shapes
    left, right, sums = load_whole(dense(a), flat_a), load_whole(dense(b), flat_b), full(flat_c, 0.0)
    for k in range(len(b)):
        x = regroup(left, grid, k * a.strides[1] // 8, (a.strides[0] // 8, 0))
        y = regroup(right, grid, k * b.strides[0] // 8, (0, b.strides[1] // 8))
        sums = add_product(x, y, sums, False)
    meet_whole(c, sums, mode)


@kernel(inline=True)
def _turned(c: View, a: View, x: View, mode: int, tiles: tuple[Shape, Shape]) -> None:
    """A row-major matrix times a vector: whole registers of rows by transposing, and the rest by rows."""
    edge = len(c) - len(c) % WIDTH
    for i in range(0, edge, WIDTH):
        meet_whole(c[i:].T, turned_product(full(VECTOR, 0.0), x.T, dense(a)[i:], False), mode)
    if edge < len(c):
        fixed_product(c[edge:], a[edge:], x, mode, tiles, False)


@kernel(inline=True)
def _fetch(matrix: View, ahead: int, step: int, steps: int) -> None:
    """Ask for one of `steps` shares of the matrix `ahead` bytes on."""
    share = -(-8 * matrix.size // steps)
    for offset in range(0, share, 64):
        prefetch(matrix, ahead + step * share + offset)


@kernel(inline=True)
def _streamed_tile(
    c: View, a: View, b: View, mode: int, tile: Shape, coming: Any, number: int, count: int
) -> None:
    """Tiles jump about in a matrix, so the hardware does not see that the stack is read in order."""
    sums, (matrices, aheads) = full(tile, 0.0), coming
    for k in range(len(b)):
        for which in range(3):
            _fetch(matrices[which], aheads[which], number * len(b) + k, count * len(b))
        sums = add_product(load_whole(a[:, k:], tile.column), load_whole(b[k], tile.row), sums, False)
    meet_whole(c, sums, mode)


@kernel(inline=True)
def _streamed(
    c: View, a: View, b: View, mode: int, tiles: tuple[Shape, Shape], coming: Any, strip: int, strips: int
) -> None:
    """One of the `strips` of columns, as `fixed_product` would do it."""
    tile, last = tiles
    whole = (len(c) - last.rows) // tile.rows
    first, count = strip * (whole + 1), strips * (whole + 1)
    for i in range(whole):
        _streamed_tile(c[i * tile.rows :], a[i * tile.rows :], b, mode, tile, coming, first + i, count)
    _streamed_tile(
        c[whole * tile.rows :], a[whole * tile.rows :], b, mode, last, coming, first + whole, count
    )


def _compile(
    m: int, k: int, n: int, mode: int, c_strides: Strides, a_strides: Strides, b_strides: Strides
) -> Any:
    swap = m > 1 and c_strides[0] == 8 and (n > 1 or a_strides[0] == 8)
    if swap:  # lanes run along the output's memory
        m, n, c_strides, a_strides, b_strides = n, m, c_strides[::-1], b_strides[::-1], a_strides[::-1]
    (c0, c1), (a0, a1), (b0, b1) = c_strides, a_strides, b_strides

    def packed(rows: int, columns: int, down: int, across: int) -> bool:
        return (rows == 1 or down == 8 * columns) and (columns == 1 or across == 8)

    method = _BY_ROWS
    shapes: tuple[Shape, ...] = fitted_tiles(m, n)
    if n == 1 and a1 == 8 and m >= WIDTH and k >= WIDTH // 2:
        method, shapes = _TURNED, fitted_tiles(m % WIDTH or 1, 1)
    elif (
        WIDTH == 8  # narrower registers have short rows enough, and slower shuffles
        and n < WIDTH
        and m * n <= 2 * WIDTH
        and k * max(m, n) <= (5 if 1 in (m, n) else 2) * WIDTH
        and k <= 9
        and packed(m, n, c0, c1)
        and (packed(m, k, a0, a1) or packed(k, m, a1, a0))
        and (packed(k, n, b0, b1) or packed(n, k, b1, b0))
    ):
        method, shapes = _ACROSS_ROWS, (Shape(m, n), Shape(1, m * n), Shape(1, m * k), Shape(1, k * n))
        c1 = 8

    strips = -(-n // _WIDEST)
    width = -(-n // (strips * WIDTH)) * WIDTH
    strips = -(-n // width)
    edge, restack = (strips - 1) * width, b1 != 8 and n >= WIDTH and k >= 4 and m > shapes[0].rows
    if method == _BY_ROWS and (m * k + k * n + m * n > 400 or strips > 1):
        method, shapes = _STREAMED, (*fitted_tiles(m, n - edge), *fitted_tiles(m, width))
    restack = restack and method == _STREAMED
    split, padded_n = strips > 1, padded(n)

    @kernel
    def products(c: Stack, a: Stack, b: Stack, _: int) -> None:
        check_memory(c, a, b)
        first, second = (b, a) if swap else (a, b)
        for s in range(len(c)):
            result = restride(c[s], (m, n), (c0, c1))
            left = restride(item(first, s), (m, k), (a0, a1))
            right = restride(item(second, s), (k, n), (b0, b1))
            if method == _ACROSS_ROWS:
                _across_rows(result, left, right, mode, shapes)
            elif method == _TURNED:
                _turned(result, left, right, mode, shapes)
            elif method == _STREAMED:
                coming = (result.T, left.T, right.T), (c.strides[0], first.strides[0], second.strides[0])
                if restack:
                    rows = sized(scratch(k, padded_n, np.float64), (k, n))
                    copy(rows, right)
                else:
                    rows = right
                if split:
                    for strip in range(strips - 1):
                        j = strip * width
                        _streamed(result[:, j:], left, rows[:, j:], mode, shapes[2:], coming, strip, strips)
                _streamed(
                    result[:, edge:], left, rows[:, edge:], mode, shapes[:2], coming, strips - 1, strips
                )
            else:
                fixed_product(result, left, right, mode, shapes, False)

    return products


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
                candidate = _compile(*self._key)
                self._due = _REPAYS_COMPILING
                if self._spent >= self._due or is_stored(candidate):
                    self._fixed = candidate
        return self._fixed or self._general


route = functools.lru_cache(maxsize=4096)(Route)
