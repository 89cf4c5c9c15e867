"""Which rows and blocks meet. A *cell* is one pair of an eliminated and a kept block that share rows."""

from typing import NamedTuple

import numpy as np

from numkern._runtime.inputs import Array
from numkern._simd.views import Integers


class Structure(NamedTuple):
    """Lists of members for each block, laid end to end: block i has ``rows[starts[i]:starts[i + 1]]``."""

    e_starts: Integers
    e_rows: Integers
    #: Beside `e_rows`: the row's cell, or -1.
    e_row_cells: Integers
    #: The cells of an eliminated block are consecutive, in the order of their kept blocks.
    e_cell_starts: Integers
    cell_e: Integers
    cell_f: Integers
    f_starts: Integers
    f_rows: Integers
    f_cell_starts: Integers
    f_cells: Integers


def _members(index: Array, blocks: int, order: Array | None = None) -> tuple[Array, Array]:
    order = np.argsort(index, kind="stable") if order is None else order
    members = order[index[order] >= 0]
    return np.searchsorted(index[members], np.arange(blocks + 1, dtype=np.int64)), members


def analyse(e_index: Array, f_index: Array, e_blocks: int, f_blocks: int) -> Structure:
    e_starts, e_rows = _members(e_index, e_blocks, np.lexsort((f_index, e_index)))
    e, f = e_index[e_rows], f_index[e_rows]
    opens = (f >= 0) & ((np.diff(e, prepend=-1) != 0) | (np.diff(f, prepend=-1) != 0))
    row_cells = np.where(f >= 0, np.cumsum(opens, dtype=np.int64) - 1, -1)
    cell_e, cell_f = e[opens], f[opens]
    return Structure(
        e_starts,
        e_rows,
        row_cells,
        _members(cell_e, e_blocks)[0],
        cell_e,
        cell_f,
        *_members(f_index, f_blocks),
        *_members(cell_f, f_blocks),
    )
