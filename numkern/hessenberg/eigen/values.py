"""`eigenvalues`."""

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.errors import InputError
from numkern._runtime.inputs import Array
from numkern.hessenberg.balancing import balanced
from numkern.hessenberg.matrices import Reduction, given_form, source_of
from numkern.hessenberg.qr.whole import eigenproblems

#: A reduction comes before balancing, so it serves only if the states' exponents differ by at most this.
_WELL_SCALED = 4


def eigenvalues(a: ArrayLike | Reduction, *, threads: int | None = None) -> Array:
    """All eigenvalues of a real square matrix, as complex numbers.

    A conjugate pair is exact and adjacent, with the positive imaginary part first. There is no other order.

    Parameters
    ----------
    a : array_like or Reduction
    threads : int, optional

    Examples
    --------
    >>> eigenvalues([[1, -2, 0], [2, 1, 0], [0, 0, 3]])
    array([1.+2.j, 1.-2.j, 3.+0.j])
    """
    matrix, source = given_form(a)[0], source_of(a)
    if source is not None and np.ptp(balanced(source)[1]) > _WELL_SCALED:
        matrix, source = source, None
    if len(matrix) != matrix.shape[1]:
        raise InputError("a must be square, got shape {}", matrix.shape)
    return eigenproblems(matrix, False, True, threads, balancing=source is None)[0]
