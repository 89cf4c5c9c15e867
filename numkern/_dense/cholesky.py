"""Cholesky's factorisation A = UᴴU, in the order of operations of `triangular`.

The functions on grids are traced. `factor`, `substitute` and `solve_factored` run them on one float64 matrix:
from Python on threads, and inside kernels on one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.matrices import deduct
from numkern._dense.triangular import backward, forward, of_diagonal, panel_widths, remainder
from numkern._runtime.threads import thread_limit
from numkern._simd.flow import panels, span
from numkern._simd.grids import Grid, strips
from numkern._simd.traceable import traceable
from numkern._simd.tracing import current, select, sqrt
from numkern._simd.views import Matrix, Vector


def factor_upper(u: Grid, floors: Callable[[Any], Any], widths: Sequence[int] | None = None) -> None:
    """Overwrite the upper triangle by its factor. A blocked grid gets rubbish in the lower.

    From the first squared pivot that does not exceed its floor, the diagonal is NaN. `u` may be the first
    rows of a larger matrix.
    """
    widths = panel_widths(u) if widths is None else widths
    if widths:
        for p, q in panels(u.shape[0], widths[0]):
            deduct(u[p:q, p:], u[:p, p:q].H, u[:p, p:])
            factor_upper(u[p:q, p:], lambda i, p=p: floors(p + i), widths[1:])  # type: ignore[misc]
        return
    for i in span(u.shape[0]):
        weights, floor = u[:i, i].conj, floors(i)
        square = remainder(u[i, i], weights, u[:i, i]).real
        pivot = u[i, i] = sqrt(select(square > floor, square, math.nan))
        scale = 1.0 / pivot
        for column in strips(u[:, i + 1 :]):
            column[i] = remainder(column[i], weights, column[:i]) * scale


def solve_with(u: Grid, x: Grid) -> None:
    """Solve UᴴU y = x into `x`."""
    reciprocals = of_diagonal(u, real=True)
    forward(u.H, x, reciprocals)
    backward(u, x, reciprocals)


@traceable
def _trace_factor(u: Any, floors: Any, threads: Any) -> None:
    current().threads = threads
    factor_upper(u.dense(), floors.__getitem__)


@traceable
def _trace_forward(lower: Any, x: Any, threads: Any) -> None:
    current().threads = threads
    forward(lower, x.dense(), of_diagonal(lower))


@traceable
def _trace_solve(u: Any, x: Any, threads: Any) -> None:
    current().threads = threads
    solve_with(u, x.dense())


@kernel
def _factor(u: Matrix, floors: Vector, threads: int) -> int:
    _trace_factor(u, floors, threads)
    done = 0
    while done < len(u) and u[done, done] > 0.0:
        done += 1
    return done


@kernel
def _substitute(lower: Matrix, x: Matrix, threads: int) -> None:
    _trace_forward(lower, x, threads)


@kernel
def _solve_factored(u: Matrix, x: Matrix, threads: int) -> None:
    _trace_solve(u, x, threads)


@jittable()
def factor(u: Any, floors: Any, threads: int | None) -> int:
    """Overwrite the upper triangle of the row-major `u` by its factor, and the lower by rubbish.

    Returns the order, or the first row whose squared pivot does not exceed its entry of `floors`.
    """
    return _factor(u, floors, thread_limit(threads))


@jittable()
def substitute(lower: Any, x: Any, threads: int | None) -> None:
    """Solve ``lower @ y = x`` into the row-major `x`, reading only the lower triangle."""
    _substitute(lower, x, thread_limit(threads))


@jittable()
def solve_factored(u: Any, x: Any, threads: int | None) -> None:
    """Solve UᵀU y = x into the row-major `x`."""
    _solve_factored(u, x, thread_limit(threads))
