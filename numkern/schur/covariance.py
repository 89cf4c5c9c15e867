"""Diagonal blocks of the inverse of the normal matrix.

S⁻¹ is found only where the factor has entries (Takahashi, Fagan and Chin). That includes every pair of kept
blocks that share an eliminated one, whose covariance is L⁻ᵀ(I + Σ Zᵢ (S⁻¹)ᵢⱼ Zⱼᵀ)L⁻¹.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from numkern._dense.cholesky import solve_factored, substitute
from numkern._dense.product.matrices import shared_product
from numkern._dense.product.tiled import SUBTRACT
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern.schur.elimination import Factorisation
from numkern.schur.layout import Layout, panel_array
from numkern.schur.passes.binding import Bound, Sizes
from numkern.schur.passes.reading import add_inherited, blocks_at, mirrored
from numkern.schur.refinement import is_trusted, probe, refined
from numkern.schur.structure import integers, running
from numkern.smallblas import matmul


def _columns(layout: Layout, node: int) -> Array:
    """The columns of S that a node's panel holds."""
    blocks = layout.lists[layout.list_starts[node] : layout.list_starts[node + 1]]
    firsts = layout.block_starts[blocks]
    places = running(sizes := layout.block_starts[blocks + 1] - firsts)
    return integers(places[-1]) + (firsts - places[:-1]).repeat(sizes)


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
        u[:] = mirrored(square)


def _selected(system: Factorisation, chosen: Sequence[Array]) -> list[Array]:
    """It uses up the factor."""
    layout, blocks, size = system.plan.layout, chosen[0], system.problem.sizes[0]
    _invert(layout, system.u, system.threads)
    middle = np.tile(np.eye(size), (len(blocks), 1, 1))
    cost = 200 * sum(system.analysis.pairs) * len(blocks) / max(1, len(system.known.h))
    for left, right in itertools.product(system.kinds, repeat=2):
        sizes = Sizes(e=size, f=left.f.shape[2], other=right.f.shape[2])
        spread(
            Bound(add_inherited, sizes, layout, system.u, left, right, blocks, middle),
            len(blocks),
            cost,
            system.threads,
        )
    inverse = system.known.inverse[blocks]
    found = [
        matmul(
            inverse.swapaxes(1, 2), matmul(middle, inverse, threads=system.threads), threads=system.threads
        )
    ]
    for kind, kept in zip(system.kinds, chosen[1:]):
        positions = kind.where.positions[kept]
        found.append(
            blocks_at(layout, system.u, positions, positions, (kind.f.shape[2],) * 2, system.threads)
        )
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
        out[is_touched] = mirrored(blocks)
        out[~is_touched] = np.eye(damping.shape[1]) * np.square(1 / damping[wanted[~is_touched], None])
        if not np.isfinite(out).all():
            system.problem.refuse("a covariance overflows: rescale its columns")
        results.append(out)
    return results
