"""`accumulate`: the bare row-order update of a Gram matrix and a cross term."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.matrices import TERM_COST
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import FLOAT64, Array, converted, numbers, output, ranked
from numkern._runtime.overlap import check_apart, overlaps, repeats
from numkern._runtime.threads import LONGEST_TASK, is_brief, spread, team
from numkern._simd.lanes import to_bits
from numkern._simd.views import AnyMatrix, Matrix, View
from numkern._simd.workspace import LINE
from numkern.leastsq.sources.opening import paired
from numkern.leastsq.summing.chunks import as_columns, columns
from numkern.leastsq.summing.in_order import update_columns

_CONVERTED_AT_ONCE = 1 << 20
_FEWEST_COLUMNS = 48
_WORTH_HALVING = 24


@kernel(inline=True)
def _check(gram: Matrix, cross: Matrix, design: AnyMatrix, target: AnyMatrix) -> None:
    (rows, m), p = design.shape, target.shape[1]
    if len(target) != rows or gram.shape != (m, m) or cross.shape != (m, p):
        raise InputError(_SHAPES, design.shape, target.shape, gram.shape, cross.shape)
    if repeats(gram) or repeats(cross) or overlaps(gram, cross):
        raise InputError("gram and cross must not overlap each other or themselves")
    if overlaps(gram, design) or overlaps(gram, target) or overlaps(cross, design) or overlaps(cross, target):
        raise InputError("gram and cross must not overlap design or target")


_SHAPES = (
    "design, target, gram and cross must have shapes (n, m), (n, p), (m, m) and (m, p), got {}, {}, {} and {}"
)


@kernel(inline=True)
def _is_symmetric(a: Matrix) -> bool:
    differences = 0
    for top in range(0, len(a), 8):
        for j in range(top, len(a)):
            for i in range(top, min(top + 8, j)):
                differences |= to_bits(a[i, j]) ^ to_bits(a[j, i])
    return differences == 0


@kernel
def _check_and_halve(gram: Matrix, cross: Matrix, design: Matrix, target: Matrix) -> bool:
    """Whether to sum one triangle. A product commutes exactly, so a symmetric `gram` stays so."""
    _check(gram, cross, design, target)
    return len(design) >= _WORTH_HALVING and len(gram) > LINE and _is_symmetric(gram)


@kernel
def _accumulate(gram: Matrix, cross: Matrix, design: Matrix, target: Matrix) -> None:
    update_columns(gram, cross, design, target, _check_and_halve(gram, cross, design, target), 0, len(gram))


def _shared(arrays: tuple[Array, ...], nanoseconds: float, threads: int | None) -> None:
    """Give each thread whole cache lines of columns, with about equal numbers of sums."""
    m, halved = len(arrays[0]), _check_and_halve(*arrays)
    workers = max(1, min(team(threads, nanoseconds), m // _FEWEST_COLUMNS))
    cuts = [int(m * (i / workers) ** (0.5 if halved else 1)) // LINE * LINE for i in range(workers)] + [m]
    spread(
        lambda i, j: update_columns(*arrays, halved, cuts[i], cuts[j]),
        workers,
        nanoseconds,
        workers,
        even=True,
    )


@kernel(inline=True)
def _whole(gram: Matrix, cross: View, design: Matrix, target: View) -> None:
    _accumulate(gram, columns(cross), design, columns(target))


def _compiled(gram: Array, cross: Array, design: Any, target: Any) -> None:
    sums = output(gram, FLOAT64, "gram"), output(cross, FLOAT64, "cross")
    _whole(*sums, converted(design, FLOAT64, "design"), converted(target, FLOAT64, "target"))


@jittable(_compiled)
def accumulate(
    gram: Array, cross: Array, design: ArrayLike, target: ArrayLike, *, threads: int | None = None
) -> None:
    """Add each row's ``outer(d, d)`` to `gram` and ``outer(d, r)`` to `cross`, in row order, unfused.

    These are the bits of the plain loop, however the rows are split between calls. Nothing is checked
    for NaN, and columns are taken by position. To solve the system, use `NormalEquations`.

    Parameters
    ----------
    gram, cross : ndarray of float64
        Of shapes (m, m) and (m, p), updated in place.
    design, target : array_like
        Of shapes (n, m) and (n, p). One target and its `cross` may be 1-D.
    threads : int, optional

    Examples
    --------
    >>> gram, cross = np.zeros((2, 2)), np.zeros(2)
    >>> accumulate(gram, cross, [[1, 0], [1, 2]], [3, 5])
    >>> gram.tolist(), cross.tolist()
    ([[2.0, 2.0], [2.0, 4.0]], [8.0, 10.0])
    """
    sums = (
        ranked(output(gram, FLOAT64, "gram"), "gram", 2),
        as_columns(output(cross, FLOAT64, "cross"), "cross"),
    )
    if not type(design) is type(target) is np.ndarray:
        design, target = paired(design=design, target=target)
    d = ranked(numbers(design, FLOAT64, "design"), "design", 2)
    r = as_columns(numbers(target, FLOAT64, "target"), "target")
    (rows, m), p = d.shape, r.shape[1]
    each_row, clean = TERM_COST * m * (m / 2 + p + 8), d.dtype is r.dtype is FLOAT64
    if (clean and is_brief(threads, rows * each_row)) or not rows:
        return _accumulate(*sums, d.astype(FLOAT64, copy=False), r.astype(FLOAT64, copy=False))
    if len(r) != rows:
        raise InputError(_SHAPES, d.shape, r.shape, sums[0].shape, sums[1].shape)
    check_apart(sums[0], "gram", design=d, target=r)
    check_apart(sums[1], "cross", design=d, target=r)
    step = max(256, int(LONGEST_TASK / (each_row + 1)) if clean else _CONVERTED_AT_ONCE // (m + p + 1))
    for row in range(0, rows, step):
        some = [given[row : row + step].astype(FLOAT64, copy=False) for given in (d, r)]
        _shared((*sums, *some), len(some[0]) * each_row, threads)
