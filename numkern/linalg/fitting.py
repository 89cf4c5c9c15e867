"""`lstsq` and `pinv`."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from numkern._dense import qr
from numkern._dense.product.matrices import deduct, multiply, product
from numkern._dense.reflectors import reflect_all
from numkern._dense.scaling import is_finite, scale, squared_length
from numkern._dense.spectra import singular
from numkern._dense.triangular import backward, forward, of_diagonal
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import FLOAT64, Array, converted
from numkern._runtime.stacks.from_compiled import Form, compiles_to, is_given, item_dtype, rank
from numkern._runtime.stacks.from_python import is_vector, run_many, run_one
from numkern._runtime.stacks.operation import DTypes, Rectangular, Sizes, real_dtype, result_dtype
from numkern._simd.flow import Variable, first_of, span
from numkern._simd.grids import Grid, strips, vector_of
from numkern._simd.tiers import redo_unless
from numkern._simd.tracing import all_of, larger, select, traced
from numkern.linalg.spectra import Iterative

_EPSILON = 2.0**-52


def _inverse_factors(a: Grid, cut: Any) -> tuple[Grid, Grid, Any]:
    """V S⁺ and Uᴴ, without the values that are at most `cut` times the largest."""
    u, values, vh, sound = singular(a, True)
    for i in span(values.shape[0]):
        scale(vh[i], select(values[i] > cut * values[0], 1.0 / values[i], 0.0))
    return vh.H, u.H, sound


def _through_rows(r: Grid, c: Grid, x: Grid) -> None:
    """The least norm for independent rows. With rᴴ = Q T, it is Q T⁻ᴴ c."""
    m, turned = r.shape[0], r.H.copy()
    taus, lower = qr.factor(turned)[0], turned[:m].H
    forward(lower, c, of_diagonal(lower))
    x[:] = 0.0
    x[:m] = c
    reflect_all(turned, taus, x)


def _least_norm(r: Grid, c: Grid, cut: Grid, x: Grid, missed: Grid) -> None:
    left, right, _ = _inverse_factors(r, cut[0])
    multiply(x, left, product(right, c))
    deduct(c, r, x)
    for column, total in strips(c, missed):
        total[()] = squared_length(column)


@dataclass(frozen=True, eq=False)
class _Cutting(Iterative, Rectangular):
    #: The name of the input that holds the relative cutoff, if there is one.
    cutoff: str

    @property
    def _cutoff_input(self) -> str:
        return f"{self.cutoff}()" if self.cutoff else ""

    def keeps_real(self, place: int) -> bool:
        return list(self.inputs)[place] == self.cutoff


@dataclass(frozen=True, eq=False)
class _PseudoInverse(_Cutting):
    #: Without a cutoff: this times the larger size, or else 1e-15.
    precision: float = 0.0
    failure = "has a pseudo-inverse that overflows"

    @property
    def signature(self) -> str:
        return f"a(m,n) {self._cutoff_input} -> (n,m)"

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        return (result_dtype(dtypes[:1]),)

    def compute(self, a: Grid, *given: Grid) -> tuple[list[Grid], Any]:
        cut = given[0][()].real if given else larger(*a.shape) * self.precision if self.precision else 1e-15
        left, right, sound = _inverse_factors(a, cut)
        inverse = product(left, right)
        return [inverse], all_of([sound, is_finite(inverse), abs(cut) < math.inf])


@dataclass(frozen=True, eq=False)
class _LeastSquares(_Cutting):
    vector: bool
    failure = "has a solution that overflows"

    @property
    def signature(self) -> str:
        columns = "" if self.vector else ",k"
        return f"a(m,n) b(m{columns}) {self._cutoff_input} -> (n{columns}), (r), (), (p)"

    def output_sizes(self, sizes: Sizes) -> Sizes:
        return super().output_sizes(sizes) | {"r": select(sizes["m"] > sizes["n"], sizes.get("k", 1), 0)}

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        dtype = result_dtype(dtypes[:2])
        return dtype, real_dtype(dtype), np.dtype(np.int32), real_dtype(dtype)

    def compute(self, a: Grid, b: Grid, *given: Grid) -> tuple[list[Any], Any]:
        """By R alone where it has full rank, and else by its singular vectors."""
        c, (m, n) = b.column if self.vector else b, a.shape
        cut = given[0][()].real if given else larger(m, n) * _EPSILON
        cut = traced(select((cut <= 0.0) | (cut >= 1.0), _EPSILON, cut), a.like.width)
        finite_b, (taus, finite) = is_finite(c), qr.factor(a)
        reflect_all(a, taus, c, adjoint=True)
        p, columns = taus.shape[0], c.shape[1]
        a[:p].clear_below_diagonal()
        _, values, _, converged = singular(a[:p], False)
        kept = Variable(0.0, cut)
        for i in span(p):
            kept.value = kept.value + select(values[i] > cut * values[0], 1.0, 0.0)
        x, residuals = a.new(n, columns), a.new(columns, real=True)
        x[:], residuals[:] = 0.0, 0.0

        def substitute() -> None:
            x[()] = c[:n]
            backward(a[:n], x, of_diagonal(a[:n]))

        sound, full = all_of([finite, finite_b, converged, cut < math.inf]), kept.value == p
        first_of((m >= n, substitute), (m > 0, lambda: redo_unless(~full, _through_rows, [a, c], [x])))
        sure = ~sound | (full & is_finite(x))
        redo_unless(sure, _least_norm, [a[:p], c[:p], vector_of(cut)], [x, residuals])
        for column, total in strips(c[p:], residuals):
            total[()] = total[()] + squared_length(column)
        shown = residuals[: select(m > n, columns, 0)]
        return [x[:, 0] if self.vector else x, shown, kept.value, values], sound & is_finite(x)


_pseudo_inverse_of, _least_squares_of = functools.cache(_PseudoInverse), functools.cache(_LeastSquares)


@compiles_to(lambda b, rcond: Form(_least_squares_of("rcond" * is_given(rcond), rank(b) == 1), tuple))
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    rcond: ArrayLike | None = None,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> tuple[Array, Array, Any, Array]:
    """The x of least norm that minimises ``|a @ x - b|``, for one matrix or a stack.

    For one design with very many rows, `numkern.leastsq.lstsq` is faster.

    Parameters
    ----------
    a : array_like
        Of shape (..., m, n).
    b : array_like
        One vector if it is 1-D, and else of shape (..., m, k).
    rcond : array_like, optional
        Singular values up to this share of the largest count as zero. By default it is max(m, n) 2⁻⁵².
        As in LAPACK, a value outside (0, 1) means 2⁻⁵².

    Returns
    -------
    x, residuals, rank, s
        `residuals` has the sum of squares of each column. As in NumPy, it is empty unless m > n, and for one
        matrix of deficient rank. In a stack and inside ``@njit`` the rank does not change its shape.

    Examples
    --------
    >>> x, residuals, rank, s = lstsq([[1, 0], [1, 1], [1, 2]], [0, 3, 0])
    >>> print(x.round(12) + 0, residuals.round(12), rank)
    [1. 0.] [6.] 2
    """
    inputs = (a, b) if rcond is None else (a, b, converted(rcond, FLOAT64, "rcond"))
    operation = _least_squares_of("" if rcond is None else "rcond", is_vector(b))
    x, residuals, found, values = run_many(operation, inputs, errors, threads)
    deficient = isinstance(found, np.integer) and 0 <= found < len(x)
    return x, residuals[:0] if deficient else residuals, found, values


def _pinv_operation(has_rcond: bool, has_rtol: bool, dtype: Any) -> _PseudoInverse:
    """`dtype` is that of the matrix if `rtol` is None, and else None."""
    if has_rcond and has_rtol:
        raise ValueError("rcond and rtol cannot both be given")
    if dtype is not None:
        return _pseudo_inverse_of("", float(np.finfo(result_dtype([dtype])).eps))
    return _pseudo_inverse_of("rcond" if has_rcond else "rtol" if has_rtol else "")


@compiles_to(
    lambda a, rcond, rtol: Form(
        _pinv_operation(
            is_given(rcond),
            not isinstance(rtol, types.Omitted),
            None if is_given(rtol) else item_dtype(a, "a"),
        )
    )
)
def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: Any = ...,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """The Moore-Penrose pseudo-inverse of each matrix.

    Parameters
    ----------
    rcond, rtol : array_like, optional
        Singular values up to this share of the largest count as zero. By default it is 1e-15. As in NumPy,
        ``rtol=None`` means the larger size times the precision of `a`.
    hermitian : bool
        Accepted as in NumPy, and changes nothing.

    Examples
    --------
    >>> pinv([[2, 0, 0], [0, 0, 0]]) + 0
    array([[0.5, 0. ],
           [0. , 0. ],
           [0. , 0. ]])
    """
    dtype = None if rtol is not None else getattr(a, "dtype", FLOAT64)
    operation = _pinv_operation(rcond is not None, rtol is not ..., dtype)
    cutoff = (
        [converted(rtol if rcond is None else rcond, FLOAT64, operation.cutoff)] if operation.cutoff else []
    )
    return run_one(operation, (a, *cutoff), out, errors, threads)
