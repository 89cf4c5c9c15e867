"""The sizes of grids, and exact scaling by powers of two."""

import math
from typing import Any

from numkern._simd.complexes import add_square, parts
from numkern._simd.flow import Variable, span
from numkern._simd.grids import Grid, entries, strips
from numkern._simd.powers import exact_exponent_of, exponent_of, power_of_two, times_power_of_two
from numkern._simd.tracing import from_bits, larger, largest_lane, select, smaller, to_bits


def _size_bits(column: Grid) -> Any:
    """As integers, the bits of NaN exceed those of infinity."""
    bits = Variable(0, column.like.real)
    for i in span(column.shape[0]):
        for part in parts(column[i]):
            bits.value = larger(to_bits(abs(part)), bits.value)
    return bits.value


def column_size(column: Grid) -> Any:
    """The largest size of a real or imaginary part, in each lane. NaN counts as largest."""
    return from_bits(_size_bits(column))


def largest(matrix: Grid) -> Any:
    """`column_size` for each whole matrix."""
    bits = Variable(0, matrix.like.real)
    for column in strips(matrix):
        found = _size_bits(column)
        bits.value = larger(largest_lane(found) if matrix.blocked else found, bits.value)
    return from_bits(bits.value)


def largest_above(matrix: Grid) -> Any:
    """`largest` of the upper triangle."""
    bits = Variable(0, matrix.like.real)
    for i in span(matrix.shape[0]):
        bits.value = larger(to_bits(largest(matrix[i : i + 1, i:])), bits.value)
    return from_bits(bits.value)


def squared_length(x: Grid) -> Any:
    total = Variable(0.0, x.like.real)
    for i in span(x.shape[0]):
        total.value = add_square(x[i], total.value)
    return total.value


def is_finite(matrix: Grid) -> Any:
    return largest(matrix) < math.inf


def scales_for(size: Any) -> tuple[Any, Any]:
    """The power of two that brings `size` near 2²⁰⁰, and its reciprocal.

    There the fourth powers of the large entries do not overflow, and the squares of very small ones exist.
    """
    shift = smaller(200.0 - exponent_of(size), 1000.0)
    return power_of_two(shift), power_of_two(-shift)


def scale(grid: Grid, factor: Any) -> None:
    for entry in entries(grid):
        entry[()] = entry[()] * factor


def normalise(matrix: Grid) -> tuple[Any, Any]:
    """Scale as `scales_for` says. Returns the factor that undoes it, and which matrices are finite."""
    size = largest(matrix)
    factor, undo = scales_for(size)
    scale(matrix, factor)
    return undo, size < math.inf


def row_exponents(a: Grid) -> Grid:
    """Of the largest entry that each row has in the leading square."""
    n = a.shape[0]
    rows = a.new(n, real=True)
    for i in span(n):
        rows[i] = exact_exponent_of(largest(a[i : i + 1, :n]))
    return rows


def equilibrate(a: Grid, rows: Grid) -> Grid:
    """Take these exponents from the rows, and then from each column that of its largest entry.

    Returns those of the columns. An entry is scaled once, so none underflows on the way.
    """
    n, columns = a.shape[0], a.new(a.shape[1], real=True)
    for column, exponent in strips(a, columns):
        top = Variable(-4000.0, column.like.real)
        for i in span(n):
            size = column_size(column[i : i + 1])
            top.value = larger(select(size == 0.0, -4000.0, exact_exponent_of(size) - rows[i]), top.value)
        exponent[()] = top.value
        for i in span(n):
            column[i] = times_power_of_two(column[i], -(rows[i] + top.value))
    return columns
