"""The operators and shuffles of lanes, against NumPy and exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.across import any_lane, largest, regroup, stacked, total
from numkern._simd.exponents import binade, floor_log2, scaled
from numkern._simd.lanes import Shape, fma, full, lane_numbers, larger, round_even, select, sqrt, to_single
from numkern._simd.memory import load, store
from numkern._simd.tile import SQUARE
from numkern._simd.views import Matrix, Stack, Vector
from tests.support import assert_same_bits

#: Ragged at every vector width.
RAGGED = Shape(3, 11)
ROW, BLOCK = Shape(1, 16), Shape(2, 3)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e308, 0.5, 2.5, -1.5, 1 + 2.0**-30]


@kernel
def operate(a: Matrix, b: Matrix, out: Stack) -> None:
    x, y = load(a, RAGGED), load(b, RAGGED)
    results = (
        x + y,
        x - y,
        x * y,
        x / y,
        -x,
        abs(x),
        2 - x,
        sqrt(x),
        round_even(x),
        to_single(x),
        larger(x, y),
    )
    for i, result in enumerate((*results, select(x < y, x, 7), select((x != y) & ~(x >= 0), 1.0, y))):
        store(out[i], result)


def test_operators_follow_ieee(rng):
    x = np.array([SPECIAL, SPECIAL, rng.normal(size=11)])
    y = np.array([SPECIAL, SPECIAL[::-1], rng.normal(size=11)])
    operate(x, y, found := np.empty((13, 3, 11)))
    with np.errstate(all="ignore"):
        plain = x + y, x - y, x * y, x / y, -x, abs(x), 2 - x, np.sqrt(x), np.rint(x), x.astype(np.float32)
        chosen = np.where(x > y, x, y), np.where(x < y, x, 7), np.where((x != y) & ~(x >= 0), 1, y)
    assert_same_bits(found, np.array([*plain, *chosen]))


@kernel
def outer(column: Matrix, row: Vector, added: float, out: Stack) -> None:
    x, y = load(column, RAGGED.column), load(row, RAGGED.row)
    store(out[0], x * y + added)
    store(out[1], fma(x, y, added))
    store(out[2], full(RAGGED, x) + select(lane_numbers(RAGGED) < 4, 0.0, 1.0))


def test_a_column_and_a_row_broadcast_and_only_fma_fuses(rng):
    x, y = 1 + rng.random((3, 1)) / 1e6, 1 + rng.random(11) / 1e6
    outer(x, y, -1.0, found := np.empty((3, 3, 11)))
    fused = [[float(Fraction(p) * Fraction(q) - 1) for q in y] for p in x[:, 0]]
    assert_same_bits(found, np.array([x * y - 1, fused, x + (np.arange(11) >= 4)]))
    assert (found[0] != found[1]).any()


def test_shapes_that_do_not_broadcast_are_refused():
    @kernel
    def mismatched(out: Matrix) -> None:
        store(out, full(RAGGED, 1.0) + full(BLOCK, 1.0))

    with pytest.raises(TypeError, match="do not broadcast"):
        mismatched(np.empty((3, 11)))


@kernel
def shuffle(square: Matrix, row: Vector, turned: Matrix, picked: Vector, pile: Matrix) -> None:
    x = load(row, ROW)
    store(turned, load(square, SQUARE).T)
    store(picked, regroup(x, BLOCK, 13, (1, -5)))
    store(pile, stacked((x, -x, x * x)))


def test_shuffles(rng):
    square, row = rng.normal(size=(WIDTH, WIDTH)), rng.normal(size=16)
    shuffle(square, row, turned := np.empty_like(square), picked := np.empty(6), pile := np.empty((3, 16)))
    assert_same_bits(turned, square.T)
    assert_same_bits(picked, row[[13, 8, 3, 14, 9, 4]])
    assert_same_bits(pile, np.array([row, -row, row * row]))


@kernel
def summarise(row: Vector) -> tuple[float, float, bool]:
    x = load(row, ROW)
    return total(x), largest(x), any_lane(x > 1e9)


def test_a_sum_joins_each_lane_with_the_one_half_way_along(rng):
    for place in range(16):
        sums = row = rng.normal(size=16) * 10 ** rng.uniform(0, 8, 16)
        row[place] = 2e9 * (place % 2)
        while len(sums) > 1:
            sums = np.add(*np.split(sums, 2))
        assert summarise(row) == (sums[0], row.max(), place % 2 == 1)


@kernel
def powers(x: float, exponent: int) -> tuple[int, float, tuple[float, float]]:
    return floor_log2(x), scaled(x, exponent), binade(x)


@pytest.mark.parametrize("x", [5e-324, 3e-310, 2.0**-1022, 0.75, 1.0, 3e200, 1.7e308])
def test_powers_of_two(x):
    top = int(np.frexp(x)[1]) - 1
    power = 2.0 ** min(max(top, -1022), 1022)
    for exponent in 0, -5, 1023, -1080, 2090, -(10**9):
        with np.errstate(over="ignore"):
            assert powers(x, exponent) == (top, np.ldexp(x, exponent), (power, 1 / power))
