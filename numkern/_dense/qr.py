"""A = Q R by reflectors."""

import math
from collections.abc import Sequence
from typing import Any

from numkern._dense.reflectors import BLOCK, by_columns, make_reflector, reflect, reflect_all
from numkern._dense.scaling import column_size, scale, scales_for
from numkern._simd.complexes import conj
from numkern._simd.flow import Variable, panels, span
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import smaller


def _triangulate(a: Grid, taus: Grid, widths: Sequence[int]) -> None:
    if widths:
        for p, q in panels(taus.shape[0], widths[0]):
            _triangulate(a[p:, p:q], taus[p:q], widths[1:])
            reflect_all(a[p:, p:q], taus[p:q], a[p:, q:], adjoint=True)
        return
    panel = by_columns(a) if a.blocked else a
    for j in span(taus.shape[0]):
        tau = taus[j] = make_reflector(panel[j:, j])
        reflect(panel[j:, j], conj(tau), panel[j:, j + 1 :])
    if a.blocked:
        a[()] = panel


def factor_scaled(a: Grid) -> Grid:
    """Overwrite a matrix that `scales_for` has scaled by R and the reflectors, and return their τ."""
    taus = a.new(smaller(*a.shape))
    _triangulate(a, taus, (BLOCK, 8) if a.blocked else ())
    return taus


def factor(a: Grid) -> tuple[Grid, Any]:
    """The same for columns of any sizes. It also says which matrices are finite."""
    undo, finite = a.new(a.shape[1], real=True), Variable(True, a.like.real)
    for column, kept in strips(a, undo):
        size = column_size(column)
        up, kept[()] = scales_for(size)
        scale(column, up)
        finite.value = finite.value & a.holds_throughout(size < math.inf)
    taus = factor_scaled(a)
    for i in span(taus.shape[0]):
        for entry, kept in strips(a[i, i:], undo[i:]):
            entry[()] = entry[()] * kept[()]
    return taus, finite.value


def first_columns(a: Grid, taus: Grid, count: Any) -> Grid:
    """Of Q, for a matrix that has been factored."""
    q = a.identity(a.shape[0], count)
    reflect_all(a, taus, q, from_identity=True)
    return q
