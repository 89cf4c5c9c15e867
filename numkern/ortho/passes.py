"""The passes of `orthonormalize` over the rows, for one group of columns.

Blocks of rows are widened to float64 on the stack, a row of the buffer for each column. Every sum
runs in the order of the rows or of q's columns, so a column's bits ignore its neighbours.
"""

import numpy as np

from numkern._compile.decorators import Constant, kernel
from numkern._dense.product.tiled import CONTINUE, DEDUCT, sweep
from numkern._runtime.failures import ItemInputError
from numkern._simd.across import total
from numkern._simd.copying import fill
from numkern._simd.exponents import binade
from numkern._simd.lanes import Shape, fma, full, select, sqrt, to_single
from numkern._simd.lookahead import STATE, fetch_more, look_at
from numkern._simd.memory import load, load_whole, prefetch, store, store_whole
from numkern._simd.tile import TILE
from numkern._simd.views import (
    AnyMatrix,
    AnyVector,
    DenseMatrix,
    DenseVector,
    Integers,
    Matrix,
    Vector,
    View,
    dense,
    is_dense,
    reshape,
    restride,
    scratch,
    sized,
)
from numkern.ortho.singles import NOISE, RELATIVE, load_single, refuse_projection, stage

#: The most columns in a group.
GROUP, _TWO_GROUPS = 64, 128
_ROWS, _PADDED_ROWS, _STRIP, _PADDED_STRIP = 128, 136, 64, 72
_GATHERED = _ROWS + 16
#: The partial sums of a column's squares.
_PARTIALS = Shape(1, 16)
#: Rounding to float32 moves a fill by less than this share of its energy, unless it leaves the range.
_ROUNDING = 2.0**-44
#: Stands for an error whose square underflows even float64.
_LEAST = 2.0**-1000


@kernel(inline=True)
def _piece(column: View, i: int, whole: Constant) -> View:
    """The rows from `i` on. If `whole`, the optimiser learns that they are adjacent and fill the lanes."""
    return restride(column[i:], (_PARTIALS.width,), (column.itemsize,)) if whole else column[i:]


@kernel(inline=True)
def _fill_column(v: DenseVector, column: View, x: View, sums: DenseVector) -> None:
    squares = load_whole(sums, _PARTIALS)
    for i in range(0, len(column), _PARTIALS.width):
        prefetch(column[i:], _ROWS * column.itemsize)
        left, right = _piece(column, i, True), _piece(x, i, True)
        product = to_single(load_single(left, _PARTIALS) * load_single(right, _PARTIALS))
        store_whole(v[i:], product)
        squares = fma(product, product, squares)
    store_whole(sums, squares)


@kernel(inline=True)
def _gather(row: View, column: AnyVector) -> View:
    """A float32 copy of a short or strided column, with zeros up to whole lanes."""
    for i in range(len(column)):
        row[i] = column[i]
    store_whole(row[len(column) :], full(_PARTIALS, 0.0))
    return row[: (len(column) + _PARTIALS.width - 1) & -_PARTIALS.width]


@kernel(inner=True)
def _fill(v: DenseMatrix, basis: AnyMatrix, x: AnyVector, mask: Integers, sums: DenseMatrix) -> None:
    """v = basis[:, mask] x in float32, with its squares added to `sums`."""
    if len(x) == _ROWS and is_dense(x) and is_dense(basis.T):
        for c in range(len(mask)):
            _fill_column(v[c], sized(dense(basis.T)[mask[c]], (_ROWS,)), dense(x), sums[c])
    else:
        copies = scratch(2, _GATHERED, np.float32)
        factors = _gather(copies[0], x)
        for c in range(len(mask)):
            _fill_column(v[c], _gather(copies[1], basis[: len(x), mask[c]]), factors, sums[c])


@kernel(lazy=True)
def _reload(v: DenseMatrix, out: AnyMatrix, columns: Integers) -> None:
    for c in range(len(columns)):
        for i in range(0, len(out), _PARTIALS.width):
            prefetch(out[i:, columns[c]], 4 * _ROWS)
            store_whole(v[c, i:], load(out[i:, columns[c]], _PARTIALS))


