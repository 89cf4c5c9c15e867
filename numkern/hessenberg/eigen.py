"""`eigenvectors`: inverse iteration, each try a single solve from a fresh start."""

import numpy as np
from numpy.typing import ArrayLike

from numkern._core.errors import FactorError
from numkern._core.inputs import FLOAT64, Array, finite, ranked
from numkern._dense.arrays import column_norms, product
from numkern.hessenberg.balancing import balanced, split
from numkern.hessenberg.clusters import separate
from numkern.hessenberg.iteration import Iteration, starts
from numkern.hessenberg.matrices import Reduction, given_form, reduced
from numkern.hessenberg.shifted import real_or_complex

#: The tries that aim for a small residual, and the most for an acceptable one.
_EAGER_TRIES, _MOST_TRIES = 2, 8
#: Balancing is tried when the norm is this many times the values, and kept if it shrinks the norm as much.
_BADLY_SCALED = 256.0


def _iterate(problem: Iteration, values: Array) -> tuple[Array, Array]:
    """The best unit vector found for each value, and its residual."""
    vectors, residuals = problem.solve(values, np.ones((problem.n, 1)))
    for attempt in range(1, _MOST_TRIES):
        again = np.flatnonzero(
            residuals > (problem.small if attempt < _EAGER_TRIES else problem.acceptable / 10)
        )
        if not len(again):
            break
        found, left = problem.solve(values[again], starts(problem.n, [attempt]))
        better = left < residuals[again]
        vectors[:, again[better]], residuals[again[better]] = found[:, better], left[better]
    return vectors, residuals


def _vectors(problem: Iteration, q: Array | None, values: Array) -> Array:
    vectors, residuals = np.empty((problem.n, len(values)), values.dtype), np.full(len(values), np.inf)
    is_real = values.imag == 0
    if problem.n and is_real.any():
        vectors[:, is_real], residuals[is_real] = _iterate(problem, values.real[is_real])
    if problem.n and not is_real.all():
        # One solve serves a conjugate pair.
        others = values[~is_real]
        upper, source = np.unique(np.where(others.imag < 0, others.conj(), others), return_inverse=True)
        found, left = _iterate(problem, upper)
        found = found.take(source, axis=1)
        found.imag *= np.sign(others.imag)
        vectors[:, ~is_real], residuals[~is_real] = found, left[source]
    if (wrong := np.flatnonzero(~(residuals <= problem.acceptable))).size:
        near = residuals[wrong[0]] <= 2.0**29 * problem.acceptable
        hint = ". Values from float32 are too coarse: compute them in float64" * bool(near)
        raise FactorError(
            "{}{:at} is not an eigenvalue of a to working precision" + hint, values[wrong[0]], wrong[:1]
        )
    separate(problem, values, vectors)
    return vectors if q is None else product(q, vectors, problem.threads)


def _balanced_vectors(matrix: Array, problem: Iteration, q: Array | None, values: Array) -> Array | None:
    """The vectors by way of the balanced matrix, if bad scaling hides the values in the norm's rounding."""
    norm, parts = problem.form[1], problem.scaled(values).view(FLOAT64)
    if not norm > _BADLY_SCALED * np.abs(parts).max():
        return None
    even, exponents = balanced(matrix)
    form, even_q = reduced(even, None, problem.threads)
    if not norm > _BADLY_SCALED * np.ldexp(form[1], problem.exponent - form[2]):
        return None
    vectors = split(_vectors(Iteration(form, problem.threads), even_q, values), exponents)[0]
    # Undoing the balance can magnify a residual (Watkins). Such a vector is found again without it.
    reduced_vectors = vectors if q is None else product(q.T, vectors, problem.threads)
    poor = problem.residuals(values, reduced_vectors) > problem.small * column_norms(vectors)
    if poor.any():
        vectors[:, poor] = _vectors(problem, q, values[poor])
    return vectors


def _fix_phase(x: Array) -> None:
    """Scale each column to a unit norm, with its largest entry real and positive."""
    columns = np.arange(x.shape[1])
    if x.dtype.kind == "f":
        x /= np.copysign(column_norms(x), x[np.abs(x).argmax(axis=0), columns])
    else:
        squares = x.real * x.real + x.imag * x.imag
        top = squares.argmax(axis=0), columns
        size = np.sqrt(squares[top]) * column_norms(x)
        re, im = x.real[top] / size, x.imag[top] / size
        x.real, x.imag = x.real * re + x.imag * im, x.imag * re - x.real * im
        x.imag[top] = 0.0
    x += 0.0


def eigenvectors(a: ArrayLike | Reduction, eigenvalues: ArrayLike, *, threads: int | None = None) -> Array:
    """Right eigenvectors for the given eigenvalues, a column each.

    Each has a unit 2-norm, and its largest entry is real and positive. The result is complex if
    `eigenvalues` is. Repeated and clustered values get independent vectors.

    Parameters
    ----------
    a : array_like or Reduction
        Real and square.
    eigenvalues : array_like
        Any selection, to working precision, as from `numpy.linalg.eigvals`.
    threads : int, optional

    Raises
    ------
    numpy.linalg.LinAlgError
        For a value that is no eigenvalue, and for one that is listed more often than independent
        vectors are found, unless the matrix's form shows that there is only one.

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
    problem, back = Iteration(form, threads), inner_q if q is None else None
    vectors = _balanced_vectors(matrix, problem, back, values)
    if vectors is None:
        vectors = _vectors(problem, back, values)
    vectors = vectors if q is None else product(q, vectors, threads)
    _fix_phase(vectors)
    return vectors
