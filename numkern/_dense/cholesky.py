"""Cholesky's factorisation A = UᵀU and its triangular solves, for one matrix of any size.

Every entry starts from its right-hand side, loses fused products in the order of elimination, and is
multiplied by the reciprocal of its pivot. Blocking changes no bit, and `batched` has the same ones.
The drivers run in Python, on threads, and inside kernels, on one.
"""

from typing import Any

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.routes import multiply_fused, shared_product
from numkern._dense.product.tiled import DEDUCT
from numkern._simd.lanes import sqrt
from numkern._simd.memory import load, store
from numkern._simd.tile import FLAT_TILE, TILE, tile_product
from numkern._simd.views import DenseMatrix, Matrix, Vector, dense, restride

_PANEL = 96
_ROW = FLAT_TILE.row


@kernel(inline=True)
def _finish_row(row: DenseMatrix, weights: Matrix, earlier: DenseMatrix, scale: float) -> None:
    for j in range(0, row.shape[1], _ROW.width):
        sums = tile_product(-load(row[:, j:], _ROW), weights, earlier[:, j:], True)
        store(row[:, j:], (0.0 - sums) * scale)


@kernel
def _eliminate(lower: Matrix, rows: Matrix, floors: Vector) -> int:
    """Solve ``lower @ x = rows`` in place, for dense rows, and return how many were finished.

    With `floors`, `lower` is the transpose of `rows` itself and is found on the way, until a squared
    pivot does not exceed its floor.
    """
    x, factoring = dense(rows), len(floors) > 0
    for strip in range(0, len(x), TILE.rows):
        end, j = min(strip + TILE.rows, len(x)), strip if factoring else 0
        multiply_fused(x[strip:end, j:], lower[strip:end, :strip], x[:strip, j:], DEDUCT)
        for i in range(strip, end):
            weights, pivot = lower[i : i + 1, strip:i], lower[i, i]
            if factoring:
                _finish_row(x[i : i + 1, i : i + 1], weights, x[strip:i, i : i + 1], 1.0)
                if not x[i, i] > floors[i]:
                    return i
                pivot = x[i, i] = sqrt(x[i, i])
                j = i + 1
            _finish_row(x[i : i + 1, j:], weights, x[strip:i, j:], 1.0 / pivot)
    return len(x)


@kernel(inline=True)
def reversed_rows(x: Matrix) -> Matrix:
    return restride(x[len(x) - 1 :], x.shape, (-x.strides[0], x.strides[1]))


@jittable()
def factor(u: Any, floors: Any, threads: int | None) -> int:
    """Overwrite the upper triangle of the row-major `u` by its factor, and the lower by rubbish.

    Returns the order, or the first row whose squared pivot does not exceed its entry of `floors`.
    """
    for p in range(0, len(u), _PANEL):
        panel = u[p : p + _PANEL, p:]
        shared_product(panel, u[:p, p : p + _PANEL].T, u[:p, p:], DEDUCT, threads)
        done = _eliminate(panel.T, panel, floors[p:])
        if done < len(panel):
            return p + done
    return len(u)


@jittable()
def substitute(lower: Any, x: Any, threads: int | None) -> None:
    """Solve ``lower @ y = x`` into the row-major `x`, reading only the lower triangle."""
    for p in range(0, len(x), _PANEL):
        panel = x[p : p + _PANEL]
        shared_product(panel, lower[p : p + _PANEL, :p], x[:p], DEDUCT, threads)
        _eliminate(lower[p:, p:], panel, lower[0, :0])


def _backwards(x: Any) -> Any:
    return x[::-1]


jittable(lambda x: reversed_rows(x))(_backwards)


@jittable()
def solve_factored(u: Any, x: Any, threads: int | None) -> None:
    """Solve UᵀU y = x into the row-major `x`."""
    substitute(u.T, x, threads)
    substitute(_backwards(_backwards(u).T).T, _backwards(x), threads)
