"""The knot sweep: the best hinge on one feature, for a parent in each lane.

Walking the rows towards the knots, g = Σ b q and f += Δx g give the hinge's projection f on each basis
vector q. With the residual r in q's place, f is h·r. The gain of a knot is (h·r)² / (‖h‖² − ‖f‖²).
"""

import numpy as np

from numkern._core.compiler import kernel
from numkern._core.lanes import Shape, add_squares, any_lane, fma, full, lane_numbers, select
from numkern._core.memory import load, load_whole, prefetch, store, store_whole
from numkern._core.target import REGISTERS, WIDTH
from numkern._core.tile import SQUARE, VECTOR
from numkern._core.views import AnyMatrix, AnyVector, DenseMatrix, DenseVector, View, dense, reshape, scratch
from numkern._dense.copying import carve, room_for

#: Columns of the row-major table: the residual, the row's count, and then the orthonormal basis.
RESIDUAL, COUNT, BASIS = range(3)
#: Rows of the table of each lane's limits, and of its findings.
MIN_SPAN, END_SPAN, SUPPORT = range(3)
ALONG, HINGE_GAIN, ROW = range(3)

#: A hinge with a smaller share of its energy outside the basis is lost in float32 rounding.
_NEW_ENOUGH = 2.0**-20
_ROWS, _AHEAD = 64, 24
#: Basis vectors whose g and f stay in registers together.
_BASIS_TILE = Shape(REGISTERS // 4, WIDTH)
#: A row of a block holds its parents, its linear terms, and its knot's ‖f‖².
_TWO_REGISTERS, _THREE_REGISTERS = Shape(1, 2 * WIDTH), 3 * WIDTH


@kernel
def interleave(records: AnyMatrix, parents: AnyMatrix, linear: AnyMatrix, residual: DenseVector, found: DenseMatrix) -> None:
    """Put each row's parents and linear terms side by side, and find the linear terms' products with r."""
    along, square = full(VECTOR, 0.0), scratch(WIDTH, WIDTH, np.float64)
    inside = lane_numbers(VECTOR) < parents.shape[1]
    for i in range(0, len(records), WIDTH):
        store(dense(records)[i:], select(inside, load(dense(parents.T)[:, i:], SQUARE).T, 0.0))
        store_whole(square, select(inside, load(dense(linear.T)[:, i:], SQUARE).T, 0.0))
        store(dense(records)[i:, WIDTH:], load_whole(square, SQUARE))
        for k in range(min(WIDTH, len(records) - i)):
            along = fma(load_whole(square[k], VECTOR), residual[i + k], along)
    store_whole(found[ALONG], along)


@kernel(inline=True)
def _project(state: DenseMatrix, rows: DenseMatrix, block: View, steps: DenseVector) -> None:
    """Advance g and f of some basis vectors over a block, adding f² to each row's total."""
    g, f = load_whole(state, _BASIS_TILE), load_whole(state[:, WIDTH:], _BASIS_TILE)
    for k in range(len(steps)):
        f = fma(g, steps[k], f)
        store_whole(block[k, 2 * WIDTH :], add_squares(f, load_whole(block[k, 2 * WIDTH :], VECTOR)))
        g = fma(load_whole(rows[k : k + 1].T, _BASIS_TILE.column), load_whole(block[k], VECTOR), g)
    store_whole(state, g)
    store_whole(state[:, WIDTH:], f)


@kernel(inline=True)
def _sweep(
    rows: DenseMatrix, state: DenseMatrix, table: AnyMatrix, records: AnyMatrix, order: AnyVector, x: AnyVector, limits: DenseMatrix, found: DenseMatrix
) -> None:
    block, steps = scratch(_ROWS, _THREE_REGISTERS, np.float64), scratch(1, _ROWS, np.float64)[0]
    zero, along = full(VECTOR, 0.0), load_whole(found[ALONG], VECTOR)
    weight = lever = energy = g_r = f_r = g_u = f_u = passed = zero
    due, spacing = load_whole(limits[END_SPAN], VECTOR), load_whole(limits[MIN_SPAN], VECTOR)
    last = load_whole(limits[SUPPORT], VECTOR) - due
    best, where = load_whole(found[HINGE_GAIN], VECTOR), load_whole(found[ROW], VECTOR)
    for start in range(0, len(order), _ROWS):
        count = min(_ROWS, len(order) - start)
        for k in range(count):
            i = start + k
            later, row = order[min(i + _AHEAD, len(order) - 1)], order[i]
            prefetch(records[later], 0)
            for offset in range(0, 4 * table.shape[1] + 60, 64):
                prefetch(table[later], offset)
            for j in range(0, table.shape[1], WIDTH):
                store_whole(rows[k, j:], load(dense(table)[row, j:], VECTOR))
            store_whole(block[k], load_whole(dense(records)[row], _TWO_REGISTERS))
            store_whole(block[k, 2 * WIDTH :], zero)
            steps[k] = abs(np.float64(x[max(i - 1, 0)]) - x[i])
        for j in range(BASIS, table.shape[1], _BASIS_TILE.rows):
            _project(state[j - BASIS :], rows[:, j:], block, steps[:count])
        for k in range(count):
            b, u, step = load_whole(block[k], VECTOR), load_whole(block[k, WIDTH:], VECTOR), steps[k]
            advanced = fma(weight, step, lever)
            energy, lever = fma(lever + advanced, step, energy), advanced
            f_r, f_u = fma(g_r, step, f_r), fma(g_u, step, f_u)
            allowed = (passed >= due) & (passed <= last) & (step > 0.0)
            due = select(allowed, passed + spacing, due)
            outside = energy - fma(f_u, f_u, load_whole(block[k, 2 * WIDTH :], VECTOR))
            product = fma(-f_u, along, f_r)
            better = allowed & (outside > _NEW_ENOUGH * energy) & (product * product > best * outside)
            if any_lane(better):
                best, where = select(better, product * product / outside, best), select(better, order[start + k], where)
            weight, g_r, g_u = fma(b, b, weight), fma(b, rows[k, RESIDUAL], g_r), fma(b, u, g_u)
            passed += select(b != 0.0, rows[k, COUNT], 0.0)
    store_whole(found[HINGE_GAIN], best)
    store_whole(found[ROW], where)


@kernel(inline=True)
def _sweep_in(work: DenseVector, table: View, records: View, order: View, x: View, limits: View, found: View) -> None:
    rows, work = carve(work, _ROWS, table.shape[1] + 2 * _BASIS_TILE.rows)
    _sweep(rows, reshape(work, (rows.shape[1], 2 * WIDTH)), table, records, order, x, limits, found)


@kernel
def sweep(table: AnyMatrix, records: AnyMatrix, order: AnyVector, x: AnyVector, limits: DenseMatrix, found: DenseMatrix) -> None:
    """Improve on `found` with the hinges that open towards the start of `order`. `x` is in that order."""
    work = np.zeros(room_for(_ROWS + 2 * WIDTH, table.shape[1] + 2 * _BASIS_TILE.rows))
    _sweep_in(work, table, records, order, x, limits, found)
