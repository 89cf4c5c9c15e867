"""The knot sweep: the best hinge on one feature, for a parent b in each lane.

Walking the rows towards the knots, g = Σ b q and f += Δx g give the hinge h's projection f on a basis
vector q. With the residual r in q's place, f is h·r. Each knot remembers what of ‖h‖² and of h·(b x) lies
outside the basis, so a step sweeps only the basis vectors that are new.

A *record* is one row's parents in float32 and then four other columns, so a row is at most one cache line.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.across import any_lane
from numkern._simd.lanes import Lanes, Shape, fma, full, select
from numkern._simd.memory import load, load_whole, prefetch, store, store_whole
from numkern._simd.tile import SQUARE, VECTOR
from numkern._simd.views import (
    AnyMatrix,
    AnyVector,
    DenseMatrix,
    DenseStack,
    Integers,
    Vector,
    as_column,
    dense,
    of,
    scratch,
)
from numkern.estimators.features import Features


class Records(NamedTuple):
    """The same memory, as the parents and as the columns see it."""

    singles: Annotated[Any, of(types.float32, 2, dense=True)]
    doubles: DenseMatrix


#: The columns of a record when old basis vectors are replayed, and in a step: two new ones and the residual.
REPLAYED, STEP = Shape(4, WIDTH), Shape(3, WIDTH)
#: What a knot remembers: ‖h‖², and the parts of ‖h‖² and of h·(b x) outside the basis.
ENERGY, OUTSIDE, CROSS = range(3)
#: Rows of the table of each lane's limits.
MIN_SPAN, END_SPAN, SUPPORT = range(3)
#: Rows of the table of each linear term b x: ‖b x‖², its part outside the basis, and the findings.
LINE_ENERGY, LINE_OUTSIDE, LINE_GAIN, HINGE_GAIN, ROW = range(5)

#: A term with a smaller share of its energy outside the basis is lost in float32 rounding. An
#: overrated hinge only wastes a step, but a false linear term would spoil every knot beside it.
_NEW_LINE, _NEW_HINGE = 2.0**-22, 2.0**-28
_COLUMNS, _AHEAD, _BLOCK = Shape(1, REPLAYED.rows), 32, 64
#: In doubles: the room of the parents, and of a record.
_PARENTS = WIDTH // 2
RECORD = _PARENTS + REPLAYED.rows


class Half(NamedTuple):
    """Rows from one end of a feature's range inwards, their values, and the places of knots among them."""

    order: AnyVector
    x: AnyVector
    knots: Integers


class Memory(NamedTuple):
    """The tables of each knot and of each feature's linear term, with a lane for each parent."""

    knots: DenseStack
    lines: DenseStack


@kernel(inline=True)
def _half(features: Any, memory: DenseStack, k: int) -> tuple[Half, DenseStack]:
    """The k-th half, and what its knots remember."""
    top, bottom = features.first_row[k], features.first_row[k + 1]
    first, last = features.first_knot[k], features.first_knot[k + 1]
    return Half(features.order[top:bottom], features.x[top:bottom], features.knots[first:last]), memory[
        first:last
    ]


@kernel
def set_parents(records: Records, parents: AnyMatrix, first: int, stop: int) -> None:
    """`parents` is column-major, and has a column for every lane."""
    for i in range(first, stop, WIDTH):
        store(records.singles[i:stop], load(dense(parents.T)[:, i:], SQUARE).T)


@kernel
def set_columns(
    records: Records, columns: AnyMatrix, last: Vector, place: int, first: int, stop: int
) -> None:
    """Put `columns` after the parents, padded with zeros, and `last` at `place` unless it is empty."""
    for top in range(first, stop, _BLOCK):
        bottom = min(top + _BLOCK, stop)
        for i in range(top, bottom):
            store_whole(records.doubles[i, _PARENTS:], full(_COLUMNS, 0.0))
            if len(last):
                records.doubles[i, _PARENTS + place] = last[i]
        for j in range(min(columns.shape[1], _COLUMNS.width)):
            for i in range(top, bottom):
                records.doubles[i, _PARENTS + j] = columns[i, j]


