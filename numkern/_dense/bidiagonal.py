"""The singular values of a square matrix, by the method of Golub, Kahan and Reinsch."""

from typing import Any

from numkern._dense.product.matrices import deduct, multiply
from numkern._dense.reflectors import explicit, make_reflector, reflect
from numkern._dense.rotations import Progress, Rotations, givens, nearer_value, picked, put, stretch
from numkern._simd.bridge import heed_interrupts
from numkern._simd.complexes import conj, fused_product
from numkern._simd.flow import Variable, first_of, span, when, while_
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import any_lane, fma, larger, largest_lane, select


def _clear_first_column(block: Grid, vectors: Grid) -> Any:
    """Reflect the whole block, by products that suit either layout. Returns τ."""
    tau, rest = make_reflector(block[:, 0]), block[:, 1:]
    if not block.blocked:
        reflect(block[:, 0], conj(tau), rest)
        return tau
    v, w = vectors[0, : block.shape[0]], vectors[1, : rest.shape[1]]
    explicit(block[:, 0], v)
    multiply(w.row, v.row.conj, rest)
    for entry in strips(w):
        entry[()] = fused_product(entry[()], conj(tau))
    deduct(rest, v.column, w.row)
    return tau


def reduce(a: Grid, diagonal: Grid, beside: Grid) -> tuple[Grid, Grid]:
    """A = Q B Pᵀ. The reflectors of Q go into `a`, and those of P into ``a.T[1:]``. Returns the τ of each."""
    n = a.shape[0]
    left, right, vectors = a.new(n), a.new(larger(n - 1, 0)), a.new(2, n)
    for j in span(n):
        heed_interrupts((n - j) * (n - j))
        left[j] = _clear_first_column(a[j:, j:], vectors)
        diagonal[j], beside[j] = a[j, j].real, 0.0

        def clear_row(j: Any = j) -> None:
            right[j] = _clear_first_column(a[j:, j + 1 :].T, vectors)
            beside[j] = a[j, j + 1].real

        first_of((j < n - 1, clear_row))
    return left, right


def _clear_rows(d: Grid, e: Grid, rows: Any, last: Any, chosen: Any, left: Rotations) -> None:
    """Chase away the entry beside a negligible diagonal one, so that the matrix splits there."""
    for row, own in stretch(d, select(chosen, rows, d.shape[0]), select(chosen, rows + 1, 0)):
        stray = Variable(e[row])
        put(e, row, own, 0.0)
        for i in span(row + 1, d.shape[0] if d.unrolled else largest_lane(last) + 1):
            inside, (c, s, length) = (i <= last) & own, givens(d[i], stray.value)
            stray.value = -s * e[i]
            put(d, i, inside, length)
            put(d, row, inside, c * d[row])
            put(e, i, inside, c * e[i])
            left.add(i, row, c, s, inside)


def _start(d: Grid, e: Grid, first: Any, last: Any) -> tuple[Any, Any]:
    """The first column of BᵀB less Wilkinson's shift."""
    above = select(last - 1 > first, picked(e, larger(last - 2, 0)), 0.0)
    upper, beside, lower, top = picked(d, last - 1), picked(e, last - 1), picked(d, last), picked(d, first)
    shift = nearer_value(fma(lower, lower, beside * beside), fma(upper, upper, above * above), upper * beside)
    return fma(top, top, -shift), top * picked(e, first)


def _step(d: Grid, e: Grid, first: Any, last: Any, left: Rotations, right: Rotations) -> None:
    """One implicit QR step on BᵀB."""
    lead, bulge = map(Variable, _start(d, e, first, last))
    for i, inside in stretch(d, first, last):
        c, s, length = givens(lead.value, bulge.value)
        put(e, larger(i - 1, 0), (i > first) & inside, length)
        right.add(i, i + 1, c, s, inside)
        beside, below = fma(c, e[i], -s * d[i]), c * d[i + 1]
        c, s, length = givens(fma(c, d[i], s * e[i]), s * d[i + 1])
        left.add(i, i + 1, c, s, inside)
        lead.value = select(inside, fma(c, beside, s * below), lead.value)
        bulge.value = select(inside, s * e[i + 1], bulge.value)
        put(d, i, inside, length)
        put(d, i + 1, inside, fma(c, below, -s * beside))
        put(e, i, inside, lead.value)
        put(e, i + 1, inside, c * e[i + 1])


def diagonalise(d: Grid, e: Grid, left: Rotations, right: Rotations) -> Any:
    """Leaves values of either sign in `d`, and says which matrices converged."""
    n, progress = d.shape[0], Progress(d, e)
    first, last, stuck = Variable(0, d.like), Variable(0, d.like), Variable(False, d.like)

    def is_unfinished() -> Any:
        """Finds the last stretch that is joined throughout, or its part below a negligible diagonal entry."""
        first.value, last.value, stuck.value = n, 0, False
        start, at_zero = Variable(0, d.like), Variable(False, d.like)
        for i in span(n - 1):
            joined = progress.matters(e[i], d[i], d[i + 1])
            put(e, i, ~joined, 0.0)
            goes_on = joined & progress.matters(d[i], e[i], 0.0)
            start.value, at_zero.value = (
                select(goes_on, start.value, i + 1),
                select(goes_on, at_zero.value, joined),
            )
            for kept, new in (first, start.value), (last, i + 1), (stuck, at_zero.value):
                kept.value = select(joined, new, kept.value)
        return progress.goes_on(last.value > 0)

    with while_(is_unfinished):
        left.make_room()
        right.make_room()
        with when(any_lane(stuck.value), likely=False):
            _clear_rows(d, e, first.value - 1, last.value, stuck.value, left)
        with when(any_lane(~stuck.value)):
            _step(d, e, select(stuck.value, n, first.value), select(stuck.value, 0, last.value), left, right)
    return last.value == 0
