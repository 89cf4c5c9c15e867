"""S = UᵀU by supernodes, in the memory that holds S, and solves with U.

A node first loses one product from each earlier node that lists it, in the order of those nodes, and is
then factored like a dense panel. Threads take whole subtrees, or columns of one node, so they change no bit.
"""

import functools
from typing import NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.cholesky import factor, substitute
from numkern._dense.product.matrices import TERM_COST, multiply_fused
from numkern._dense.product.tiled import ASSIGN, SUBTRACT
from numkern._runtime.inputs import Array
from numkern._runtime.threads import LONGEST_TASK, spread
from numkern._simd.memory import load, load_whole, store, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import DenseIntegers, DenseMatrix, DenseVector, Vector, reshape
from numkern._simd.workspace import LINE, carve, padded
from numkern.schur.layout import Layout, column_in, entry_from, first_row, map_columns, panel, panel_array
from numkern.schur.sparse.supernodes import Updates, updates_of
from numkern.schur.structure import integers

#: The columns of one product, unless a block has more.
_COLUMNS = 192
#: Rough nanoseconds to start on a product, and the least for which threads share one node.
_START_COST, _SHARED = 500, 1_000_000


class Schedule(NamedTuple):
    updates: Updates
    #: Rough nanoseconds for each node.
    costs: Array
    #: Batches of nodes that need no others.
    subtrees: list[Array]
    #: The other nodes, in batches that go one after another. A costly node is a batch of its own.
    trunk: list[Array]
    #: The most rows, and the most columns, of any panel.
    height: int
    width: int


def _batches(nodes: Array, key: Array) -> list[Array]:
    return np.split(nodes, np.flatnonzero(np.diff(key)) + 1) if len(nodes) else []


