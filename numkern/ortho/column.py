"""`orthonormalize_col`: modified Gram-Schmidt, a strip of columns at a time.

One pass gives a strip's products with v and with each other. The modified coefficients follow from
c[j] = q[j]·v − Σ_{i<j} (q[j]·q[i]) c[i], and the next pass subtracts them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._core.across import largest, rotated, total
from numkern._core.compiler import jittable, kernel
from numkern._core.errors import InputError
from numkern._core.exponents import binade
from numkern._core.inputs import FLOAT64, Array, output, ranked
from numkern._core.lanes import Lanes, Shape, fma, full, larger, sqrt
from numkern._core.memory import load, load_whole, prefetch, store, store_whole
from numkern._core.overlap import overlaps, repeats
from numkern._core.threads import team
from numkern._core.tile import VECTOR
from numkern._core.views import (
    AnyMatrix,
    DenseVector,
    Vector,
    View,
    as_column,
    dense,
    is_dense,
    scratch,
    sized,
)
from numkern._dense.flat import NOTHING, turned_product
from numkern.ortho.singles import NINTH, NOISE, RELATIVE, check_q, floats, stage, tolerance

#: The columns in a strip, and the partial sums of a norm. Results depend on both.
_STRIP, _PARTIALS = Shape(1, 8), Shape(1, 32)
_ROWS, _TWO_STRIPS = 64, 2 * _STRIP.width


class ColumnResult(NamedTuple):
    """The residual's norm, whether it was large enough to normalise, and 1 if it was projected twice."""

    norm: float
    accepted: bool
    retries: int


@kernel(inline=True)
def _gathered(sums: tuple[Lanes, ...], x: Lanes, v: float) -> tuple[Lanes, ...]:
    """Sum 0 gathers each column times v, and sum d each column times the one d further round."""
    near = fma(x, v, sums[0]), fma(x, rotated(x, 1), sums[1]), fma(x, rotated(x, 2), sums[2])
    return near + (fma(x, rotated(x, 3), sums[3]), fma(x, rotated(x, 4), sums[4]))


@kernel(inline=True)
def _advance(sums: Any, v: DenseVector, done: View, negated: DenseVector, fresh: View) -> tuple[Lanes, ...]:
    """Subtract the strip that is `done`, and gather the `fresh` one. In one loop, the two overlap."""
    weights, rows = as_column(negated).T, VECTOR.width
    for i in range(0, len(v), rows):
        if done.shape[1] == _STRIP.width and len(v) - i >= rows:
            whole = sized(done[i:], (rows, _STRIP.width))
            store_whole(v[i:], turned_product(load_whole(v[i:], VECTOR), weights, whole, NOTHING, True))
        elif done.shape[1]:
            store(v[i:], turned_product(load(v[i:], VECTOR), weights, done[i:], NOTHING, True))
        for k in range(i, min(i + rows, len(v)) if fresh.shape[1] else 0):
            prefetch(fresh[k], _ROWS * fresh.strides[0] + 28)
            sums = _gathered(sums, load(fresh[k], _STRIP), v[k])
    return sums


@kernel(inner=True)
def _project(v: DenseVector, q: AnyMatrix) -> float:
    """Take each column of `q` out of `v` in turn. Returns the sum of the squared coefficients."""
    width, projected = _STRIP.width, 0.0
    table, buffer = scratch(6, width, np.float64), scratch(_ROWS, _TWO_STRIPS, np.float64)
    negated, zero = table[5], full(_STRIP, 0.0)
    for j in range(0, q.shape[1] + width, width):
        both, sums = q[:, max(0, j - width) : j + width], (zero, zero, zero, zero, zero)
        edge = min(j, width, both.shape[1])
        if q.itemsize == 4 and is_dense(q):
            sums = _advance(sums, v, dense(both)[:, :edge], negated, dense(both)[:, edge:])
        else:
            for i in range(0, len(v), _ROWS):
                staged = stage(buffer, both[i : i + _ROWS])
                sums = _advance(sums, v[i : i + _ROWS], staged[:, :edge], negated, staged[:, edge:])
        for apart, lanes in enumerate(sums):
            store_whole(table[apart], lanes)
        for column in range(both.shape[1] - edge):
            coefficient = table[0, column]
            for earlier in range(column):
                apart = column - earlier
                product = table[apart, earlier] if 2 * apart <= width else table[width - apart, column]
                coefficient = fma(product, negated[earlier], coefficient)
            negated[column], projected = -coefficient, fma(coefficient, coefficient, projected)
    return projected


