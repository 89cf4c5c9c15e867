"""The sizes of grids, and exact scaling by powers of two."""

import math
from typing import Any

from numkern._simd.complexes import parts
from numkern._simd.flow import Variable, span
from numkern._simd.grids import Grid, entries, strips
from numkern._simd.powers import exponent_of, power_of_two
from numkern._simd.tracing import from_bits, larger, largest_lane, smaller, to_bits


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
