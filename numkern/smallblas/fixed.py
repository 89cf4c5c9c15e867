"""Products of one size, for the inside of users' compiled loops."""

import functools
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Annotated, Any

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.unrolled import FIXED_LIMIT, product_in_any_layout
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, integer, output
from numkern._simd.lanes import Shape
from numkern._simd.traceable import traceable
from numkern._simd.views import View, as_given, sized
from numkern.smallblas.operands import check_memory, mode_of
from numkern.smallblas.products import matmul, matvec

Product = Callable[[Any, Any, Array], None]

_WRONG_SHAPES = "a, b and out must have shapes {}, got {}"


@kernel(inline=True)
def _checked(a: View, b: View, out: View, shapes: Any) -> tuple[View, View, View]:
    if (a.shape != shapes[0]) | (b.shape != shapes[1]) | (out.shape != shapes[2]):
        raise InputError(_WRONG_SHAPES, shapes, (a.shape, b.shape, out.shape))
    left, right, result = sized(a, shapes[0]), sized(b, shapes[1]), sized(out, shapes[2])
    check_memory(result, left, right)
    return left, right, result


@traceable
def _product(c: Any, a: Any, b: Any, mode: Any, outline: Shape, turned: bool) -> None:
    """Lanes run along the rows of `c`. For a vector they do so only if `a` is given transposed."""
    left, (m, n) = a.T if turned else a, (outline.rows, outline.width)
    if c.shape[1:]:
        product_in_any_layout(c[:m, :n], left, b, mode)
    elif turned:
        product_in_any_layout(c[:m].row, b.row, a, mode)
    else:
        product_in_any_layout(c[:m].column, a, b.column, mode)


@dataclass(frozen=True, eq=False)
class _Fixed:
    """The product of one size, where an `n` of 0 stands for a vector."""

    m: int
    k: int
    n: int
    op: str
    transpose_a: bool
    __name__ = "a fixed product"

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        m, k, n, rank = self.m, self.k, self.n, 2 if self.n else 1
        return (k, m) if self.transpose_a else (m, k), (k, n)[:rank], (m, n)[:rank]

    def __call__(self, a: Any, b: Any, out: Array) -> None:
        a, b, out = converted(a, FLOAT64, "a"), converted(b, FLOAT64, "b"), output(out, FLOAT64, "out")
        if (a.shape, b.shape, out.shape) != self.shapes:
            raise InputError(_WRONG_SHAPES, self.shapes, (a.shape, b.shape, out.shape))
        (matmul if self.n else matvec)(a.T if self.transpose_a else a, b, out, self.op)

    def __reduce__(self) -> tuple[Any, ...]:
        return _fixed, astuple(self)


@functools.cache
def _fixed(m: int, k: int, n: int, op: str, transpose_a: bool) -> Product:
    product, mode, rank = _Fixed(m, k, n, op, transpose_a), mode_of(op), 2 if n else 1
    shapes = product.shapes
    outline = Shape(m, n)

    def compiled(
        a: Annotated[Any, as_given(2)],
        b: Annotated[Any, as_given(rank)],
        out: Annotated[Any, as_given(rank, True)],
    ) -> None:
        left, right, result = _checked(a, b, out, shapes)
        _product(result, left, right, mode, outline, transpose_a)

    return jittable(compiled, bind=True)(product)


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