@kernel(inline=True)
def _energy(v: DenseVector) -> float:
    sums = full(_PARTIALS, 0.0)
    for i in range(0, len(v), _PARTIALS.width):
        x = load(v[i:], _PARTIALS)
        sums = fma(x, x, sums)
    return total(sums)


@kernel(inline=True)
def _scale_into(out: View, v: View, factor: float) -> None:
    for i in range(0, len(v), _PARTIALS.width):
        store(out[i:], load(v[i:], _PARTIALS) * factor + 0.0)


@kernel
def _orthonormalize_col(v: Vector, q: AnyMatrix, tol: float, copy: DenseVector) -> tuple[float, bool, int]:
    """Work on `copy`, so that `v` outlasts a refusal."""
    if len(q) != len(v):
        raise InputError("q must have a row for each of v's {} entries, got shape {}", len(v), q.shape)
    if repeats(v) or overlaps(v, q):
        raise InputError("v must not overlap q or itself")
    size = full(_PARTIALS, 0.0)
    for i in range(0, len(v), _PARTIALS.width):
        size = larger(abs(load(v[i:], _PARTIALS)), size)
    up, down = binade(largest(size))
    _scale_into(copy, v, down)
    own = _energy(copy)
    for i in range(0 if own < np.inf else len(v)):
        if not abs(v[i]) < np.inf:
            raise InputError("v must be finite, got {}{:at}", v[i], (i,))
    projected = _project(copy, q)
    energy = _energy(copy)
    retries = int(energy < (projected if tol == RELATIVE else NINTH * projected))
    if retries:
        _project(copy, q)
        energy = _energy(copy)
    if not energy < np.inf:
        check_q(q)
    norm = sqrt(energy) * up
    if not norm < np.inf:
        raise InputError("the norm of v overflows: rescale it")
    accepted = energy > (NOISE * own if tol == RELATIVE else tol * down * down)
    _scale_into(v, copy, 1.0 / sqrt(energy) if accepted else up)
    return norm, accepted, retries


def _serially(v: Any, q: Any, tol: Any = None) -> ColumnResult:
    column, known = ranked(output(v, FLOAT64, "v"), "v", 1), ranked(floats(q, "q"), "q", 2)
    return ColumnResult(*_orthonormalize_col(column, known, tolerance(tol), np.empty(len(column))))


@jittable(_serially)
def orthonormalize_col(
    v: Array, q: ArrayLike, tol: float | None = None, *, threads: int | None = None
) -> ColumnResult:
    """Make `v` orthogonal to the columns of `q` and of unit norm, in place, by modified Gram-Schmidt.

    A `v` that is not accepted is left as its residual. After a refusal it is unchanged.

    Parameters
    ----------
    v : ndarray of float64
        (n,).
    q : array_like
        (n, m), rounded to float32, and fastest as float32 in C order.
    tol : float, optional
        By default `v` is accepted unless its residual is float32 noise beside its own norm, and it is
        projected again when less than half its energy is left. With a number, it is accepted when the
        residual's energy exceeds `tol`, and projected again when less than a tenth is left.
    threads : int, optional
        Accepted like everywhere else. Each strip waits on the last, so one thread does the work.

    Examples
    --------
    >>> v = np.array([3.0, 0.0, 4.0])
    >>> orthonormalize_col(v, [[1], [0], [0]]), v
    (ColumnResult(norm=4.0, accepted=True, retries=0), array([0., 0., 1.]))
    """
    team(threads, 0)
    return _serially(v, q, tol)
