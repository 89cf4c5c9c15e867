"""Francis's implicit QR step: a pair of shifts makes a bulge, which reflections chase down the diagonal."""

from typing import TypeAlias

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.copying import copy
from numkern._simd.formulas import formula
from numkern._simd.lanes import Lanes, Shape, sqrt
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.numbers import fma
from numkern._simd.tile import VECTOR
from numkern._simd.views import DenseMatrix, DenseVector, Matrix, scratch, sized

#: A conjugate or real pair: the two real parts, and the size of the imaginary parts.
Shifts: TypeAlias = tuple[float, float, float]
#: I + t vᵀ with v[0] = 1, as v[1], v[2], t[0], t[1] and t[2].
Reflection: TypeAlias = tuple[float, float, float, float, float]

#: Columns that a loop may run past its end.
MARGIN = 32
#: Enough lanes to hide the latency from one reflection to the next.
_STRIP = Shape(1, (4 if REGISTERS > 16 else 2) * WIDTH)
#: The most bulges in a chain, and the steps that they take before the rest of the matrix catches up.
_CHAIN, _LEG = 12, 36
_LEG_ROWS = 3 * _CHAIN + _LEG
_BETA, _RECORD = 5, 6
_RECORDS = _LEG * _RECORD


@kernel(inline=True)
def _reflection(x: float, y: float, z: float) -> tuple[Reflection, float]:
    """The one that takes (x, y, z) to (β, 0, 0), and β."""
    if y == 0.0 and z == 0.0:
        return (0.0, 0.0, 0.0, 0.0, 0.0), x
    squares, unit = fma(x, x, fma(y, y, z * z)), 1.0
    if squares < 2.0**-900:
        x, y, z, unit = x * 2.0**600, y * 2.0**600, z * 2.0**600, 2.0**-600
        squares = fma(x, x, fma(y, y, z * z))
    beta = sqrt(squares) * (-1.0 if x >= 0.0 else 1.0)
    v1, v2, t = y / (x - beta), z / (x - beta), (x - beta) / beta
    return (v1, v2, t, t * v1, t * v2), beta * unit


@kernel(inline=True)
def _bulge(h: DenseMatrix, shifts: Shifts) -> tuple[float, float, float]:
    """A multiple of the first column of (H − μ₁)(H − μ₂)."""
    first, second, imaginary = shifts
    size = abs(h[0, 0] - second) + imaginary + abs(h[1, 0])
    if size == 0.0:
        return 0.0, 0.0, 0.0
    below = h[1, 0] / size
    x = below * h[0, 1] + (h[0, 0] - first) * ((h[0, 0] - second) / size) + imaginary * (imaginary / size)
    return x, below * ((h[0, 0] - first) + (h[1, 1] - second)), below * h[2, 1]


@formula
def _reflected(
    x: Lanes, y: Lanes, z: Lanes, v1: float, v2: float, t0: float, t1: float, t2: float
) -> tuple[Lanes, Lanes, Lanes]:
    along = fma(v1, y, fma(v2, z, x))
    return fma(t0, along, x), fma(t1, along, y), fma(t2, along, z)


@kernel(inline=True)
def _reflect_rows(rows: DenseMatrix, start: int, stop: int, reflection: Reflection) -> None:
    """The first three rows, in the whole registers that cover columns `start` to `stop`."""
    for j in range(start & -WIDTH, stop, WIDTH):
        a, b, c = rows[0, j:], rows[1, j:], rows[2, j:]
        x, y, z = _reflected(load_whole(a, VECTOR), load_whole(b, VECTOR), load_whole(c, VECTOR), *reflection)
        store_whole(a, x)
        store_whole(b, y)
        store_whole(c, z)


@kernel(inline=True)
def _reflect_columns(columns: DenseMatrix, reflection: Reflection) -> None:
    """The first three columns, from the last row up, since the next step waits for the last rows."""
    for i in range(len(columns) - 1, -1, -1):
        row = columns[i]
        row[0], row[1], row[2] = _reflected(row[0], row[1], row[2], *reflection)


@kernel(inline=True)
def _next_reflection(h: DenseMatrix, k: int, low: int, shifts: Shifts) -> tuple[Reflection, float]:
    x, y, z = _bulge(h[k:, k:], shifts) if k == low else (h[k, k - 1], h[k + 1, k - 1], h[k + 2, k - 1])
    return _reflection(x, y, z)


@kernel(inline=True)
def _push_down(h: DenseMatrix, k: int, low: int, right: int, reflection: Reflection, beta: float) -> None:
    _reflect_rows(h[k:], k, right, reflection)
    if k > low:
        h[k, k - 1], h[k + 1, k - 1], h[k + 2, k - 1] = beta, 0.0, 0.0


