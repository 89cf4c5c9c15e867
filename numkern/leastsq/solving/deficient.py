"""The solution of least norm, where columns may depend on each other.

Pivoted Cholesky keeps a basis of columns, and writes each dropped one as the basis times weights w.
Moving along those dependencies changes no fitted value, and finds the least norm.

A *cut* also drops the columns that the basis explains to within that fraction of their norm.
"""

import math
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import column_norms, column_sums, product
from numkern._runtime.inputs import Array
from numkern._runtime.pseudorandom import scattered
from numkern._simd.twoword import TwoWord
from numkern._simd.views import Stack, Vector
from numkern.leastsq.solving.pivoted import deduct_product, factorise, scaled_inverse, substitute, two_words
from numkern.leastsq.summing.blocks import DOUBLE_DOUBLE, SQUARES
from numkern.leastsq.summing.chunks import ABSENT
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import EPS, PROBE_MARGIN, PROBES, TOLERANCE, Sums, squared_errors

#: The rounding noise of the inputs themselves, relative to a column's norm before the shift.
_INPUT_NOISE = EPS
#: With a ridge, a scaled pivot below this could not give six digits. It may still be a plain dependence.
_TOO_FINE = 2.0**-73


class Basis(NamedTuple):
    """What the sums say about the unknowns, whatever the targets are."""

    #: T, with a row for each kept column, such that TᵀT is a generalised inverse of G.
    whitening: Array
    #: A column for each direction in which the unknowns can move without changing the fit.
    free: Array
    #: How far each entry of `free` is uncertain.
    slack: Array


class Unknowns(NamedTuple):
    #: In one or two words, with a column for each target.
    x: Array
    rank: int
    #: Infinite for a refusal.
    error: float
    basis: Basis | None = None
    #: What `try_full_rank` left of the inverse factor, where it found them.
    inverse: Array | None = None


@kernel
def _mirror(node: Stack, ridge: float, penalised: int, a: Stack, right: Stack) -> None:
    n = a.shape[1]
    for word in range(len(node)):
        for i in range(n):
            for j in range(i, n):
                a[word, i, j] = a[word, j, i] = node[word, i, j]
            for j in range(right.shape[2]):
                right[word, i, j] = node[word, i, n + j]
    if ridge:
        for i in range(penalised):
            entry = TwoWord(a[0, i, i], a[1, i, i]) + ridge
            a[0, i, i], a[1, i, i] = entry.high, entry.low


def _system(node: Array, ridge: float, penalised: int) -> tuple[Array, Array]:
    """The symmetric matrix with `ridge` on its penalised columns, and the right-hand sides, in two words."""
    n = node.shape[1] + SQUARES
    a, right = np.zeros((2, n, n)), np.zeros((2, n, node.shape[2] - n))
    _mirror(node, ridge, penalised, a, right)
    return a, right


@kernel
def _set_floors(norms: Vector, blur: Vector, finest: float, ridge: float, m: int, floors: Vector) -> None:
    """The least pivot for which each column is kept."""
    for j in range(len(floors)):
        # A ridge makes the minimiser unique, so it leaves no room to call a column input noise.
        least = max(finest, _TOO_FINE if ridge else blur[j] * blur[j])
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
    x[:, order] = _solved(u, (right if primal else two_words(basic))[:, order], threads)
    if primal:
        return x[0]
    shares = np.zeros((2, weights.shape[1], basic.shape[1]))
    deduct_product(shares, two_words(-weights.T), x)
    return shares[0]


def _spoils_the_fit(sums: Sums, x: Array, basic: Array, roots: Array) -> bool:
    """Whether the move from `basic` to `x` has magnified what a cut left out of the dropped columns."""
    sizes = [column_norms(unknowns[0] * roots[:, None]) for unknowns in (x, basic)]
    rss = np.empty((2, x.shape[2]))
    squared_errors(sums.node, x, rss[0])
    squared_errors(sums.node, basic, rss[1])
    slack = sums.noise * np.square(sizes[1]) * len(roots)
    return not ((sizes[0] <= 2 * sizes[1]) | (rss[0] <= 1.01 * rss[1] + slack)).all()


