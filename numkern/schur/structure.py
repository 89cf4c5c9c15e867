"""Which rows and blocks meet. A *cell* is one pair of an eliminated and a kept block that share rows.

Only blocks that some row touches take part, under numbers of their own. So the analysis is linear in the
rows however large the caller's numbers are, and a sparse factor can put the blocks in the order it likes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numkern._runtime.inputs import Array
from numkern._simd.views import DenseIntegers


class Numbering(NamedTuple):
    """The touched blocks of one kind."""

    #: Each row's block, or -1.
    of_row: Array
    #: The caller's number for each block.
    labels: Array
    #: One more than the largest label.
    extent: int
    #: Whether the labels are 0, 1, 2, ...
    is_plain: bool

    def reordered(self, order: Array) -> "Numbering":
        """With block ``order[i]`` as block i."""
        of_row = np.append(inverted(order), -1)[self.of_row]
        return Numbering(of_row, self.labels[order], self.extent, False)

    def gathered(self, values: Array) -> Array:
        """A row for each block, from an array with a row for each label."""
        if self.is_plain or not values.strides[0]:
            return np.ascontiguousarray(values[: len(self.labels)])
        return values.take(self.labels, axis=0)

    def scattered(self, values: Array, count: int) -> Array:
        """A row for each of `count` labels, with zeros for those that no row touches."""
        if self.is_plain and count == len(values):
            return values
        whole = np.zeros((count, *values.shape[1:]))
        whole[self.labels] = values
        return whole

    def untouched(self, count: int) -> Array:
        """The labels below `count` that no row has."""
        unused = np.ones(count, bool)
        unused[self.labels[self.labels < count]] = False
        return np.flatnonzero(unused)


class Structure(NamedTuple):
    """How the eliminated blocks meet one kind of kept block.

    Lists of members are laid end to end: block i has ``rows[starts[i]:starts[i + 1]]``.
    """

    e_starts: DenseIntegers
    e_rows: DenseIntegers
    #: Beside `e_rows`: the row's cell, or -1.
    e_row_cells: DenseIntegers
    #: The cells of an eliminated block are consecutive, in the order of their kept blocks.
    e_cell_starts: DenseIntegers
    cell_e: DenseIntegers
    cell_f: DenseIntegers
    row_f: DenseIntegers
    f_starts: DenseIntegers
    f_rows: DenseIntegers
    f_cell_starts: DenseIntegers
    f_cells: DenseIntegers
    #: Where each kept block stands in S among those of all kinds. It ascends.
    positions: DenseIntegers


class Analysis(NamedTuple):
    #: Of the eliminated blocks, and then of each kind of kept block.
    numberings: Sequence[Numbering]
    structures: Sequence[Structure]
    #: The pairs of cells that share an eliminated block, for each kind.
    pairs: Sequence[int]

    def sizes(self, f_sizes: Sequence[int]) -> Array:
        """The size of the block at each position."""
        sizes = np.empty(sum(len(where.positions) for where in self.structures), np.int64)
        for where, size in zip(self.structures, f_sizes):
            sizes[where.positions] = size
        return sizes

    def reordered(self, order: Array) -> "Analysis":
        """With the kept block at position ``order[i]`` moved to i.

        Eliminated blocks follow their first kept block, so that neighbouring rows of S find them in cache.
        """
        e, *kinds = self.numberings
        moved, first = inverted(order), np.full(len(e.labels), len(order), np.int64)
        for where in self.structures:
            np.minimum.at(first, where.cell_e, moved[where.positions][where.cell_f])
        positions = [moved[where.positions] for where in self.structures]
        numberings = [
            kind.reordered(np.argsort(key, kind="stable"))
            for kind, key in zip([e, *kinds], [first, *positions])
        ]
        return analyse(numberings, [np.sort(places) for places in positions])


def integers(*bounds: int) -> Array:
    return np.arange(*bounds, dtype=np.int64)


def inverted(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = integers(len(order))
    return inverse


def running(counts: Array | Sequence[int]) -> Array:
    """Where each of some lists starts, if they have these lengths, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=starts[1:])
    return starts


def members(index: Array, blocks: int, key: Array | None = None) -> tuple[Array, Array]:
    """The places at which each block stands in `index`, as lists. `key` refines the order of `index`."""
    counts = np.bincount(index + 1, minlength=blocks + 1)
    if key is None:  # NumPy sorts short integers in linear time
        key = index.astype(np.int16) if blocks < 2**15 else index
    return running(counts[1:]), np.argsort(key, kind="stable")[counts[0] :]


def numbered(index: Array) -> Numbering:
    extent = int(index.max(initial=-1)) + 1
    if extent <= len(index) and np.bincount(index + 1)[1:].all():
        return Numbering(index.copy(), integers(extent), extent, True)
    labels, of_row = np.unique(np.append(index, -1), return_inverse=True)
    return Numbering(of_row[:-1] - 1, labels[1:], extent, False)


def _structure(eliminated: Numbering, kept: Numbering, positions: Array) -> Structure:
    e_blocks, f_blocks = len(eliminated.labels), len(kept.labels)
    pair = eliminated.of_row * (f_blocks + 1) + kept.of_row
    e_starts, e_rows = members(eliminated.of_row, e_blocks, pair)
    e, f = eliminated.of_row[e_rows], kept.of_row[e_rows]
    opens = (f >= 0) & (np.diff(pair[e_rows], prepend=-1) != 0)
    cell_e, cell_f = e[opens], f[opens]
    return Structure(
        e_starts,
        e_rows,
        np.where(f >= 0, running(opens)[:-1] + opens - 1, -1),
        running(np.bincount(cell_e, minlength=e_blocks)),
        cell_e,
        cell_f,
        kept.of_row,
        *members(kept.of_row, f_blocks),
        *members(cell_f, f_blocks),
        positions,
    )


def analyse(numberings: Sequence[Numbering], positions: Sequence[Array] | None = None) -> Analysis:
    """Without `positions`, the kinds of kept block follow each other."""
    eliminated, *kinds = numberings
    if positions is None:
        starts = running([len(kind.labels) for kind in kinds])
        positions = list(map(integers, starts, starts[1:]))
    structures = [_structure(eliminated, *kind) for kind in zip(kinds, positions)]
    cells = [np.diff(where.e_cell_starts) for where in structures]
    return Analysis(numberings, structures, [int((count * (count + 1) // 2).sum()) for count in cells])
