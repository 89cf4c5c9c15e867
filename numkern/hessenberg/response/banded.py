"""The LU factorisation of sI − M with partial pivoting, for a real band matrix M, which may be full.

It goes by panels of columns, and rows are exchanged from their panel's first column on. The factors lie in
a view whose rows overlap outside the band, with the reciprocals of the pivots on the diagonal. As real
numbers, a complex product is one real product with the rows u and iu for each row u of its right factor.
"""

from typing import Any, NamedTuple

from numkern._compile.decorators import jittable, kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import DEDUCT
from numkern._simd.copying import fill
from numkern._simd.memory import load, store
from numkern._simd.numbers import Complex, fma, fused_product, magnitude, quotient
from numkern._simd.tile import VECTOR
from numkern._simd.views import Integers, Matrix, View, restride

#: Results depend on it.
PANEL = 16


class Band(NamedTuple):
    """A matrix, with the counts of its nonzero diagonals below and above the main one."""

    m: Matrix
    lower: int
    upper: int


@jittable()
def row_step(n: int, diagonals: int) -> int:
    """The entries from one row of the factors to the next, for a matrix or its transpose."""
    return min(n, 2 * (diagonals + PANEL)) | 4


@kernel(inline=True)
def _as_reals(m: View) -> Any:
    return restride(m.real, (len(m), 2 * m.shape[1]), (m.strides[0], 8))


@kernel(inline=True)
def _pivot_row(column: View) -> int:
    best, size = 0, magnitude(column[0])
    for i in range(1, len(column)):
        if magnitude(column[i]) > size:
            best, size = i, magnitude(column[i])
    return best


@kernel(inline=True)
def _factor_panel(block: View, width: int, lower: int, swaps: Integers, doubled: View) -> bool:
    """Eliminate the first `width` columns of `block`, outside which their rows and columns are zero."""
    reals, rows = _as_reals(block), _as_reals(doubled)[:, : 2 * block.shape[1]]
    for k in range(width):
        bottom, other = min(len(block), k + lower + 1), k + _pivot_row(block[k : k + lower + 1, k])
        swaps[k], done, panel = other, 2 * k, 2 * width
        if block[other, k] == 0.0:
            return False
        if other != k:
            for j in range(0, reals.shape[1], WIDTH):
                first, second = load(reals[k, j:], VECTOR), load(reals[other, j:], VECTOR)
                store(reals[k, j:], second)
                store(reals[other, j:], first)
        multiply_fused(reals[k : k + 1, panel:], reals[k : k + 1, :done], rows[:done, panel:], DEDUCT)
        for j in range(k + 1, block.shape[1], WIDTH):
            u = load(block[k, j:], VECTOR)
            store(doubled[done, j:], u)
            store(doubled[done + 1, j:], Complex(-u.imag, u.real))
        block[k, k] = reciprocal = quotient(1.0, block[k, k])
        for i in range(k + 1, bottom):
            block[i, k] = fused_product(block[i, k], reciprocal)
        below, after = reals[k + 1 : bottom], done + 2
        multiply_fused(below[:, after:panel], below[:, done:after], rows[done:after, after:panel], DEDUCT)
    rest, panel = reals[width:], 2 * width
    multiply_fused(rest[:, panel:], rest[:, :panel], rows[:panel, panel:], DEDUCT)
    return True


@kernel(inner=True)
def factor(band: Band, s: complex, scale: float, lu: View, swaps: Integers, doubled: View) -> bool:
    """Factor ``scale * (sI − M)``. False if a pivot is zero. `doubled` has twice a panel's rows."""
    (m, lower, upper), n = band, len(lu)
    fill(restride(lu.real, (1, (n - 1) * lu.strides[0] // 8 + 2 * n), (0, 8)), 0.0)
    for i in range(n):
        for j in range(max(0, i - lower), min(n, i + upper + 1)):
            lu.real[i, j] = -scale * m[i, j]
        lu[i, i] = complex(scale * s.real - scale * m[i, i], scale * s.imag)
    for p in range(0, n, PANEL):
        q = min(n, p + PANEL)
        if not _factor_panel(lu[p : q + lower, p : q + lower + upper], q - p, lower, swaps[p:], doubled):
            return False
    return True


@kernel(inline=True)
def _deduct(x: View, weight: complex, row: View) -> None:
    for j in range(0, len(row), WIDTH):
        store(x[j : len(row)], fma(-weight, load(row[j:], VECTOR), load(x[j:], VECTOR)))


@kernel(inner=True)
def solve_transposed(band: Band, lu: View, swaps: Integers, x: View) -> None:
    """Replace `x` by the inverse of the factored matrix's transpose times `x`, which reads `lu` by rows."""
    n = len(lu)
    for k in range(n):
        x[k] = fused_product(x[k], lu[k, k])
        _deduct(x[k + 1 :], x[k], lu[k, k + 1 : k + 1 + band.lower + band.upper])
    for p in range((n - 1) // PANEL * PANEL, -1, -PANEL):
        q = min(n, p + PANEL)
        for i in range(min(n, q + band.lower) - 1, p, -1):
            _deduct(x[p:], x[i], lu[i, p : min(i, q)])
        for k in range(q - 1, p - 1, -1):
            x[k], x[p + swaps[k]] = x[p + swaps[k]], x[k]