@kernel(inline=True)
def extent(h: Matrix, zt: Matrix, low: int, high: int) -> tuple[int, int]:
    """The first row and the end of the columns that must follow a change to the block `low:high`."""
    return (0, len(h)) if zt.shape[1] else (low, high)


@kernel(inline=True)
def chase(h: DenseMatrix, zt: DenseMatrix, low: int, high: int, shifts: Shifts) -> None:
    """One step on the unreduced block `low:high`, of at least three rows."""
    top, right = extent(h, zt, low, high)
    for k in range(low, high - 1):
        reflection, beta = _next_reflection(h, k, low, shifts)
        _push_down(h, k, low, right, reflection, beta)
        _reflect_columns(h[top : min(k + 4, high), k:], reflection)
        _reflect_rows(zt[k:], 0, zt.shape[1], reflection)


@kernel(inline=True)
def _recorded(records: DenseVector, step: int) -> Reflection:
    record = records[step * _RECORD :]
    return record[0], record[1], record[2], record[3], record[4]


@kernel(inner=True)
def _replay(rows: DenseMatrix, records: DenseMatrix, lead: int, steps: int) -> None:
    """Apply a leg's reflections to `rows`, a strip and a bulge at a time. The first started at row `lead`.

    Two of a reflection's three rows stay in registers for the next one.
    """
    for j in range(0, rows.shape[1], _STRIP.width):
        for bulge in range(len(records)):
            start = lead - 3 * bulge
            first, end = max(start, 0), min(start + steps, len(rows) - 2)
            if first >= end:
                continue
            x, y = load_whole(rows[first, j:], _STRIP), load_whole(rows[first + 1, j:], _STRIP)
            for k in range(first, end):
                z = load_whole(rows[k + 2, j:], _STRIP)
                done, x, y = _reflected(x, y, z, *_recorded(records[bulge], k - start))
                store_whole(rows[k, j:], done)
            store_whole(rows[end, j:], x)
            store_whole(rows[end + 1, j:], y)


@kernel(inline=True)
def _advance(
    h: DenseMatrix, low: int, high: int, top: int, right: int, shifts: Matrix, lead: int, records: DenseMatrix
) -> None:
    """Move each bulge one row down, near the diagonal alone. The bulges do not wait for each other."""
    first, end = max(0, (lead - high + 4) // 3), min(len(shifts), (lead - low) // 3 + 1)
    for bulge in range(first, end):
        pair, record = (shifts[bulge, 0], shifts[bulge, 1], shifts[bulge, 2]), records[bulge]
        reflection, record[_BETA] = _next_reflection(h, lead - 3 * bulge, low, pair)
        record[0], record[1], record[2], record[3], record[4] = reflection
    for bulge in range(first, end):
        _push_down(h, lead - 3 * bulge, low, right, _recorded(records[bulge], 0), records[bulge, _BETA])
    for bulge in range(first, end):
        k = lead - 3 * bulge
        _reflect_columns(h[top : min(k + 4, high), k:], _recorded(records[bulge], 0))


@kernel(inline=True)
def chase_chains(h: DenseMatrix, zt: DenseMatrix, low: int, high: int, shifts: Matrix) -> None:
    """`chase` for each row of `shifts`, with the bulges in chains, three rows apart."""
    (top, right), chains = extent(h, zt, low, high), -(-len(shifts) // _CHAIN)
    table, turned = scratch(_CHAIN, _RECORDS, np.float64), scratch(_LEG_ROWS, MARGIN, np.float64)
    for chain in range(chains):
        pairs = shifts[len(shifts) * chain // chains : len(shifts) * (chain + 1) // chains]
        records, finish = table[: len(pairs)], high - 1 + 3 * (len(pairs) - 1)
        for lead in range(low, finish, _LEG):
            steps = min(_LEG, finish - lead)
            first, end = max(low, lead - 3 * (len(pairs) - 1)), min(high - 1, lead + steps) + 2
            near = (end + WIDTH - 1) & -WIDTH
            for step in range(steps):
                _advance(h, low, high, first, near, pairs, lead + step, records[:, step * _RECORD :])
            _replay(sized(h[first:, near:], (end - first, right - near)), records, lead - first, steps)
            _replay(sized(zt[first:], (end - first, zt.shape[1])), records, lead - first, steps)
            for i in range(top, first, MARGIN):
                above = sized(h[i:, first:], (min(MARGIN, first - i), end - first))
                strip = turned[: end - first, : len(above)]
                copy(strip, above.T)
                _replay(strip, records, lead - first, steps)
                copy(above, strip.T)
