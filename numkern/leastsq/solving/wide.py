"""Fewer rows than columns. The solution is x = Dᵀz, so only the rows' Gram matrix K = DDᵀ is needed.

In float64, z solves (K + ridge W⁻¹) z + c = y, where an intercept c makes z sum to zero. If that lacks
digits, pivoted Cholesky in double-double gives D = LQ with orthonormal rows in Q. Then x = Qᵀt has the
norm of t, and t solves the same problem for the design L, which is not wide.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import add_column_squares, column_norms, column_sums, product
from numkern._dense.product.matrices import TERM_COST, multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.inputs import FLOAT64, Array
from numkern._runtime.pseudorandom import scattered
from numkern._runtime.threads import spread
from numkern._simd.lanes import sqrt
from numkern._simd.views import Matrix, Vector
from numkern.leastsq.solving.full_rank import try_full_rank
from numkern.leastsq.solving.pivoted import deduct_product, factorise, scaled_inverse, substitute, two_words
from numkern.leastsq.solving.rule import CUTS, PrecisionError, Request, solve_sums
from numkern.leastsq.summing.blocks import COUNT, DOUBLE_DOUBLE, NONZERO, PAIRWISE, SQUARES
from numkern.leastsq.summing.chunks import ABSENT, check_values
from numkern.leastsq.summing.packing import Chunk
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import (
    EPS,
    GOOD_ENOUGH,
    PROBE_MARGIN,
    PROBES,
    TOLERANCE,
    Solution,
    Sums,
    solution,
    symmetric,
)

#: Squared norms outside these are left to the general solve, which scales or refuses them.
_LOWEST, _HIGHEST = 2.0**-400, 2.0**400
#: Up to this many columns more than twice the rows, the columns' Gram matrix costs little more.
_FEW_COLUMNS = 100
#: A row depends on others if they explain each of its entries to within this part of the column's norm.
_EXPLAINED = 2.0**-26
_COLUMNS_AT_ONCE, _CACHED = 512, 1 << 16


@kernel(inline=True)
def _is_moderate(squares: float) -> bool:
    return _LOWEST < squares < _HIGHEST


@kernel
def _combine_rows(design: Matrix, z: Matrix, x: Matrix, squares: Vector, start: int, stop: int) -> None:
    """Part of x = Dᵀz, and the squared norms of those columns while they are in cache."""
    step = max(_COLUMNS_AT_ONCE, _CACHED // len(design) & -_COLUMNS_AT_ONCE)
    for j in range(start, stop, step):
        some = design[:, j : min(j + step, stop)]
        multiply_fused(x[j : j + some.shape[1]], some.T, z, ASSIGN)
        add_column_squares(some, squares[j:])


@kernel
def _magnification(squares: Vector, x: Matrix, target: Matrix, penalty: Vector) -> float:
    """The most by which an error relative to √(‖x‖² + penalty) grows when the column norms S measure it."""
    largest = worst = 0.0
    for j in range(len(x)):
        largest = max(largest, squares[j])
    for t in range(x.shape[1]):
        plain = penalty[t]
        weighted = wanted = size = 0.0
        for j in range(len(x)):
            plain += x[j, t] * x[j, t]
            weighted += x[j, t] * x[j, t] * squares[j]
        for i in range(len(target)):
            wanted += target[i, t] * target[i, t]
            size += abs(target[i, t])
        if size != 0.0:
            if not (_is_moderate(wanted) and largest * plain < np.inf):
                return np.inf
            worst = max(worst, largest * plain / max(weighted, wanted))
    return sqrt(worst)


def _row_sums(design: Array, summation: str, threads: int | None) -> Sums:
    columns = Chunk(design.T, np.empty((design.shape[1], 0)), ABSENT, ABSENT)
    return Stream(len(design), 0, summation, False).sums_at_once(columns, False, threads)


def _are_moderate(squares: Array) -> bool:
    return bool(squares.min() > _LOWEST and squares.max() < _HIGHEST)


def _in_float64(
    design: Array, target: Array, weight: Array, intercept: bool, request: Request
) -> Solution | None:
    (n, m), p, (ridge, rcond, threads) = design.shape, target.shape[1], request
    sums = _row_sums(design, PAIRWISE, threads)
    gram, norms, first = sums.node[0, :n], sums.node[0, SQUARES], target[0] if intercept else np.zeros(p)
    right = target = target - first
    if intercept:  # z sums to zero, so a constant in K changes nothing, but lets centred rows factor
        constant = math.fsum(norms / (n * n))
        gram, norms, right = gram + constant, norms + constant, np.c_[target, np.ones(n)]
    if ridge:
        gram, norms = gram + np.diag(ridge / weight), norms + ridge / weight
    if not _are_moderate(norms):
        return None
    solved, _, _, trace = try_full_rank(gram, right, norms, 0.0, n, threads)
    if not 2 * sums.noise * trace <= GOOD_ENOUGH or trace * rcond * rcond >= 1:
        return None
    z, offset = solved[0], np.zeros(p)
    if intercept:
        totals = column_sums(z)
        offset = totals[:p] / totals[p]
        z = z[:, :p] - z[:, p:] * offset
    x, squares = np.empty((m, p)), np.zeros(m)
    combine = functools.partial(_combine_rows, design, z, x, squares)
    spread(combine, m, (0.5 + TERM_COST * p) * design.size, threads, _COLUMNS_AT_ONCE)
    penalty = column_sums(ridge / weight[:, None] * z * z) if ridge else np.zeros(p)
    error = 2 * sums.noise * trace * max(1.0, _magnification(squares, x, target, penalty))
    if not error <= GOOD_ENOUGH:
        return None
    return Solution(x, first + offset, m + intercept if ridge else n, ridge * penalty, error)


def _exact_product(design: Array, rows: Array, z: Array) -> Array:
    """``design[rows].T @ z`` for a z in two words."""
    x, negated = np.empty((design.shape[1], z.shape[2])), -z.swapaxes(1, 2)
    for j in range(0, len(x), _COLUMNS_AT_ONCE):
        some = two_words(design[rows, j : j + _COLUMNS_AT_ONCE])
        total = np.zeros((2, z.shape[2], some.shape[2]))
        deduct_product(total, negated, some)
        x[j : j + _COLUMNS_AT_ONCE] = total[0].T
    return x


def _explains_dropped_rows(design: Array, u: Array, order: Array, threads: int | None) -> bool:
    """False if rows only seem dependent because large columns hide small ones."""
    rank = u.shape[1]
    if rank == len(design):
        return True
    weights = substitute(u, u[..., rank:], True, threads)[0]
    leftover = design[order[rank:]] - product(weights.T, design[order[:rank]], threads)
    return bool((np.abs(leftover) <= _EXPLAINED * column_norms(design)).all())


def _exact_origin(rows: Array) -> Array:
    """The first row, in the columns where subtracting it is exact (Sterbenz). The others have no offset."""
    first, half = rows[0], rows[0] / 2
    low, high = np.minimum(half, 2 * first), np.maximum(half, 2 * first)
    return np.where((rows.min(axis=0) >= low) & (rows.max(axis=0) <= high), first, 0.0)


def _reduced_sums(factor: Array, target: Array, weight: Array, intercept: bool) -> Sums:
    """For a design in two words. Rounding it would break dependencies that a small ridge magnifies."""
    n, origin = factor.shape[2] + intercept, _exact_origin(target) if intercept else 0.0
    others = two_words(np.c_[np.ones((len(target), int(intercept))), target - origin])
    columns = np.ascontiguousarray(np.concatenate([factor, others], axis=2))
    rows, width = np.zeros(columns.shape), columns.shape[2]
    deduct_product(rows, two_words(np.diag(-np.sqrt(weight))), columns)
    node, gram = np.zeros((2, n - SQUARES, width)), np.zeros((2, width, width))
    deduct_product(gram, -rows.swapaxes(1, 2), rows)
    node[:, :n], node[:, SQUARES] = gram[:, :n], gram.diagonal(0, 1, 2)
    node[0, NONZERO], node[0, COUNT, 0] = columns[0].any(axis=0), len(target)
    return Sums(node, DOUBLE_DOUBLE, np.r_[np.zeros(n), origin] if intercept else ABSENT, False)


def _probed_error(design: Array, x: Array, probed: Array, target: Array, noise: Array) -> float:
    """How far, in the column norms, x moves when the fitted values are off by `noise` times the probes."""
    norms = column_norms(design)[:, None]
    size = np.maximum(column_norms(norms * x), column_norms(target))
    moved = (PROBE_MARGIN * column_norms(norms * probed).max() + norms.max()) * noise
    return float(np.where(noise == 0, 0.0, moved / size).max(initial=0.0))


class _RowFactor(NamedTuple):
    """D = LQ, where the `kept` rows of K have the Cholesky factor `u`."""

    lower: Array
    u: Array
    kept: Array
    #: The norms of the kept rows.
    roots: Array
    noise: float
    error: float


def _row_factor(design: Array, rcond: float, threads: int | None) -> _RowFactor | None:
    n, sums = len(design), _row_sums(design, DOUBLE_DOUBLE, threads)
    norms = np.where(sums.node[0, NONZERO] > 0, sums.node[0, SQUARES], 1.0)
    if not _are_moderate(norms):
        return None
    gram = symmetric(sums.node[:, :n])
    for cut in rcond, *(coarser for coarser in CUTS if coarser > rcond):
        u, order = factorise(gram, norms * max(4 * n * sums.noise, cut * cut), n)
        kept = order[: u.shape[1]]
        roots = np.sqrt(norms[kept])
        inverse = scaled_inverse(u, roots, threads)
        error = 2 * sums.noise * math.fsum(column_sums(inverse * inverse))
        if error <= TOLERANCE:
            break
    if not rcond and not _explains_dropped_rows(design, u, order, threads):
        return None
    lower = substitute(u, gram[:, kept], False, threads).swapaxes(1, 2)
    return _RowFactor(lower, u, kept, roots, sums.noise, error)


@np.errstate(all="ignore")
def narrowed_design(design: Array, intercept: bool, threads: int | None) -> Array:
    """A design with the same predictions for every ridge and subset of rows, and if possible not wide."""
    if design.shape[1] <= 2 * len(design) + _FEW_COLUMNS:
        return design
    factor = _row_factor(design - _exact_origin(design) if intercept else design, 0.0, threads)
    return design if factor is None or not len(factor.kept) else factor.lower[0]


def _in_double_double(
    design: Array, target: Array, weight: Array, intercept: bool, request: Request
) -> Solution | None:
    (n, m), p, threads = design.shape, target.shape[1], request.threads
    if (factor := _row_factor(design, request.rcond, threads)) is None:
        return None
    lower, u, kept, roots, noise, error = factor
    fit = solve_sums(_reduced_sums(lower, target, weight, intercept), request)
    reduced = fit.solution(fit.rss)
    probes = substitute(u, two_words(roots[:, None] * scattered(0, len(kept), PROBES)), False, threads)
    z = substitute(u, np.concatenate([fit.unknowns.x[:, : len(kept)], probes], axis=2), True, threads)
    x, probed = np.hsplit(_exact_product(design, kept, z), [p])
    misfit = noise * column_sums(roots[:, None] * np.abs(z[0, :, :p]))
    error += _probed_error(design, x, probed, target - target[0] if intercept else target, misfit)
    error += reduced.error + n * EPS
    rank = m + intercept if request.ridge else reduced.rank
    return reduced._replace(coef=x.copy(), rank=rank, error=error) if error <= TOLERANCE else None


def _attempts(
    design: Array, target: Array, weight: Array, intercept: bool, request: Request
) -> Solution | None:
    def shifted(solve: Callable[..., Solution | None], origin: Array) -> Solution | None:
        fit = solve(design - origin, target, weight, intercept, request)
        return fit and fit._replace(intercept=fit.intercept - product(origin[None], fit.coef, 1)[0])

    fit = _in_float64(design, target, weight, intercept, request)
    if fit is None and intercept:
        fit = shifted(_in_float64, design[0])
    if fit is not None or design.shape[1] <= 2 * len(design) + _FEW_COLUMNS:
        return fit
    if intercept:
        return shifted(_in_double_double, _exact_origin(design))
    return _in_double_double(design, target, weight, intercept, request)


@np.errstate(all="ignore")  # whatever overflows ends in the error estimate
def solve_through_rows(chunk: Chunk, vector: bool, intercept: bool, request: Request) -> Solution | None:
    """The solution, or None if the columns' Gram matrix has to decide."""
    design, target, _, weight = (part.astype(FLOAT64, copy=False) for part in chunk)
    if not len(weight):
        weight = np.ones(len(design))
    elif not 0 < weight.min() <= weight.max() < np.inf:
        check_values(chunk, 0, 0)
        design, target, weight = (part[weight > 0] for part in (design, target, weight))
    fit = None
    if len(design):
        try:
            fit = _attempts(design, target, weight, intercept, request)
        except PrecisionError:
            pass
        except ValueError:
            check_values(chunk, 0, 0)  # the sums over the columns name a bad value by its transposed place
            raise
    if fit is None:
        check_values(chunk, 0, 0)
        return None
    return solution(*fit, vector)
