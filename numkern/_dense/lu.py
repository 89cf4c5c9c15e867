"""Gaussian elimination with row exchanges: P A = L U."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numkern._dense.ordering import promote
from numkern._dense.product.matrices import deduct
from numkern._dense.triangular import backward, forward, panel_widths, reciprocal
from numkern._simd.complexes import fma, fused_product, magnitude, select
from numkern._simd.flow import Variable, panels, span
from numkern._simd.grids import Grid, strips


class Pivots(NamedTuple):
    #: Of U's diagonal.
    reciprocals: Grid
    #: The determinant of P.
    sign: Variable


def _eliminate(a: Grid, pivots: Pivots, passengers: Sequence[Grid]) -> None:
    """A column at a time. Without passengers, L is of no later use and is left out of the exchanges."""
    for j in span(pivots.reciprocals.shape[0]):
        moved = [a, *passengers] if passengers else [a[:, j:]]
        promote(j, lambda i, j=j: magnitude(a[i, j]), moved, pivots.sign)  # type: ignore[misc]
        scale = pivots.reciprocals[j] = reciprocal(a[j, j])
        scale = select(magnitude(scale) < math.inf, scale, 0.0)  # a column of zeros needs no step
        for row in strips(a[j + 1 :].T):
            weight = row[j] = fused_product(row[j], scale)
            for column in span(j + 1, a.shape[1]):
                row[column] = fma(-weight, a[j, column], row[column])


def _in_panels(a: Grid, pivots: Pivots, passengers: Sequence[Grid], widths: Sequence[int]) -> None:
    """Crout's order: a panel of columns takes all its updates at once, and then its rows do."""
    if not widths:
        strip = a.T.copy().T  # so that lanes run down its columns
        _eliminate(strip, pivots, passengers)
        a[()] = strip
        return
    for p, q in panels(pivots.reciprocals.shape[0], widths[0]):
        deduct(a[p:, p:q], a[p:, :p], a[:p, p:q])
        below = [rows[p:] for rows in passengers]
        _in_panels(a[p:, p:q], Pivots(pivots.reciprocals[p:q], pivots.sign), below, widths[1:])
        deduct(a[p:q, q:], a[p:q, :p], a[:p, q:])
        forward(a[p:q, p:q], a[p:q, q:], None, widths[1:])


def factor(a: Grid, *passengers: Grid) -> Pivots:
    """Overwrite the leading square by L and U, and further columns B by L⁻¹ P B.

    The rows of any `passengers` are exchanged too.
    """
    pivots = Pivots(a.new(a.shape[0]), Variable(1.0, a.like.real))
    if a.blocked:
        _in_panels(a, pivots, [a, *passengers], panel_widths(a))
    else:
        _eliminate(a, pivots, passengers)
    return pivots


def solve_upper(factors: Grid, pivots: Pivots, x: Any) -> None:
    backward(factors[:, : factors.shape[0]], x, pivots.reciprocals.__getitem__)
