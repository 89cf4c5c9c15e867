"""Products of a large matrix with two to eight vectors, which Python callers compile only on demand."""

from numkern._compile.decorators import jittable, kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.gemv import EIGHT_ROWS, FOUR_ROWS, TWO_ROWS, flat_product, suits_flat
from numkern._dense.product.routes import FITS_UNPACKED, multiply_unfused, oriented
from numkern._simd.views import Matrix, Stack, is_dense
from numkern.smallblas.operands import check_stacks, item


@jittable()
def is_skinny(m: int, k: int, n: int) -> bool:
    return 1 < min(m, n) <= EIGHT_ROWS.rows and k * max(m, n) > FITS_UNPACKED


@kernel(inline=True)
def _turning_pays(c: Matrix, a: Matrix, b: Matrix) -> bool:
    """Whether lanes along the rows of `c` are so empty that they should run down its columns."""
    (m, n), k = c.shape, len(b)
    if 2 * n > WIDTH or m <= WIDTH:
        return False
    return k >= 2 * n if is_dense(a.T) else k >= 8 and (n == 2 or not is_dense(b))


@kernel(inline=True)
def _skinny(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    c, a, b = oriented(c, a, b)
    if _turning_pays(c, a, b):
        c, a, b = c.T, b.T, a.T
    if len(c) > (FOUR_ROWS.rows if is_dense(b) else EIGHT_ROWS.rows) or not suits_flat(b):
        multiply_unfused(c, a, b, mode)
    elif len(c) == TWO_ROWS.rows:
        flat_product(c, a, b, mode, TWO_ROWS, False)
    elif len(c) <= FOUR_ROWS.rows:
        flat_product(c, a, b, mode, FOUR_ROWS, False)
    else:
        flat_product(c, a, b, mode, EIGHT_ROWS, False)


@kernel
def skinny_products(c: Stack, a: Stack, b: Stack, mode: int) -> None:
    check_stacks(c, a, b)
    for s in range(len(c)):
        _skinny(c[s], item(a, s), item(b, s), mode)
