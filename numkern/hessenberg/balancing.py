"""Balancing a matrix by powers of two (Osborne; Parlett and Reinsch)."""

from typing import Any

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.inputs import Array
from numkern._simd.exponents import binade, floor_log2, scaled
from numkern._simd.lanes import sqrt
from numkern._simd.views import AnyMatrix, Integers, Matrix, Vector, as_parts

#: A chain of states spreads a correction by one state in each sweep.
_MOST_SWEEPS = 1000
_NO_EXPONENT = -(1 << 62)


@kernel(inner=True)
def _norm(line: Vector, euclidean: bool) -> float:
    total = squares = 0.0
    for k in range(len(line)):
        total, squares = total + abs(line[k]), squares + line[k] * line[k]
    total = min(total, 2.0**1023)
    if not euclidean or 2.0**-400 < total < 2.0**400:
        return sqrt(squares) if euclidean else total
    (up, down), squares = binade(total), 0.0
    for k in range(len(line)):
        squares += (line[k] * down) * (line[k] * down)
    return min(sqrt(squares) * up, 2.0**1023)


@kernel
def _sweep(a: Matrix, exponents: Integers, euclidean: bool) -> bool:
    """Even out each row and column of `a` once, adding to the states' `exponents`. False if none moved.

    The norms include the diagonal, so entries already below it are left alone.
    """
    moved, typical = False, np.nan
    for i in range(len(a)):
        column, row = _norm(a[:, i], euclidean), _norm(a[i], euclidean)
        if column == 0.0 or row == 0.0:
            # Nothing opposes the other sum, so it is brought down to the size of the other states'.
            if typical != typical:
                typical = 0.0
                for k in range(len(a)):
                    typical = max(typical, sqrt(_norm(a[:, k], euclidean)) * sqrt(_norm(a[k], euclidean)))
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


@jittable()
def balance(a: Any, exponents: Any, euclidean: bool) -> bool:
    """Replace `a` by D⁻¹ a D, and add the exponents of the diagonal D to `exponents`. False if D = I.

    Euclidean norms stop sooner than sums of magnitudes, which is kinder to eigenvectors (James, Langou
    and Lowery).
    """
    sweeps = 0
    while sweeps < _MOST_SWEEPS and _sweep(a, exponents, euclidean):
        sweeps += 1
    return sweeps > 0


def balanced(matrix: Array) -> tuple[Array, Array]:
    """A balanced copy, and its exponents."""
    a, exponents = np.array(matrix, order="C"), np.zeros(len(matrix), np.int64)
    balance(a, exponents, False)
    return a, exponents


@kernel
def _split(matrix: AnyMatrix, exponents: Integers, sign: int, out: AnyMatrix, tops: Integers) -> None:
    given, parts = as_parts(matrix), as_parts(out)
    for j in range(len(tops)):
        tops[j] = _NO_EXPONENT
    for i in range(len(given)):
        for j in range(len(tops)):
            size = max(abs(given[i, j, 0]), abs(given[i, j, given.shape[2] - 1]))
            if size != 0.0:
                tops[j] = max(tops[j], floor_log2(size) + 1 + sign * exponents[i])
    for j in range(len(tops)):
        tops[j] *= tops[j] != _NO_EXPONENT
    for i in range(len(given)):
        for j in range(len(tops)):
            for part in range(given.shape[2]):
                parts[i, j, part] = scaled(given[i, j, part], sign * exponents[i] - tops[j])


def split(matrix: Array, exponents: Array, sign: int = 1) -> tuple[Array, Array]:
    """Write 2^(sign exponents) times the rows as columns of size 1 and their exponents, without overflow."""
    out, tops = np.empty(matrix.shape, matrix.dtype), np.empty(matrix.shape[1], np.int64)
    _split(matrix, exponents, sign, out, tops)
    return out, tops
