"""The singular values of a large square matrix, by the method of Golub, Kahan and Reinsch."""

from typing import Any

from numkern._dense.product.matrices import deduct, multiply
from numkern._dense.reflectors import explicit, make_reflector
from numkern._dense.rotations import MOST_SWEEPS, Rotations, givens, negligible_in
from numkern._simd.bridge import heed_interrupts
from numkern._simd.complexes import conj, fused_product
from numkern._simd.flow import Variable, first_of, span, when, while_
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import copysign, fma, larger, select, sqrt


def _clear_first_column(block: Grid, vectors: Grid) -> Any:
    """Reflect the whole block, by products that suit either layout. Returns τ."""
    tau, rest = make_reflector(block[:, 0]), block[:, 1:]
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
        with when(j < n - 1):
            right[j] = _clear_first_column(a[j:, j + 1 :].T, vectors)
            beside[j] = a[j, j + 1].real
    return left, right


def _clear_row(d: Grid, e: Grid, row: Any, last: Any, left: Rotations) -> None:
    """Chase away the entry beside a negligible diagonal one, so that the matrix splits there."""
    stray = Variable(e[row])
    d[row] = e[row] = 0.0
    for i in span(row + 1, last + 1):
        c, s, d[i] = givens(d[i], stray.value)
        stray.value, e[i] = -s * e[i], c * e[i]
        left.add(i, row, c, s)


def _step(d: Grid, e: Grid, first: Any, last: Any, left: Rotations, right: Rotations) -> None:
    """One implicit QR step on BᵀB with Wilkinson's shift."""
    above = select(last - 1 > first, e[larger(last - 2, 0)], 0.0)
    upper, lower = (
        fma(d[last - 1], d[last - 1], above * above),
        fma(d[last], d[last], e[last - 1] * e[last - 1]),
    )
    coupling = d[last - 1] * e[last - 1]
    half_gap = (upper - lower) / (2.0 * coupling)
    shift = lower - coupling / (half_gap + copysign(sqrt(fma(half_gap, half_gap, 1.0)), half_gap))
    lead, bulge = Variable(fma(d[first], d[first], -shift)), Variable(d[first] * e[first])
    for i in span(first, last):
        c, s, length = givens(lead.value, bulge.value)
        with when(i > first):
            e[i - 1] = length
        right.add(i, i + 1, c, s)
        beside, below = fma(c, e[i], -s * d[i]), c * d[i + 1]
        c, s, d[i] = givens(fma(c, d[i], s * e[i]), s * d[i + 1])
        left.add(i, i + 1, c, s)
        lead.value, d[i + 1] = fma(c, beside, s * below), fma(c, below, -s * beside)
        bulge.value, e[i + 1] = s * e[i + 1], c * e[i + 1]
    e[last - 1] = lead.value


def diagonalise(d: Grid, e: Grid, left: Rotations, right: Rotations) -> Any:
    """Leaves values of either sign in `d`, and says whether it converged."""
    negligible, last, sweeps = negligible_in(d, e), Variable(d.shape[0] - 1), Variable(0)
    most = MOST_SWEEPS * d.shape[0]
    with while_(lambda: (last.value > 0) & (sweeps.value <= most)):
        first = Variable(last.value)

        def is_joined() -> Any:
            return (first.value > 0) & (abs(e[larger(first.value - 1, 0)]) > negligible)

        with while_(lambda: is_joined() & (abs(d[larger(first.value - 1, 0)]) > negligible)):
            first.value = first.value - 1

        def deflate() -> None:
            e[last.value - 1], last.value = 0.0, last.value - 1

        left.make_room()
        right.make_room()
        first_of(
            (is_joined(), lambda: _clear_row(d, e, first.value - 1, last.value, left)),
            (first.value == last.value, deflate),
            (True, lambda: _step(d, e, first.value, last.value, left, right)),
        )
        sweeps.value = sweeps.value + 1
    return last.value <= 0
