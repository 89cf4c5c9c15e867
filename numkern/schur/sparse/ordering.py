"""An order of elimination that keeps the factor sparse: a minimum-degree rule on the blocks.

Eliminating a block joins its neighbours into a *clique*, which is kept as one list under the pivot's number.
Degrees are bounded as by Amestoy, Davis and Duff. The next pivot has the least new fill for each of its
rows, as bounded by Rothberg and Eisenstat, and ties go to the lowest number. The order decides the bits of
a sparse solve, so no detail here can change without changing them.
"""

import math
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._runtime.pseudorandom import scrambled
from numkern._simd.lanes import sqrt
from numkern._simd.views import DenseIntegers, Vector
from numkern.schur.sparse.pattern import Lists
from numkern.schur.structure import integers, running


class _Blocks(NamedTuple):
    """The blocks that remain. Each has room for its neighbours and its cliques from its start on."""

    starts: DenseIntegers
    neighbours: DenseIntegers
    neighbour_ends: DenseIntegers
    cliques: DenseIntegers
    clique_ends: DenseIntegers
    #: The rows of the block and of those merged into it, or 0 once it is gone.
    weight: DenseIntegers
    #: A bound on the weight of all that it is joined to.
    degree: DenseIntegers
    #: The last pivot whose clique took it in.
    joined: DenseIntegers
    #: The block that it was merged into, or itself.
    leader: DenseIntegers
    #: A random number, and the sum of those of its neighbours and cliques.
    tag: DenseIntegers
    signature: DenseIntegers


class _Cliques(NamedTuple):
    starts: DenseIntegers
    ends: DenseIntegers
    members: DenseIntegers
    #: Of the members, or 0 once a larger clique has taken them all in.
    weight: DenseIntegers
    #: The weight that lies outside the clique of the pivot `counted_for`.
    outside: DenseIntegers
    counted_for: DenseIntegers


class _Queue(NamedTuple):
    """A tournament over `score`: item i of `winners` is the better of items 2i and 2i + 1."""

    score: Vector
    winners: DenseIntegers


@kernel(inner=True)
def _rank(queue: _Queue, block: int, score: float) -> None:
    queue.score[block] = score
    match = (len(queue.score) + block) // 2
    while match:
        a, b = queue.winners[2 * match], queue.winners[2 * match + 1]
        queue.winners[match] = a if queue.score[a] <= queue.score[b] else b
        match //= 2


@kernel(inner=True)
def _merge(blocks: _Blocks, queue: _Queue, block: int, leader: int) -> None:
    blocks.weight[block], blocks.leader[block] = 0, leader
    _rank(queue, block, np.inf)


@kernel(inner=True)
def _take_in(blocks: _Blocks, cliques: _Cliques, pivot: int, candidates: DenseIntegers) -> None:
    for at in range(len(candidates)):
        block = candidates[at]
        if blocks.weight[block] and blocks.joined[block] != pivot:
            blocks.joined[block] = pivot
            cliques.members[cliques.ends[pivot]] = block
            cliques.ends[pivot] += 1
            cliques.weight[pivot] += blocks.weight[block]


@kernel(inner=True)
def _form_clique(blocks: _Blocks, cliques: _Cliques, pivot: int, free: int) -> DenseIntegers:
    """Join all that the pivot touches, and find how much of each older clique lies outside."""
    cliques.starts[pivot] = cliques.ends[pivot] = free
    _take_in(blocks, cliques, pivot, blocks.neighbours[blocks.starts[pivot] : blocks.neighbour_ends[pivot]])
    for at in range(blocks.starts[pivot], blocks.clique_ends[pivot]):
        old = blocks.cliques[at]
        if cliques.weight[old]:
            _take_in(blocks, cliques, pivot, cliques.members[cliques.starts[old] : cliques.ends[old]])
            cliques.weight[old] = 0
    members = cliques.members[free : cliques.ends[pivot]]
    for member in range(len(members)):
        block = members[member]
        for at in range(blocks.starts[block], blocks.clique_ends[block]):
            old = blocks.cliques[at]
            if cliques.counted_for[old] != pivot:
                cliques.counted_for[old], cliques.outside[old] = pivot, cliques.weight[old]
            cliques.outside[old] -= blocks.weight[block]
    return members


@kernel(inner=True)
def _prune(blocks: _Blocks, cliques: _Cliques, pivot: int, block: int) -> int:
    """Replace what the pivot's clique covers by that clique. Returns a bound on the weight beyond it."""
    beyond, signature, end = 0, 0, blocks.starts[block]
    for at in range(blocks.starts[block], blocks.neighbour_ends[block]):
        other = blocks.neighbours[at]
        if blocks.weight[other] and blocks.joined[other] != pivot:
            blocks.neighbours[end] = other
            beyond, signature, end = beyond + blocks.weight[other], signature + blocks.tag[other], end + 1
    blocks.neighbour_ends[block], end = end, blocks.starts[block]
    for at in range(blocks.starts[block], blocks.clique_ends[block]):
        old = blocks.cliques[at]
        if cliques.outside[old] > 0:
            blocks.cliques[end] = old
            beyond, signature, end = beyond + cliques.outside[old], signature + blocks.tag[old], end + 1
        else:
            cliques.weight[old] = 0
    blocks.cliques[end] = pivot
    blocks.clique_ends[block], blocks.signature[block] = end + 1, signature
    return beyond