@kernel(inline=True)
def _keep_column(column: View, v: DenseVector, scale: float, sums: DenseVector, whole: Constant) -> None:
    squares = load_whole(sums, _PARTIALS)
    for i in range(0, len(column), _PARTIALS.width):
        prefetch(column[i:], 4 * _ROWS)
        stored = to_single(load(_piece(v, i, whole), _PARTIALS) * scale)
        store(_piece(column, i, whole), stored)
        squares = fma(stored, stored, squares)
    store_whole(sums, squares)


@kernel
def _keep(out: AnyMatrix, columns: Integers, v: DenseMatrix, scales: Vector, sums: DenseMatrix) -> None:
    """Store the scaled columns as float32, with the squares of what was stored added to `sums`."""
    for c in range(len(columns)):
        if len(out) == _ROWS and is_dense(out.T):
            _keep_column(sized(out[:, columns[c]], (_ROWS,)), v[c], scales[c], sums[c], True)
        else:
            _keep_column(out[:, columns[c]], v[c], scales[c], sums[c], False)


@kernel
def _multiply(t: Matrix, v: DenseMatrix, q: AnyMatrix, start: int, subtract: bool) -> None:
    """t += v q, or v −= t qᵀ, for the block of rows from `start`."""
    buffer, ahead = scratch(_ROWS, _PADDED_STRIP, np.float64), scratch(1, STATE, np.int64)[0]
    rows, strips = q[start : start + _ROWS], -(-q.shape[1] // _STRIP)
    look_at(ahead, q[start + len(rows) : start + 2 * _ROWS], max(1, strips * -(-len(v) // TILE.rows)))
    for j in range(0, q.shape[1], _STRIP):
        strip, weights = rows[:, j : j + _STRIP], t[:, j : j + _STRIP]
        staged = stage(reshape(buffer, (_STRIP, _PADDED_ROWS)), strip.T) if subtract else stage(buffer, strip)
        for c in range(0, len(v), TILE.rows):
            fetch_more(ahead)
            if subtract:
                sweep(v[c : c + TILE.rows], weights[c:], staged, DEDUCT, True)
            else:
                sweep(weights[c : c + TILE.rows], v[c:], staged, CONTINUE, True)


@kernel(lazy=True)
def _loses_little(column: AnyVector, x: AnyVector, energy: float) -> bool:
    lost = full(_PARTIALS, 0.0)
    for i in range(0, len(x), _PARTIALS.width):
        b, factor = load(column[i:], _PARTIALS), load(x[i:], _PARTIALS)
        error = to_single(to_single(b) * to_single(factor)) - b * factor
        lost = fma(error, error, lost + select((b != 0.0) & (factor != 0.0), _LEAST, 0.0))
    return total(lost) <= _ROUNDING * energy < np.inf


@kernel(inline=True)
def _fits_single(column: AnyVector, x: AnyVector, energy: float) -> bool:
    """Whether a fill is finite, and float32's range changes it by no more than rounding would."""
    is_plain = column.itemsize == x.itemsize == 4 and len(x) * 2.0**-250 < energy < np.inf
    return is_plain or _loses_little(column, x, energy)


@kernel(lazy=True)
def _refuse_fill(basis: AnyMatrix, x: AnyVector, column: int, index: int) -> None:
    for i in range(len(x)):
        if not abs(x[i]) < np.inf:
            raise ItemInputError("x must be finite, got {}{:at}", index, x[i], (i,))
        if not abs(basis[i, column]) < np.inf:
            raise ItemInputError("basis must be finite, got {}{:at}", index, basis[i, column], (i, column))
        if not abs(to_single(to_single(basis[i, column]) * to_single(x[i]))) < np.inf:
            message = "basis[:, {}] * x overflows float32 in row {}: rescale them"
            raise ItemInputError(message, index, column, i)
    raise ItemInputError("basis[:, {}] * x underflows float32: rescale them", index, column)


@kernel(inline=True)
def _energy(coefficients: Vector) -> float:
    energy = 0.0
    for k in range(len(coefficients)):
        energy = fma(coefficients[k], coefficients[k], energy)
    return energy


@kernel(lazy=True)
def _project_again(
    out: AnyMatrix,
    retried: Integers,
    q: AnyMatrix,
    t: Matrix,
    buffer: DenseMatrix,
    ones: Vector,
    sums: DenseMatrix,
) -> None:
    """Project the `retried` columns of `out`, with a row of `t` and of `sums` for each."""
    fill(sums, 0.0)
    fill(t, 0.0)
    for subtract in False, True:
        for i in range(0, len(out), _ROWS):
            v = buffer[: len(retried), : len(out) - i][:, :_ROWS]
            _reload(v, out[i : i + _ROWS], retried)
            _multiply(t, v, q, i, subtract)
            if subtract:
                _keep(out[i : i + _ROWS], retried, v, ones, sums)


@kernel(inline=True)
def _scale_columns(out: AnyMatrix, scales: Vector) -> None:
    step = max(len(out), 1) if is_dense(out.T) else _ROWS
    for start in range(0, len(out), step):
        for c in range(out.shape[1]):
            column = out[start : start + step, c]
            for i in range(0, len(column), _PARTIALS.width):
                prefetch(column[i:], 16 * _ROWS)
                store(column[i:], load(column[i:], _PARTIALS) * scales[c] + 0.0)


@kernel(inline=True)
def orthonormalize_group(
    basis: AnyMatrix,
    x: AnyVector,
    mask: Integers,
    q: AnyMatrix,
    out: AnyMatrix,
    t: Matrix,
    again: Matrix,
    energy: Vector,
    tol: float,
    retry: float,
    raising: bool,
    first: int,
) -> int:
    """`t` gets a row of coefficients for each column, and `again` is as large. Returns the retries.

    `first` is the group's place in the whole mask.
    """
    buffer, sums = scratch(GROUP, _PADDED_ROWS, np.float64), scratch(_TWO_GROUPS, _PARTIALS.width, np.float64)
    table, columns, count = scratch(3, GROUP, np.float64), scratch(1, GROUP, np.int64)[0], len(mask)
    own, scales, ones = table[0], table[1], table[2]
    parked = is_dense(out.T) and not is_dense(basis.T)  # the fill then waits in `out`, to be gathered once
    for c in range(count):
        columns[c], ones[c] = c, 1.0
    fill(sums, 0.0)
    fill(t, 0.0)
    for i in range(0, len(x), _ROWS):
        _fill(buffer, basis[i:], x[i : i + _ROWS], mask, sums)
        v = buffer[:count, : len(x) - i][:, :_ROWS]
        _multiply(t, v, q, i, False)
        if parked:
            _keep(out[i : i + _ROWS], columns[:count], v, ones, sums[GROUP:])
    for c in range(count):
        own[c] = total(load_whole(sums[c], _PARTIALS))
        # An exact scale keeps a residual inside float32's range, however small or large its column.
        scales[c] = binade(sqrt(own[c]))[1] if own[c] else 1.0
        if not _fits_single(basis[:, mask[c]], x, own[c]):
            scales[c] = np.nan

    fill(sums, 0.0)
    for i in range(0, len(x), _ROWS):
        v = buffer[:count, : len(x) - i][:, :_ROWS]
        if parked:
            _reload(v, out[i : i + _ROWS], columns[:count])
        else:
            _fill(buffer, basis[i:], x[i : i + _ROWS], mask, sums[GROUP:])
        _multiply(t, v, q, i, True)
        _keep(out[i : i + _ROWS], columns[:count], v, scales, sums)
    retries = 0
    for c in range(count):
        energy[c] = total(load_whole(sums[c], _PARTIALS)) / (scales[c] * scales[c])
        columns[retries] = c
        retries += energy[c] < retry * _energy(t[c])

    if retries:
        _project_again(out, columns[:retries], q, again[:retries], buffer, ones, sums)
    for r in range(retries):
        c = columns[r]
        energy[c] = total(load_whole(sums[r], _PARTIALS)) / (scales[c] * scales[c])
        for k in range(t.shape[1]):
            t[c, k] += again[r, k] / scales[c]

    for c in range(count):
        if energy[c] < np.inf and not np.isnan(tol + retry):
            alive = energy[c] > (NOISE * own[c] if tol == RELATIVE else tol)
            scales[c] = 1.0 / (scales[c] * sqrt(energy[c] + max(tol, 0.0))) if alive else 0.0
        elif not raising:
            scales[c] = energy[c] = np.nan
            fill(t[c : c + 1], np.nan)
        elif np.isnan(scales[c]):
            _refuse_fill(basis, x, mask[c], first + c)
        else:
            refuse_projection(q, tol, retry, first + c)
    _scale_columns(out, scales)
    return retries
