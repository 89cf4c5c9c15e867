"""Solving A X = B, and deciding whether A is singular to working precision after scaling.

Nearly every matrix shows by a cheap bound that it is far from singular as it stands. The others are scaled,
solved again with a step of refinement, and judged by a measure that no scaling of rows or columns changes.
"""

import math
from typing import Any

from numkern._dense import lu
from numkern._dense.probes import fill_with_probes
from numkern._dense.product.matrices import deduct
from numkern._dense.scaling import equilibrate, is_finite, largest, largest_above, row_exponents
from numkern._dense.triangular import forward
from numkern._simd.complexes import magnitude, select, square
from numkern._simd.flow import Variable, backwards, span, while_
from numkern._simd.grids import Grid, entries, strips, vector_of
from numkern._simd.powers import power_of_two, times_power_of_two
from numkern._simd.tiers import redo_unless
from numkern._simd.tracing import any_lane, fma, larger, opaque, smaller, traced

#: With one right-hand side they fill a cache line.
_PROBES = 7
#: A sensitivity that needs no second try.
_GOOD = 2.0**24


def _joined(a: Grid, b: Grid, room: int = 0) -> Grid:
    n, columns = b.shape
    joined = a.new(n, n + columns + room)
    joined[:, :n], joined[:, n : n + columns] = a, b
    return joined


def _inverse_bound(u: Grid, reciprocals: Grid) -> Any:
    """At least the norm of U⁻¹: a back substitution in which nothing cancels."""
    n = u.shape[0]
    sizes, total = u.new(n, real=True), Variable(0.0, u.like.real)
    for i in backwards(n):
        size = Variable(1.0, u.like.real)
        for j in span(i + 1, n):
            size.value = fma(magnitude(u[i, j]), sizes[j], size.value)
        sizes[i] = size.value * magnitude(reciprocals[i])
        total.value = total.value + sizes[i]
    return total.value


def _times_squares(matrix: Grid, x: Grid, limits: Any, unit: bool = False) -> Grid:
    """The product of `x` with the squared entries that lie within ``limits(i)`` in each row i."""
    y = x.new(*x.shape)
    for i in span(x.shape[0]):
        total = Variable(x[i] if unit else 0.0, x.like)
        for j in span(*limits(i)):
            total.value = fma(square(matrix[i, j]), x[j], total.value)
        y[i] = total.value
    return y


def _sensitivity(factors: Grid, inverse: Grid) -> Any:
    """The square of how much the rounding errors of the elimination are amplified.

    They add up as independent errors of the terms of L U do. So this is the spectral radius of
    |A⁻¹|² |L|² |U|², with entrywise squares. Collatz and Wielandt's quotient bounds it from above.
    """
    n = factors.shape[0]
    x, radius = factors.new(n, real=True), Variable(0.0, factors.like.real)
    x[:] = 1.0
    for _ in span(opaque(3)):
        y = _times_squares(factors, x, lambda i: (i, n))
        y = _times_squares(inverse, _times_squares(factors, y, lambda i: (0, i), unit=True), lambda i: (0, n))
        radius.value = 0.0
        for i in span(n):
            radius.value = larger(smaller(y[i] / x[i], math.inf), radius.value)  # NaN counts as infinite
            x[i] = y[i]
    return radius.value


def _solve_scaled(a: Grid, b: Grid, rows: Grid) -> tuple[Grid, Any]:
    """X after one step of refinement, and its `_sensitivity`."""
    n, system = a.shape[0], _joined(a, b)
    exponents = equilibrate(system, rows)
    factors = system.copy()
    pivots = lu.factor(factors, system)
    lu.solve_upper(factors, pivots, x := factors[:, n:])
    deduct(system[:, n:], system[:, :n], x)
    second = _joined(a.identity(n, n), system[:, n:])  # for the inverse, and a correction
    forward(factors[:, :n], second, None)
    lu.solve_upper(factors, pivots, second)
    for i in span(n):
        for entry, step, exponent in strips(x[i], second[i, n:], exponents[n:]):
            entry[()] = times_power_of_two(entry[()] + step[()], exponent[()] - exponents[i])
    return x, select(is_finite(x), _sensitivity(factors, second), math.inf)


def _solve_carefully(a: Grid, b: Grid, x: Grid, verdict: Grid) -> None:
    """Scaling the rows may choose worse pivots, so it is a second try, and the better result stays."""
    rows, best, tries = a.new(a.shape[0], real=True), Variable(math.inf, a.like.real), Variable(0)
    rows[:], x[:] = 0.0, 0.0
    with while_(lambda: (tries.value < 2) & any_lane(best.value > _GOOD)):
        found, sensitivity = _solve_scaled(a, b, rows)
        better = (best.value > _GOOD) & (sensitivity < best.value)
        for old, new in entries(x, found):
            old[()] = select(better, new[()], old[()])
        rows[()], best.value, tries.value = (
            row_exponents(a),
            select(better, sensitivity, best.value),
            tries.value + 1,
        )
    verdict[0] = select(best.value * a.shape[0] < 2.0**102, 1.0, 0.0)


def solve(a: Grid, b: Grid) -> tuple[Grid, Any]:
    """X, and which systems have one."""
    n, columns = b.shape
    factors = _joined(a, b, _PROBES if a.blocked else 0)
    x, probes = factors[:, n : n + columns], factors[:, n + columns :]
    if a.blocked:  # the bound would grow exponentially with the order
        fill_with_probes(probes)
    pivots = lu.factor(factors)
    lu.solve_upper(factors, pivots, factors[:, n:])
    size = largest_above(factors[:, :n])
    if a.blocked:
        sure = size * largest(probes) < 2.0**36
    else:  # the norm of L⁻¹ is at most 2^(n − 1)
        sure = size * _inverse_bound(factors, pivots.reciprocals) < power_of_two(traced(44.0 - n))
    verdict = vector_of(traced(1.0, size.width))
    redo_unless(sure & is_finite(x), _solve_carefully, [a, b], [x, verdict])
    return x, verdict[0] != 0.0
