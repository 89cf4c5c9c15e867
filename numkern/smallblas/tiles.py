"""The four tiles of four outputs. Each is a vector times a matrix of four columns."""

from typing import Any

from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.unrolled import product_in_any_layout
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, output, ranked
from numkern._simd.traceable import traceable
from numkern._simd.views import Matrix, Vector
from numkern.smallblas.operands import check_memory, mode_of


@traceable
def _times_four(c: Any, x: Any, columns: Any, mode: Any) -> None:
    product_in_any_layout(c[:4].row, x.row, columns[:, :4], mode)


@kernel
def _four(x: Vector, matrix: Matrix, c: Vector, mode: int, turn: bool) -> None:
    columns = matrix.T if turn else matrix
    if columns.shape != (len(x), 4) or len(c) != 4:
        expected = (4, len(x)) if turn else (len(x), 4)
        raise InputError(
            "the matrix and c must have shapes {} and (4,), got {} and {}", expected, matrix.shape, c.shape
        )
    check_memory(c, x, matrix)
    _times_four(c, x, columns, mode)


@jittable()
def _tile(x: Any, x_name: str, matrix: Any, matrix_name: str, c: Any, op: str, turn: bool) -> Array:
    vector = ranked(converted(x, FLOAT64, x_name), x_name, 1)
    block = ranked(converted(matrix, FLOAT64, matrix_name), matrix_name, 2)
    _four(vector, block, ranked(output(c, FLOAT64, "c"), "c", 1), mode_of(op), turn)
    return c


@jittable()
def mmm_1x4(a: ArrayLike, b: ArrayLike, c: Array, op: str = "=") -> Array:
    """Four entries of a row of A B: ``c op a @ b``, for a row `a` (k,) of A, `b` (k, 4) and `c` (4,).

    Examples
    --------
    >>> mmm_1x4([1, 2], [[1, 2, 3, 4], [0, 1, 0, 1]], np.ones(4), "+=")
    array([2., 5., 4., 7.])
    """
    return _tile(a, "a", b, "b", c, op, False)


@jittable()
def mtm_1x4(a: ArrayLike, b: ArrayLike, c: Array, op: str = "=") -> Array:
    """Four entries of a row of Aᵀ B: ``c op a @ b``, for a column `a` (k,) of A, `b` (k, 4) and `c` (4,).

    Examples
    --------
    >>> a = np.arange(8.0).reshape(2, 4)
    >>> mtm_1x4(a[:, 1], a, np.empty(4))
    array([20., 26., 32., 38.])
    """
    return _tile(a, "a", b, "b", c, op, False)


@jittable()
def mvm_4x1(a: ArrayLike, b: ArrayLike, c: Array, op: str = "=") -> Array:
    """Four entries of A b: ``c op a @ b``, for `a` (4, k), `b` (k,) and `c` (4,).

    Examples
    --------
    >>> mvm_4x1(np.arange(8.0).reshape(4, 2), [1, 1], np.zeros(4), "-=")
    array([ -1.,  -5.,  -9., -13.])
    """
    return _tile(b, "b", a, "a", c, op, True)


@jittable()
def mtv_4x1(a: ArrayLike, b: ArrayLike, c: Array, op: str = "=") -> Array:
    """Four entries of Aᵀ b: ``c op a.T @ b``, for `a` (k, 4), `b` (k,) and `c` (4,).

    Examples
    --------
    >>> mtv_4x1(np.arange(8.0).reshape(2, 4), [1, 1], np.empty(4))
    array([ 4.,  6.,  8., 10.])
    """
    return _tile(b, "b", a, "a", c, op, False)