@kernel(inline=True)
def _visit(records: Any, half: Any, i: int) -> tuple[Any, Lanes, float]:
    """Row i's columns, its parents, and the distance to the next row."""
    prefetch(records.singles[half.order[min(i + _AHEAD, len(half.order) - 1)]], 0)
    row, gap = half.order[i], abs(np.float64(half.x[i + 1]) - half.x[i])
    return records.doubles[row, _PARENTS:], load_whole(records.singles[row], VECTOR), gap


@kernel(inner=True)
def _start_knots(records: Records, half: Half, limits: DenseMatrix, memory: DenseStack) -> None:
    """What the knots remember before any basis vector. The records' first column is the rows' counts."""
    weight = lever = energy = moment = cross = passed = full(VECTOR, 0.0)
    due, spacing = load_whole(limits[END_SPAN], VECTOR), load_whole(limits[MIN_SPAN], VECTOR)
    last, done = load_whole(limits[SUPPORT], VECTOR) - due, 0
    for j in range(len(half.knots)):
        for i in range(done, half.knots[j]):
            columns, b, gap = _visit(records, half, i)
            weight, moment = fma(b, b, weight), fma(b * b, half.x[i], moment)
            advanced = fma(weight, gap, lever)
            energy, lever, cross = fma(lever + advanced, gap, energy), advanced, fma(moment, gap, cross)
            passed += select(b != 0.0, columns[0], 0.0)
        allowed, done = (passed >= due) & (passed <= last), half.knots[j]
        due = select(allowed, passed + spacing, due)
        store_whole(memory[j, ENERGY], select(allowed, energy, np.inf))
        store_whole(memory[j, OUTSIDE], energy)
        store_whole(memory[j, CROSS], cross)


@kernel(inline=True)
def _advance(records: Any, half: Any, j: int, g: Lanes, f: Lanes) -> tuple[Lanes, Lanes]:
    """g and f at knot j, from those at the knot before."""
    for i in range(half.knots[j - 1] if j else 0, half.knots[j]):
        columns, b, gap = _visit(records, half, i)
        g = fma(load_whole(as_column(columns), g.shape.column), b, g)
        f = fma(g, gap, f)
    return g, f


@kernel(inline=True)
def _take_out(memory: DenseMatrix, f: DenseMatrix, coordinates: DenseMatrix) -> tuple[Lanes, Lanes]:
    outside, cross = load_whole(memory[OUTSIDE], VECTOR), load_whole(memory[CROSS], VECTOR)
    for k in range(len(f)):
        along = load_whole(f[k], VECTOR)
        outside, cross = fma(-along, along, outside), fma(-along, load_whole(coordinates[k], VECTOR), cross)
    store_whole(memory[OUTSIDE], outside)
    store_whole(memory[CROSS], cross)
    return outside, cross


@kernel(inner=True)
def _replay_knots(records: Records, half: Half, coordinates: DenseMatrix, memory: DenseStack) -> None:
    """Take old basis vectors out of the knots. `coordinates` has the linear terms' products with them."""
    g = f = full(REPLAYED, 0.0)
    stored = scratch(REPLAYED.rows, WIDTH, np.float64)
    for j in range(len(half.knots)):
        g, f = _advance(records, half, j, g, f)
        store_whole(stored, f)
        _take_out(memory[j], stored, coordinates)


@kernel(inline=True)
def _start_lines(records: Records, x: AnyVector, line: DenseMatrix) -> None:
    energy = full(VECTOR, 0.0)
    for i in range(len(x)):
        term = load_whole(records.singles[i], VECTOR) * x[i]
        energy = fma(term, term, energy)
    store_whole(line[LINE_ENERGY], energy)
    store_whole(line[LINE_OUTSIDE], energy)


@kernel(inline=True)
def _project_lines(records: Records, x: AnyVector, columns: Shape, coordinates: DenseMatrix) -> None:
    """Find the linear terms' products with the records' columns."""
    products = full(columns, 0.0)
    for i in range(len(x)):
        term = load_whole(records.singles[i], VECTOR) * x[i]
        products = fma(load_whole(as_column(records.doubles[i, _PARENTS:]), columns.column), term, products)
    store_whole(coordinates, products)


