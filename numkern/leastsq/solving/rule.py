"""From the sums to a solution with an error estimate, or to a refusal that names its remedy.

A system that is clearly of full rank takes the blocked Cholesky factorisation. All others, and all in
double-double, take the pivoted one in `deficient`. Both are invariant under column scaling.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import Array, real
from numkern._runtime.threads import checked_threads
from numkern.leastsq.solving.deficient import Basis, Unknowns, least_norm
from numkern.leastsq.solving.full_rank import try_full_rank
from numkern.leastsq.summing.blocks import AUTO, DOUBLE_DOUBLE, PAIRWISE
from numkern.leastsq.system import (
    GOOD_ENOUGH,
    INTERCEPT,
    RSS,
    RSS_NOISE,
    TOLERANCE,
    Solution,
    Sums,
    conclude,
    measure,
    solution,
    squared_errors,
)

#: The cuts that are tried in turn, when double-double cannot resolve every column.
CUTS = 2.0**-35, 2.0**-32, 2.0**-29, 2.0**-26, 2.0**-23
#: The origin is an outlier if it raises a column's squared norm by more than the inverse of this.
_FAR_ORIGIN = 1e-6


class Request(NamedTuple):
    """How to solve. An `rcond` of 0 cuts only what cannot be resolved."""

    ridge: float = 0.0
    rcond: float = 0.0
    threads: int | None = None

    @classmethod
    def checked(cls, ridge: Any, rcond: Any, threads: Any) -> "Request":
        checked_threads(threads)
        ridge, rcond = real(ridge, "ridge", 0.0), 0.0 if rcond is None else real(rcond, "rcond", 0.0)
        if rcond >= 1:
            raise ValueError(f"rcond must be below 1, got {rcond}")
        if rcond and ridge:
            raise ValueError("rcond and ridge both damp nearly dependent columns: pass only one of them")
        return cls(ridge, rcond, threads)


class Fit(NamedTuple):
    sums: Sums
    #: Those of the shifted rows.
    unknowns: Unknowns
    #: What `conclude` gives.
    totals: Array

    def rss_holds(self, digits: int) -> Array:
        """For each target, whether cancellation has left so many digits of the rss."""
        return self.totals[RSS] >= 10**digits * self.totals[RSS_NOISE]

    @property
    def rss(self) -> Array:
        """Right to within its noise, and zero where it is nothing else."""
        return np.where(self.rss_holds(0), self.totals[RSS], 0.0)

    def solution(self, rss: Array) -> Solution:
        x, rank, error = self.unknowns[:3]
        coef = x[0, : self.sums.unknowns[0]].copy()
        return solution(coef, self.totals[INTERCEPT], rank, rss, error, self.sums.vector)


class PrecisionError(FactorError):
    """The sums do not hold the digits that the solution needs."""


def _measured(sums: Sums, ridge: float) -> tuple[Array, Array]:
    """What `measure` gives, for sums that are in range and have something to fit."""
    (m, n), norms, unshifted = sums.unknowns, np.empty(sums.node.shape[2]), np.empty(sums.node.shape[2])
    if (j := measure(sums.node, sums.origin, ridge, sums.noise, norms, unshifted)) >= 0:
        name = f"design column {j}" if j < m else "the weights" if j < n else f"target {j - n}"
        fault = "underflow" if norms[j] < 1 else "overflow"
        raise FactorError(f"the squares of {name} {fault}: rescale it towards 1")
    if m < n and not norms[m]:
        raise FactorError("no row with a positive weight has been given, so there is no intercept")
    if not np.count_nonzero(norms[:n]) and not (ridge and n == 0):
        raise FactorError("the design is empty or all zero: add rows, a ridge or an intercept")
    return norms, unshifted


def _with_origin(error: float, sums: Sums, unshifted: Array) -> float:
    """An origin far from the rows spends digits on the distance."""
    m, n = sums.unknowns
    if m == n:
        return error
    return error / math.sqrt(unshifted[n:].min(initial=1.0)) + sums.noise / unshifted[:n].min()


def _refusal(error: float, sums: Sums, unshifted: Array, ridge: float) -> PrecisionError:
    remedy = f"remove or centre the nearly dependent columns, or use a {'larger ' * (ridge > 0)}ridge"
    if unshifted.min() < _FAR_ORIGIN:
        remedy = "use an origin among the rows, such as by putting a typical row first"
    if sums.summation != DOUBLE_DOUBLE:
        remedy = f'use summation="auto" or "double-double", or {remedy}'
    estimate = f"an error of {error:.0e}" if error < 1 else "no correct digit"
    return PrecisionError(f"the problem is too ill-conditioned: expect {estimate}. To solve it, {remedy}")


def solve_sums(sums: Sums, request: Request, first_pass: bool = False) -> Fit:
    """A `first_pass` refuses all but a system of full rank whose error is `GOOD_ENOUGH`."""
    (ridge, cut, threads), (m, n), node, noise = request, sums.unknowns, sums.node, sums.noise
    norms, unshifted = _measured(sums, ridge)
    exact, tolerance = sums.summation == DOUBLE_DOUBLE, GOOD_ENOUGH if first_pass else TOLERANCE

    error = math.inf
    if not exact and n:
        x, inverse, rank, trace = try_full_rank(node[0], node[0, :n, n:], norms, ridge, m, threads)
        if trace * cut * cut < 1:  # no scaled pivot is below 1 / trace
            found, error = Unknowns(x, rank, 0.0, None, inverse), 2 * noise * trace
    if not error <= tolerance and not first_pass:
        may_cut = exact and unshifted.min(initial=1.0) >= _FAR_ORIGIN
        for cut in request.rcond, *(coarser for coarser in CUTS if may_cut and coarser > request.rcond):
            found = least_norm(sums, norms, unshifted, ridge, cut, threads)
            error = found.error
            if _with_origin(error, sums, unshifted) <= tolerance:
                break
    error = _with_origin(error, sums, unshifted)
    if not error <= tolerance:
        raise _refusal(error, sums, unshifted, ridge)

    totals = np.empty((3, found.x.shape[2]))
    if not conclude(node, found.x, sums.origin, norms, ridge, noise, totals):
        raise FactorError("the solution overflows: rescale the design or the target")
    if cut and found.rank < n:  # the normal equations of the dropped columns do not hold
        squared_errors(node, found.x, totals[RSS])
    elif found.rank == sums.counted and not ridge:  # the fit passes through every row
        totals[RSS] = totals[RSS_NOISE] = 0.0
    return Fit(sums, found._replace(error=error), totals)


def solve_as_needed(sums: Callable[[str], Sums], request: Request, rss_digits: int | None = None) -> Fit:
    """Solve the pairwise `sums`, and go on to the double-double ones unless that is good enough."""
    with contextlib.suppress(PrecisionError):
        fit = solve_sums(sums(PAIRWISE), request, first_pass=True)
        if rss_digits is None or fit.rss_holds(rss_digits).all():
            return fit
    return solve_sums(sums(DOUBLE_DOUBLE), request)


def solve_stream(sums: Sums, request: Request) -> Solution:
    """The solution of rows that cannot be read again."""
    fit = solve_as_needed(sums.only, request) if sums.summation == AUTO else solve_sums(sums, request)
    rss, holds = fit.rss, fit.rss_holds(6)
    if fit.sums.summation != DOUBLE_DOUBLE and not holds.all():
        better = solve_sums(sums.only(DOUBLE_DOUBLE), request).rss if sums.summation == AUTO else np.nan
        rss = np.where(holds, rss, better)
    return fit.solution(rss)


def basis_of(fit: Fit, threads: int | None) -> Basis:
    """For a fit without a ridge."""
    (_, rank, _, basis, inverse), n = fit.unknowns, fit.sums.unknowns[1]
    if basis is None:
        norms, unshifted = _measured(fit.sums, 0.0)
        if inverse is not None and inverse.shape[1] == rank == n:
            return Basis(inverse / np.sqrt(norms[:n]), *np.empty((2, n, 0)))
        basis = least_norm(fit.sums, norms, unshifted, 0.0, 0.0, threads).basis
    assert basis is not None
    return basis
