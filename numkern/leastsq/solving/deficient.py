"""The solution of least norm, where columns may depend on each other.

Pivoted Cholesky keeps a basis of columns, and writes each dropped one as the basis times weights w.
Moving along those dependencies changes no fitted value, and finds the least norm.
"""

import math

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import column_norms, column_sums, product
from numkern._runtime.inputs import Array
from numkern._simd.twoword import add
from numkern._simd.views import Stack, Vector
from numkern.leastsq.solving.pivoted import factorise, substitute, subtract_product
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE, SQUARES
from numkern.leastsq.summing.chunks import ABSENT
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import EPS, Sums

#: The rounding noise of the inputs themselves, relative to a column's norm before the shift.
_INPUT_NOISE = EPS
#: With a ridge, a scaled pivot below this could not give six digits. It may still be a plain dependence.
_TOO_FINE = 2.0**-73


def _two_words(x: Array) -> Array:
    words = np.zeros((2, *x.shape))
    words[0] = x
    return words


@kernel
def _mirror(node: Stack, ridge: float, penalised: int, a: Stack, right: Stack) -> None:
    n = a.shape[1]
    for word in range(len(node)):
        for i in range(n):
            for j in range(i, n):
                a[word, i, j] = a[word, j, i] = node[word, i, j]
            for j in range(right.shape[2]):
                right[word, i, j] = node[word, i, n + j]
    for i in range(penalised if ridge else 0):
        a[0, i, i], a[1, i, i] = add((a[0, i, i], a[1, i, i]), (ridge, 0.0))


def _system(node: Array, ridge: float, penalised: int) -> tuple[Array, Array]:
    """The symmetric matrix with `ridge` on its penalised columns, and the right-hand sides, in two words."""
    n = node.shape[1] + SQUARES
    a, right = np.zeros((2, n, n)), np.zeros((2, n, node.shape[2] - n))
    _mirror(node, ridge, penalised, a, right)
    return a, right


@kernel
def _set_floors(norms: Vector, blur: Vector, noise: float, ridge: float, m: int, floors: Vector) -> None:
    """The least pivot for which each column is kept."""
    for j in range(len(floors)):
        # A ridge makes the minimiser unique, so it leaves no room to call a column input noise.
        least = max(4 * len(floors) * noise, _TOO_FINE if ridge else blur[j] * blur[j])
        floors[j] = norms[j] * least if norms[j] > 0 else 1.0
        if j >= m:  # the intercept goes first
            floors[j] *= 2.0**-100


def _solved(u: Array, right: Array, threads: int | None) -> Array:
    return substitute(u, substitute(u, right, False, threads), True, threads)


def _shares(weights: Array, basic: Array, threads: int | None) -> Array:
    """The t that minimises |basic − weights t|² + |t|², from the smaller of its two normal equations."""
    primal = weights.shape[1] <= len(weights)
    design, target = (weights, basic) if primal else (weights.T, np.empty((weights.shape[1], 0)))
    n = design.shape[1]
    stream = Stream(n, target.shape[1], DOUBLE_DOUBLE, False)
    a, right = _system(
        stream.sums_at_once(Chunk(design, target, ABSENT, ABSENT), False, threads).node, 1.0, n
    )
    u, order = factorise(a, a[0].diagonal() * (64 * EPS * EPS), n)
    if u.shape[1] < n:
        return np.full((weights.shape[1], basic.shape[1]), np.nan)
    x = np.empty((2, n, basic.shape[1]))
    x[:, order] = _solved(u, (right if primal else _two_words(basic))[:, order], threads)
    if primal:
        return x[0]
    shares = np.zeros((2, weights.shape[1], basic.shape[1]))
    subtract_product(shares, _two_words(-weights.T), x)
    return shares[0]


@np.errstate(all="ignore")  # whatever overflows ends in the error estimate
def least_norm(
    sums: Sums, norms: Array, unshifted: Array, ridge: float, threads: int | None
) -> tuple[Array, int, float]:
    """The unknowns in two words, the rank and the estimated error, which is infinite for a refusal."""
    (m, n), noise, roots = sums.unknowns, sums.noise, np.sqrt(norms)
    (a, right), floors = _system(sums.node, ridge, m), np.empty(n)
    blur = _INPUT_NOISE * np.sqrt(unshifted[:n])
    _set_floors(norms, blur, noise, ridge, m, floors)
    u, order = factorise(a, floors, n if ridge else sums.counted)
    rank = u.shape[1]
    kept, dropped = order[:rank], order[rank:]
    start = np.zeros((2, rank, rank))
    start[0].flat[:: rank + 1] = roots[kept]
    inverse = substitute(u, start, False, threads, triangular=True)[0]
    inverse_diagonal = column_sums(inverse * inverse)
    trace = float(column_sums(inverse_diagonal[:, None])[0])
    basic, x = _solved(u, right.take(kept, 1), threads), np.zeros(right.shape)
    x[:, kept], error = basic, 2 * noise * trace + EPS
    if rank == n or not (live := norms[dropped] > 0).any():
        return x, rank, error

    dropped, weights = dropped[live], substitute(u, u[..., rank:][..., live], True, threads)
    scales = roots[kept, None] / roots[dropped]
    w = np.abs(weights[0] * scales)
    reach, z = 1 + column_sums(w), np.abs(basic[0]) * roots[kept, None]
    counts = kept < m  # towards the norm
    across = a[:, dropped][..., kept]
    if sums.summation != DOUBLE_DOUBLE:  # a column that is only nearly dependent meets the residual
        leftover = np.ascontiguousarray(right[:, dropped])
        subtract_product(leftover, across, basic)
        if (np.abs(leftover[0]) > noise * np.outer(reach * roots[dropped], roots[n:] + column_sums(z))).any():
            return x, rank, np.inf
    elif ridge:  # or it has more of a pivot than the ridge explains
        schur = np.ascontiguousarray(a[:, dropped][..., dropped])
        subtract_product(schur, across, weights)
        pivots = schur[0].diagonal() - ridge * (1 + column_sums(np.square(weights[0, counts])))
        if (pivots > 4 * n * (noise + np.square(blur[dropped])) * np.square(reach) * norms[dropped]).any():
            return x, rank, np.inf
    blurred, growth = blur[dropped] + product(blur[None, kept], w, threads)[0], np.sqrt(inverse_diagonal)
    doubt = np.outer(growth, noise * np.sqrt(trace) * reach)
    negligible = w <= doubt + np.outer(growth, blurred)
    weights[:, negligible & (kept < m)[:, None]] = 0.0
    # The kept columns bore the whole ridge, which dependent ones should have shared.
    involved = counts & ~negligible.all(axis=1)
    error += ridge * math.fsum((inverse_diagonal / norms[kept])[involved])

    shares = _shares(weights[0, counts], basic[0, counts], threads)
    subtract_product(basic, weights, _two_words(shares))
    x[:, kept], x[0, dropped] = basic, shares
    # How far the doubt about the remaining weights can move the shares, and with them the rest.
    doubt = np.where(negligible, 0.0, doubt + EPS * w)
    moved = (
        product((doubt / scales)[counts].T, np.abs(basic[0, counts]), threads)
        * (reach * roots[dropped])[:, None]
    )
    bent = product(doubt, np.abs(shares) * roots[dropped, None], threads)
    size = np.maximum(column_norms(x[0] * roots[:n, None]), roots[n:])
    relative = np.where(size > 0, (column_norms(moved) + column_norms(bent)) / size, 0.0)
    return x, rank, error + relative.max(initial=0.0) if np.isfinite(shares).all() else np.inf
