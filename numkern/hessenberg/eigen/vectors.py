"""`eigenvectors`."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import kernel
from numkern._dense.arrays import column_norms, product
from numkern._runtime.errors import FactorError
from numkern._runtime.failures import ItemFactorError
from numkern._runtime.inputs import Array, finite, ranked
from numkern._simd.views import AnyVector
from numkern.hessenberg.balancing import balanced, split
from numkern.hessenberg.columns import fix_phases, fix_signs
from numkern.hessenberg.eigen.clusters import separate
from numkern.hessenberg.eigen.iteration import SINGLE, SINGLE_ROUNDINGS, Iteration
from numkern.hessenberg.matrices import Reduction, given_form, reduced
from numkern.hessenberg.shifted import real_or_complex
from numkern.hessenberg.solver.batch import U

#: Up to the work for all values of this order, sorting out real values and pairs costs more than it saves.
_SMALL = 48
#: The values in float32 that are first held to the standard of float64, which exact ones meet.
_FEW = 4
#: Balancing is tried when the norm is this many times the values, and kept if it shrinks the norm as much.
_BADLY_SCALED = 256.0


def _best(problem: Iteration, values: Array) -> tuple[Array, Array]:
    """`problem.best`, with real arithmetic for real values and one solve for a conjugate pair."""
    if values.dtype.kind == "f" or problem.n**2 * len(values) <= _SMALL**3:
        return problem.best(values)
    vectors, residuals = np.empty((problem.n, len(values)), values.dtype), np.empty(len(values))
    is_real = values.imag == 0
    if is_real.any():
        vectors[:, is_real], residuals[is_real] = problem.best(values.real[is_real])
    if not is_real.all():
        others = values[~is_real]
        upper, source = np.unique(np.where(others.imag < 0, others.conj(), others), return_inverse=True)
        found, left = problem.best(upper)
        found = found.take(source, axis=1)
        found.imag *= np.sign(others.imag)
        vectors[:, ~is_real], residuals[~is_real] = found, left[source]
    return vectors, residuals


def _vectors(problem: Iteration, q: Array | None, values: Array) -> Array:
    vectors, residuals = _best(problem, values)
    if np.count_nonzero(good := residuals <= problem.acceptable) < len(values):
        wrong = np.flatnonzero(~good)
        is_near = residuals[wrong[0]] <= SINGLE_ROUNDINGS * SINGLE * problem.form[1]
        hint = ". If it was computed in float32, pass it with that dtype" if is_near else ""
        message = "{}{:at} is not an eigenvalue of a to working precision" + hint
        raise ItemFactorError(message, int(wrong[0]), values[wrong[0]], wrong[:1])
    separate(problem, values, vectors)
    return vectors if q is None else product(q, vectors, problem.threads)


@kernel
def _largest_part(values: AnyVector) -> float:
    size = 0.0
    for j in range(len(values)):
        size = max(size, abs(values[j].real), abs(values[j].imag))
    return size


def _balanced_vectors(matrix: Array, problem: Iteration, q: Array | None, values: Array) -> Array | None:
    """The vectors by way of the balanced matrix, if bad scaling hides the values in the norm's rounding."""
    norm = problem.form[1]
    if not norm > _BADLY_SCALED * _largest_part(problem.scaled(values)):
        return None
    even, exponents = balanced(matrix)
    form, even_q = reduced(even, None, problem.threads)
    if not norm > _BADLY_SCALED * np.ldexp(form[1], problem.exponent - form[2]):
        return None
    vectors = split(_vectors(Iteration(form, problem.precision, problem.threads), even_q, values), exponents)[
        0
    ]
    # Undoing the balance can magnify a residual (Watkins). Such a vector is found again without it.
    reduced_vectors = vectors if q is None else product(q.T, vectors, problem.threads)
    poor = problem.residuals(values, reduced_vectors) > problem.small * column_norms(vectors)
    if poor.any():
        vectors[:, poor] = _vectors(problem, q, values[poor])
    return vectors


def _reduced_vectors(matrix: Array, problem: Iteration, q: Array | None, values: Array) -> Array:
    vectors = _balanced_vectors(matrix, problem, q, values)
    return _vectors(problem, q, values) if vectors is None else vectors


def _is_single(given: Any) -> bool:
    return getattr(getattr(given, "dtype", None), "char", "d") in "fF"


def eigenvectors(a: ArrayLike | Reduction, eigenvalues: ArrayLike, *, threads: int | None = None) -> Array:
    """Right eigenvectors for the given eigenvalues, a column each.

    Each has a unit 2-norm, and its largest entry is real and positive. The result is complex if
    `eigenvalues` is. Repeated and clustered values get independent vectors, which are orthogonal if `a` is
    symmetric. A defective value has too few, so some of its columns are nearly equal.

    Parameters
    ----------
    a : array_like or Reduction
        Real and square.
    eigenvalues : array_like
        Any selection, to the precision of their dtype or of `a`, as from `eigenvalues` or NumPy.
    threads : int, optional

    Raises
    ------
    numpy.linalg.LinAlgError
        For a value that is no eigenvalue. Its `index` is that value's place in the list.

    Examples
    --------
    >>> eigenvectors([[2, 3], [0, 6]], [2, 6]).round(12)
    array([[1. , 0.6],
           [0. , 0.8]])
    """
    (matrix, q), listed = given_form(a), np.atleast_1d(real_or_complex(eigenvalues, "eigenvalues"))
    values = finite(ranked(listed, "eigenvalues", 1), "eigenvalues")
    form, inner_q = reduced(matrix, q, threads)
    if not len(values):
        return np.empty((len(matrix), 0), values.dtype)
    if not len(matrix):
        raise FactorError("{} is not an eigenvalue of a, which is empty", values[0])
    problem, back, vectors = Iteration(form, U, threads), inner_q if q is None else None, None
    if _is_single(a) or _is_single(np.asarray(eigenvalues)):
        with contextlib.suppress(ItemFactorError):
            _reduced_vectors(matrix, problem, back, values[:_FEW])
            vectors = _reduced_vectors(matrix, problem, back, values)
        problem = Iteration(form, SINGLE, threads)
    if vectors is None:
        vectors = _reduced_vectors(matrix, problem, back, values)
    vectors = vectors if q is None else product(q, vectors, threads)
    (fix_signs if vectors.dtype.kind == "f" else fix_phases)(vectors)
    return vectors
