"""Kernels for stacks of products, each compiled for one shape and layout."""

from typing import Any

import numpy as np

from numkern._core.across import regroup
from numkern._core.compiler import kernel
from numkern._core.lanes import Shape, add_product, full
from numkern._core.memory import load_whole
from numkern._core.target import WIDTH
from numkern._core.tile import VECTOR, fitted_tiles
from numkern._core.views import Stack, View, dense, restride, scratch, sized
from numkern._dense.copying import copy, padded
from numkern._dense.fixed import fixed_product, meet_whole
from numkern._dense.flat import turned_product
from numkern.smallblas.operands import check_memory, item
from numkern.smallblas.streamed import WIDEST, streamed_strip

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


def shaped_kernel(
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

    strips = -(-n // WIDEST)
    width = -(-n // (strips * WIDTH)) * WIDTH
    edge = (n - 1) // width * width
    strips, restack = edge // width + 1, b1 != 8 and n >= WIDTH and k >= 4 and m > shapes[0].rows
    if method == _BY_ROWS and (m * k + k * n + m * n > _WORTH_STREAMING or edge):
        method, shapes = _STREAMED, (*fitted_tiles(m, n - edge), *fitted_tiles(m, width))
    padded_n = padded(n)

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
                fixed_product(result, left, right, mode, shapes, False)

    return products
