"""Householder's reflectors H = I − τ v vᴴ on grids, in LAPACK's form and with its signs.

The first entry of v is one, and the rest is stored in the column that it clears.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from numkern._dense.product.matrices import deduct, product
from numkern._dense.scaling import squared_length
from numkern._dense.triangular import backward, forward
from numkern._simd.complexes import (
    Number,
    add_square,
    conj,
    each_part,
    fma,
    fused_product,
    is_complex,
    select,
)
from numkern._simd.flow import Variable, backwards, first_of, span
from numkern._simd.grids import Grid, strips
from numkern._simd.traceable import separately
from numkern._simd.tracing import copysign, lane_total, smaller, sqrt, traced

#: The reflectors that are applied to a blocked grid at once.
BLOCK = 32
#: Up to this many pairs of a reflector and a column, tiles would be nearly empty.
_FEW_PAIRS = 64
_PARTIAL_SUMS = 16


def _overlap(x: Grid, y: Grid) -> Number:
    """xᴴy of blocked vectors that are known to be dense."""
    sums = Variable(0.0, x.like + traced(0.0, _PARTIAL_SUMS))
    for left, right in strips(x, y, width=_PARTIAL_SUMS):
        sums.value = fma(conj(left[()]), right[()], sums.value)
    return each_part(lane_total, sums.value)


def by_columns(a: Grid) -> Grid:
    """A copy of a narrow blocked grid, in which lanes run down the columns."""
    return a.T.copy().T


def make_reflector(x: Grid) -> Number:
    """Turn `x`, which `scales_for` has scaled, into a real multiple of its first axis by Hᴴ. Returns τ."""
    first = x[0]
    rest = _overlap(x[1:], x[1:]).real if x.blocked and x.is_known_dense else squared_length(x[1:])
    others = add_square(first.imag, rest) if is_complex(first) else rest
    acts = others > 2.0**-1000
    length = -copysign(sqrt(add_square(first.real, others)), first.real)
    scale = select(acts, 1.0 / (first - length), 0.0)
    for entry in strips(x[1:]):
        entry[()] = fused_product(entry[()], scale)
    x[0] = select(acts, length, first.real)
    return select(acts, (length - first) / length, 0.0)


def _bundles(c: Grid) -> Iterator[list[Grid]]:
    """A few columns at a time, since a loop over one would wait for its own sum."""
    if c.unrolled:
        yield from ([column] for column in strips(c))
        return
    done = 0
    for size in 3, 2, 1:
        stop = done + (c.shape[1] - done) // size * size
        for j in span(done, stop, size):
            yield [c[:, j + i] for i in range(size)]
        done = stop


def _reflect_long(v: Grid, tau: Number, column: Grid) -> None:
    weight = fused_product(column[0] + _overlap(v[1:], column[1:]), -tau)
    column[0] = column[0] + weight
    for entry, target in strips(v[1:], column[1:]):
        target[()] = fma(entry[()], weight, target[()])


def reflect(v: Grid, tau: Number, c: Grid) -> None:
    """c = H c. Blocked grids must be `by_columns`."""
    if c.blocked:
        for j in span(c.shape[1]):
            _reflect_long(v, tau, c[:, j])
        return
    for columns in _bundles(c):
        overlaps = [Variable(column[0]) for column in columns]
        for i in span(1, v.shape[0]):
            for column, overlap in zip(columns, overlaps):
                overlap.value = fma(conj(v[i]), column[i], overlap.value)
        weights = [fused_product(overlap.value, -tau) for overlap in overlaps]
        for column, weight in zip(columns, weights):
            column[0] = column[0] + weight
        for i in span(1, v.shape[0]):
            entry = v[i]
            for column, weight in zip(columns, weights):
                column[i] = fma(entry, weight, column[i])


def _reflect_block(stored: Grid, taus: Grid, c: Grid, adjoint: bool) -> None:
    """The inverse of the triangular factor of the compact form is VᴴV with 1/τ on its diagonal (Puglisi)."""
    v = stored.copy()
    v[: taus.shape[0]].T.clear_below_diagonal()
    v.diagonal()[:] = 1.0
    overlaps, weights = product(v.H, v), product(v.H, c)
    if adjoint:
        forward(overlaps, weights, taus.conj.__getitem__, (8,))
    else:
        backward(overlaps, weights, taus.__getitem__, (8,))
    deduct(c, v, weights)


def _reflect_few(stored: Grid, taus: Grid, c: Grid, adjoint: bool) -> None:
    vectors, columns = by_columns(stored), by_columns(c)
    for j in (span if adjoint else backwards)(taus.shape[0]):
        reflect(vectors[j:, j], conj(taus[j]) if adjoint else taus[j], columns[j:])
    c[()] = columns


def reflect_all(
    stored: Grid, taus: Grid, c: Grid, adjoint: bool = False, from_identity: bool = False
) -> None:
    """c = Q c or Qᴴ c, for Q = H₁ H₂ ⋯. If c starts as the identity, its zeros are skipped."""
    count, width = taus.shape[0], BLOCK if c.blocked else 1
    for number in (span if adjoint else backwards)((count + (width - 1)) // width):
        j: Any = number * width
        target = c[j:, j if from_identity else 0 :]
        if not c.blocked:
            reflect(stored[j:, j], conj(taus[j]) if adjoint else taus[j], target)
            continue
        stop = smaller(j + width, count)
        pairs, block = (stop - j) * target.shape[1], (stored[j:, j:stop], taus[j:stop], target, adjoint)
        first_of(
            (pairs > _FEW_PAIRS, partial(separately, _reflect_block, *block)),
            (pairs > 0, partial(separately, _reflect_few, *block)),
        )


def explicit(stored: Grid, v: Grid) -> None:
    """Write out a stored reflector's v."""
    v[()] = stored
    v[0] = 1.0
