"""The blocked Householder reduction A = Q H Qᵀ to upper Hessenberg form.

A panel's reflectors multiply to I − Z Vᵀ (the WY form of Bischof and Van Loan), and Y = A Z carries
their effect from the right. V, Y and Z are stored transposed.
"""

from typing import Any

import numpy as np

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.matrices import TERM_COST, shared_product
from numkern._dense.product.tiled import ASSIGN, DEDUCT
from numkern._runtime.inputs import Array
from numkern._runtime.threads import is_brief
from numkern._simd.across import total
from numkern._simd.exponents import binade
from numkern._simd.lanes import Shape, fma, full, sqrt
from numkern._simd.memory import load, load_whole, store, store_whole
from numkern._simd.views import DenseMatrix, DenseVector, Matrix, Vector, dense, scratch
from numkern._simd.workspace import aligned_zeros

#: Reflectors in a panel, and partial sums in a dot product. Results depend on both.
_PANEL, _PARTIALS = 32, 8
_DOTS, _COMBINED = Shape(4, _PARTIALS), Shape(1, 2 * WIDTH)
#: Rough nanoseconds for a reduction, over the cube of its order.
_CUBE_COST = 0.1


@kernel(inner=True)
def _dots(rows: DenseMatrix, v: DenseVector, start: int, out: Vector, upwards: bool) -> None:
    """``out = rows[:, start:] @ v[start:]``. `v` is zero before `start`, and all is padded with zeros.

    Going down and up in turn finds the last rows of the previous pass still in cache.
    """
    stored, groups = scratch(_DOTS.rows, _PARTIALS, np.float64), -(-len(rows) // _DOTS.rows)
    for group in range(groups):
        i = (groups - 1 - group if upwards else group) * _DOTS.rows
        sums = full(_DOTS, 0.0)
        for j in range(start & -_PARTIALS, len(v), _PARTIALS):
            sums = fma(load_whole(rows[i:, j:], _DOTS), load_whole(v[j:], _DOTS.row), sums)
        store_whole(stored, sums)
        for r in range(min(_DOTS.rows, len(rows) - i)):
            out[i + r] = total(load_whole(stored[r], _DOTS.row))


@kernel(inner=True)
def _less_combination(x: DenseVector, weights: Vector, rows: DenseMatrix) -> None:
    """x −= weights @ rows, a row at a time. It reads past the ends of the rows."""
    for j in range(0, len(x), _COMBINED.width):
        sums = -load(x[j:], _COMBINED)
        for k in range(len(rows)):
            sums = fma(weights[k], load_whole(rows[k, j:], _COMBINED), sums)
        store(x[j:], 0.0 - sums)


@kernel(inline=True)
def _reflector(x: DenseVector, v: DenseVector) -> float:
    """Turn `x` into a multiple of its first axis by I − τ v vᵀ, and return τ."""
    size = 0.0
    for i in range(1, len(x)):
        size = max(size, abs(x[i]))
    v[0] = 1.0
    if size == 0.0:
        return 0.0
    up, down = binade(max(size, abs(x[0])))
    squares = 0.0
    for i in range(len(x)):
        squares = fma(x[i] * down, x[i] * down, squares)
    first = x[0] * down
    beta = -sqrt(squares) if first >= 0.0 else sqrt(squares)
    for i in range(1, len(x)):
        v[i], x[i] = x[i] * down / (first - beta), 0.0
    x[0] = beta * up
    return (beta - first) / beta


@kernel
def _reduce_panel(matrix: Matrix, k: int, vs: Matrix, ys: Matrix, zs: Matrix, work: Matrix) -> None:
    """Reduce the columns from `k` on, one for each row of `vs`, below row `k`. All rows are dense."""
    a, vt, yt, zt = dense(matrix), dense(vs), dense(ys), dense(zs)
    n, top, column, weights = len(a), k + 1, dense(work)[0], work[1]
    for i in range(len(vt)):
        j, v = k + i, vt[i]
        for r in range(n):
            column[r] = a[r, j] if r >= top else 0.0
        _less_combination(column[top:], vt[:i, j], yt[:i, top:])
        _dots(zt[:i], column, top, weights, False)
        _less_combination(column[top:], weights[:i], vt[:i, top:])
        tau = _reflector(column[j + 1 :], v[j + 1 :])
        _dots(a[top:], v, j + 1, yt[i, top:], i % 2 == 1)
        _dots(vt[:i], v, j + 1, weights, False)
        for r in range(top, n):
            a[r, j], zt[i, r] = column[r], v[r]
        _less_combination(yt[i, top:], weights[:i], yt[:i, top:])
        _less_combination(zt[i, top:], weights[:i], zt[:i, top:])
        for r in range(top, n):
            yt[i, r] *= tau
            zt[i, r] *= tau


@kernel
def _reflect_row(row: Vector, z: Matrix, v: Matrix, weights: Vector) -> None:
    """row −= row zᵀ v. The general product would compile a route of its own for this one row."""
    for i in range(len(z)):
        weight = 0.0
        for j in range(len(row)):
            weight = fma(row[j], z[i, j], weight)
        weights[i] = weight
    _less_combination(dense(row), weights, dense(v))


@jittable()
def _reflect(block: Any, first: Any, second: Any, work: Any, threads: Any) -> None:
    """block −= secondᵀ first block"""
    between = work[: len(first), : block.shape[1]]
    shared_product(between, first, block, ASSIGN, threads)
    shared_product(block, second.T, between, DEDUCT, threads)


@jittable()
def reduction_rows(n: int) -> int:
    """The rows of the `work` matrix for a reduction of order `n`."""
    return 3 * n + 2 * min(n, _PANEL) + _DOTS.rows


@jittable()
def _reduce(a: Any, q: Any, work: Any, threads: Any) -> None:
    n, most = len(a), min(len(a), _PANEL)
    vt, zt, tall = work[:n], work[n : 2 * n], work[2 * n : 3 * n]
    yt, w = work[3 * n : 3 * n + most], work[3 * n + most :]
    for k in range(0, n - 2, _PANEL):
        end = min(k + _PANEL, n - 2)
        _reduce_panel(a, k, vt[k:end], yt, zt[k:end], w)
        v, z, above = vt[k:end, k + 1 :], zt[k:end, k + 1 :], tall[: k + 1, : end - k]
        if k == 0:
            _reflect_row(a[0, 1:], z, v, above[0])
        else:
            shared_product(above, a[: k + 1, k + 1 :], z.T, ASSIGN, threads)
            shared_product(a[: k + 1, k + 1 :], above, v, DEDUCT, threads)
        shared_product(a[k + 1 :, end:], yt[: end - k, k + 1 :].T, vt[k:end, end:], DEDUCT, threads)
        _reflect(a[k + 1 :, end:], z, v, w, threads)
    for i in range(len(q)):
        q[i, i] = 1.0
    for k in range((len(q) - 3) // _PANEL * _PANEL, -1, -_PANEL):
        end = min(k + _PANEL, n - 2)
        _reflect(q[k + 1 :, k + 1 :], vt[k:end, k + 1 :], zt[k:end, k + 1 :], w, threads)


@kernel
def _reduce_serially(a: Matrix, q: Matrix, work: Matrix) -> None:
    _reduce(a, q, work, None)


def reduce_in_place(a: Any, q: Any, work: Any, threads: int | None) -> None:
    """Replace `a` by H, and fill `q` unless it has no rows. Compiled code runs it on one thread.

    `q` and `work` start as zeros. `a` and `work` have dense rows that are padded with zeros to whole
    cache lines, and a few rows past the end of `a` must be readable.
    """
    n = len(a)
    # One call must be short enough for Ctrl-C, and its largest product too small for another thread.
    if is_brief(1, _CUBE_COST * n**3) and is_brief(threads, TERM_COST * n * n * _PANEL):
        _reduce_serially(a, q, work)
    else:
        _reduce(a, q, work, threads)


by_type(lambda a, q, work, threads: lambda a, q, work, threads: _reduce_serially(a, q, work), reduce_in_place)


def hessenberg_form(matrix: Array, threads: int | None) -> tuple[Array, Array]:
    """H and Q of a float64 matrix of moderate scale and at least three rows."""
    n = len(matrix)
    results = aligned_zeros(2 * n, n)
    results[:n] = matrix
    reduce_in_place(results[:n], results[n:], aligned_zeros(reduction_rows(n), n), threads)
    return results[:n], results[n:]
