"""Loads, stores and copies at every edge, in memory whose surroundings show any stray access."""

import itertools

import numpy as np
import pytest

from numkern._compile.decorators import kernel
from numkern._simd.copying import copy
from numkern._simd.lanes import Shape
from numkern._simd.memory import load, load_complex, load_whole, store, store_number, store_whole
from numkern._simd.views import AnyMatrix, AnyVector, DenseMatrix
from tests.support import assert_same_bits

TILE = Shape(3, 11)
CANARY = -7.0
#: Each cuts a matrix of 20 x 20 from a larger one.
LAYOUTS = {
    "rows": lambda memory: memory[1:21, 3:23],
    "columns": lambda memory: memory.T[1:21, 3:23],
    "stepped": lambda memory: memory[1:41:2, 2:42:2],
    "reversed": lambda memory: memory[30:10:-1, 30:10:-1],
}


def numbers(rng, dtype):
    parts = rng.normal(size=(2, 44, 44))
    return (parts[0] + 1j * parts[1] if dtype is np.complex128 else parts[0]).astype(dtype)


@kernel
def move(target: AnyMatrix, source: AnyMatrix) -> None:
    store(target, load(source, TILE))


@kernel
def move_whole(target: AnyMatrix, source: AnyMatrix) -> None:
    store_whole(target, load_whole(source, TILE))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tile_stops_at_the_edges(rng, dtype, layout):
    cut, source = LAYOUTS[layout], LAYOUTS[layout](numbers(rng, dtype))
    for rows, columns in itertools.product([1, 2, 3, 4], range(1, 14)):
        loaded, block = np.full((3, 11), CANARY, dtype), source[:rows, :columns][:3, :11]
        move(loaded, source[:rows, :columns])
        assert_same_bits(loaded[:rows], np.pad(block, [(0, 0), (0, 11 - block.shape[1])]))
        found, expected = np.full((2, 44, 44), CANARY, dtype)
        move(cut(found)[:rows, :columns], source)
        cut(expected)[:rows, :columns][:3, :11] = block
        assert_same_bits(found, expected)
    found, expected = np.full((2, 44, 44), CANARY, dtype)
    move_whole(cut(found), source)
    cut(expected)[:3, :11] = source[:3, :11]
    assert_same_bits(found, expected)


@kernel
def by_way_of_rows(target: AnyVector, rows: DenseMatrix, source: AnyVector) -> None:
    store_number(rows, load(source, TILE.row))
    store(target, load_complex(rows, TILE.row))


def test_complex_lanes_lie_in_two_rows(rng):
    source, rows = numbers(rng, np.complex128)[0, :11], np.full((3, 16), CANARY)
    expected = rows.copy()
    expected[:2, :11] = source.real, source.imag
    by_way_of_rows(target := np.empty(11, complex), rows, source)
    assert_same_bits(rows, expected)
    assert_same_bits(target, source)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("to", "origin"), list(itertools.product(LAYOUTS, repeat=2)))
def test_copies_between_layouts(rng, dtype, to, origin):
    source = LAYOUTS[origin](numbers(rng, dtype))
    for rows, columns in itertools.product([0, 1, 3, 4, 7, 8, 9, 19], repeat=2):
        found, expected = np.full((2, 44, 44), CANARY)
        copy(LAYOUTS[to](found)[:rows, :columns], source[:rows, :columns])
        LAYOUTS[to](expected)[:rows, :columns] = source[:rows, :columns]
        assert np.array_equal(found, expected)