@kernel(inline=True)
def _take_out_of_lines(line: DenseMatrix, coordinates: DenseMatrix) -> Lanes:
    outside = load_whole(line[LINE_OUTSIDE], VECTOR)
    for k in range(len(coordinates)):
        along = load_whole(coordinates[k], VECTOR)
        outside = fma(-along, along, outside)
    outside = select(outside > _NEW_LINE * load_whole(line[LINE_ENERGY], VECTOR), outside, 0.0)
    store_whole(line[LINE_OUTSIDE], outside)
    return outside


@kernel(inner=True)
def _step_lines(records: Records, x: AnyVector, coordinates: DenseMatrix, line: DenseMatrix) -> None:
    """Take the new basis vectors out of the linear terms, and find their gains."""
    _project_lines(records, x, STEP, coordinates)
    outside, with_r = _take_out_of_lines(line, coordinates[:2]), load_whole(coordinates[2], VECTOR)
    store_whole(line[LINE_GAIN], select(outside > 0.0, with_r * with_r / outside, 0.0))
    store_whole(line[HINGE_GAIN], full(VECTOR, 0.0))


@kernel(inner=True)
def _step_knots(
    records: Records, half: Half, coordinates: DenseMatrix, memory: DenseStack, line: DenseMatrix
) -> None:
    """Take the new basis vectors out of the knots, and improve on the best hinge beside each linear term."""
    g = f = full(STEP, 0.0)
    stored, with_r = scratch(STEP.rows, WIDTH, np.float64), load_whole(coordinates[2], VECTOR)
    line_energy, line_outside = load_whole(line[LINE_ENERGY], VECTOR), load_whole(line[LINE_OUTSIDE], VECTOR)
    inverse = select(line_outside > 0.0, 1.0 / line_outside, 0.0)
    best, row = load_whole(line[HINGE_GAIN], VECTOR), load_whole(line[ROW], VECTOR)
    for j in range(len(half.knots)):
        g, f = _advance(records, half, j, g, f)
        store_whole(stored, f)
        outside, cross = _take_out(memory[j], stored[:2], coordinates)
        share = cross * inverse
        outside, product = fma(-share, cross, outside), fma(-share, with_r, load_whole(stored[2], VECTOR))
        energy = fma(share * share, line_energy, load_whole(memory[j, ENERGY], VECTOR))
        better = (outside > _NEW_HINGE * energy) & (product * product > best * outside)
        if any_lane(better):
            best = select(better, product * product / outside, best)
            row = select(better, half.order[half.knots[j]], row)
    store_whole(line[HINGE_GAIN], best)
    store_whole(line[ROW], row)


@kernel
def start(
    records: Records, features: Features, group: Memory, limits: DenseMatrix, first: int, stop: int
) -> None:
    """Start the linear terms and knots of the features from `first` to `stop`."""
    for j in range(first, stop):
        _start_lines(records, features.values[j], group.lines[j])
        for k in range(2 * j, 2 * j + 2):
            half, remembered = _half(features, group.knots, k)
            _start_knots(records, half, limits, remembered)


@kernel
def replay(records: Records, features: Features, group: Memory, first: int, stop: int) -> None:
    """Show the old basis vectors in the records to the features from `first` to `stop`."""
    coordinates = scratch(REPLAYED.rows, WIDTH, np.float64)
    for j in range(first, stop):
        _project_lines(records, features.values[j], REPLAYED, coordinates)
        _take_out_of_lines(group.lines[j], coordinates)
        for k in range(2 * j, 2 * j + 2):
            half, remembered = _half(features, group.knots, k)
            _replay_knots(records, half, coordinates, remembered)


@kernel
def step(records: Records, features: Features, group: Memory, first: int, stop: int) -> None:
    """Find the gains of the features from `first` to `stop`."""
    coordinates = scratch(STEP.rows, WIDTH, np.float64)
    for j in range(first, stop):
        _step_lines(records, features.values[j], coordinates, group.lines[j])
        for k in range(2 * j, 2 * j + 2):
            half, remembered = _half(features, group.knots, k)
            _step_knots(records, half, coordinates, remembered, group.lines[j])
