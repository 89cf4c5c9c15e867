"""Products of one size, for the inside of users' compiled loops."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.unrolled import FIXED_LIMIT, fixed_product
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, integer, output
from numkern._simd.lanes import Shape
from numkern._simd.tile import fitted_tiles
from numkern._simd.views import View, as_column, as_given, dense, is_dense, sized, strided
from numkern.smallblas.operands import OPS, check_memory, mode_of
from numkern.smallblas.products import matmul, matvec

Product = Callable[[Any, Any, Array], None]

_PREFIX = "product_"
_WRONG_SHAPES = "a, b and out must have shapes {}, got {}"


@kernel(inline=True)
def _checked(a: View, b: View, out: View, shapes: Any) -> tuple[View, View, View]:
    if (a.shape != shapes[0]) | (b.shape != shapes[1]) | (out.shape != shapes[2]):
        raise InputError(_WRONG_SHAPES, shapes, (a.shape, b.shape, out.shape))
    left, right, result = sized(a, shapes[0]), sized(b, shapes[1]), sized(out, shapes[2])
    check_memory(result, left, right)
    return left, right, result


@kernel(inline=True)
def _in_any_layout(c: View, a: View, b: View, mode: int, tiles: tuple[Shape, Shape]) -> None:
    if is_dense(b) and is_dense(c):
        fixed_product(dense(c), a, dense(b), mode, tiles, False)
    else:
        fixed_product(c, a, b, mode, tiles, False)


@functools.cache
def _fixed(m: int, k: int, n: int, op: str, transpose_a: bool) -> Product:
    """The function for one size, where an `n` of 0 stands for a vector."""
    mode, rank = mode_of(op), 2 if n else 1
    shapes = (k, m) if transpose_a else (m, k), (k, n)[:rank], (m, n)[:rank]
    tiles = fitted_tiles(m, n) if n else fitted_tiles(1, m) if transpose_a else fitted_tiles(m, 1)

    def compiled(
        a: Annotated[Any, as_given(2)],
        b: Annotated[Any, as_given(rank)],
        out: Annotated[Any, as_given(rank, True)],
    ) -> None:
        left, right, result = _checked(a, b, out, shapes)
        if rank == 2:
            _in_any_layout(result, left.T if transpose_a else strided(left), right, mode, tiles)
        elif transpose_a:
            _in_any_layout(as_column(result).T, as_column(right).T, left, mode, tiles)
        else:
            fixed_product(as_column(result), left, as_column(right), mode, tiles, False)

    def product(a: Any, b: Any, out: Array) -> None:
        a, b, out = converted(a, FLOAT64, "a"), converted(b, FLOAT64, "b"), output(out, FLOAT64, "out")
        if (a.shape, b.shape, out.shape) != shapes:
            raise InputError(_WRONG_SHAPES, shapes, (a.shape, b.shape, out.shape))
        (matmul if n else matvec)(a.T if transpose_a else a, b, out, op)

    product.__qualname__ = f"{_PREFIX}{m}_{k}_{n}_{mode}_{transpose_a:d}"
    return jittable(compiled, bind=True)(product)


def __getattr__(name: str) -> Product:
    """Find a product by its qualified name, which is how functions are pickled."""
    if not name.startswith(_PREFIX):
        raise AttributeError(name)
    m, k, n, mode, transpose_a = map(int, name.removeprefix(_PREFIX).split("_"))
    return _fixed(m, k, n, OPS[mode], bool(transpose_a))


def _size(value: Any, name: str) -> int:
    return integer(value, name, 1, FIXED_LIMIT)


def fixed_matmul(m: int, k: int, n: int, op: str = "=", transpose_a: bool = False) -> Product:
    """Make ``f(a, b, out)``, which does ``out op a @ b`` for one size.

    Make it in Python, and call it in ``@njit`` code. There it becomes straight code in the caller,
    which takes float64 arrays, checks shapes and overlap, and allocates nothing.
    It has the bits of `matmul`.

    Parameters
    ----------
    m, k, n : int
        From 1 to 32. `a` is (m, k), `b` is (k, n) and `out` is (m, n).
    op : {"=", "+=", "-="}
    transpose_a : bool
        If true, `a` is (k, m) and the product is ``a.T @ b``.

    Examples
    --------
    >>> import numba
    >>> add_gram = fixed_matmul(2, 3, 2, "+=", transpose_a=True)
    >>> @numba.njit
    ... def total(blocks):
    ...     out = np.zeros((2, 2))
    ...     for i in range(len(blocks)):
    ...         add_gram(blocks[i], blocks[i], out)
    ...     return out
    >>> total(np.ones((5, 3, 2)))
    array([[15., 15.],
           [15., 15.]])
    """
    mode_of(op)
    return _fixed(_size(m, "m"), _size(k, "k"), _size(n, "n"), op, bool(transpose_a))


def fixed_matvec(m: int, k: int, op: str = "=", transpose_a: bool = False) -> Product:
    """Make ``f(a, b, out)``, as `fixed_matmul` does, for `b` of shape (k,) and `out` of shape (m,).

    Examples
    --------
    >>> out = np.empty(2)
    >>> fixed_matvec(2, 3)(np.ones((2, 3)), [1, 2, 3], out)
    >>> out
    array([6., 6.])
    """
    mode_of(op)
    return _fixed(_size(m, "m"), _size(k, "k"), 0, op, bool(transpose_a))
