"""Where the upper triangle of S lies in one flat array, which its factor then overwrites.

Consecutive block rows form a *node*. A node stores its rows as one row-major panel, with only the block
columns that it lists: its own, and then some later ones. A dense S is one node that lists them all.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.views import DenseIntegers, DenseMatrix, DenseVector, restride
from numkern._simd.workspace import padded
from numkern.schur.structure import integers, running

#: Longer rows than this are padded.
_SHORT_ROW = 128


class Layout(NamedTuple):
    #: The first row of S in each block, and the order of S.
    block_starts: DenseIntegers
    node_of: DenseIntegers
    #: The first block of each node, and the count of blocks.
    node_starts: DenseIntegers
    list_starts: DenseIntegers
    lists: DenseIntegers
    #: Beside `lists`, and one longer: the sum of the sizes of the blocks before.
    columns: DenseIntegers
    #: Where each panel starts, and where the last one ends.
    offsets: DenseIntegers
    strides: DenseIntegers


def laid_out(sizes: Array, node_starts: Array, list_starts: Array, lists: Array) -> Layout:
    block_starts, columns = running(sizes), running(sizes[lists])
    widths = np.diff(columns[list_starts])
    strides = np.array(
        [padded(width) if width > _SHORT_ROW else width for width in widths.tolist()], np.int64
    )
    node_of = integers(len(widths)).repeat(np.diff(node_starts))
    offsets = running(np.diff(block_starts[node_starts]) * strides)
    return Layout(block_starts, node_of, node_starts, list_starts, lists, columns, offsets, strides)


def dense_layout(sizes: Array) -> Layout:
    ends = running([len(sizes)])
    return laid_out(sizes, ends, ends, integers(len(sizes)))


def panel_array(layout: Layout, values: Array, node: int) -> Array:
    """`panel`, for Python."""
    height = np.diff(layout.block_starts[layout.node_starts[node : node + 2]])[0]
    width = np.diff(layout.columns[layout.list_starts[node : node + 2]])[0]
    rows = values[layout.offsets[node] : layout.offsets[node + 1]]
    return rows.reshape(height, layout.strides[node])[:, :width]


@kernel(inline=True)
def first_row(layout: Layout, node: int) -> int:
    return layout.block_starts[layout.node_starts[node]]


@kernel(inline=True)
def column_in(layout: Layout, node: int, entry: int) -> int:
    """The column of the node's panel at which an entry of its list starts."""
    return layout.columns[entry] - layout.columns[layout.list_starts[node]]


@kernel(inline=True)
def panel(layout: Layout, values: DenseVector, node: int) -> DenseMatrix:
    height = first_row(layout, node + 1) - first_row(layout, node)
    width = column_in(layout, node, layout.list_starts[node + 1])
    return restride(values[layout.offsets[node] :], (height, width), (8 * layout.strides[node], 8))


@kernel(inline=True)
def map_columns(layout: Layout, node: int, column_of: DenseIntegers) -> None:
    """Note, by block, where the node's panel has each block that it lists."""
    for entry in range(layout.list_starts[node], layout.list_starts[node + 1]):
        column_of[layout.lists[entry]] = column_in(layout, node, entry)


@kernel(inline=True)
def entry_from(layout: Layout, low: int, high: int, block: int) -> int:
    """The first entry from `low` up to `high` that lists `block` or a later one, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if layout.lists[middle] < block:
            low = middle + 1
        else:
            high = middle
    return low
