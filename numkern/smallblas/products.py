"""`matmul` and `matvec`, with NumPy's broadcasting."""

from typing import Any

from numba import types
from numpy.typing import ArrayLike

from numkern._dense.product.operation import product_of
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, constant, is_given, rank
from numkern._runtime.stacks.from_python import is_vector, run_one
from numkern.smallblas.operands import MODES, mode_of, mode_without_out


def _form(vectors: tuple[bool, bool], name: str, out: Any, op: Any) -> Form:
    number = mode_of if is_given(out) else mode_without_out
    operations = [product_of(*vectors, mode, True, name) for mode in MODES.values()]
    if isinstance(op, types.UnicodeType):
        return Form(operations[0], switch=("op", number, operations))
    return Form(operations[number(constant(op, "op"))])


@compiles_to(lambda a, b, out, op: _form((rank(a) == 1, rank(b) == 1), "b", out, op))
def matmul(
    a: ArrayLike, b: ArrayLike, out: Array | None = None, op: str = "=", *, threads: int | None = None
) -> Array:
    """``out op a @ b``, for matrices of any size and for stacks, which broadcast as in NumPy.

    Parameters
    ----------
    a, b : array_like
        Of shapes (..., m, k) and (..., k, n). Transposed and strided views need no copy.
    out : ndarray of float64, optional
        Of shape (..., m, n) and any strides, such as a block of a larger matrix.
    op : {"=", "+=", "-="}
        ``"="`` never reads `out`. The others need it.
    threads : int, optional
        By default, all usable cores once the work repays them.

    Examples
    --------
    >>> s = np.zeros((3, 3))
    >>> _ = matmul([[1], [2]], [[3, 4]], s[1:, 1:], "-=")
    >>> s
    array([[ 0.,  0.,  0.],
           [ 0., -3., -4.],
           [ 0., -6., -8.]])
    """
    mode = mode_without_out(op) if out is None else mode_of(op)
    return run_one(product_of(is_vector(a), is_vector(b), mode, True), (a, b), out, "raise", threads)


@compiles_to(lambda out, op: _form((False, True), "x", out, op))
def matvec(
    a: ArrayLike, x: ArrayLike, out: Array | None = None, op: str = "=", *, threads: int | None = None
) -> Array:
    """``out op a @ x``, for `a` (..., m, k), `x` (..., k) and `out` (..., m). Otherwise as `matmul`.

    Examples
    --------
    >>> matvec([[0, -1], [1, 0]], [[1, 0], [0, 2]])
    array([[ 0.,  1.],
           [-2.,  0.]])
    """
    mode = mode_without_out(op) if out is None else mode_of(op)
    return run_one(product_of(False, True, mode, True, "x"), (a, x), out, "raise", threads)
