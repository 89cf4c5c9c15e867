"""`det` and `slogdet`."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from numkern._dense.determinant import determinant
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to
from numkern._runtime.stacks.from_python import run_many, run_one
from numkern._runtime.stacks.operation import DTypes, Operation, real_dtype, result_dtype
from numkern._simd.complexes import each_part, magnitude, select
from numkern._simd.elementary import log, modulus
from numkern._simd.elementary.series import LN2
from numkern._simd.grids import Grid
from numkern._simd.powers import times_power_of_two
from numkern._simd.tracing import fma


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@dataclass(frozen=True, eq=False)
class _Determinant(Operation):
    signature = "a(n,n) -> ()"

    def compute(self, a: Grid) -> tuple[list[Any], Any]:
        number, exponent = determinant(a)
        value = each_part(lambda part: part + 0.0, times_power_of_two(number, exponent))
        return [value], magnitude(number) < math.inf


@dataclass(frozen=True, eq=False)
class _LogDeterminant(Operation):
    signature = "a(n,n) -> (), ()"

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        return result_dtype(dtypes), real_dtype(result_dtype(dtypes))

    def compute(self, a: Grid) -> tuple[list[Any], Any]:
        number, exponent = determinant(a)
        size = modulus(number)
        return [
            select(size == 0.0, 0.0, number / size),
            fma(exponent, float(LN2), log(size)),
        ], size < math.inf


_DETERMINANT, _LOG_DETERMINANT = _Determinant(), _LogDeterminant()


@compiles_to(lambda: Form(_DETERMINANT))
def det(
    a: ArrayLike, *, out: Array | None = None, errors: Errors = "raise", threads: int | None = None
) -> Any:
    """The determinant of each matrix. It overflows or underflows only if its value does.

    Examples
    --------
    >>> det([[[1, 2], [2, 1]], [[1e300, 0], [0, 2e-300]]]).round(12)
    array([-3.,  2.])
    """
    return run_one(_DETERMINANT, (a,), out, errors, threads)


@compiles_to(lambda: Form(_LOG_DETERMINANT, SlogdetResult))
def slogdet(a: ArrayLike, *, errors: Errors = "raise", threads: int | None = None) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size. For zero they are 0 and −∞.

    Examples
    --------
    >>> sign, logarithm = slogdet(-1e300 * np.eye(3))
    >>> print(sign, logarithm.round(6))
    -1.0 2072.326584
    """
    return SlogdetResult(*run_many(_LOG_DETERMINANT, (a,), errors, threads))
