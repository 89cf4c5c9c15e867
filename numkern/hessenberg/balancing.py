"""Balancing a matrix by powers of two (Osborne; Parlett and Reinsch)."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.lanes import sqrt
from numkern._simd.views import AnyMatrix, DenseMatrix, Integers, Vector, as_parts

#: A chain of states spreads a correction by one state in each sweep.
_MOST_SWEEPS = 1000
_NO_EXPONENT = -(1 << 62)


@kernel(inline=True)
def _sum(line: Vector) -> float:
    total = 0.0
    for k in range(len(line)):
        total += abs(line[k])
    return min(total, 2.0**1023)


@kernel
def _sweep(a: DenseMatrix, exponents: Integers) -> bool:
    """Even out each row and column of `a` once, adding to the states' `exponents`. False if none moved.

    The sums include the diagonal, so entries already below it are left alone.
    """
    moved, typical = False, np.nan
    for i in range(len(a)):
        column, row = _sum(a[:, i]), _sum(a[i])
        if column == 0.0 or row == 0.0:
            # Nothing opposes the other sum, so it is brought down to the size of the other states'.
            if typical != typical:
                typical = 0.0
                for k in range(len(a)):
                    typical = max(typical, sqrt(_sum(a[:, k])) * sqrt(_sum(a[k])))
            excess = max(0, floor_log2(column + row) - floor_log2(typical if typical else 1.0) - 1)
            step = excess if row else -excess
        else:
            step = (floor_log2(row) - floor_log2(column) + 1) >> 1
            if not 0.5 * scaled(column, step) + 0.5 * scaled(row, -step) < 0.475 * column + 0.475 * row:
                step = 0
        if step == 0:
            continue
        for k in range(len(a)):
            if k != i:
                a[k, i], a[i, k] = scaled(a[k, i], step), scaled(a[i, k], -step)
        exponents[i], moved = exponents[i] + step, True
    return moved


def balanced(matrix: Array) -> tuple[Array, Array]:
    """D⁻¹ `matrix` D, and the exponents of the diagonal D."""
    a, exponents = np.array(matrix, order="C"), np.zeros(len(matrix), np.int64)
    for _ in range(_MOST_SWEEPS):
        if not _sweep(a, exponents):
            break
    return a, exponents


@kernel
def _split(matrix: AnyMatrix, exponents: Integers, sign: int, out: AnyMatrix, tops: Integers) -> None:
    given, parts = as_parts(matrix), as_parts(out)
    for j in range(len(tops)):
        tops[j] = _NO_EXPONENT
    for i, j, part in np.ndindex(given.shape):
        if given[i, j, part] != 0.0:
            tops[j] = max(tops[j], floor_log2(abs(given[i, j, part])) + 1 + sign * exponents[i])
    for j in range(len(tops)):
        tops[j] *= tops[j] != _NO_EXPONENT
    for i, j, part in np.ndindex(given.shape):
        parts[i, j, part] = scaled(given[i, j, part], sign * exponents[i] - tops[j])


def split(matrix: Array, exponents: Array, sign: int = 1) -> tuple[Array, Array]:
    """Write 2^(sign exponents) times the rows as columns of size 1 and their exponents, without overflow."""
    out, tops = np.empty(matrix.shape, matrix.dtype), np.empty(matrix.shape[1], np.int64)
    _split(matrix, exponents, sign, out, tops)
    return out, tops
