"""The factor of a dense S that fits the cache, and solves with it, with the bits of `_dense.cholesky`.

They use one shape of tile and no packing. The general product would take five times as long to compile.
"""

from numkern._dense.cholesky import factor_upper
from numkern._dense.product.tiled import DEDUCT, update_tile
from numkern._simd.flow import panels, span
from numkern._simd.grids import strips
from numkern._simd.tile import TILE
from numkern._simd.tracing import fma
from numkern._simd.views import DenseVector, Matrix, Vector
from numkern.schur.passes.binding import Sizes


def factor_cached(sizes: Sizes, u: Matrix, floors: Vector, start: int, stop: int) -> None:
    """The diagonal is NaN from the first squared pivot that does not exceed its floor."""
    u = u.dense().stored(blocked=True)
    for p, q in panels(u.shape[0], TILE.rows):
        for j in span(p, u.shape[0], TILE.width):
            update_tile(u[p:q, j:], u[:p, p:q].T, u[:p, j:], DEDUCT, TILE, True)
        factor_upper(u[p:q, p:], floors[p:].__getitem__, ())


def solve_cached(sizes: Sizes, u: Matrix, z: DenseVector, start: int, stop: int) -> None:
    u, z = u.dense().stored(blocked=True), z.stored(blocked=True)
    for lower, x in (u.T, z), (u.flipped(0, 1), z.flipped(0)):
        for i in span(x.shape[0]):
            known = x[i] = (x[i] + 0.0) * (1.0 / lower[i, i])
            for entry, weight in strips(x[i + 1 :], lower[i + 1 :, i]):
                entry[()] = fma(-weight[()], known, entry[()])
