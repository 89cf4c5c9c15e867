"""Scaling the columns of a solution: by powers of two, to a unit norm, and to a fixed phase."""

import functools

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd import tracing
from numkern._simd.complexes import Number, parts
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.formulas import formula
from numkern._simd.lanes import Lanes, full, larger, sqrt
from numkern._simd.memory import load, load_whole, store, store_whole
from numkern._simd.numbers import Complex, conj, select, square
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, Integers, Matrix, as_parts, scratch
from numkern.hessenberg.solver.guards import rescale

#: A solution is returned as it is while the exponent of its largest entry lies within these.
_SAFE = -969, 1020


@formula
def _largest_part(x: Number) -> Lanes:
    return functools.reduce(tracing.larger, map(abs, parts(x)))


@kernel(inline=True)
def _settle_columns(x: AnyMatrix, exponent: Integers, fold: bool) -> None:
    """For up to a register of columns."""
    sizes, factors, is_needed = full(VECTOR, 0.0), scratch(1, WIDTH, np.float64)[0], False
    for i in range(len(x)):
        sizes = larger(_largest_part(load(x[i], VECTOR)), sizes)
    store_whole(factors, sizes)
    for j in range(x.shape[1]):
        top = floor_log2(factors[j])
        is_folded = factors[j] == 0.0 or (fold and _SAFE[0] <= top - exponent[j] <= _SAFE[1])
        change = -exponent[j] if is_folded else -top
        exponent[j], factors[j], is_needed = exponent[j] + change, 1.0, is_needed or change != 0
        if abs(change) < 1000:
            factors[j] = scaled(1.0, change)
        else:
            rescale(as_parts(x)[:, j], change)
    if is_needed:
        for i in range(len(x)):
            store(x[i], load(x[i], VECTOR) * load_whole(factors, VECTOR))


@kernel
def settle(x: AnyMatrix, exponent: Integers, fold: bool) -> None:
    """Scale each column of `x`, and its exponent with it, so that its largest entry is near 1.

    With `fold`, a column whose exponent can safely become 0 gets that one instead.
    """
    for j in range(0, len(exponent), WIDTH):
        _settle_columns(x[:, j : j + WIDTH], exponent[j:], fold)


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
