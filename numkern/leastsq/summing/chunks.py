"""Rows as users pass them: their checks, and the raw form in which they wait for a whole block.

A raw row is its design and target entries, its gate and its weight. A closed row is all zeros.
"""

from typing import Any

import numpy as np

from numkern._compile.decorators import by_type, kernel
from numkern._runtime.inputs import FLOAT32, FLOAT64, Array, converted, numbers, ranked
from numkern._simd.across import any_lane
from numkern._simd.lanes import full
from numkern._simd.memory import load, load_whole, prefetch, store, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, DenseMatrix, Vector, View, as_column, dense, is_dense
from numkern.leastsq.summing.packing import Chunk

ABSENT = np.empty(0)
READ_IN_PLACE = {FLOAT32, FLOAT64}
_SCANNED_AT_ONCE = 1 << 18
_ROWS_AT_ONCE, _BYTES_AHEAD = 16, 4096


def _per_row(value: Any, name: str, rows: int) -> Array:
    if value is None:
        return ABSENT
    array = numbers(value, FLOAT64, name)
    if array.shape != (rows,):
        raise ValueError(f"{name} must have one entry for each row, of shape {(rows,)}, got {array.shape}")
    return array


def checked_chunk(design: Any, target: Any, gate: Any, weight: Any, m: int, p: int) -> tuple[Chunk, bool]:
    """A chunk of the right shapes, not yet converted, and whether its target was 1-D."""
    design, target = numbers(design, FLOAT64, "design"), numbers(target, FLOAT64, "target")
    if design.ndim != 2 or design.shape[1] != m:
        raise ValueError(f"design must have shape (rows, {m}), got {design.shape}")
    rows = len(design)
    if target.shape != (rows, p) and (target.shape, p) != ((rows,), 1):
        raise ValueError(
            f"target must have shape {(rows, p)}{f' or {(rows,)}' * (p == 1)}, got {target.shape}"
        )
    per_row = _per_row(gate, "gate", rows), _per_row(weight, "weight", rows)
    return Chunk(design, as_columns(target, "target"), *per_row), target.ndim == 1


def rows_of(chunk: Chunk, start: int, stop: int) -> Chunk:
    return Chunk(chunk[0][start:stop], chunk[1][start:stop], chunk[2][start:stop], chunk[3][start:stop])


def readable(chunk: Chunk) -> Chunk:
    """The chunk in dtypes that the kernels read."""
    if chunk.gate is chunk.weight is ABSENT and chunk.design.dtype is chunk.target.dtype is FLOAT64:
        return chunk
    design, target = (x if x.dtype in READ_IN_PLACE else converted(x, FLOAT64, "rows") for x in chunk[:2])
    return Chunk(
        design, target, converted(chunk.gate, FLOAT64, "gate"), converted(chunk.weight, FLOAT64, "weight")
    )


def check_values(chunk: Chunk, first_in_chunk: int, first_in_stream: int) -> None:
    """Refuse the first open row that holds NaN, infinity or a negative weight."""
    step = _SCANNED_AT_ONCE // (chunk.design.shape[1] + chunk.target.shape[1] + 1) + 1
    for start in range(0, len(chunk.design), step):
        part = readable(rows_of(chunk, start, start + step))
        faults = []
        for name, values in part._asdict().items():
            bad = ~np.isfinite(values) | (values < 0) if name == "weight" else ~np.isfinite(values)
            if len(part.gate) and len(bad):
                bad[part.gate == 0] = False
            if bad.any():
                index = np.unravel_index(bad.argmax(), bad.shape)
                faults.append((index[0], name, "".join(f", column {j}" for j in index[1:]), values[index]))
        if faults:
            row, name, column, value = min(faults, key=lambda fault: fault[0])
            expected = "finite and not negative" if name == "weight" else "finite"
            stream = f" (row {first_in_stream + start + row} of the stream)" * (
                first_in_stream != first_in_chunk
            )
            where = f"row {first_in_chunk + start + row}{column}{stream}"
            raise ValueError(f"{name} must be {expected}, got {value} in {where}")


@kernel(inline=True)
def _copy_checked(raw: DenseMatrix, source: AnyMatrix, gate: Vector) -> bool:
    probe, width = full(VECTOR, False), source.shape[1]
    edge = width & -VECTOR.width if len(gate) == 0 and is_dense(source) else 0
    for k in range(len(source)):
        for j in range(0, edge, VECTOR.width):
            prefetch(source[k, j:], _BYTES_AHEAD)
            x = load_whole(dense(source)[k, j:], VECTOR)
            store_whole(raw[k, j:], x)
            probe |= x - x != 0.0
    for j in range(edge, width, VECTOR.width):
        for k in range(len(source)):
            prefetch(source[k, j:], _BYTES_AHEAD)
            x = load(source[k, j:], VECTOR) if len(gate) == 0 or gate[k] != 0.0 else full(VECTOR, 0.0)
            store(raw[k, j:width], x)
            probe |= x - x != 0.0
    return not any_lane(probe)


@kernel
def stash(raw: DenseMatrix, at: int, design: AnyMatrix, target: View, gate: Vector, weight: Vector) -> bool:
    """Write rows into `raw` from row `at` on. False if they hold something to refuse."""
    sound, rows, last = True, raw[at:], raw.shape[1] - 1
    for k in range(0, len(design), _ROWS_AT_ONCE):
        some = gate[k:] if len(gate) else gate
        sound &= _copy_checked(rows[k:], design[k : k + _ROWS_AT_ONCE], some)
        sound &= _copy_checked(rows[k:, design.shape[1] :], columns(target)[k : k + _ROWS_AT_ONCE], some)
    for k in range(len(design)):
        g = gate[k] if len(gate) else 1.0
        w = 0.0 if g == 0.0 else weight[k] if len(weight) else 1.0
        rows[k, last - 1], rows[k, last] = g, w
        sound &= (g - g == 0.0) & (w >= 0.0) & (w < np.inf)
    return sound


def from_raw(raw: Array, m: int) -> Chunk:
    """Raw rows as a chunk. Gates or weights that are all one are left out, which changes no bit."""
    gate, weight = (ABSENT if _all_ones(column) else column for column in (raw[:, -2], raw[:, -1]))
    return Chunk(raw[:, :m], raw[:, m:-2], gate, weight)


@kernel
def _all_ones(column: Vector) -> bool:
    ones = True
    for k in range(len(column)):
        ones &= column[k] == 1.0
    return ones


@by_type
def columns(view: Any) -> Any:
    return (lambda view: as_column(view)) if view.ndim == 1 else (lambda view: view)


def as_columns(array: Array, name: str) -> Array:
    """A vector as one column, or a matrix as it is."""
    return array[:, None] if array.ndim == 1 else ranked(array, name, 2)
