"""The multishift QR algorithm with aggressive early deflation (Braman, Byers and Mathias).

A window at the bottom of the active block is brought to Schur form, which turns the one entry on its left
into a spike. Values whose part of the spike is negligible are done, and the others are the next shifts.
"""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.householder import reduce_in_place, reduction_rows
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._simd.copying import copy, fill
from numkern._simd.lanes import sqrt
from numkern._simd.views import DenseMatrix, DenseVector, Matrix, dense, sized
from numkern._simd.workspace import carve, room_for
from numkern.hessenberg.qr.blocks import (
    EPSILON,
    TINY,
    block_start,
    block_value,
    exceptional_shifts,
    split_off,
)
from numkern.hessenberg.qr.bulges import chase_chains, extent
from numkern.hessenberg.qr.double_shift import small_schur

#: The order up to which one bulge at a time is faster, and the widest window. Results depend on both.
SMALL, _WIDEST = 90, 96
#: Counts of rounds without a deflation: between exceptional shifts, until a block has stalled, and the most.
_EXCEPTIONAL, _STALLED, _MOST_ROUNDS = 4, 20, 1000
#: The rows or columns outside the window that are multiplied at once.
_SLAB = 96
FAILED = -1


@kernel(inline=True)
def _window_size(order: int) -> int:
    """For an active block of this order. Results depend on it."""
    return order if order <= SMALL else min(int(2.0 * sqrt(float(order))), _WIDEST)


@kernel(inline=True)
def _undeflated(t: DenseMatrix, vt: DenseMatrix, entry: float) -> int:
    """The rows of the window's Schur form above the values that are done."""
    end = len(t)
    while end:
        start = block_start(t, end)
        value = block_value(t, start, end)
        size = abs(value.real) + value.imag
        spike = abs(entry) * max(abs(vt[start, 0]), abs(vt[end - 1, 0]))
        if spike > max(TINY, EPSILON * (size if size else abs(entry))):
            break
        end = start
    return end


@kernel(inline=True)
def _list_shifts(t: Matrix, shifts: Matrix) -> int:
    """Pair up the last values of a Schur form, to fill at most the rows of `shifts`. Returns their count."""
    end, count, single = len(t), 0, np.nan
    while end and count < len(shifts):
        start = block_start(t, end)
        value = block_value(t, start, end)
        if end - start == 1 and np.isnan(single):
            single = value.real
        else:
            other, single = (value.real, single) if end - start == 2 else (single, np.nan)
            shifts[count, 0], shifts[count, 1], shifts[count, 2] = value.real, other, value.imag
            count += 1
        end = start
    return count


@kernel(inner=True)
def _multiply_in_place(left: Matrix, rows: Matrix, spare: DenseVector) -> None:
    """rows = left rows"""
    for j in range(0, rows.shape[1], _SLAB):
        slab = rows[:, j : j + _SLAB]
        before = carve(spare, len(slab), slab.shape[1])[0]
        copy(before, slab)
        multiply_fused(slab, left, before, ASSIGN)


@kernel(inline=True)
def _fold_spike(t: DenseMatrix, vt: DenseMatrix, kept: int, entry: float, work: DenseVector) -> float:
    """Return the `kept` rows to Hessenberg form, with the spike as one entry again. Returns that entry."""
    order = kept + 1
    room = carve(work, 2 * order + reduction_rows(order), order)[0]
    fill(sized(room, (len(room), room.strides[0] // 8)), 0.0)
    bordered, qt = room[:order], room[order : 2 * order]
    copy(bordered[1:, 1:], t[:kept, :kept])
    for i in range(kept):
        bordered[1 + i, 0] = entry * vt[i, 0]
    reduce_in_place(bordered, qt.T, room[2 * order :], None)
    copy(t[:kept, :kept], bordered[1:, 1:])
    spare = work[room_for(2 * order, order) :]
    _multiply_in_place(qt[1:, 1:], t[:kept, kept:], spare)
    _multiply_in_place(qt[1:, 1:], vt[:kept], spare)
    return bordered[1, 0]


@kernel(inline=True)
def _deflate(
    h: DenseMatrix, zt: DenseMatrix, low: int, high: int, shifts: Matrix, work: DenseVector
) -> tuple[int, int]:
    """Returns the new end of the active block, and the count of pairs put into `shifts`."""
    size = _window_size(high - low)
    start, (top, right) = high - size, extent(h, zt, low, high)
    entry = h[start, start - 1] if start > low else 0.0
    room, work = carve(work, 2 * size + 2, size + 1)
    fill(sized(room, (len(room), room.strides[0] // 8)), 0.0)
    t, vt = room[:size, :size], room[size + 1 : 2 * size + 1, :size]
    copy(t, h[start:high, start:high])
    for i in range(size):
        vt[i, i] = 1.0
    if not small_schur(t, vt):
        return high, 0
    kept = _undeflated(t, vt, entry)
    count = _list_shifts(t[:kept], shifts[: 7 * size // 20])
    if kept == size:
        return high, count
    if start > low:
        h[start, start - 1] = _fold_spike(t, vt, kept, entry, work) if kept else 0.0
    copy(h[start:high, start:high], t)
    _multiply_in_place(vt, h[top:start, start:high].T, work)
    _multiply_in_place(vt, h[start:high, high:right], work)
    _multiply_in_place(vt, zt[start:high], work)
    return start + kept, count


@kernel(inline=True)
def _shrink(h: DenseMatrix, zt: DenseMatrix, high: int, work: DenseVector) -> int:
    shifts, work = carve(work, _WIDEST // 2, 3)
    for rounds in range(1, _MOST_ROUNDS):
        low = split_off(h, high, rounds > _STALLED)
        if high - low == 1:
            return low
        end, count = _deflate(h, zt, low, high, shifts, work)
        if rounds % _EXCEPTIONAL == 0:
            count = min(max(count, 2), (end - low - 1) // 2)
            for i in range(count):
                shifts[i, 0], shifts[i, 1], shifts[i, 2] = exceptional_shifts(h, end - 1 - 2 * i)
        # After a rich deflation, another is likely to succeed without a sweep.
        if end == high or (end - low > SMALL and 4 * (high - end) < _window_size(high - low)):
            chase_chains(h, zt, low, end, shifts[:count])
        if end < high:
            return end
    return FAILED


@kernel(lazy=True)
def shrink(h: Matrix, zt: Matrix, high: int) -> int:
    """Iterate on the rows before `high` until some are in Schur form. Returns the rest's end, or `FAILED`."""
    size = max(SMALL, _window_size(high)) + 1
    work = np.empty(room_for(4 * size + reduction_rows(size) + 64, max(size, _SLAB)))
    return _shrink(dense(h), dense(zt), high, work)
