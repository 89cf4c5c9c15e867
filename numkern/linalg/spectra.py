"""`eigh`, `eigvalsh`, `svd` and `svdvals`."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense.spectra import hermitian, singular
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, constant
from numkern._runtime.stacks.from_python import run, run_one
from numkern._runtime.stacks.operation import DTypes, Operation, Rectangular, real_dtype, result_dtype
from numkern._simd.grids import Grid


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@dataclass(frozen=True, eq=False)
class Iterative(Operation):
    """An operation with QR steps. Its vectors are real values, and its matrices may be complex."""

    unrolled, doubled, effort = 6, 3, 0.8

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        dtype = result_dtype(dtypes)
        return tuple(dtype if len(core) == 2 else real_dtype(dtype) for core in self.outputs)


@dataclass(frozen=True, eq=False)
class _Eigh(Iterative):
    upper: bool
    with_vectors: bool

    @property
    def signature(self) -> str:
        return "a(n,n) -> (n), (n,n)" if self.with_vectors else "a(n,n) -> (n)"

    def compute(self, a: Grid) -> tuple[list[Grid], Any]:
        return hermitian(a.H.copy() if self.upper else a, self.with_vectors)

    def as_read(self, name: str, item: Array) -> Array:
        return np.triu(item) if self.upper else np.tril(item)


@dataclass(frozen=True, eq=False)
class _SVD(Iterative, Rectangular):
    with_vectors: bool
    full: bool = False

    @property
    def signature(self) -> str:
        vectors = "(m,m), (p), (n,n)" if self.full else "(m,p), (p), (p,n)"
        return f"a(m,n) -> {vectors if self.with_vectors else '(p)'}"

    @property
    def longest(self) -> int:
        """Also without square vectors, so that the values have the same bits."""
        return 4 * self.limit

    def compute(self, a: Grid) -> tuple[list[Grid], Any]:
        *results, sound = singular(a, self.with_vectors, self.full)
        return [result for result in results if result is not None], sound


@functools.cache
def _eigh_of(triangle: str, with_vectors: bool) -> _Eigh:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {triangle!r}")
    return _Eigh(triangle in "Uu", with_vectors)


@functools.cache
def _svd_form(full: bool, with_vectors: bool) -> Form:
    return Form(_SVD(True, bool(full)), SVDResult) if with_vectors else Form(_SVD(False))


@compiles_to(lambda UPLO: Form(_eigh_of(constant(UPLO, "UPLO"), True), EighResult))
def eigh(
    a: ArrayLike, UPLO: str = "L", *, errors: Errors = "raise", threads: int | None = None
) -> EighResult:
    """The ascending eigenvalues of each symmetric or Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is read, or with ``UPLO="U"`` the upper. The largest entry of each vector is
    real and positive.

    Examples
    --------
    >>> values, vectors = eigh([[2, 2], [2, -1]])
    >>> values.round(12), (vectors * 5**0.5).round(12)
    (array([-2.,  3.]), array([[-1.,  2.],
           [ 2.,  1.]]))
    """
    return EighResult(*run(_eigh_of(UPLO, True), (a,), None, errors, threads))


@compiles_to(lambda UPLO: Form(_eigh_of(constant(UPLO, "UPLO"), False)))
def eigvalsh(
    a: ArrayLike,
    UPLO: str = "L",
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """The eigenvalues of `eigh`, bit for bit, without the vectors.

    Examples
    --------
    >>> eigvalsh([[1, -2j], [2j, 1]]).round(12)
    array([-1.,  3.])
    """
    return run_one(_eigh_of(UPLO, False), (a,), out, errors, threads)


@compiles_to(
    lambda full_matrices, compute_uv: _svd_form(
        constant(full_matrices, "full_matrices"), constant(compute_uv, "compute_uv")
    )
)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Any:
    """U, S and Vh with ``a = U @ diag(S) @ Vh``, and S descending.

    The largest entry of each row of Vh is real and positive. For a matrix with more columns than rows,
    that of each column of U is.

    Parameters
    ----------
    full_matrices : bool
        Whether U and Vh are square, or have only as many vectors as there are values.
    compute_uv : bool
        If false, S alone is returned, and `out` may be given.
    hermitian : bool
        Accepted as in NumPy, and changes nothing.

    Examples
    --------
    >>> svd([[0, -3], [2, 0]])
    SVDResult(U=array([[-1.,  0.],
           [ 0.,  1.]]), S=array([3., 2.]), Vh=array([[0., 1.],
           [1., 0.]]))
    """
    form = _svd_form(full_matrices, compute_uv)
    return form.packed(run(form.operation, (a,), out, errors, threads))


@compiles_to(lambda: _svd_form(False, False))
def svdvals(
    a: ArrayLike, *, out: Array | None = None, errors: Errors = "raise", threads: int | None = None
) -> Array:
    """The singular values of `svd`, bit for bit, without the vectors.

    Examples
    --------
    >>> svdvals([[3, 4, 0], [0, 0, 1j]])
    array([5., 1.])
    """
    return run_one(_svd_form(False, False).operation, (a,), out, errors, threads)
