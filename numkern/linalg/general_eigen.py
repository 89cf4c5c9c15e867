"""`eig` and `eigvals`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.errors import FactorError
from numkern._runtime.failures import Errors, is_raising
from numkern._runtime.inputs import FLOAT64, Array, converted, numbers
from numkern._runtime.stacks.operation import result_dtype
from numkern.hessenberg.qr.whole import eigenproblems


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _solved(a: ArrayLike, with_vectors: bool, errors: Errors, threads: int | None) -> list[Array]:
    if getattr(getattr(a, "dtype", None), "kind", "") == "c":
        raise TypeError(
            "a must be real, got complex numbers: use eigh if it is Hermitian, or else numpy.linalg"
        )
    given = numbers(a, FLOAT64, "a")
    if given.ndim < 2 or given.shape[-1] != given.shape[-2]:
        raise FactorError("a must be square in its last two axes, got shape {}", given.shape)
    results = eigenproblems(converted(given, FLOAT64, "a"), with_vectors, is_raising(errors), threads)
    is_complex, real_dtype = np.count_nonzero(results[0].imag > 0), result_dtype([given.dtype])
    if real_dtype is FLOAT64:
        return [x if is_complex else x.real.copy() for x in results]
    with np.errstate(over="ignore"):
        return [x.astype(np.complex64) if is_complex else x.real.astype(real_dtype) for x in results]


def eig(a: ArrayLike, *, errors: Errors = "raise", threads: int | None = None) -> EigResult:
    """The eigenvalues of each real matrix, and its right eigenvectors as columns.

    Both are complex if any value in the stack is. A conjugate pair is exact and adjacent, with the positive
    imaginary part first. Each vector has a unit norm, and its largest entry is real and positive.

    Examples
    --------
    >>> values, vectors = eig([[2, 3], [0, 6]])
    >>> values, vectors.round(12)
    (array([2., 6.]), array([[1. , 0.6],
           [0. , 0.8]]))
    """
    return EigResult(*_solved(a, True, errors, threads))


def eigvals(a: ArrayLike, *, errors: Errors = "raise", threads: int | None = None) -> Array:
    """The values of `eig`, bit for bit, in about half the time.

    Examples
    --------
    >>> eigvals([[1, -2], [2, 1]])
    array([1.+2.j, 1.-2.j])
    """
    return _solved(a, False, errors, threads)[0]
