"""The eigenvalues of a Hermitian matrix: reflectors make it tridiagonal, and QR steps diagonal."""

from typing import Any

from numkern._dense.product.matrices import deduct, multiply
from numkern._dense.reflectors import explicit, make_reflector
from numkern._dense.rotations import Progress, Rotations, givens, nearer_value, picked, put, stretch
from numkern._simd.bridge import heed_interrupts
from numkern._simd.complexes import conj, fma, fused_product
from numkern._simd.flow import Variable, span, when, while_
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import larger, select


def _times(a: Grid, v: Grid, w: Grid) -> None:
    """w = a v. Of a small matrix only the lower triangle is kept up."""
    if a.blocked:
        return multiply(w.row, v.row, a.conj)
    for i in span(a.shape[0]):
        weight = v[i]
        total = Variable(weight * a[i, i].real)
        for k in span(i):
            total.value, w[k] = fma(a[i, k], v[k], total.value), fma(conj(a[i, k]), weight, w[k])
        w[i] = total.value


def _deduct_pair(a: Grid, room: Grid) -> None:
    """a −= v wᴴ + w vᴴ, for the rows v, w and v again of `room`."""
    if a.blocked:
        return deduct(a, room[:2].T, room[1:].conj)
    for i in span(a.shape[0]):
        v, w = -room[0, i], -room[1, i]
        for k in span(i + 1):
            a[i, k] = fma(w, conj(room[0, k]), fma(v, conj(room[1, k]), a[i, k]))


def reduce(a: Grid, diagonal: Grid, beside: Grid) -> Grid:
    """Both triangles must be filled. The reflectors go into ``a[1:]``, and their τ are returned."""
    n = a.shape[0]
    taus, vectors = a.new(larger(n - 1, 0)), a.new(3, n)
    for j in span(n - 1):
        heed_interrupts((n - j) * (n - j))
        rest, room = a[j + 1 :, j + 1 :], vectors[:, j + 1 :]
        tau = taus[j] = make_reflector(a[j + 1 :, j])
        diagonal[j], beside[j] = a[j, j].real, a[j + 1, j].real
        v, w = room[0], room[1]
        explicit(a[j + 1 :, j], v)
        _times(rest, v, w)
        energy = Variable(0.0, a.like)
        for i in span(v.shape[0]):
            energy.value = fma(conj(v[i]), w[i], energy.value)
        back = -0.5 * energy.value.real * (tau * conj(tau)).real
        for given, found, copy in strips(v, w, room[2]):
            found[()], copy[()] = fma(given[()], back, fused_product(found[()], tau)), given[()]
        _deduct_pair(rest, room)
    with when(n > 0):
        diagonal[n - 1], beside[n - 1] = a[n - 1, n - 1].real, 0.0
    return taus


def _step(d: Grid, e: Grid, first: Any, last: Any, rotations: Rotations) -> None:
    """One implicit QR step with Wilkinson's shift, after Bowdler, Martin, Reinsch and Wilkinson."""
    shift = nearer_value(picked(d, last), picked(d, last - 1), picked(e, last - 1))
    lead, cosine, sine, moved = (Variable(x, d.like) for x in (picked(d, first) - shift, 1.0, 1.0, 0.0))
    for i, inside in stretch(d, first, last):
        coupling = cosine.value * e[i]
        c, s, length = givens(lead.value, sine.value * e[i])
        above = d[i] - moved.value
        change = fma(d[i + 1] - above, s, c * (2.0 * coupling))
        for kept, new in (cosine, c), (sine, s), (moved, s * change), (lead, fma(c, change, -coupling)):
            kept.value = select(inside, new, kept.value)
        put(d, i, inside, above + moved.value)
        put(e, larger(i - 1, 0), (i > first) & inside, length)
        put(d, i + 1, i + 1 == last, d[i + 1] - moved.value)
        put(e, i, i + 1 == last, lead.value)
        rotations.add(i, i + 1, c, s, inside)


def diagonalise(d: Grid, e: Grid, rotations: Rotations) -> Any:
    """Leaves the values in `d`, and says which matrices converged."""
    n, progress, first, last = d.shape[0], Progress(d, e), Variable(0, d.like), Variable(0, d.like)

    def is_unfinished() -> Any:
        """Finds the last stretch that is joined throughout. Without one it ends before it starts."""
        first.value, last.value, start = n, 0, Variable(0, d.like)
        for i in span(n - 1):
            joined = progress.matters(e[i], d[i], d[i + 1])
            put(e, i, ~joined, 0.0)
            start.value = select(joined, start.value, i + 1)
            first.value, last.value = (
                select(joined, start.value, first.value),
                select(joined, i + 1, last.value),
            )
        return progress.goes_on(last.value > 0)

    with while_(is_unfinished):
        rotations.make_room()
        _step(d, e, first.value, last.value, rotations)
    return last.value == 0
