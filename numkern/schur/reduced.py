"""S as the caller gets it: both triangles, by the caller's numbers, kind after kind."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from numkern._runtime.inputs import Array
from numkern.schur.elimination import Elimination
from numkern.schur.layout import dense_layout, laid_out, panel_array
from numkern.schur.passes.reading import blocks_at
from numkern.schur.plan import ENTRY_LIMIT, ORDER_LIMIT
from numkern.schur.problem import Problem
from numkern.schur.sparse.pattern import neighbours, owners
from numkern.schur.structure import Analysis, integers, running


class SparseBlocks(NamedTuple):
    """A block-sparse matrix, in the form that ``scipy.sparse.bsr_array`` takes.

    Block row i has the blocks ``data[indptr[i]:indptr[i + 1]]``, in the ascending block columns that
    `indices` holds at the same places.
    """

    data: Array
    indices: Array
    indptr: Array


class ReducedSystem(NamedTuple):
    """``s @ z.ravel() = rhs``, with `s` symmetric. Several kinds of z follow each other."""

    s: Array | SparseBlocks
    rhs: Array


def _rhs(system: Elimination, x: Array) -> Array:
    kinds = list(zip(system.analysis.numberings, system.parts(x), system.problem.dampings))[1:]
    return np.concatenate([kind.scattered(part, len(d)) for kind, part, d in kinds], axis=None)


def _squares(problem: Problem, damping: Array) -> Array:
    with np.errstate(over="ignore"):
        squares = damping * damping
    if not np.isfinite(squares).all():
        problem.refuse("the squares of damping_f overflow: rescale it")
    return squares


def dense_system(problem: Problem, analysis: Analysis, threads: int | None) -> ReducedSystem:
    starts = running([damping.size for damping in problem.dampings[1:]])
    if starts[-1] > ORDER_LIMIT:
        raise ValueError(
            f"a dense S may have an order of up to {ORDER_LIMIT:,}, got {starts[-1]:,}: pass sparse=True"
        )
    system, layout = (
        Elimination(problem, analysis, threads, polished=True),
        dense_layout(analysis.sizes(problem.sizes[1:])),
    )
    values, x = system.reduce(layout)
    s = panel_array(layout, values, 0)
    for i in range(1, len(s)):
        s[i, :i] = s[:i, i]
    if len(s) < starts[-1]:
        kinds = zip(starts, analysis.numberings[1:], problem.sizes[1:])
        rows = np.concatenate(
            [start + kind.labels[:, None] * size + integers(size) for start, kind, size in kinds], axis=None
        )
        touched, s = s, np.diag(_squares(problem, np.concatenate(problem.dampings[1:], axis=None)))
        s[np.ix_(rows, rows)] = touched
    return ReducedSystem(s, _rhs(system, x))


def _cut(blocks: Array, rows: Array, columns: Array, side: int) -> tuple[Array, Array, Array]:
    """Blocks that start at these rows and columns of S, as squares with their block rows and columns."""
    down, across = blocks.shape[1] // side, blocks.shape[2] // side
    i, j = np.broadcast_arrays(
        rows[:, None, None] // side + integers(down)[:, None],
        columns[:, None, None] // side + integers(across),
    )
    return (
        blocks.reshape(-1, down, side, across, side).swapaxes(2, 3).reshape(-1, side, side),
        i.ravel(),
        j.ravel(),
    )


def sparse_system(problem: Problem, analysis: Analysis, threads: int | None) -> ReducedSystem:
    """Its blocks are squares whose side divides the size of every kind."""
    kinds, dampings, f_sizes = analysis.numberings[1:], problem.dampings[1:], problem.sizes[1:]
    sizes, side, starts = analysis.sizes(f_sizes), math.gcd(*f_sizes), running([d.size for d in dampings])
    untouched = sum((len(d) - len(kind.labels)) * size**2 for kind, d, size in zip(kinds, dampings, f_sizes))
    if untouched > ENTRY_LIMIT or not (graph := neighbours(analysis, sizes, ENTRY_LIMIT - untouched)):
        raise ValueError(f"S would hold more than {ENTRY_LIMIT:,} numbers: split the problem")
    i, j = owners(graph), graph.items
    layout = laid_out(sizes, integers(len(sizes) + 1), running(np.bincount(i[i <= j])), j[i <= j])
    system = Elimination(problem, analysis, threads, polished=True)
    values, x = system.reduce(layout)

    kind_of = integers(len(kinds)).repeat([len(kind.labels) for kind in kinds])
    first_rows = starts[kind_of] + np.concatenate([kind.labels for kind in kinds]) * sizes
    pieces = []
    for (k, height), (other, width) in itertools.product(enumerate(f_sizes), repeat=2):
        chosen = (kind_of[i] == k) & (kind_of[j] == other)
        blocks = blocks_at(layout, values, i[chosen], j[chosen], (height, width), threads)
        pieces.append(_cut(blocks, first_rows[i[chosen]], first_rows[j[chosen]], side))
    for start, kind, damping, size in zip(starts, kinds, dampings, f_sizes):
        labels = kind.untouched(len(damping))
        blocks = np.eye(size) * _squares(problem, damping[labels])[:, None]
        pieces.append(_cut(blocks, start + labels * size, start + labels * size, side))
    data, rows, columns = map(np.concatenate, zip(*pieces))
    order = np.lexsort((columns, rows))
    return ReducedSystem(
        SparseBlocks(data[order], columns[order], running(np.bincount(rows))), _rhs(system, x)
    )
