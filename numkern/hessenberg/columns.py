"""Scaling the columns of a solution: by powers of two, to a unit norm, and to a fixed phase."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.lanes import Lanes, full, sqrt
from numkern._simd.memory import load, store
from numkern._simd.numbers import Complex, conj, select, square
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, Integers, Matrix, as_parts
from numkern.hessenberg.solver.guards import rescale

#: A solution is returned as it is while the exponent of its largest entry lies within these.
_SAFE = -969, 1020


@kernel
def settle(x: AnyMatrix, exponent: Integers, fold: bool) -> None:
    """Scale each column of `x`, and its exponent with it, so that its largest entry is near 1.

    With `fold`, a column whose exponent can safely become 0 gets that one instead.
    """
    parts = as_parts(x)
    sizes = np.zeros(len(exponent))
    for i in range(len(x)):
        for part in range(parts.shape[2]):
            for j in range(parts.shape[1]):
                sizes[j] = max(sizes[j], abs(parts[i, j, part]))
    factors, needed = np.ones(len(exponent)), False
    for j in range(len(exponent)):
        top = floor_log2(sizes[j])
        change = (
            -exponent[j] if sizes[j] == 0.0 or (fold and _SAFE[0] <= top - exponent[j] <= _SAFE[1]) else -top
        )
        exponent[j], needed = exponent[j] + change, needed or change != 0
        if abs(change) < 1000:
            factors[j] = scaled(1.0, change)
        else:
            rescale(parts[:, j], change)
    if not needed:
        return
    for i in range(len(x)):
        for part in range(parts.shape[2]):
            for j in range(parts.shape[1]):
                parts[i, j, part] *= factors[j]


@kernel(inline=True)
def norms(x: AnyMatrix) -> Lanes:
    """Of the first columns, with unfused squares added in the order of the rows."""
    squares = full(VECTOR, 0.0)
    for i in range(len(x)):
        squares += square(load(x[i], VECTOR))
    return sqrt(squares)


@kernel
def fix_signs(x: Matrix) -> None:
    """Scale each column to a unit norm, with its largest entry positive."""
    for j in range(0, x.shape[1], WIDTH):
        top = full(VECTOR, 0.0)
        for i in range(len(x)):
            entry = load(x[i, j:], VECTOR)
            top = select(abs(entry) > abs(top), entry, top)
        divisor = norms(x[:, j:]) * select(top < 0.0, -1.0, 1.0)
        for i in range(len(x)):
            store(x[i, j:], load(x[i, j:], VECTOR) / divisor + 0.0)


@kernel
def fix_phases(x: AnyMatrix) -> None:
    """Scale each complex column to a unit norm, with its largest entry real and positive."""
    for j in range(0, x.shape[1], WIDTH):
        most = row = full(VECTOR, 0.0)
        top = Complex(most, most)
        for i in range(len(x)):
            entry = load(x[i, j:], VECTOR)
            new = square(entry) > most
            top, most, row = (
                select(new, entry, top),
                select(new, square(entry), most),
                select(new, float(i), row),
            )
        turn = conj(top / (sqrt(most) * norms(x[:, j:])))
        for i in range(len(x)):
            entry = load(x[i, j:], VECTOR) * turn
            store(x[i, j:], Complex(entry.real + 0.0, select(row == float(i), 0.0, entry.imag) + 0.0))
