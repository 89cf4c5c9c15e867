"""`matmul` and `matvec`, for real and complex operands."""

from numpy.typing import ArrayLike

from numkern._dense.product.operation import product_of
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, rank
from numkern._runtime.stacks.from_python import is_vector, run_one

_MATVEC = product_of(False, True, ASSIGN, False, "x")


@compiles_to(lambda a, b: Form(product_of(rank(a) == 1, rank(b) == 1, ASSIGN, False)))
def matmul(a: ArrayLike, b: ArrayLike, out: Array | None = None, *, threads: int | None = None) -> Array:
    """``a @ b``, with NumPy's broadcasting. NaN and infinity reach the affected outputs alone.

    Examples
    --------
    >>> matmul([[1j, 0], [0, 2]], [[1j], [3]])
    array([[-1.+0.j],
           [ 6.+0.j]])
    """
    return run_one(product_of(is_vector(a), is_vector(b), ASSIGN, False), (a, b), out, "raise", threads)


@compiles_to(lambda: Form(_MATVEC))
def matvec(a: ArrayLike, x: ArrayLike, out: Array | None = None, *, threads: int | None = None) -> Array:
    """Matrices (..., m, k) times vectors (..., k).

    Examples
    --------
    >>> matvec([[0, -1], [1, 0]], [[1, 0], [0, 2]])
    array([[ 0.,  1.],
           [-2.,  0.]])
    """
    return run_one(_MATVEC, (a, x), out, "raise", threads)
