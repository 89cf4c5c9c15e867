"""Between lines and the cells of a grid, by a fast Fourier transform with exponents of positive sign.

The cells are seen as a matrix, so that the transform is one down its columns, a twiddle, and one along its
rows (Bailey's four steps). Each lane has a column or a row of its own, so no bit depends on the CPU.
Line j has the frequency j − `centre`, and is multiplied by the window's `correction` on the way.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern._simd import complexes
from numkern._simd.formulas import formula
from numkern._simd.lanes import Shape, full
from numkern._simd.memory import load, load_complex, load_whole, prefetch, store, store_number, store_whole
from numkern._simd.numbers import Complex, conj, fused_product, with_positive_zeros
from numkern._simd.tile import SQUARE, VECTOR
from numkern._simd.views import (
    Complexes,
    DenseMatrix,
    DenseStack,
    Integers,
    Matrix,
    reshape,
    restride,
    scratch,
)
from numkern._simd.workspace import aligned_zeros
from numkern.spectral.evaluate import cis
from numkern.spectral.grid import MARGIN
from numkern.spectral.ladder import counted
from numkern.spectral.phase import rotor, wrap
from numkern.spectral.window import correction

#: A grid of this many lines takes 2 GiB.
LINE_LIMIT = 2**26
#: The error that each doubling of the cells adds, in units of 2⁻⁵³ times the sum of the magnitudes. Two
#: doublings take a root (2√2), a fused complex product (2) and two sums.
ROUNDING_PER_LEVEL = 3.42

#: A *strip* holds this many transforms side by side, as (length, real or imaginary, lane).
_STRIP = Shape(1, 16)
_ROWS_AHEAD = 8
#: Rough nanoseconds for each cell in one pass.
_COST = 3.0


def layout(lines: int) -> tuple[int, int]:
    """The number of cells for these lines, at least twice theirs, and the line at the centre."""
    centre = -(-lines // (2 * _STRIP.width)) * _STRIP.width
    return max(_STRIP.width**2, 1 << (4 * centre - 1).bit_length()), centre


@functools.cache
def _plan(length: int) -> tuple[Array, Array]:
    """The roots of unity, and each index with its bits reversed."""
    bits = length.bit_length() - 1
    return cis(np.arange(length) / length), np.arange(length, dtype=np.int64).reshape([2] * bits).T.ravel()


@formula
def _butterfly(a: Complex, b: Complex, c: Complex, d: Complex, w: Complex, w2: Complex, w3: Complex) -> Any:
    b, c, d = (complexes.fused_product(*pair) for pair in ((b, w2), (c, w), (d, w3)))
    even, odd, even_less, odd_less = a + b, c + d, a - b, c - d
    turned = Complex(-odd_less.imag, odd_less.real)
    return even + odd, even_less + turned, even - odd, even_less - turned


@kernel
def _transform(strip: DenseStack, roots: Complexes) -> None:
    """From bit-reversed rows to the transform in order, by radix 4 after at most one step of radix 2."""
    length, quarter = len(roots), 1
    if length % 3 == 2:  # an odd power of two
        for i in range(0, length, 2):
            first, second = load_complex(strip[i], _STRIP), load_complex(strip[i + 1], _STRIP)
            store_number(strip[i], first + second)
            store_number(strip[i + 1], first - second)
        quarter = 2
    while quarter < length:
        stride = length // (4 * quarter)
        for top in range(0, length, 4 * quarter):
            for j in range(quarter):
                w, w2, w3 = roots[j * stride], roots[2 * j * stride], roots[3 * j * stride]
                for lane in range(0, _STRIP.width, WIDTH):
                    x = strip[top + j :, :, lane:]
                    a, b = load_complex(x[0], VECTOR), load_complex(x[quarter], VECTOR)
                    c, d = load_complex(x[2 * quarter], VECTOR), load_complex(x[3 * quarter], VECTOR)
                    a, b, c, d = _butterfly(a, b, c, d, w, w2, w3)
                    store_number(x[0], a)
                    store_number(x[quarter], b)
                    store_number(x[2 * quarter], c)
                    store_number(x[3 * quarter], d)
        quarter *= 4


@kernel(inline=True)
def _as_strip(work: Matrix) -> DenseStack:
    return restride(work, (len(work), 2, _STRIP.width), (work.strides[0], 8 * _STRIP.width, 8))


@kernel(inline=True)
def _twiddled(x: Complex, column: int, top: int, per_cell: float) -> Complex:
    """`x` holds one column of the cells, from row `top` down."""
    return fused_product(x, rotor(wrap(counted(_STRIP, top) * (column * per_cell))))


@kernel(inline=True)
def _transpose(target: DenseMatrix, source: DenseMatrix) -> None:
    """A square as wide as a strip."""
    for i in range(0, _STRIP.width, WIDTH):
        for j in range(0, _STRIP.width, WIDTH):
            store_whole(target[i:, j:], load_whole(source[j:, i:], SQUARE).T)


@kernel(inline=True)
def _signed(index: int, size: int) -> int:
    """The frequency at a place of the transform."""
    return index if 2 * index < size else index - size


@kernel
def _down_columns(
    cells: DenseMatrix, roots: Complexes, places: Integers, work: Matrix, start: int, stop: int
) -> None:
    strip, width = _as_strip(work), (cells.shape[1] - MARGIN) // len(roots)
    for left in range(start, stop, _STRIP.width):
        for i in range(len(roots)):
            row = cells[:, i * width + left :]
            for part in range(2):
                prefetch(row[part], 8 * _ROWS_AHEAD * width)
                prefetch(row[part, 8:], 8 * _ROWS_AHEAD * width)
            store_number(strip[places[i]], load_complex(row, _STRIP))
        _transform(strip, roots)
        for i in range(len(roots)):
            store_number(cells[:, i * width + left :], load_complex(strip[i], _STRIP))


@kernel
def _rows_from_lines(
    amps: Complexes,
    centre: int,
    scale: float,
    cells: DenseMatrix,
    roots: Complexes,
    places: Integers,
    work: Matrix,
    start: int,
    stop: int,
) -> None:
    strip, size, width = _as_strip(work), cells.shape[1] - MARGIN, len(roots)
    height, per_cell, zero = size // width, 1.0 / size, full(_STRIP, 0.0)
    for top in range(start, stop, _STRIP.width):
        for i in range(width):
            frequency, x = _signed(i * height + top, size), Complex(zero, zero)
            if 0 <= frequency + centre < len(amps):
                some = amps[frequency + centre :]
                for line in range(0, _STRIP.width, 4):
                    prefetch(some[line:], 16 * _ROWS_AHEAD * height)
                x = load(some, _STRIP) * scale * correction(counted(_STRIP, frequency) * per_cell)
            store_number(strip[places[i]], x)
        _transform(strip, roots)
        for left in range(0, width, _STRIP.width):
            for i in range(left, left + _STRIP.width):
                store_number(strip[i], _twiddled(load_complex(strip[i], _STRIP), i, top, per_cell))
            for part in range(2):
                _transpose(reshape(cells[part], (height, width))[top:, left:], strip[left:, part])


@kernel
def _rows_to_lines(
    sums: Complexes,
    centre: int,
    cells: DenseMatrix,
    roots: Complexes,
    places: Integers,
    work: Matrix,
    start: int,
    stop: int,
) -> None:
    strip, size, width = _as_strip(work), cells.shape[1] - MARGIN, len(roots)
    height, per_cell = size // width, 1.0 / size
    square = _as_strip(scratch(_STRIP.width, 32, np.float64))
    for top in range(start, stop, _STRIP.width):
        for left in range(0, width, _STRIP.width):
            for part in range(2):
                _transpose(square[:, part], reshape(cells[part], (height, width))[top:, left:])
            for i in range(left, left + _STRIP.width):
                x = load_complex(square[i - left], _STRIP)
                store_number(strip[places[i]], _twiddled(x, i, top, per_cell))
        _transform(strip, roots)
        for i in range(width):
            frequency = _signed(i * height + top, size)
            if 0 <= frequency + centre < len(sums):
                x = load_complex(strip[i], _STRIP) * correction(counted(_STRIP, frequency) * per_cell)
                store(sums[frequency + centre :], with_positive_zeros(conj(x)))


def _pass(task: Callable[..., None], arguments: Any, cells: Array, threads: int | None) -> None:
    """Share out the strips of all columns, or of all rows."""
    size = cells.shape[1] - MARGIN
    height = 2 ** ((size.bit_length() - 1) // 2)
    length = height if task is _down_columns else size // height

    def strips(start: int, stop: int) -> None:
        task(*arguments, cells, *_plan(length), aligned_zeros(length, 2 * _STRIP.width), start, stop)

    spread(strips, size // length, _COST * size, threads, _STRIP.width)


def to_cells(amps: Array, centre: int, scale: float, cells: Array, threads: int | None) -> None:
    """Fill two rows of `cells` with the parts of the grid of ``scale * amps``, leaving out the margin."""
    _pass(_rows_from_lines, (amps, centre, scale), cells, threads)
    _pass(_down_columns, (), cells, threads)


def to_lines(sums: Array, centre: int, cells: Array, threads: int | None) -> None:
    """The conjugate of the transpose of `to_cells`. It overwrites `cells`."""
    _pass(_down_columns, (), cells, threads)
    _pass(_rows_to_lines, (sums, centre), cells, threads)
