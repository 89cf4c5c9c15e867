"""Jacobi's rotations, for the eigenvalues and singular values of small matrices that `scales_for` has scaled.

Sweeps go on while any lane is unfinished. A finished lane is turned by the identity, which can change only
the signs of its zeros, and those are made positive at the end.
"""

from collections.abc import Callable, Iterator
from typing import Any

from numkern._simd.complexes import Number, add_square, conj, each_part, fma, select, square
from numkern._simd.flow import Variable, span, when, while_
from numkern._simd.grids import Grid, entries, strips
from numkern._simd.tracing import any_lane, copysign, from_bits, larger, sqrt, to_bits

#: Convergence is quadratic, and takes fewer than ten.
_MOST_SWEEPS = 60

#: For p < q: the entries (p, p), (q, q) and (q, p) of the matrix that is to become diagonal.
Corner = tuple[Any, Any, Number]


def _pairs(n: Any) -> Iterator[tuple[Any, Any]]:
    """Every pair, by the sum of its indices modulo n. Those of one sum are independent."""
    for step in span(1, n + 1):
        for total in span(step, 2 * n, n):
            for p in span(larger(total - n + 1, 0), (total + 1) >> 1):
                yield p, total - p


def _inverse_root(x: Any) -> Any:
    """Two fourth-order steps from a guess within 4%. The divider, which is the bottleneck, stays free."""
    root = from_bits(0x5FE6EB50C7B537A9 - (to_bits(x) >> 1))
    for _ in range(2):
        miss = fma(-x * root, root, 1.0)
        root = fma(root * miss, fma(fma(miss, 5 / 16, 3 / 8), miss, 0.5), root)
    return root


def _turn(x: Grid, y: Grid, c: Any, s: Number) -> None:
    for first, second in strips(x, y):
        a, b = first[()], second[()]
        first[()], second[()] = fma(-s, b, a * c), fma(conj(s), a, b * c)


def _sweep(rows: Grid, corner: Callable[[Any, Any], Corner], limits: Any, turn: Callable[..., None]) -> None:
    """Call ``turn(p, q, c, s, shift, acts)`` until the couplings' squares are within the two limits."""
    n, (relative, absolute), sweeps = rows.shape[0], limits, Variable(0)

    def is_coupled(first: Any, second: Any, coupling: Number) -> Any:
        return square(coupling) > fma(abs(first * second), relative, absolute)

    def is_unfinished() -> Any:
        found = Variable(False, rows.like.real)
        for p, q in _pairs(n):
            with when(rows.unrolled or ~any_lane(found.value)):
                found.value = found.value | is_coupled(*corner(p, q))
        return any_lane(found.value) & (sweeps.value < _MOST_SWEEPS)

    with while_(is_unfinished):
        for p, q in _pairs(n):
            first, second, coupling = corner(p, q)
            acts, gap, twice = is_coupled(first, second, coupling), second - first, coupling + coupling
            spread = sqrt(fma(gap, gap, square(twice)))
            side = abs(gap) + spread
            scale = _inverse_root(fma(side, side, square(twice)))
            c, s = select(acts, side * scale, 1.0), select(acts, twice * copysign(scale, gap), 0.0)
            turn(p, q, c, s, copysign(square(s) * spread, gap), acts)
        sweeps.value = sweeps.value + 1


def _settle_zeros(*grids: Grid) -> None:
    for grid in grids:
        for entry in entries(grid):
            entry[()] = each_part(lambda part: part + 0.0, entry[()])


def diagonalise(a: Grid, values: Grid, *vectors: Grid) -> None:
    """For the Hermitian matrix in a lower triangle. `vectors` start as the identity, and end as rows."""
    for i in span(a.shape[0]):
        values[i] = a[i, i].real

    def turn(p: Any, q: Any, c: Any, s: Number, shift: Any, acts: Any) -> None:
        values[p], values[q], a[q, p] = values[p] - shift, values[q] + shift, select(acts, 0.0, a[q, p])
        _turn(a[p, :p].conj, a[q, :p].conj, c, s)
        _turn(a[p + 1 : q, p], a[q, p + 1 : q].conj, c, s)
        _turn(a[q + 1 :, p], a[q + 1 :, q], c, s)
        for rows in vectors:
            _turn(rows[p], rows[q], c, s)

    _sweep(a, lambda p, q: (values[p], values[q], a[q, p]), (2.0**-106, 2.0**-900), turn)
    _settle_zeros(values, *vectors)


def squared_length(x: Grid) -> Any:
    total = Variable(0.0, x.like.real)
    for i in span(x.shape[0]):
        total.value = add_square(x[i], total.value)
    return total.value


def orthogonalise(rows: Grid, *vectors: Grid) -> None:
    """Turn the rows of a square matrix until they are orthogonal, and `vectors` with them (Hestenes)."""
    n, energy = rows.shape[0], Variable(0.0, rows.like.real)
    for i in span(n):
        energy.value = energy.value + squared_length(rows[i])

    def corner(p: Any, q: Any) -> Corner:
        first, second, coupling = (
            Variable(0.0, energy.value),
            Variable(0.0, energy.value),
            Variable(0.0, rows.like),
        )
        for x, y in strips(rows[p], rows[q]):
            first.value, second.value = add_square(x[()], first.value), add_square(y[()], second.value)
            coupling.value = fma(conj(y[()]), x[()], coupling.value)
        return first.value, second.value, coupling.value

    def turn(p: Any, q: Any, c: Any, s: Number, *_: Any) -> None:
        for grid in rows, *vectors:
            _turn(grid[p], grid[q], c, s)

    # A row that should vanish shrinks by a rounding error in each sweep, and is let go after four.
    noise, negligible = larger(n, 4) * 2.0**-53, energy.value * 2.0**-212
    _sweep(rows, corner, (noise * noise, negligible * negligible), turn)
    _settle_zeros(rows, *vectors)
