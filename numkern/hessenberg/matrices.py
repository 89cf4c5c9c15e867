"""From what users pass as `a` to a Hessenberg matrix of moderate scale."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._dense.arrays import product
from numkern._dense.householder import hessenberg_form
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, finite, ranked
from numkern._simd.across import largest, total
from numkern._simd.copying import copy
from numkern._simd.exponents import scaled
from numkern._simd.lanes import Shape, full, lane_numbers, larger, select
from numkern._simd.memory import load, load_whole, prefetch, store_whole
from numkern._simd.views import Matrix, dense, is_dense, scratch
from numkern.hessenberg.solver.guards import moderating

#: The partial sums of a row's magnitudes.
_PARTIALS = Shape(1, 16)
_BLOCK, _BYTES_AHEAD = 64, 2048


#: The fields of a `Hessenberg`: the matrix, its norm and the exponent by which it was scaled.
Form: TypeAlias = tuple[Array, float, int]


class _Factors(NamedTuple):
    h: Array
    q: Array


class Reduction(_Factors):
    """``a = q @ h @ q.T``, with `h` upper Hessenberg and `q` orthogonal.

    One from `reduce` also keeps a copy of `a`, for the digits that rounding takes from `h` and `q`.
    """

    _matrix: Array | None = None


@kernel(lazy=True)
def _gather(block: Matrix, source: Matrix) -> None:
    copy(block, source)


@kernel
def measure(a: Matrix) -> tuple[float, int, bool]:
    """The largest row sum of magnitudes, the exponent that moderates `a`, and whether it is Hessenberg.

    The sum is NaN unless `a` is finite.
    """
    if len(a) != a.shape[1]:
        raise InputError("a must be square, got shape {}", a.shape)
    turned, sums = scratch(_BLOCK, _BLOCK, np.float64), scratch(_BLOCK, _PARTIALS.width, np.float64)
    norm = 0.0
    size = full(_PARTIALS, 0.0)
    below = full(_PARTIALS, 0.0)
    span = len(a) if is_dense(a) else _BLOCK
    for i in range(0, len(a), _BLOCK):
        for j in range(0, len(a), span):
            source = a[i : i + _BLOCK, j : j + span]
            block = dense(source)
            if not is_dense(a):
                block = turned[: len(source), : source.shape[1]]
                _gather(block, source)
            for r in range(len(block)):
                row = load_whole(sums[r], _PARTIALS) if j else full(_PARTIALS, 0.0)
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
            norm = row_sum if row_sum > norm or np.isnan(row_sum) else norm
    most = largest(size)
    return norm + (most - most), moderating(most), largest(below) == 0.0


def survey(a: Array) -> tuple[float, int, bool]:
    """`measure`, for a matrix that must be finite."""
    measures = measure(a)
    if measures[0] != measures[0]:
        finite(a, "a")
    return measures


@kernel(lazy=True)
def _scale_into(out: Matrix, a: Matrix, exponent: int) -> None:
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] = scaled(a[i, j], exponent)


@jittable()
def moderated(a: Array) -> tuple[Array, float, int, bool]:
    """2^exponent `a` (a copy only at extreme scales), its norm, the exponent, and if it is Hessenberg."""
    norm, exponent, is_hessenberg = measure(a)
    if exponent == 0 or norm != norm:
        return a, norm, exponent, is_hessenberg
    rescaled = np.empty(a.shape)
    _scale_into(rescaled, a, exponent)
    return rescaled, measure(rescaled)[0], exponent, is_hessenberg


def _probe(n: int) -> Array:
    return (1.0 + np.arange(n, dtype=FLOAT64) % 7)[:, None]


def given_form(a: Any) -> tuple[Array, Array | None]:
    """The matrix and None, or the two parts of a finished reduction."""
    if not (isinstance(a, tuple) and len(a) == 2 and np.ndim(a[0]) == 2):
        return ranked(converted(a, FLOAT64, "a"), "a", 2), None
    h, q = converted(a[0], FLOAT64, "h"), converted(a[1], FLOAT64, "q")
    if q.shape != h.shape:
        raise ValueError(f"q of a reduction must have h's shape {h.shape}, got {q.shape}")
    # One probe finds what is not a reduction at all, at the cost of a single solve.
    probe = _probe(len(q))
    if not np.abs(product(q.T, product(q, probe, None), None) - probe).max(initial=0.0) <= 1e-9:
        finite(q, "q")
        raise ValueError("q of a reduction must be orthogonal to float64 accuracy")
    return h, q


def source_of(a: Any) -> Array | None:
    """The matrix that `reduce` made `a` from, unless that was Hessenberg or `a` has been changed since."""
    source = a._matrix if isinstance(a, Reduction) else None
    if source is None:
        return None
    probe = _probe(len(source)) / (8 * len(source))
    direct = product(source, product(a.q, probe, None), None)
    with np.errstate(all="ignore"):
        miss = np.abs(product(a.q, product(a.h, probe, None), None) - direct).max()
    return source if miss <= 1e-12 * survey(a.h)[0] else None


def reduced(matrix: Array, q: Array | None, threads: int | None) -> tuple[Form, Array | None]:
    """The Hessenberg form, and the q that leads back from it, if there is any."""
    h, norm, exponent, is_hessenberg = moderated(matrix)
    if norm != norm:
        finite(matrix, "a")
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
    matrix, given = given_form(a)
    (h, _, exponent), q = reduced(matrix, given, threads)
    if exponent:
        _scale_into(h, h, -exponent)
        if not np.isfinite(h).all():
            raise ValueError("the Hessenberg form of a overflows: scale a down")
    result = Reduction(np.array(h, order="C"), np.eye(len(h)) if q is None else np.array(q, order="C"))
    result._matrix = source_of(a) if q is given else np.array(matrix, order="C")
    return result
