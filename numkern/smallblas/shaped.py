"""Kernels for stacks of products, each compiled for one shape and layout."""

from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.gemv import turned_product
from numkern._dense.product.unrolled import fixed_product, meet_whole
from numkern._simd.across import regroup
from numkern._simd.copying import copy
from numkern._simd.lanes import Shape, add_product, full
from numkern._simd.memory import load_whole
from numkern._simd.tile import VECTOR, fitted_tiles
from numkern._simd.views import Stack, View, dense, restride, scratch, sized
from numkern._simd.workspace import padded
from numkern.smallblas.operands import check_memory, fetch_ahead, item
from numkern.smallblas.streamed import streamed_strip, strip_width

Strides = tuple[int, int]

#: The items of three matrices from which prefetching repays its instructions.
_WORTH_STREAMING = 400
_BY_ROWS, _ACROSS_ROWS, _TURNED, _STREAMED = range(4)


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


def _fits_shuffles(m: int, k: int, n: int, c: Strides, a: Strides, b: Strides) -> bool:
    """Whether all three matrices are packed, and so small that a few registers hold each."""

    def packed(rows: int, columns: int, strides: Strides) -> bool:
        return (rows == 1 or strides[0] == 8 * columns) and (columns == 1 or strides[1] == 8)

    registers = 5 if 1 in (m, n) else 2
    return (
        WIDTH == 8  # narrower registers have short rows enough, and slower shuffles
        and n < WIDTH
        and m * n <= 2 * WIDTH
        and k * max(m, n) <= registers * WIDTH
        and k <= 9
        and packed(m, n, c)
        and (packed(m, k, a) or packed(k, m, a[::-1]))
        and (packed(k, n, b) or packed(n, k, b[::-1]))
    )


def _method(m: int, k: int, n: int, width: int, *strides: Strides) -> tuple[int, tuple[Shape, ...]]:
    """A method, and the shapes that its kernel takes."""
    if n == 1 and strides[1][1] == 8 and m >= WIDTH and k >= WIDTH // 2:
        return _TURNED, fitted_tiles(m % WIDTH or 1, 1)
    if _fits_shuffles(m, k, n, *strides):
        return _ACROSS_ROWS, (Shape(m, n), Shape(1, m * n), Shape(1, m * k), Shape(1, k * n))
    if m * k + k * n + m * n > _WORTH_STREAMING or n > width:
        return _STREAMED, (*fitted_tiles(m, n % width or width), *fitted_tiles(m, width))
    return _BY_ROWS, fitted_tiles(m, n)


def shaped_kernel(
    m: int, k: int, n: int, mode: int, c_strides: Strides, a_strides: Strides, b_strides: Strides
) -> Any:
    swap = m > 1 and c_strides[0] == 8 and (n > 1 or a_strides[0] == 8)
    if swap:  # lanes run along the output's memory
        m, n, c_strides, a_strides, b_strides = n, m, c_strides[::-1], b_strides[::-1], a_strides[::-1]
    (c0, c1), (a0, a1), (b0, b1) = c_strides, a_strides, b_strides
    width = strip_width(n)
    strips, padded_n = -(-n // width), padded(n)
    edge = (strips - 1) * width
    method, shapes = _method(m, k, n, width, c_strides, a_strides, b_strides)
    c1 = 8 if method == _ACROSS_ROWS else c1
    restack = b1 != 8 and n >= WIDTH and k >= 4 and m > fitted_tiles(m, n)[0].rows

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
                if edge:
                    for strip in range(strips - 1):
                        j = strip * width
                        streamed_strip(
                            result[:, j:], left, rows[:, j:], mode, shapes[2:], coming, strip, strips
                        )
                streamed_strip(
                    result[:, edge:], left, rows[:, edge:], mode, shapes[:2], coming, strips - 1, strips
                )
            else:
                fetch_ahead(first, s, m * k)
                fetch_ahead(second, s, k * n)
                fetch_ahead(c, s, m * n)
                fixed_product(result, left, right, mode, shapes, False)

    return products
