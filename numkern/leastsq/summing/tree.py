"""The binary tree over block numbers, which makes a sum independent of how its rows were cut.

A *forest* is the complete subtrees that cover a range of blocks, left to right. Nodes are never
changed once made, so forests can share them and a refused chunk leaves nothing behind.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from numkern._dense.product.matrices import TERM_COST
from numkern._runtime.inputs import Array
from numkern._runtime.threads import LONGEST_TASK, is_brief, spread, team
from numkern.leastsq.summing.blocks import AUTO, DOUBLE_DOUBLE, ROW, SQUARES, WORDS_OF_AUTO, add_nodes
from numkern.leastsq.summing.chunks import ABSENT, READ_IN_PLACE, check_values, readable, rows_of
from numkern.leastsq.summing.packing import BLOCK, Chunk
from numkern.leastsq.summing.subtree import tree_kernel, work_size

#: The most numbers that are converted at once, and that finished nodes hold before they are joined.
_CONVERTED, _HELD = 1 << 19, 1 << 21


class Subtree(NamedTuple):
    first_block: int
    blocks: int
    node: Array


Forest = tuple[Subtree, ...]


def cover(start: int, stop: int, largest: int = 1 << 62) -> Iterator[tuple[int, int]]:
    """The first block and size of each complete subtree in a range of blocks."""
    while start < stop:
        size = min(start & -start or largest, 1 << (min(largest, stop - start).bit_length() - 1))
        yield start, size
        start += size


def joined(left: Array, right: Array) -> Array:
    out = np.empty_like(left)
    if len(left) != 2:  # the first word is a sum by itself
        with np.errstate(all="ignore"):  # `solve` refuses sums that overflowed
            np.add(left[0], right[0], out[0])
    if len(left) != 1:  # the last two are a double-double one
        add_nodes(left[-2:], right[-2:], out[-2:])
    return out


def planted(forest: Forest, tree: Subtree) -> Forest:
    """The forest with one more subtree on its right, and all siblings joined."""
    while forest and forest[-1].blocks == tree.blocks and tree.first_block // tree.blocks % 2:
        *rest, left = forest
        forest, tree = tuple(rest), Subtree(left.first_block, 2 * tree.blocks, joined(left.node, tree.node))
    return *forest, tree


def folded(nodes: list[Array]) -> Array:
    """The sum of a forest's nodes, as the root of a complete tree would have it: from the right."""
    return functools.reduce(lambda right, left: joined(left, right), reversed(nodes))


class Summer:
    """Sums rows into nodes, for one choice of columns and summation."""

    def __init__(self, m: int, p: int, summation: str, intercept: bool) -> None:
        self.summation = summation
        words, effort = {AUTO: (3, 5), DOUBLE_DOUBLE: (2, 4)}.get(summation, (1, 1))
        self.shape = words, m + intercept - SQUARES, m + intercept + p
        self._block_cost = BLOCK * (effort * TERM_COST * (m + 8) * (m / 2 + p) + 0.15 * (m + p))
        self._spare_work: list[Array] = []

    def node(
        self, chunk: Chunk, origin: Array, first: tuple[int, int], running: Array | None = None
    ) -> Array:
        """The node of a complete subtree or a whole stream. `first` numbers its first row for refusals."""
        size = work_size(self.shape, 1 if self.summation == ROW else -(-len(chunk.design) // BLOCK))
        try:
            work = self._spare_work.pop()
        except IndexError:
            work = ABSENT
        work = work if len(work) >= size else np.zeros(size)
        out = np.zeros(self.shape) if running is None else running.copy()
        rows = readable(chunk)
        if self.summation == AUTO:
            finite = True
            for summation, words in WORDS_OF_AUTO.items():
                finite &= tree_kernel(summation)(rows, origin, work, out[words])
        else:
            finite = tree_kernel(self.summation)(rows, origin, work, out)
        self._spare_work.append(work)
        if not finite:
            check_values(chunk, *first)
        return out

    def is_brief(self, chunk: Chunk, threads: int | None) -> bool:
        """Whether a whole stream is best summed by one call of `node`."""
        small = len(chunk.design) * self.shape[2] <= _CONVERTED
        if threads is None and len(chunk.design) < 2 * BLOCK:  # threads take whole blocks
            threads = 1
        return small and is_brief(threads, len(chunk.design) / BLOCK * self._block_cost)

    def release(self) -> None:
        """Give back a large workspace, which is cheap to make again beside the work that needs it."""
        self._spare_work = [work for work in self._spare_work[:1] if len(work) <= _HELD]

    def grown(
        self, forest: Forest, chunk: Chunk, origin: Array, first: tuple[int, int], threads: int | None
    ) -> Forest:
        """The forest with the whole blocks of `chunk` added.

        `first` is the number of their first row in the user's chunk, and in the stream.
        """
        start, count = first[1] // BLOCK, len(chunk.design) // BLOCK
        workers = team(threads, count * self._block_cost)
        largest = min(5 * LONGEST_TASK / self._block_cost, count / (4 * workers) if workers > 1 else count)
        if not {chunk.design.dtype, chunk.target.dtype} <= READ_IN_PLACE:
            largest = min(largest, _CONVERTED / BLOCK / max(1, self.shape[2]))

        def summed(block: int, size: int, running: Array | None = None) -> Subtree:
            skipped = (block - start) * BLOCK
            rows = rows_of(chunk, skipped, skipped + size * BLOCK)
            return Subtree(
                block, size, self.node(rows, origin, (first[0] + skipped, first[1] + skipped), running)
            )

        parts = list(cover(start, start + count, 1 << (max(1, int(largest)).bit_length() - 1)))
        if self.summation == ROW:
            for block, size in parts:
                node = summed(block, size, forest[0].node if forest else None).node
                forest = (Subtree(0, block + size, node),)
            return forest

        def wave(some: list[tuple[int, int]]) -> list[Subtree]:
            # An estimate this long makes every subtree a task of its own.
            cost = len(some) * LONGEST_TASK * (workers > 1)
            done = spread(lambda i, j: [summed(*part) for part in some[i:j]], len(some), cost, workers)
            return [tree for trees in done for tree in trees]

        step = max(4 * workers if workers > 1 else 1, _HELD // max(1, self.shape[1] * self.shape[2]))
        for at in range(0, len(parts), step):
            forest = functools.reduce(planted, wave(parts[at : at + step]), forest)
        return forest
