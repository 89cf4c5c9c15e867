"""Which blocks of S can be nonzero: those of two kept blocks that share a row or an eliminated block."""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.views import DenseIntegers
from numkern.schur.structure import Analysis, integers, members, running

#: A smaller block counts as this many entries, since the analysis takes as much memory for its indices.
_LEAST_ENTRIES = 8


class Lists(NamedTuple):
    """List i is ``items[starts[i]:starts[i + 1]]``."""

    starts: DenseIntegers
    items: DenseIntegers


@kernel
def _link(
    groups_of: Lists,
    blocks_of: Lists,
    sizes: DenseIntegers,
    most: int,
    seen: DenseIntegers,
    ends: DenseIntegers,
    out: DenseIntegers,
) -> bool:
    """Append each block to its neighbours' lists, which `ends` follows. An empty `out` only counts.

    Gives up, with False, once the blocks have more than `most` entries.
    """
    entries = 0
    for i in range(len(sizes)):
        for at in range(groups_of.starts[i], groups_of.starts[i + 1]):
            group = groups_of.items[at]
            for member in range(blocks_of.starts[group], blocks_of.starts[group + 1]):
                j = blocks_of.items[member]
                if seen[j] != i:
                    if len(out):
                        out[ends[j]] = i
                    seen[j] = i
                    ends[j] += 1
                    entries += max(sizes[i] * sizes[j], _LEAST_ENTRIES)
        if entries > most:
            return False
    return True


def _lists(owners: Array, count: int, items: Array) -> Lists:
    starts, places = members(owners, count)
    return Lists(starts, items[places])


def neighbours(analysis: Analysis, sizes: Array, most: int) -> Lists | None:
    """The sorted block columns of each block row, or None if they hold more than `most` entries."""
    eliminated = analysis.numberings[0]
    # A row with no eliminated block is a group of its own.
    alone, count = np.flatnonzero(eliminated.of_row < 0), len(eliminated.labels)
    groups, blocks = [], []
    for where in analysis.structures:
        linking = np.flatnonzero(where.row_f[alone] >= 0)
        groups += [where.cell_e, count + linking]
        blocks += [where.positions[where.cell_f], where.positions[where.row_f[alone[linking]]]]
    group, block = np.concatenate(groups), np.concatenate(blocks)
    given = _lists(block, len(sizes), group), _lists(group, count + len(alone), block), sizes, most

    counts, unseen = np.zeros_like(sizes), np.full_like(sizes, -1)
    if not _link(*given, unseen.copy(), counts, integers(0)):
        return None
    starts = running(counts)
    _link(*given, unseen, starts.copy(), items := np.empty(starts[-1], np.int64))
    return Lists(starts, items)


def owners(lists: Lists) -> Array:
    """Beside the items: the list that each is in."""
    return integers(len(lists.starts) - 1).repeat(np.diff(lists.starts))
