"""The eigenvalues of a large Hermitian matrix: reflectors make it tridiagonal, and QL steps diagonal."""

from typing import Any

from numkern._dense.product.matrices import deduct, multiply
from numkern._dense.reflectors import explicit, make_reflector
from numkern._dense.rotations import MOST_SWEEPS, Rotations, givens, negligible_in
from numkern._simd.bridge import heed_interrupts
from numkern._simd.complexes import conj, fma, fused_product
from numkern._simd.flow import Variable, backwards, span, while_
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import copysign, sqrt


def reduce(a: Grid, diagonal: Grid, beside: Grid) -> Grid:
    """Both triangles must be filled. The reflectors go into ``a[1:]``, and their τ are returned."""
    n = a.shape[0]
    taus, vectors = a.new(n - 1), a.new(3, n)
    for j in span(n - 1):
        heed_interrupts((n - j) * (n - j))
        rest, room = a[j + 1 :, j + 1 :], vectors[:, j + 1 :]
        tau = taus[j] = make_reflector(a[j + 1 :, j])
        diagonal[j], beside[j] = a[j, j].real, a[j + 1, j].real
        v, w = room[0], room[1]
        explicit(a[j + 1 :, j], v)
        multiply(w.row, v.row, rest.conj)
        energy = Variable(0.0, a.like)
        for i in span(v.shape[0]):
            energy.value = fma(conj(v[i]), w[i], energy.value)
        back = -0.5 * energy.value.real * (tau * conj(tau)).real
        for given, found, copy in strips(v, w, room[2]):
            found[()], copy[()] = fma(given[()], back, fused_product(found[()], tau)), given[()]
        deduct(rest, room[:2].T, room[1:].conj)  # v wᴴ + w vᴴ
    diagonal[n - 1], beside[n - 1] = a[n - 1, n - 1].real, 0.0
    return taus


def _step(d: Grid, e: Grid, first: Any, last: Any, rotations: Rotations) -> None:
    """One implicit QL step with Wilkinson's shift (Bowdler, Martin, Reinsch and Wilkinson)."""
    half_gap = (d[first + 1] - d[first]) / (2.0 * e[first])
    shift = d[first] - e[first] / (half_gap + copysign(sqrt(fma(half_gap, half_gap, 1.0)), half_gap))
    lead, cosine, sine, moved = Variable(d[last] - shift), Variable(1.0), Variable(1.0), Variable(0.0)
    for i in backwards(first, last):
        coupling = cosine.value * e[i]
        c, s, e[i + 1] = givens(lead.value, sine.value * e[i])
        below = d[i + 1] - moved.value
        change = fma(d[i] - below, s, 2.0 * c * coupling)
        cosine.value, sine.value, moved.value, lead.value = c, s, s * change, fma(c, change, -coupling)
        d[i + 1] = below + moved.value
        rotations.add(i + 1, i, c, s)
    d[first], e[first], e[last] = d[first] - moved.value, lead.value, 0.0


def diagonalise(diagonal: Grid, beside: Grid, rotations: Rotations) -> Any:
    """Says whether it converged."""
    n, negligible, sweeps = diagonal.shape[0], negligible_in(diagonal, beside), Variable(0)
    for first in span(n):
        with while_(lambda i=first: (abs(beside[i]) > negligible) & (sweeps.value < MOST_SWEEPS * n)):  # type: ignore[misc]
            last = Variable(first + 1)
            with while_(lambda last=last: abs(beside[last.value]) > negligible):  # type: ignore[misc]
                last.value = last.value + 1
            rotations.make_room()
            _step(diagonal, beside, first, last.value, rotations)
            sweeps.value = sweeps.value + 1
    return sweeps.value < MOST_SWEEPS * n
