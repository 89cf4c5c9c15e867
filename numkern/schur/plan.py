"""The choice between a dense and a sparse factor, which follows from the structure and block sizes alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numkern._dense.cholesky import factor, solve_factored
from numkern._runtime.inputs import Array
from numkern.schur.layout import Layout, dense_layout, panel_array
from numkern.schur.passes.binding import Bound, Sizes
from numkern.schur.passes.cached import factor_cached, solve_cached
from numkern.schur.sparse.cholesky import Schedule, factor_sparse, schedule, solve_sparse
from numkern.schur.sparse.ordering import elimination_order
from numkern.schur.sparse.pattern import neighbours
from numkern.schur.sparse.supernodes import supernodes
from numkern.schur.structure import Analysis, integers

#: The largest order of a dense S, which then takes 3.2 GB.
ORDER_LIMIT = 20_000
#: The most numbers that a sparse S or its factor may store, in 8 GB.
ENTRY_LIMIT = 10**9
#: Up to this order S is dense, and is factored where it lies in cache.
_SMALL = 600
#: So it is, within `ORDER_LIMIT`, if the factor would fill more than this share of its triangle.
_FULL = 0.6


class Plan(NamedTuple):
    analysis: Analysis
    layout: Layout
    #: None for a dense factor.
    schedule: Schedule | None
    #: The row of S for each unknown of z, kind after kind.
    places: Array

    @property
    def longest_row(self) -> int:
        return self.schedule.width if self.schedule else len(self.places)

    def _in_order(self, z: Array) -> Array:
        rows = np.empty(len(z))
        rows[self.places] = z
        return rows

    def factor(self, s: Array, floors: Array, threads: int | None) -> int | None:
        """Overwrite `s` by its factor, or return an unknown whose squared pivot does not exceed its floor."""
        if self.schedule:
            done = factor_sparse(self.layout, self.schedule, s, self._in_order(floors), threads)
        elif len(floors) > _SMALL:
            done = factor(panel_array(self.layout, s, 0), floors, threads)
        else:
            Bound(factor_cached, Sizes(), u := panel_array(self.layout, s, 0), floors)(0, len(u))
            done = int(np.append(u.diagonal() > 0, False).argmin())
        return None if done == len(floors) else int((self.places == done).argmax())

    def solve(self, u: Array, z: Array, threads: int | None) -> None:
        """Solve with the factor `u`, into `z`."""
        if self.schedule:
            solve_sparse(self.layout, self.schedule, u, rows := self._in_order(z))
            z[:] = rows[self.places]
        elif len(z) > _SMALL:
            solve_factored(panel_array(self.layout, u, 0), z[:, None], threads)
        else:
            Bound(solve_cached, Sizes(), panel_array(self.layout, u, 0), z)(0, len(z))


def planned(analysis: Analysis, f_sizes: Sequence[int]) -> Plan:
    sizes = analysis.sizes(f_sizes)
    order = int(sizes.sum())
    most = ENTRY_LIMIT if order > ORDER_LIMIT else int(_FULL * order * order / 2)
    graph = neighbours(analysis, sizes, 2 * most) if order > _SMALL else None
    if graph and (blocks := elimination_order(graph, sizes, most)) is not None:
        blocks, layout = supernodes(graph, sizes, blocks)
        if layout.offsets[-1] <= ENTRY_LIMIT:
            analysis = analysis.reordered(blocks)
            places = [
                (layout.block_starts[where.positions, None] + integers(size)).ravel()
                for where, size in zip(analysis.structures, f_sizes)
            ]
            return Plan(analysis, layout, schedule(layout), np.concatenate(places))
    if order > ORDER_LIMIT:
        raise ValueError(
            f"the factor of S, of order {order:,}, would hold more than {ENTRY_LIMIT:,} numbers:"
            " split the problem, or give eliminate(..., sparse=True) to an iterative solver"
        )
    return Plan(analysis, dense_layout(sizes), None, integers(order))
