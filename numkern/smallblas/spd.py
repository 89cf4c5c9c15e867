"""`cholesky` and `solve_spd`: symmetric positive definite matrices, singly or in stacks."""

from numpy.typing import ArrayLike

from numkern._dense.definite import cholesky_of, solve_definite_of
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, rank
from numkern._runtime.stacks.from_python import is_vector, run_one

_CHOLESKY = cholesky_of(widens=True, checks_symmetry=True)


@compiles_to(lambda: Form(_CHOLESKY))
def cholesky(
    a: ArrayLike, out: Array | None = None, *, errors: Errors = "raise", threads: int | None = None
) -> Array:
    """The lower triangular L with ``L @ L.T = a``, for `a` of shape (..., n, n).

    The values come from the lower triangle. The upper may differ from it by 1%, or be all zeros.

    Parameters
    ----------
    out : ndarray of float64, optional
    errors : {"raise", "nan"}
        Whether a matrix that fails raises, or gets a result of NaN.
    threads : int, optional

    Raises
    ------
    ValueError
        If `a` is not finite, or not symmetric.
    numpy.linalg.LinAlgError
        If a matrix is not positive definite to working precision. The first one is in `.index`.

    Examples
    --------
    >>> cholesky([[4, 2], [2, 5]])
    array([[2., 0.],
           [1., 2.]])
    """
    return run_one(_CHOLESKY, (a,), out, errors, threads)


@compiles_to(lambda b: Form(solve_definite_of(rank(b) == 1, True)))
def solve_spd(
    a: ArrayLike,
    b: ArrayLike,
    out: Array | None = None,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """Solve ``a @ x = b`` by `cholesky`, with its arguments and refusals. A singular matrix fails too.

    `b` is one vector only when it is 1-D. Otherwise it has shape (..., n, columns), and its stack
    broadcasts with that of `a`.

    Examples
    --------
    >>> solve_spd([[4, 2], [2, 5]], [8, 12])
    array([1., 2.])
    """
    return run_one(solve_definite_of(is_vector(b), True), (a, b), out, errors, threads)
