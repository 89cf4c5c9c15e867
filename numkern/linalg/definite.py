"""`cholesky` and `solve_spd`, for real and complex matrices."""

from numpy.typing import ArrayLike

from numkern._dense.definite import cholesky_of, solve_definite_of
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, constant, rank
from numkern._runtime.stacks.from_python import is_vector, run_one


@compiles_to(lambda upper: Form(cholesky_of(False, bool(constant(upper, "upper")))))
def cholesky(
    a: ArrayLike,
    *,
    upper: bool = False,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """The lower triangular L with L Lᴴ = A, from the lower triangle of `a`. With `upper`, Lᴴ from the upper.

    A matrix fails if it is not positive definite to working precision.

    Examples
    --------
    >>> cholesky([[4, 2], [2, 5]])
    array([[2., 0.],
           [1., 2.]])
    """
    return run_one(cholesky_of(False, bool(upper)), (a,), out, errors, threads)


@compiles_to(lambda b: Form(solve_definite_of(rank(b) == 1)))
def solve_spd(
    a: ArrayLike,
    b: ArrayLike,
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Array:
    """`solve` for a symmetric or Hermitian positive definite `a`, by Cholesky's method.

    The values come from the lower triangle. The upper may differ from it by 1%, or be all zeros.

    Examples
    --------
    >>> solve_spd([[4, 2], [2, 5]], [8, 12])
    array([1., 2.])
    """
    return run_one(solve_definite_of(is_vector(b)), (a, b), out, errors, threads)
