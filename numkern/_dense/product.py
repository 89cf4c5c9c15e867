"""The matrix product at every size. Each output adds its terms in ascending k, however it is blocked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._core.compiler import Constant, by_type, kernel
from numkern._core.memory import load
from numkern._core.threads import is_brief, spread
from numkern._core.tile import FLAT_TILE, TALL_TILE, TILE, VECTOR
from numkern._core.views import DenseVector, Matrix, dense, is_dense, scratch
from numkern._dense.copying import LINE, carve, copy, room_for
from numkern._dense.flat import ONE_ROW, flat_product
from numkern._dense.sweep import ADD, ASSIGN, CONTINUE, SUBTRACT, meet, sweep

#: Rough nanoseconds for one multiplication and addition.
TERM_COST = 0.02

# A packed block of b stays in the second cache level, and a strip of a in the first.
_DEPTH, _COLUMNS, _ROWS = 256, 192, 1008
#: The items of b that are multiplied where they lie, and the sides of one that is turned on the stack.
FITS_UNPACKED, _SMALL = 104 * 104, 56
#: The items that are turned at once for a few rows.
_TURNED = 4096
#: Threads share one matrix in multiples of this many rows or columns.
_GRAIN = 2 * TILE.width


@kernel(inline=True)
def _blocks(
    c: Matrix, a: Matrix, b: Matrix, mode: int, diagonal: int, work: DenseVector, fused: Constant
) -> None:
    """Row i leaves out the whole cache lines of columns before column ``i + diagonal``."""
    m, k, n, height = len(c), len(b), c.shape[1], TALL_TILE.rows
    depth, few_rows = min(k, _DEPTH), m <= 2 * height
    # With few rows, each item of b is used too seldom to repay a copy, unless it must be turned.
    columns = min(
        n,
        max(FLAT_TILE.width, _TURNED // depth & -FLAT_TILE.width)
        if few_rows and not is_dense(b)
        else _COLUMNS,
        _COLUMNS,
    )
    packed, work = carve(work, depth, columns)
    by_rows, work = carve(work, height, depth)
    by_columns, work = carve(work, depth, height)
    strip = by_rows.T.T if is_dense(a) else by_columns.T
    staged = k > depth and mode in (ADD, SUBTRACT)
    staging = carve(work, min(m, _ROWS), columns)[0]
    for j in range(0, n, columns):
        block = c[:, j : j + columns]
        sums = staging[:m, : block.shape[1]].T.T if staged else block
        bottom = min(m, j + columns - diagonal)
        for p in range(0, k if bottom > 0 else 0, _DEPTH):
            source = b[p : p + depth, j : j + columns]
            panel = dense(source)
            if not (few_rows and is_dense(source)):
                panel = packed[: len(source), : source.shape[1]]
                copy(panel, source)
            step = mode if k == depth or mode >= CONTINUE else CONTINUE if p else ASSIGN
            for i in range(0, bottom, height):
                left, first = a[i : i + height, p : p + depth], max(0, i + diagonal - j) & -LINE
                if columns > 2 * TILE.width and not few_rows:
                    copy(strip[: len(left), : len(source)], left)
                    left = strip[: len(left)]
                sweep(sums[i:, first:], left, panel[:, first:], step, fused)
        for i in range(m if staged else 0):
            for q in range(0, block.shape[1], VECTOR.width):
                meet(block[i:, q:], load(sums[i, q:], VECTOR), mode)


@kernel
def blocked_product(c: Matrix, a: Matrix, b: Matrix, mode: int, upper: bool, fused: Constant) -> None:
    """For operands that are not empty. `upper` leaves squares of `LINE` below the diagonal unspecified."""
    depth, columns, height = min(len(b), _DEPTH), min(c.shape[1], _COLUMNS), TALL_TILE.rows
    staged = min(len(c), _ROWS) if len(b) > depth and mode in (ADD, SUBTRACT) else 0
    work = np.empty(
        room_for(depth + staged, columns) + room_for(height, depth) + room_for(depth, height) + LINE
    )
    for i in range(0, len(c), _ROWS):
        _blocks(c[i : i + _ROWS], a[i : i + _ROWS], b, mode, i if upper else -len(c), work, fused)


@kernel(inline=True)
def _multiply(c: Matrix, a: Matrix, b: Matrix, mode: int, fused: Constant) -> None:
    """The product of any size and layout. `c` overlaps neither operand."""
    if c.size == 0:
        return
    if len(c) > 1 and (c.shape[1] == 1 or (is_dense(c.T) and not is_dense(c))):
        c, a, b = c.T, b.T, a.T  # lanes run along the output's memory; a product commutes exactly
    if len(c) == 1 and (c.shape[1] > FLAT_TILE.width if is_dense(b) else is_dense(b.T)):
        flat_product(c, a, b, mode, ONE_ROW, fused)
    elif len(b) == 0 or (is_dense(b) and b.size <= FITS_UNPACKED):
        sweep(c, a, dense(b), mode, fused)
    elif max(b.shape) <= _SMALL:
        turned = scratch(_SMALL, _SMALL, np.float64)[: len(b), : b.shape[1]]
        copy(turned, b)
        sweep(c, a, turned, mode, fused)
    else:
        blocked_product(c, a, b, mode, False, fused)


@kernel
def multiply_fused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, True)


@kernel
def multiply_unfused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _multiply(c, a, b, mode, False)


def inner(a: Any, b: Any) -> float:
    """A dot product from Python, as one fused chain."""
    out = np.empty((1, 1))
    multiply_fused(out, a[None], b[:, None], ASSIGN)
    return float(out[0, 0])


def spread_product(
    multiply: Callable[..., None], c: Any, a: Any, b: Any, mode: int, nanoseconds: float, threads: int | None
) -> None:
    """Give each thread a part of the output's longer side. Each part packs the other operand again."""

    def rows(i: int, j: int) -> None:
        multiply(c[..., i:j, :], a[..., i:j, :], b, mode)

    def columns(i: int, j: int) -> None:
        multiply(c[..., i:j], a, b[..., i:j], mode)

    m, n = c.shape[-2:]
    spread(rows if m >= n else columns, max(m, n), nanoseconds, threads, _GRAIN, even=True)


def shared_product(c: Any, a: Any, b: Any, mode: int, threads: int | None) -> None:
    """`multiply_fused` on several threads. Compiled code runs it on one, so a driver can serve both."""
    # Its operands are usually fresh in this core's cache, so another thread takes longer to repay.
    if is_brief(threads, nanoseconds := TERM_COST / 2 * c.size * len(b)):
        return multiply_fused(c, a, b, mode)
    spread_product(multiply_fused, c, a, b, mode, nanoseconds, threads)


by_type(
    lambda c, a, b, mode, threads: lambda c, a, b, mode, threads: multiply_fused(c, a, b, mode),
    shared_product,
)
