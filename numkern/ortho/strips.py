"""Modified Gram-Schmidt, a strip of columns at a time.

One pass gives a strip's products with v and with each other. The modified coefficients follow from
c[j] = q[j]·v − Σ_{i<j} (q[j]·q[i]) c[i], and the next pass subtracts them. Lanes run down the columns,
so a basis that is not float32 in Fortran order is first copied to that form, a panel at a time.
"""

from typing import Any

import numpy as np

from numkern._compile.decorators import Constant, jittable, kernel
from numkern._compile.target import WIDTH
from numkern._runtime.inputs import FLOAT32, Array
from numkern._simd.across import stacked, total
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape, fma, full
from numkern._simd.memory import SINGLES, load, load_whole, prefetch, store, store_whole, turn_singles
from numkern._simd.tile import VECTOR
from numkern._simd.views import (
    CACHE_LINE,
    AnyMatrix,
    DenseMatrix,
    DenseVector,
    View,
    dense,
    is_dense,
    reshape,
    scratch,
    sized,
)
from numkern._simd.workspace import LINE, aligned, padded

#: The columns in a strip, and the partial sums of each product. Results depend on both.
#: `_step` lists the triangle for this many columns.
_STRIP, _PARTIALS = 4, Shape(1, 8)
#: Each column meets v and the columns before it, so the sums form a triangle.
_SUMS = Shape(_STRIP * (_STRIP + 1) // 2, WIDTH)
#: Narrow registers take the partial sums in turns, over as many rows as stay in cache.
_ROWS = 512 if _PARTIALS.width > WIDTH else 1 << 60
#: The columns of a panel fill a cache line.
_PANEL, _ROWS_AHEAD = 16, 64


@kernel(inline=True)
def _entries(strip: View, j: int, i: int, whole: Constant) -> Lanes:
    """From row `i` of column `j`. A narrow strip repeats its last column."""
    column = strip[min(j, len(strip) - 1), i:]
    return load_whole(column, VECTOR) if whole else load(column, VECTOR)


@kernel(inline=True)
def _step(
    sums: Any, v: DenseVector, done: View, negated: DenseVector, fresh: View, i: int, whole: Constant
) -> Any:
    """Subtract the strip that is `done`, and gather the `fresh` one."""
    part = sized(v[i:], (WIDTH,)) if whole else v[i:]
    x = load(part, VECTOR)
    if len(done):
        for j in range(_STRIP):
            x = fma(_entries(done, j, i, whole), negated[j], x)
        store(part, x)
    if not len(fresh):
        return sums
    a, b = _entries(fresh, 0, i, whole), _entries(fresh, 1, i, whole)
    c, d = _entries(fresh, 2, i, whole), _entries(fresh, 3, i, whole)
    return fma(stacked((a, b, b, c, c, c, d, d, d, d)), stacked((x, x, a, x, a, b, x, a, b, c)), sums)


@kernel(inline=True)
def _advance(table: DenseMatrix, v: DenseVector, done: View, negated: DenseVector, fresh: View) -> None:
    for lane in range(0, _PARTIALS.width, WIDTH):
        store_whole(table[:, lane:], full(_SUMS, 0.0))
    for start in range(0, len(v), _ROWS):
        stop = min(start + _ROWS, len(v))
        for lane in range(0, _PARTIALS.width, WIDTH):
            sums, i = load_whole(table[:, lane:], _SUMS), start + lane
            while i + WIDTH <= stop:
                sums = _step(sums, v, done, negated, fresh, i, True)
                i += _PARTIALS.width
            if i < stop:
                sums = _step(sums, v, done, negated, fresh, i, False)
            store_whole(table[:, lane:], sums)


@kernel
def _by_strips(v: DenseVector, columns: View, projected: float) -> float:
    table, negated = scratch(_SUMS.rows, _PARTIALS.width, np.float64), scratch(1, _STRIP, np.float64)[0]
    for j in range(0, len(columns) + _STRIP, _STRIP):
        fresh = columns[min(j, len(columns)) : j + _STRIP]
        _advance(table, v, columns[max(0, j - _STRIP) : j], negated, fresh)
        for k in range(_STRIP):
            sums, coefficient = table[k * (k + 1) // 2 :], 0.0
            if k < len(fresh):
                coefficient = total(load_whole(sums[0], _PARTIALS))
                for earlier in range(k):
                    product = total(load_whole(sums[1 + earlier], _PARTIALS))
                    coefficient = fma(product, negated[earlier], coefficient)
            negated[k], projected = -coefficient, fma(coefficient, coefficient, projected)
    return projected


@kernel(lazy=True)
def _turn(panel: View, rows: AnyMatrix) -> None:
    edge = 0
    if rows.itemsize == 4 and is_dense(rows) and rows.strides[0] >= 4:
        # A square reads past the ends of short rows, so the last rows must stay behind it.
        edge = max(0, len(rows) - SINGLES) & -SINGLES
        for i in range(0, edge, SINGLES):
            if rows.strides[0] > CACHE_LINE:
                for row in range(i + _ROWS_AHEAD, i + _ROWS_AHEAD + SINGLES):
                    prefetch(rows[row], 0)
                    prefetch(rows[row], 4 * rows.shape[1] - 4)
            if 4 * i % CACHE_LINE == 0:
                for j in range(len(panel)):
                    prefetch(panel[j, i:], 4 * _ROWS_AHEAD)
            for j in range(0, len(panel), SINGLES):
                turn_singles(panel[j:, i:], rows[i:, j:])
    copy(panel[:, edge:], rows[edge:].T)


@jittable()
def _panel_step(rows: int) -> int:
    return 2 * padded(rows // 2 + 1)


@jittable()
def _is_in_place(q: Any) -> bool:
    return q.itemsize == 4 and q.strides[0] == 4


@jittable()
def panel_room(q: Array) -> Array:
    """The memory that `project` needs."""
    columns = 0 if _is_in_place(q) else min(q.shape[1], _PANEL)
    return np.empty(columns * _panel_step(len(q)) + 2 * LINE, FLOAT32)


@kernel(inner=True)
def project(v: DenseVector, q: AnyMatrix, room: View) -> float:
    """Take each column of `q` out of `v` in turn. Returns the sum of the squared coefficients."""
    if len(v) == 0:
        return 0.0
    if _is_in_place(q):
        return _by_strips(v, dense(q.T), 0.0)
    projected = 0.0
    for j in range(0, q.shape[1], _PANEL):
        rows = q[:, j : j + _PANEL]
        panel = reshape(aligned(room), (rows.shape[1], _panel_step(len(v))))[:, : len(v)]
        _turn(panel, rows)
        projected = _by_strips(v, panel, projected)
    return projected
