"""Diagonal blocks of the inverse of the normal matrix.

S⁻¹ is found only where the factor has entries (Takahashi, Fagan and Chin). That includes every pair of kept
blocks that share an eliminated one, whose covariance is L⁻ᵀ(I + Σ Zᵢ (S⁻¹)ᵢⱼ Zⱼᵀ)L⁻¹.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.cholesky import solve_factored, substitute
from numkern._dense.product.matrices import multiply_fused, shared_product
from numkern._dense.product.tiled import ADD, ASSIGN, SUBTRACT
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern._simd.views import DenseIntegers, DenseMatrix, DenseStack, DenseVector
from numkern.schur.elimination import Factorisation
from numkern.schur.layout import Layout, block_at, blocks_at, panel_array
from numkern.schur.passes.blocks import Kind
from numkern.schur.refinement import is_trusted, probe, refined
from numkern.schur.structure import integers, running
from numkern.smallblas import matmul


def _columns(layout: Layout, node: int) -> Array:
    """The columns of S that a node's panel holds."""
    blocks = layout.lists[layout.list_starts[node] : layout.list_starts[node + 1]]
    firsts = layout.block_starts[blocks]
    places = running(sizes := layout.block_starts[blocks + 1] - firsts)
    return integers(places[-1]) + (firsts - places[:-1]).repeat(sizes)


def _mirrored(squares: Array) -> Array:
    return np.triu(squares) + np.triu(squares, 1).swapaxes(-1, -2)


def _invert(layout: Layout, values: Array, threads: int | None) -> None:
    """Overwrite the factor by the entries of S⁻¹ at the same places, from the last node to the first."""
    nodes = range(len(layout.strides))
    panels, columns = (
        [panel_array(layout, values, node) for node in nodes],
        [_columns(layout, node) for node in nodes],
    )
    node_of = layout.node_of.repeat(np.diff(layout.block_starts))
    for node in reversed(nodes):
        height = len(panels[node])
        u, later, wanted = panels[node][:, :height], panels[node][:, height:], columns[node][height:]
        solve_factored(u, square := np.eye(height), threads)
        if len(wanted):
            substitute(u[::-1, ::-1], (gains := later.copy())[::-1], threads)
            later[:] = 0.0
            for i, j in itertools.pairwise([0, *np.flatnonzero(np.diff(node_of[wanted])) + 1, len(wanted)]):
                places = np.searchsorted(columns[above := node_of[wanted[i]]], wanted[i:])
                known = panels[above][places[: j - i]].take(places, axis=1)
                shared_product(later[:, i:], gains[:, i:j], known, SUBTRACT, threads)
                shared_product(later[:, i:j], gains[:, j:], known[:, j - i :].T, SUBTRACT, threads)
            shared_product(square, gains, later.T, SUBTRACT, threads)
        u[:] = _mirrored(square)


@kernel
def _add_inherited(
    layout: Layout,
    inverse: DenseVector,
    left: Kind,
    right: Kind,
    blocks: DenseIntegers,
    out: DenseStack,
    work: DenseMatrix,
) -> None:
    """Add Σ Zᵢ (S⁻¹)ᵢⱼ Zⱼᵀ over the cells of two kinds, for some eliminated blocks."""
    for n in range(len(blocks)):
        p = blocks[n]
        for cell in range(right.where.e_cell_starts[p], right.where.e_cell_starts[p + 1]):
            j = right.where.positions[right.where.cell_f[cell]]
            for other in range(left.where.e_cell_starts[p], left.where.e_cell_starts[p + 1]):
                block = block_at(layout, inverse, left.where.positions[left.where.cell_f[other]], j)
                multiply_fused(work, left.z[other], block, ASSIGN)
                multiply_fused(out[n], work, right.z[cell].T, ADD)


def _selected(system: Factorisation, chosen: Sequence[Array]) -> list[Array]:
    """It uses up the factor."""
    layout, blocks, size = system.plan.layout, chosen[0], system.problem.sizes[0]
    _invert(layout, system.u, system.threads)
    middle = np.tile(np.eye(size), (len(blocks), 1, 1))

    def task(start: int, stop: int) -> None:
        for left, right in itertools.product(system.kinds, repeat=2):
            work = np.empty(right.z.shape[1:])
            _add_inherited(layout, system.u, left, right, blocks[start:stop], middle[start:stop], work)

    cost = 400 * sum(system.analysis.pairs) * len(blocks) / max(1, len(system.known.h))
    spread(task, len(blocks), cost, system.threads)
    inverse = system.known.inverse[blocks]
    found = [
        matmul(
            inverse.swapaxes(1, 2), matmul(middle, inverse, threads=system.threads), threads=system.threads
        )
    ]
    for kind, kept in zip(system.kinds, chosen[1:]):
        positions = kind.where.positions[kept]
        found.append(blocks_at(layout, system.u, positions, positions, (kind.f.shape[2],) * 2))
    return found


def _solved(system: Factorisation, chosen: Sequence[Array]) -> list[Array]:
    """By a refined solve for each column."""
    found = [np.empty((len(blocks), size, size)) for blocks, size in zip(chosen, system.problem.sizes)]
    for kind, (blocks, out) in enumerate(zip(chosen, found)):
        for n, column in np.ndindex(out.shape[:2]):
            unit = np.zeros_like(system.diagonal)
            system.parts(unit)[kind][blocks[n], column] = 1.0
            x = refined(system, system.solve(unit), system.problem.b, unit)
            out[n, column] = system.parts(x)[kind][blocks[n]]
    return found


def _has_digits(system: Factorisation) -> bool:
    if is_trusted(system):
        return True
    x = system.solve(rhs := probe(system))
    return refined(system, x, system.problem.b, rhs) is x


def covariances(system: Factorisation, labels: Sequence[Array]) -> list[Array]:
    """For the blocks of each kind with these labels, in a polished system whose `b` is zero."""
    chosen, touched = [], []
    for numbering, wanted in zip(system.analysis.numberings, labels):
        order = np.argsort(numbering.labels)
        touched.append(np.isin(wanted, numbering.labels))
        chosen.append(order[np.searchsorted(numbering.labels, wanted[touched[-1]], sorter=order)])
    found = (_selected if _has_digits(system) else _solved)(system, chosen)
    results = []
    for blocks, is_touched, wanted, damping in zip(found, touched, labels, system.problem.dampings):
        out = np.empty((len(wanted), *blocks.shape[1:]))
        out[is_touched] = _mirrored(blocks)
        out[~is_touched] = np.eye(damping.shape[1]) * np.square(1 / damping[wanted[~is_touched], None])
        if not np.isfinite(out).all():
            system.problem.refuse("a covariance overflows: rescale its columns")
        results.append(out)
    return results
