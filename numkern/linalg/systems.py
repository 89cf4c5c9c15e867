"""`solve`, `inv` and `solve_triangular`."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense import solving
from numkern._dense.definite import SINGULAR
from numkern._dense.scaling import is_finite, largest_above
from numkern._dense.triangular import backward, forward, of_diagonal
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, constant, rank
from numkern._runtime.stacks.from_python import is_vector, run_one
from numkern._runtime.stacks.operation import Operation, System
from numkern._simd.grids import Grid


@dataclass(frozen=True, eq=False)
class _Solve(System):
    failure, doubled = SINGULAR, 3

    def solve(self, a: Grid, b: Grid) -> tuple[Grid, Any]:
        return solving.solve(a, b)


@dataclass(frozen=True, eq=False)
class _Invert(Operation):
    signature = "a(n,n) -> (n,n)"
    failure = "is singular to working precision, or its inverse overflows"
    effort = 0.2

    def compute(self, a: Grid) -> tuple[list[Grid], Any]:
        inverse, sound = solving.solve(a, a.identity(*a.shape))
        return [inverse], sound


@dataclass(frozen=True, eq=False)
class _Substitute(System):
    lower: bool = False
    failure = "has a zero on its diagonal, or its solution overflows"
    effort, spares_first = 0.02, True

    def solve(self, a: Grid, b: Grid) -> tuple[Grid, Any]:
        (forward if self.lower else backward)(a, b, of_diagonal(a))
        return b, is_finite(b)

    def prepare(self, a: Grid) -> Any:
        return largest_above(a.T if self.lower else a) < math.inf

    def as_read(self, name: str, item: Array) -> Array:
        return item if name == "b" else np.tril(item) if self.lower else np.triu(item)


_INVERT, _solve_of, _substitute_of = _Invert(), functools.cache(_Solve), functools.cache(_Substitute)


@compiles_to(lambda b: Form(_solve_of(rank(b) == 1)))
def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """Solve ``a @ x = b``, by elimination with partial pivoting.

    Parameters
    ----------
    a : array_like
        Of shape (..., n, n).
    b : array_like
        One vector if it is 1-D, and else of shape (..., n, k).

    Raises
    ------
    numpy.linalg.LinAlgError
        If a matrix is singular to working precision, however its rows and columns are scaled.

    Examples
    --------
    >>> solve([[1, 0], [0, 1e-20]], [1, 1])
    array([1.e+00, 1.e+20])
    >>> solve(np.arange(1, 10).reshape(3, 3) / 10, [1, 1, 1])
    Traceback (most recent call last):
    numkern._runtime.failures.ItemFactorError: the matrix is singular to working precision, or its solution overflows
    """  # noqa: E501
    return run_one(_solve_of(is_vector(b)), (a, b), out, errors, threads)


@compiles_to(lambda: Form(_INVERT))
def inv(
    a: ArrayLike, *, out: Array | None = None, errors: Errors = "raise", threads: int | None = None
) -> Array:
    """The inverse of each matrix, with the refusals of `solve`.

    Examples
    --------
    >>> inv([[2, 0], [4, 4]])
    array([[ 0.5 ,  0.  ],
           [-0.5 ,  0.25]])
    """
    return run_one(_INVERT, (a,), out, errors, threads)


@compiles_to(lambda b, lower: Form(_substitute_of(rank(b) == 1, bool(constant(lower, "lower")))))
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """`solve` for an upper or a `lower` triangular `a`. The other triangle is not read.

    Examples
    --------
    >>> solve_triangular([[2, 1], [0, 4]], [3, 4])
    array([1., 1.])
    """
    return run_one(_substitute_of(is_vector(b), bool(lower)), (a, b), out, errors, threads)