@kernel(inner=True)
def _merge_twins(blocks: _Blocks, queue: _Queue, members: DenseIntegers, table: DenseIntegers) -> None:
    """Merge members that have the same neighbours. Two signatures equal by chance would only cost fill."""
    slots = 2 * len(members)
    for slot in range(slots):
        table[slot] = -1
    for member in range(len(members)):
        block = members[member]
        if blocks.weight[block]:
            slot = blocks.signature[block] % slots
            while table[slot] >= 0 and blocks.signature[table[slot]] != blocks.signature[block]:
                slot = (slot + 1) % slots
            if table[slot] < 0:
                table[slot] = block
            else:
                blocks.weight[table[slot]] += blocks.weight[block]
                _merge(blocks, queue, block, table[slot])


@kernel(inner=True)
def _compact(cliques: _Cliques, pivots: DenseIntegers) -> int:
    """Move the cliques that remain to the front, and return where they end."""
    free = 0
    for step in range(len(pivots)):
        clique = pivots[step]
        if cliques.weight[clique]:
            start, cliques.starts[clique] = cliques.starts[clique], free
            for at in range(start, cliques.ends[clique]):
                cliques.members[free] = cliques.members[at]
                free += 1
            cliques.ends[clique] = free
    return free


@kernel(inline=True)
def _fill(degree: int, joined: int, weight: int) -> float:
    """A bound on the new entries for each row of a block, if `joined` of its degree is one clique already."""
    return (float(degree) * degree - float(joined) * joined) / sqrt(float(weight))


@kernel
def _eliminate(
    blocks: _Blocks, cliques: _Cliques, queue: _Queue, table: DenseIntegers, pivots: DenseIntegers, most: int
) -> int:
    """List the pivots and return their count, or -1 once the factor is sure to exceed `most` entries."""
    remaining = 0
    for block in range(len(pivots)):
        remaining += blocks.weight[block]
        if blocks.weight[block]:
            _rank(queue, block, _fill(blocks.degree[block], 0, blocks.weight[block]))
    steps = free = entries = 0
    while remaining:
        if len(cliques.members) - free < len(pivots):
            free = _compact(cliques, pivots[:steps])
        pivot = pivots[steps] = queue.winners[1]
        height = blocks.weight[pivot]
        _merge(blocks, queue, pivot, pivot)
        members = _form_clique(blocks, cliques, pivot, free)
        for member in range(len(members)):
            block = members[member]
            beyond = _prune(blocks, cliques, pivot, block)
            blocks.degree[block] = min(blocks.degree[block], beyond)
            if beyond == 0:  # eliminating it with the pivot adds no fill
                height += blocks.weight[block]
                cliques.weight[pivot] -= blocks.weight[block]
                _merge(blocks, queue, block, pivot)
        _merge_twins(blocks, queue, members, table)
        width, remaining = cliques.weight[pivot], remaining - height
        for member in range(len(members)):
            block = members[member]
            weight = blocks.weight[block]
            if weight:
                blocks.degree[block] = min(blocks.degree[block] + width, remaining) - weight
                _rank(queue, block, _fill(blocks.degree[block], width - weight, weight))
        steps, free = steps + 1, cliques.ends[pivot]
        entries += height * (height + 1) // 2 + height * width
        if entries + width * width // 2 > most:
            return -1
    return steps


def elimination_order(graph: Lists, sizes: Array, most: int) -> Array | None:
    """The blocks in their order, or None if the factor would have more than `most` entries."""
    count, starts, lengths = len(sizes), graph.starts[:-1], np.diff(graph.starts)
    # A block that meets most others, as a shared lens does, would be scanned at every step. It goes last.
    weight = np.where(lengths > 10 * max(math.isqrt(count), np.median(lengths)), 0, sizes)

    def filled(value: int, length: int = count) -> Array:
        return np.full(length, value, np.int64)

    blocks = _Blocks(
        starts=starts,
        neighbours=graph.items.copy(),
        neighbour_ends=graph.starts[1:].copy(),
        cliques=np.empty_like(graph.items),
        clique_ends=starts.copy(),
        weight=weight,
        degree=np.diff(running(weight[graph.items])[graph.starts]) - weight,
        joined=filled(-1),
        leader=integers(count),
        tag=(scrambled(np.arange(1, count + 1, dtype=np.uint64)) >> np.uint64(24)).astype(np.int64),
        signature=filled(0),
    )
    # The cliques that remain never have more members than the graph had.
    room = np.empty(len(graph.items) + 2 * count, np.int64)
    cliques = _Cliques(filled(0), filled(0), room, filled(0), filled(0), filled(-1))
    leaves = 1 << count.bit_length()
    queue = _Queue(np.full(leaves, np.inf), np.append(filled(count, leaves), integers(leaves)))
    steps = _eliminate(blocks, cliques, queue, filled(0, 2 * count), pivots := filled(0), most)
    if steps < 0:
        return None
    step_of, leader = filled(steps), blocks.leader
    step_of[pivots[:steps]] = integers(steps)
    while (leader[leader] != leader).any():
        leader = leader[leader]
    return np.argsort(step_of[leader], kind="stable")
