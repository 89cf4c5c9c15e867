"""Triangular solves, on grids of any kind.

Every entry starts from its right-hand side, loses fused products in the order of elimination, and is
multiplied by the reciprocal of its pivot. So for real numbers, blocking changes no bit.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numkern._dense.product.matrices import deduct
from numkern._simd.complexes import Number, each_part, fma, fused_product, is_complex, magnitude, square
from numkern._simd.flow import Variable, panels, span
from numkern._simd.grids import Grid, strips

#: Gives the reciprocal of the pivot of each row. None stands for pivots of one.
Reciprocals: TypeAlias = Callable[[Any], Number] | None

#: The panels of a blocked factorisation, and the strips of a panel.
_WIDTHS = 96, 8


def panel_widths(grid: Grid) -> Sequence[int]:
    return _WIDTHS if grid.blocked else ()


def reciprocal(x: Number) -> Number:
    """A complex one forms no square that could overflow."""
    if not is_complex(x):
        return 1.0 / x
    scale = 1.0 / magnitude(x)
    unit = x * scale
    return unit.conjugate() * (scale / square(unit))


def remainder(start: Number, x: Grid, y: Grid) -> Number:
    """``start - x @ y`` as one fused chain. A zero comes out positive."""
    rest = Variable(start)
    for k in span(x.shape[0]):
        rest.value = fma(-x[k], y[k], rest.value)
    return each_part(lambda part: part + 0.0, rest.value)


def forward(lower: Grid, x: Grid, reciprocals: Reciprocals, widths: Sequence[int] | None = None) -> None:
    """Solve ``lower @ y = x`` into `x`, reading only what is below the diagonal."""
    widths = panel_widths(x) if widths is None else widths
    if widths:
        for p, q in panels(x.shape[0], widths[0]):
            deduct(x[p:q], lower[p:q, :p], x[:p])
            forward(lower[p:q, p:q], x[p:q], reciprocals and (lambda i, p=p: reciprocals(p + i)), widths[1:])  # type: ignore[misc]
        return
    for i in span(x.shape[0]):
        scale = reciprocals and reciprocals(i)
        for column in strips(x):
            rest = remainder(column[i], lower[i, :i], column[:i])
            column[i] = rest if scale is None else fused_product(rest, scale)


def backward(upper: Grid, x: Grid, reciprocals: Reciprocals, widths: Sequence[int] | None = None) -> None:
    """Solve ``upper @ y = x`` into `x`, reading only what is above the diagonal."""
    last = x.shape[0] - 1
    forward(upper.flipped(0, 1), x.flipped(0), reciprocals and (lambda i: reciprocals(last - i)), widths)


def of_diagonal(matrix: Grid, real: bool = False) -> Callable[[Any], Number]:
    """The reciprocals of a diagonal. They are kept, unless that would take memory for a blocked matrix."""

    def at(i: Any) -> Number:
        return reciprocal(matrix[i, i].real if real else matrix[i, i])

    if matrix.blocked:
        return at
    kept = matrix.new(matrix.shape[0], real=real)
    for i in span(matrix.shape[0]):
        kept[i] = at(i)
    return kept.__getitem__