def schedule(layout: Layout) -> Schedule:
    updates, columns = updates_of(layout), layout.columns
    heights, widths = np.diff(layout.block_starts[layout.node_starts]), np.diff(columns[layout.list_starts])
    target = integers(len(heights)).repeat(np.diff(updates.starts))
    rows = (columns[updates.ends] - columns[updates.firsts]).astype(float)
    terms = (
        heights[updates.sources]
        * rows
        * (columns[layout.list_starts[updates.sources + 1]] - columns[updates.firsts])
    )
    costs = np.bincount(target, _START_COST + 2 * TERM_COST * terms, len(heights))
    costs = costs + _START_COST + 2 * TERM_COST * heights * heights * widths

    parent = np.full_like(heights, len(heights))
    np.minimum.at(parent, updates.sources, target)
    totals = [*costs.tolist(), np.inf]
    for node, above in enumerate(parent.tolist()):
        totals[above] += totals[node]
    grain = min(costs.sum() / 16, LONGEST_TASK)
    is_low = np.array(totals) <= grain
    low, high = np.flatnonzero(is_low), np.flatnonzero(~is_low[:-1])
    # A batch of low nodes may end only at the root of a subtree.
    finished = np.maximum.accumulate(np.where(is_low[parent[low]], 0.0, costs[low].cumsum()))
    shared = costs[high] > _SHARED
    trunk_key = costs[high].cumsum() // LONGEST_TASK + 2 * shared.cumsum() - shared
    subtrees = _batches(low, np.append(0.0, finished[:-1]) // grain)
    return Schedule(
        updates, costs, subtrees, _batches(high, trunk_key), int(heights.max()), int(widths.max())
    )


@kernel(inline=True)
def _run_end(layout: Layout, column_of: DenseIntegers, first: int, end: int) -> int:
    """Where the entries from `first` on stop being side by side in the mapped panel."""
    shift, entry = column_of[layout.lists[first]] - layout.columns[first], first + 1
    while entry < end and column_of[layout.lists[entry]] - layout.columns[entry] == shift:
        entry += 1
    return entry


@kernel(inline=True)
def _subtract(target: DenseMatrix, part: DenseMatrix) -> None:
    edge = part.shape[1] & -VECTOR.width
    for i in range(len(part)):
        for j in range(0, edge, VECTOR.width):
            store_whole(target[i, j:], load_whole(target[i, j:], VECTOR) - load_whole(part[i, j:], VECTOR))
        if edge < part.shape[1]:
            rest = target[i, edge : part.shape[1]]
            store(rest, load(rest, VECTOR) - load(part[i, edge:], VECTOR))


@kernel(inline=True)
def _scatter(
    layout: Layout,
    column_of: DenseIntegers,
    target: DenseMatrix,
    product: DenseMatrix,
    rows: tuple[int, int],
    entries: tuple[int, int],
) -> None:
    """Subtract a product, whose rows and columns are those of two ranges of entries, run by run."""
    columns, top = layout.columns, rows[0]
    while top < rows[1]:
        bottom, left = _run_end(layout, column_of, top, rows[1]), entries[0]
        strip = product[columns[top] - columns[rows[0]] : columns[bottom] - columns[rows[0]]]
        while left < entries[1]:
            right = _run_end(layout, column_of, left, entries[1])
            part = strip[:, columns[left] - columns[entries[0]] : columns[right] - columns[entries[0]]]
            _subtract(target[column_of[layout.lists[top]] :, column_of[layout.lists[left]] :], part)
            left = right
        top = bottom


@kernel
def _update(
    layout: Layout,
    updates: Updates,
    values: DenseVector,
    node: int,
    column_of: DenseIntegers,
    work: DenseVector,
    low: int,
    high: int,
) -> None:
    """Take the earlier nodes' products from the node's block columns `low` up to `high`."""
    target, columns = panel(layout, values, node), layout.columns
    map_columns(layout, node, column_of)
    for update in range(updates.starts[node], updates.starts[node + 1]):
        source, top = updates.sources[update], updates.firsts[update]
        u, last = panel(layout, values, source), layout.list_starts[source + 1]
        left, end = entry_from(layout, top, last, low), entry_from(layout, top, last, high)
        while left < end:
            right = left + 1
            while right < end and columns[right + 1] - columns[left] <= _COLUMNS:
                right += 1
            bottom = min(updates.ends[update], right)
            a = u[:, column_in(layout, source, top) : column_in(layout, source, bottom)].T
            b = u[:, column_in(layout, source, left) : column_in(layout, source, right)]
            product = carve(work, len(a), b.shape[1])[0]
            multiply_fused(product, a, b, ASSIGN)
            _scatter(layout, column_of, target, product, (top, bottom), (left, right))
            left = right


@kernel
def _finish(layout: Layout, values: DenseVector, node: int, start: int, stop: int) -> None:
    """Solve for a range of the columns to the right of a panel's factored square."""
    rows = panel(layout, values, node)
    for j in range(len(rows) + start, len(rows) + stop, _COLUMNS):
        substitute(rows[:, : len(rows)].T, rows[:, j : min(j + _COLUMNS, len(rows) + stop)], None)


@kernel
def _factor_square(layout: Layout, values: DenseVector, node: int, floors: Vector) -> int:
    """Returns the first row of S that fails, or its order."""
    rows, top = panel(layout, values, node), first_row(layout, node)
    done = factor(rows[:, : len(rows)], floors[top : top + len(rows)], None)
    return top + done if done < len(rows) else len(floors)


@kernel
def _factor_nodes(
    layout: Layout,
    updates: Updates,
    values: DenseVector,
    floors: Vector,
    nodes: DenseIntegers,
    column_of: DenseIntegers,
    work: DenseVector,
) -> int:
    """Returns the first row that fails, or the order of S."""
    for at in range(len(nodes)):
        _update(layout, updates, values, nodes[at], column_of, work, 0, len(column_of))
        done = _factor_square(layout, values, nodes[at], floors)
        if done < len(floors):
            return done
        rows = panel(layout, values, nodes[at])
        _finish(layout, values, nodes[at], 0, rows.shape[1] - len(rows))
    return len(floors)


def factor_sparse(layout: Layout, plan: Schedule, values: Array, floors: Array, threads: int | None) -> int:
    """Like the dense `factor`, it returns the order of S, or a row whose pivot is too small."""

    def workspace() -> tuple[Array, Array]:
        return np.empty_like(layout.node_of), np.empty(
            plan.height * padded(max(plan.height, _COLUMNS)) + LINE
        )

    def in_turn(batches: list[Array]) -> int:
        return _factor_nodes(layout, plan.updates, values, floors, np.concatenate(batches), *workspace())

    def shared(node: int) -> int:
        height, width = panel_array(layout, values, node).shape
        edges = np.append(
            layout.lists[layout.list_starts[node] : layout.list_starts[node + 1]], len(layout.node_of)
        )

        def update(start: int, stop: int) -> None:
            _update(layout, plan.updates, values, node, *workspace(), edges[start], edges[stop])

        spread(update, len(edges) - 1, plan.costs[node], threads, even=True)
        if (done := _factor_square(layout, values, node, floors)) == len(floors):
            finish = functools.partial(_finish, layout, values, node)
            spread(finish, width - height, TERM_COST * height * height * width, threads, _COLUMNS // 4)
        return done

    done = len(floors)
    if plan.subtrees:
        cost = sum(plan.costs[nodes].sum() for nodes in plan.subtrees)
        # A piece stops at its first failure, which is the earliest one however the batches are cut.
        done = min(spread(lambda i, j: in_turn(plan.subtrees[i:j]), len(plan.subtrees), cost, threads))
    for nodes in plan.trunk:
        if done == len(floors):
            done = shared(nodes[0]) if plan.costs[nodes[0]] > _SHARED else in_turn([nodes])
    return done


@kernel(inline=True)
def _exchange(layout: Layout, node: int, x: DenseVector, work: DenseVector, gathering: bool) -> None:
    """Gather into `work` the items of `x` for the node's later columns, or subtract `work` from them."""
    first, at = layout.list_starts[node] + layout.node_starts[node + 1] - layout.node_starts[node], 0
    for entry in range(first, layout.list_starts[node + 1]):
        for row in range(
            layout.block_starts[layout.lists[entry]], layout.block_starts[layout.lists[entry] + 1]
        ):
            if gathering:
                work[at] = x[row]
            else:
                x[row] -= work[at]
            at += 1


@kernel
def _forward(
    layout: Layout, values: DenseVector, x: DenseVector, work: DenseVector, start: int, stop: int
) -> None:
    for node in range(start, stop):
        u, own = panel(layout, values, node), x[first_row(layout, node) :]
        height, later = len(u), u[:, len(u) :]
        for i in range(height):
            known = own[i] = own[i] / u[i, i]
            for j in range(i + 1, height):
                own[j] -= known * u[i, j]
        multiply_fused(reshape(work, (1, later.shape[1])), reshape(own, (1, height)), later, ASSIGN)
        _exchange(layout, node, x, work, False)


@kernel
def _backward(
    layout: Layout, values: DenseVector, x: DenseVector, work: DenseVector, start: int, stop: int
) -> None:
    """It counts the nodes from the last."""
    for turn in range(start, stop):
        node = len(layout.strides) - 1 - turn
        u, own = panel(layout, values, node), x[first_row(layout, node) :]
        height, later = len(u), u[:, len(u) :]
        _exchange(layout, node, x, work, True)
        multiply_fused(reshape(own, (1, height)), reshape(work, (1, later.shape[1])), later.T, SUBTRACT)
        for i in range(height - 1, -1, -1):
            known = own[i] = own[i] / u[i, i]
            for j in range(i):
                own[j] -= known * u[j, i]


def solve_sparse(layout: Layout, plan: Schedule, values: Array, x: Array) -> None:
    """Solve UᵀU z = x into `x`."""
    work = np.empty(plan.width)
    for sweep in _forward, _backward:
        spread(functools.partial(sweep, layout, values, x, work), len(layout.strides), len(values), 1)
