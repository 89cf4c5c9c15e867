"""From what users pass as `a` to a Hessenberg matrix of moderate scale."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._dense.arrays import product
from numkern._dense.householder import hessenberg_form
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, finite, ranked
from numkern._simd.across import largest, total
from numkern._simd.copying import copy, fill
from numkern._simd.exponents import scaled
from numkern._simd.lanes import Shape, full, lane_numbers, larger, select
from numkern._simd.memory import load, load_whole, prefetch, store_whole
from numkern._simd.views import Matrix, dense, is_dense, scratch
from numkern.hessenberg.solver.guards import moderating

#: The partial sums of a row's magnitudes.
_PARTIALS = Shape(1, 16)
_BLOCK, _BYTES_AHEAD = 64, 2048


class Reduction(NamedTuple):
    """``a = q @ h @ q.T``, with `h` upper Hessenberg and `q` orthogonal."""

    h: Array
    q: Array


@kernel(lazy=True)
def _check_finite(a: Matrix, row: int) -> None:
    for column in range(len(a)):
        if not abs(a[row, column]) < np.inf:
            raise InputError("a must be finite, got {}{:at}", a[row, column], (row, column))


@kernel
def survey(a: Matrix) -> tuple[float, int, bool]:
    """The largest row sum of magnitudes, the exponent that moderates `a`, and whether it is Hessenberg."""
    if len(a) != a.shape[1]:
        raise InputError("a must be square, got shape {}", a.shape)
    turned, sums = scratch(_BLOCK, _BLOCK, np.float64), scratch(_BLOCK, _PARTIALS.width, np.float64)
    norm = 0.0
    size = full(_PARTIALS, 0.0)
    below = full(_PARTIALS, 0.0)
    span = len(a) if is_dense(a) else _BLOCK
    for i in range(0, len(a), _BLOCK):
        fill(sums[: len(a) - i], 0.0)
        for j in range(0, len(a), span):
            source = a[i : i + _BLOCK, j : j + span]
            block = dense(source)
            if not is_dense(a):
                block = turned[: len(source), : source.shape[1]]
                copy(block, source)
            for r in range(len(block)):
                row = load_whole(sums[r], _PARTIALS)
                for c in range(0, block.shape[1], _PARTIALS.width):
                    prefetch(block[r, c:], _BYTES_AHEAD)
                    prefetch(block[r, c:], _BYTES_AHEAD + 64)
                    x, under = abs(load(block[r, c:], _PARTIALS)), i + r - 1 - j - c
                    row, size = row + x, larger(x, size)
                    if under >= _PARTIALS.width:
                        below = larger(x, below)
                    elif under > 0:
                        below = larger(select(lane_numbers(_PARTIALS) < under, x, 0.0), below)
                store_whole(sums[r], row)
        for r in range(i, min(i + _BLOCK, len(a))):
            row_sum = total(load_whole(sums[r - i], _PARTIALS))
            norm = max(norm, row_sum)
            if not row_sum < np.inf:
                _check_finite(a, r)
    return norm, moderating(largest(size)), largest(below) == 0.0


@kernel
def _scale_into(out: Matrix, a: Matrix, exponent: int) -> None:
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] = scaled(a[i, j], exponent)


@jittable()
def moderated(a: Array) -> tuple[Array, float, int, bool]:
    """2^exponent `a` (a copy only at extreme scales), its norm, the exponent, and if it is Hessenberg."""
    norm, exponent, is_hessenberg = survey(a)
    if exponent == 0:
        return a, norm, exponent, is_hessenberg
    rescaled = np.empty(a.shape)
    _scale_into(rescaled, a, exponent)
    return rescaled, survey(rescaled)[0], exponent, is_hessenberg


def given_form(a: Any) -> tuple[Array, Array | None]:
    """The matrix and None, or the two parts of a finished reduction."""
    if not (isinstance(a, tuple) and len(a) == 2 and np.ndim(a[0]) == 2):
        return ranked(converted(a, FLOAT64, "a"), "a", 2), None
    h, q = converted(a[0], FLOAT64, "h"), converted(a[1], FLOAT64, "q")
    if q.shape != h.shape:
        raise ValueError(f"q of a reduction must have h's shape {h.shape}, got {q.shape}")
    # One probe finds what is not a reduction at all, at the cost of a single solve.
    probe = (1.0 + np.arange(len(q)) % 7)[:, None]
    if not np.abs(product(q.T, product(q, probe, None), None) - probe).max(initial=0.0) <= 1e-9:
        finite(q, "q")
        raise ValueError("q of a reduction must be orthogonal to float64 accuracy")
    return h, q


def reduced(
    matrix: Array, q: Array | None, threads: int | None
) -> tuple[tuple[Array, float, int], Array | None]:
    """The fields of a `Hessenberg`, and the q that leads back from it, if there is any."""
    h, norm, exponent, is_hessenberg = moderated(matrix)
    if is_hessenberg:
        return (h, norm, exponent), q
    if q is not None:
        raise ValueError(
            "h of a reduction must be upper Hessenberg, and it has entries below the subdiagonal"
        )
    h, q = hessenberg_form(h, threads)
    return (h, survey(h)[0], exponent), q


def reduce(a: ArrayLike | Reduction, *, threads: int | None = None) -> Reduction:
    """Reduce a real square matrix to upper Hessenberg form, by blocked Householder reflections.

    Every function here accepts the result in place of `a`, and then skips its own O(n³) reduction.

    Examples
    --------
    >>> h, q = reduce([[1, 0, 0], [3, 1, 0], [4, 0, 1]])
    >>> h[:, 0].round(12)
    array([ 1., -5.,  0.])
    """
    (h, _, exponent), q = reduced(*given_form(a), threads)
    if exponent:
        _scale_into(h, h, -exponent)
        if not np.isfinite(h).all():
            raise ValueError("the Hessenberg form of a overflows: scale a down")
    return Reduction(np.array(h, order="C"), np.eye(len(h)) if q is None else np.array(q, order="C"))