class _Factored:
    """The kept columns of some sums, their solution, and how the other columns depend on them."""

    def __init__(
        self, sums: Sums, norms: Array, unshifted: Array, ridge: float, cut: float, threads: int | None
    ) -> None:
        (m, n), noise = sums.unknowns, sums.noise
        self.sums, self.norms, self.roots = sums, norms, np.sqrt(norms)
        self.ridge, self.threads = ridge, threads
        (self.a, self.right), floors = _system(sums.node, ridge, m), np.empty(n)
        self.blur = _INPUT_NOISE * np.sqrt(unshifted[:n])
        _set_floors(norms, self.blur, max(4 * n * noise, cut * cut), ridge, m, floors)
        u, order = factorise(self.a, floors, n if ridge else sums.counted)
        self.rank = rank = u.shape[1]
        self.kept, others = order[:rank], order[rank:]
        self.penalised = self.kept < m

        self.inverse = scaled_inverse(u, self.roots[self.kept], threads)
        self.inverse_diagonal = column_sums(self.inverse * self.inverse)
        self.trace = float(column_sums(self.inverse_diagonal[:, None])[0])
        self.error = 2 * noise * self.trace + EPS
        self.basic = np.zeros(self.right.shape)
        self.basic[:, self.kept] = _solved(u, self.right.take(self.kept, 1), threads)

        live = norms[others] > 0
        self.dropped, self.zero = others[live], others[~live]
        self.weights = substitute(u, u[..., rank:][..., live], True, threads)
        self.scales = self.roots[self.kept, None] / self.roots[self.dropped]
        self.w = np.abs(self.weights[0] * self.scales)
        self.reach = 1 + column_sums(self.w)
        growth = np.sqrt(self.inverse_diagonal)
        self.doubt = np.outer(growth, noise * np.sqrt(self.trace) * self.reach)
        # A scaled weight up to this is noise. Under a cut, it matters no more than what the cut left out.
        self.threshold = np.full(self.w.shape, min(cut, TOLERANCE))
        if not cut and self.w.size:
            blurred = self.blur[self.dropped] + product(self.blur[None, self.kept], self.w, threads)[0]
            self.threshold = self.doubt + np.outer(growth, blurred)

    def are_dependent(self) -> bool:
        """False if the sums show that a dropped column is only nearly dependent."""
        kept, dropped, roots, noise = self.kept, self.dropped, self.roots, self.sums.noise
        n, across = self.sums.unknowns[1], self.a[:, dropped][..., kept]
        if self.sums.summation != DOUBLE_DOUBLE:  # such a column meets the residual
            leftover, basic = np.ascontiguousarray(self.right[:, dropped]), self.basic.take(kept, 1)
            deduct_product(leftover, across, basic)
            sizes = roots[n:] + column_sums(np.abs(basic[0]) * roots[kept, None])
            return not (np.abs(leftover[0]) > noise * np.outer(self.reach * roots[dropped], sizes)).any()
        if self.ridge:  # or it has more of a pivot than the ridge explains
            schur = np.ascontiguousarray(self.a[:, dropped][..., dropped])
            deduct_product(schur, across, self.weights)
            explained = self.ridge * (1 + column_sums(np.square(self.weights[0, self.penalised])))
            allowed = 4 * n * (noise + np.square(self.blur[dropped])) * np.square(self.reach)
            return not (schur[0].diagonal() - explained > allowed * self.norms[dropped]).any()
        return True

    def _moved(self, weights: Array, units: Array) -> Array:
        """The solution that minimises ‖units * x‖, if the dropped columns have these weights."""
        kept, dropped, penalised = self.kept, self.dropped, self.penalised
        kept_units, dropped_units, basic = units[kept, None], units[dropped, None], self.basic.take(kept, 1)
        design, target = weights[0] * (kept_units / dropped_units.T), basic[0] * kept_units
        shares = _shares(design[penalised], target[penalised], self.threads) / dropped_units
        deduct_product(basic, weights, two_words(shares))
        x = np.zeros(self.right.shape)
        x[:, kept], x[0, dropped] = basic, shares
        return x

    def _bounded_drift(self, x: Array, doubt: Array, units: Array) -> Array:
        """How far the doubt about the weights can move the shares of the dropped columns, and so the rest."""
        kept, dropped, roots, penalised = self.kept, self.dropped, self.roots, self.penalised
        kept_units, dropped_units = units[kept, None], units[dropped, None]
        ratios, pull = kept_units / dropped_units.T, np.abs(x[0, kept] * kept_units)[penalised]
        moved = product((doubt / self.scales * ratios)[penalised].T, pull, self.threads) / dropped_units
        moved *= (self.reach * roots[dropped])[:, None]
        bent = product(doubt, np.abs(x[0, dropped]) * roots[dropped, None], self.threads)
        return column_norms(moved) + column_norms(bent)

    def _probed_drift(self, x: Array, weights: Array, doubt: Array, units: Array) -> Array:
        """How far it does move them in a few trials. The bound is far too high where weights are large."""
        drift = np.zeros(x.shape[2])
        for probe in range(PROBES):
            shaken = weights.copy()
            shaken[0] += PROBE_MARGIN * doubt / self.scales * scattered(probe, *doubt.shape)
            difference = (self._moved(shaken, units) - x)[0]
            drift = np.maximum(drift, column_norms(difference * self.roots[: len(difference), None]))
        return drift

    def least_norm(self, units: Array) -> tuple[Array, float]:
        """The solution that minimises ‖units * x‖, and its estimated error."""
        n, negligible, weights = len(units), self.w <= self.threshold, self.weights.copy()
        weights[:, negligible & self.penalised[:, None]] = 0.0
        # The kept columns bore the whole ridge, which dependent ones should have shared.
        involved = self.penalised & ~negligible.all(axis=1)
        error = self.error + self.ridge * math.fsum((self.inverse_diagonal / self.norms[self.kept])[involved])

        x, doubt = self._moved(weights, units), np.where(negligible, 0.0, self.doubt + EPS * self.w)
        size = np.maximum(column_norms(x[0] * self.roots[:n, None]), self.roots[n:])
        drift = self._bounded_drift(x, doubt, units)
        if (drift > (TOLERANCE - error) * size).any():
            drift = self._probed_drift(x, weights, doubt, units)
        relative = np.where(size > 0, drift / size, 0.0).max(initial=0.0)
        return x, error + relative if np.isfinite(x).all() else np.inf

    def basis(self) -> Basis:
        n, dependent = self.sums.unknowns[1], len(self.dropped)
        whitening = np.zeros((self.rank, n))
        whitening[:, self.kept] = self.inverse / self.roots[self.kept]
        free, slack = np.zeros((2, n, n - self.rank))
        free[[*self.dropped, *self.zero], range(n - self.rank)] = 1.0
        free[self.kept, :dependent] = -self.weights[0]
        slack[self.kept, :dependent] = self.threshold / self.scales
        return Basis(whitening, free, slack + 4 * n * EPS * np.abs(free))


@np.errstate(all="ignore")  # whatever overflows ends in the error estimate
def least_norm(
    sums: Sums, norms: Array, unshifted: Array, ridge: float, cut: float, threads: int | None
) -> Unknowns:
    factored = _Factored(sums, norms, unshifted, ridge, cut, threads)
    x, error, n = factored.basic, factored.error, sums.unknowns[1]
    if len(factored.dropped):
        if not cut and not factored.are_dependent():
            return Unknowns(x, factored.rank, np.inf)
        x, error = factored.least_norm(np.ones(n))
        if cut and (not error <= TOLERANCE or _spoils_the_fit(sums, x, factored.basic, factored.roots[:n])):
            x, error = factored.least_norm(factored.roots[:n])
    return Unknowns(x, factored.rank, error, factored.basis())
