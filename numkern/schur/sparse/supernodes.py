"""The pattern of the factor, and its block rows grouped into nodes that are worth a matrix product.

A node's *parent* is the node of the first later block that it lists. A node changes only its ancestors.
"""

from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.views import DenseIntegers
from numkern.schur.layout import Layout, laid_out
from numkern.schur.sparse.pattern import Lists, owners
from numkern.schur.structure import integers, inverted, members, running

# These decide the order of the sums, so they are the same on every CPU.
#: The most rows in a node of several blocks.
_TALLEST = 192
#: A node may store this share of zeros, or twice as much while it has no more rows than `_SHORT`.
_ZEROS, _SHORT = 0.15, 40


class Updates(NamedTuple):
    """For each node, the earlier nodes that list some of its blocks, and the entries that do so."""

    starts: DenseIntegers
    sources: DenseIntegers
    firsts: DenseIntegers
    ends: DenseIntegers


class _Tree(NamedTuple):
    parent: DenseIntegers
    #: The sum of the sizes of the later blocks in each node's list.
    beyond: DenseIntegers
    #: Where each node's list ends so far.
    ends: DenseIntegers


@kernel
def _climb(
    graph: Lists,
    order: DenseIntegers,
    node_at: DenseIntegers,
    sizes: DenseIntegers,
    tree: _Tree,
    seen: DenseIntegers,
    lists: DenseIntegers,
) -> None:
    """Append each block to the lists from its earlier neighbours' nodes up to its own (Liu).

    `node_at` and `sizes` go by the graph's numbers. With empty `lists` it only counts.
    """
    for position in range(len(order)):
        block = order[position]
        own = node_at[block]
        for at in range(graph.starts[block], graph.starts[block + 1]):
            node = node_at[graph.items[at]]
            while node <= own and seen[node] != position:
                if len(lists):
                    lists[tree.ends[node]] = position
                seen[node] = position
                tree.ends[node] += 1
                if node < own:
                    tree.beyond[node] += sizes[block]
                    if tree.parent[node] < 0:
                        tree.parent[node] = own
                    node = tree.parent[node]


def _tree(graph: Lists, sizes: Array, order: Array, node_of: Array, starts: Array, lists: Array) -> _Tree:
    tree = _Tree(np.full_like(starts, -1), np.zeros_like(starts), starts.copy())
    _climb(graph, order, node_of[inverted(order)], sizes, tree, np.full_like(starts, -1), lists)
    return tree


def _postorder(tree: _Tree) -> Array:
    """An order in which each subtree is consecutive, and each node follows its widest child."""
    children: list[list[int]] = [[] for _ in range(len(tree.parent) + 1)]
    parents = tree.parent.tolist()
    for node in np.argsort(tree.beyond, kind="stable").tolist():
        children[parents[node]].append(node)
    waiting, backwards = children[-1], []
    while waiting:
        backwards.append(waiting.pop())
        waiting += children[backwards[-1]]
    return np.array(backwards[::-1], np.int64)


def _node_starts(sizes: Array, beyond: Array, follows_child: Array) -> Array:
    starts, height, needed = [], 0, 0
    for block, (size, later, may_join) in enumerate(
        zip(sizes.tolist(), beyond.tolist(), follows_child.tolist())
    ):
        own = size * (size + 1) // 2 + size * later
        height, needed = height + size, needed + own
        stored = height * (height + 1) // 2 + height * later
        allowed = stored * _ZEROS * (2 if height <= _SHORT else 1)
        if not may_join or height > _TALLEST or stored - needed > allowed:
            starts.append(block)
            height, needed = size, own
    return np.array([*starts, len(sizes)], np.int64)


def supernodes(graph: Lists, sizes: Array, order: Array) -> tuple[Array, Layout]:
    """An order with the same fill as the given one, and the layout of the factor in that order."""
    nothing = integers(0)
    tree = _tree(graph, sizes, order, integers(len(order)), np.zeros_like(order), nothing)
    post = _postorder(tree)
    order, follows_child = order[post], np.append(False, tree.parent[post[:-1]] == post[1:])
    node_starts = _node_starts(sizes[order], tree.beyond[post], follows_child)
    last_blocks, heights = post[node_starts[1:] - 1], np.diff(node_starts)
    list_starts = running(tree.ends[last_blocks] + heights - 1)
    lists = np.empty(list_starts[-1], np.int64)
    _tree(graph, sizes, order, integers(len(heights)).repeat(heights), list_starts[:-1], lists)
    return order, laid_out(sizes[order], node_starts, list_starts, lists)


def updates_of(layout: Layout) -> Updates:
    source, target = owners(Lists(layout.list_starts, layout.lists)), layout.node_of[layout.lists]
    firsts = np.flatnonzero(np.diff(source, prepend=-1) | np.diff(target, prepend=-1))
    ends = np.append(firsts[1:], len(source))
    source, target = source[firsts], target[firsts]
    starts, chosen = members(np.where(source < target, target, -1), len(layout.strides))
    return Updates(starts, source[chosen], firsts[chosen], ends[chosen])
