"""The kernel that packs a run of blocks in turn, and sums them as a tree."""

import functools
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.lanes import full, sqrt
from numkern._simd.lookahead import STATE, look_at
from numkern._simd.memory import store_whole
from numkern._simd.tile import TILE, VECTOR
from numkern._simd.views import (
    DenseMatrix,
    DenseStack,
    DenseVector,
    Vector,
    reshape,
    scratch,
)
from numkern._simd.workspace import aligned
from numkern.leastsq.summing.blocks import (
    CHAINS,
    DOUBLE_DOUBLE,
    INPUTS,
    ROW,
    SQUARES,
    STRETCH,
    WIDEST_FETCHED,
    add_exactly,
    add_in_order,
    add_pairwise,
)
from numkern.leastsq.summing.packing import (
    BLOCK,
    PANEL,
    PANEL_SIZE,
    Chunk,
    columns_from,
    fetch_rows,
    gather,
    open_rows,
    prepare,
)


@kernel(lazy=True)
def _scale(
    panels: DenseMatrix, width: int, m: int, gates: DenseVector, roots: DenseVector, origin: Vector
) -> None:
    if len(panels) > 1:
        prepare(panels, width, m, gates, roots, origin, True)
    else:
        prepare(panels, width, m, gates, roots, origin, False)


def work_size(node: tuple[int, ...], blocks: int) -> int:
    """The doubles of workspace for a tree of `blocks` blocks, whose nodes have the given shape."""
    words, rows, width = node
    panels = (width // PANEL + 2) * (words * PANEL_SIZE + PANEL)
    return 8 + panels + (blocks - 1).bit_length() * words * rows * width


@functools.cache
def tree_kernel(summation: str) -> Any:
    exact, in_order = summation == DOUBLE_DOUBLE, summation == ROW

    @kernel
    def sum_tree(chunk: Chunk, origin: Vector, work: DenseVector, out: DenseStack) -> bool:
        """Sum the rows into `out` as if they were a whole stream. Row order adds them to `out` instead.

        With an `origin`, which has an entry for each augmented column, there is a column of ones.
        Returns whether all sums of squares are finite.
        """
        design, target, gate, weight = chunk
        (words, rows, width), m = out.shape, design.shape[1]
        scaled, room = len(origin) + len(gate) + len(weight) > 0, (width // PANEL + 1) * PANEL_SIZE
        work = aligned(work)
        panels = reshape(work, (words if len(origin) + len(weight) else 1, room))
        roots = reshape(work[words * room :], (1, width // PANEL * PANEL + PANEL))
        stack = reshape(work[words * room + roots.size :], (64 * words, rows, width))
        lists, ahead = scratch(2, BLOCK, np.int64), scratch(INPUTS, STATE, np.int64)
        listed, next_listed, coming, depth = lists[0], lists[1], -1, 0
        factors, calls = scratch(2, BLOCK, np.float64), 1
        gates, weights = factors[0], factors[1]
        for j in range(0, width, TILE.width):
            calls += -(-min(rows + SQUARES, j + TILE.width) // TILE.rows) * (BLOCK // STRETCH)
        for start in range(0, len(design), BLOCK):
            stop = min(start + BLOCK, len(design))
            count, listed, next_listed, coming = coming, next_listed, listed, -1
            if count < 0:
                count = open_rows(gate[start:stop] if len(gate) else gate, stop - start, listed)
            counted = count
            if 4 * count <= BLOCK and len(gate):
                coming = open_rows(gate[stop : stop + BLOCK], min(BLOCK, len(gate) - stop), next_listed)
                fetch_rows(design[stop:], next_listed[:coming])
                fetch_rows(target[stop:], next_listed[:coming])
            gather(panels[0], 0, design[start:stop], listed, count)
            gather(panels[0], width - target.shape[1], target[start:stop], listed, count)
            if scaled:
                for k in range(count):
                    row = start + (listed[k] if len(gate) else k)
                    gates[k] = gate[row] if len(gate) else 1.0
                    weights[k] = sqrt(weight[row]) if len(weight) else 1.0
                    counted -= weights[k] == 0.0
                    if len(origin):
                        columns_from(panels[0], m)[k, 0] = 1.0
                _scale(panels, width, m, gates[: len(gate)], weights[:count], origin)
            if count % CHAINS.rows:
                for j in range(0, width, VECTOR.width):
                    store_whole(columns_from(panels[0], j)[count:], full(CHAINS, 0.0))
            # The stack holds a subtree for each one in the block's number. Its trailing ones are joined now.
            number, kept = start // BLOCK, 0 if stop == len(design) or in_order else depth
            while kept and number & 1:
                number, kept = number >> 1, kept - 1
            earlier = stack[kept * words : depth * words]
            node = out if stop == len(design) or in_order else stack[kept * words : (kept + 1) * words]
            depth = 0 if in_order else kept + 1
            upcoming = BLOCK if 4 * count > BLOCK and width <= WIDEST_FETCHED else 0
            look_at(ahead[0], design[stop : stop + upcoming], calls)
            look_at(ahead[1], target[stop : stop + upcoming], calls)
            if exact:
                add_exactly(panels, count, counted, earlier, node, roots)
            elif in_order:
                add_in_order(panels, count, counted, node)
            else:
                add_pairwise(panels, count, counted, earlier, node, ahead)
        finite = True
        for j in range(width):
            finite &= out[0, rows + SQUARES, j] < np.inf
        return finite

    return sum_tree
