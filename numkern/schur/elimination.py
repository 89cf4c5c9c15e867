"""One problem's passes in their order, on threads.

A vector of all unknowns is flat: y, and then each kind of z, by the numbers of the analysis.
"""

import itertools

import numpy as np

from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern.schur.layout import Layout
from numkern.schur.passes.binding import Bound, Sizes
from numkern.schur.passes.blocks import SINGULAR, TINY, Kind
from numkern.schur.passes.eliminating import GROUP, Inverted, couple, invert, polish
from numkern.schur.passes.reducing import Sums, Target, cross, reduce
from numkern.schur.passes.substituting import carry, substitute
from numkern.schur.plan import Plan
from numkern.schur.problem import Problem
from numkern.schur.structure import Analysis, Structure

#: Beyond this condition, rounding in V can cost the sixth digit.
_ROUGH = 2.0**28


class Elimination:
    """A problem with its y eliminated. If `polished`, an ill-conditioned V costs half as many digits."""

    def __init__(
        self, problem: Problem, analysis: Analysis, threads: int | None, polished: bool = False
    ) -> None:
        self.problem, self.analysis, self.threads = problem, analysis, threads
        self.dampings = [kind.gathered(d) for kind, d in zip(analysis.numberings, problem.dampings)]
        self.ends = list(itertools.accumulate(damping.size for damping in self.dampings))
        #: Of the whole normal matrix. `reduce` fills in the part for z.
        self.diagonal = np.zeros(self.ends[-1])
        self.sizes = Sizes(problem.b.shape[1], problem.sizes[0], weighted=len(problem.weight) > 0)
        self.known = self._invert()
        if polished:
            self._polish()
        self.kinds = [self._couple(*pair) for pair in zip(analysis.structures, problem.jacobians[1:])]

    def parts(self, x: Array) -> list[Array]:
        """Views of a flat vector for each kind, with a row for each block."""
        return [x[end - d.size : end].reshape(d.shape) for d, end in zip(self.dampings, self.ends)]

    def kept(self, x: Array) -> Array:
        return x[self.ends[0] :]

    def _invert(self) -> Inverted:
        problem, damping = self.problem, self.dampings[0]
        e, (blocks, size) = problem.jacobians[0], damping.shape
        known = Inverted(
            np.empty((blocks, size, size)),
            np.empty((blocks, size)),
            self.parts(self.diagonal)[0],
            np.empty(blocks),
        )
        task = Bound(
            invert, self.sizes, self.analysis.structures[0], e, problem.b, problem.weight, damping, known
        )
        spread(task, blocks, 0.5 * e.size * size + blocks * size**3, self.threads, GROUP)
        if not known.condition.max(initial=0.0) < SINGULAR:
            problem.refuse_singular(
                0, self.analysis.numberings[0].labels[~(known.condition < SINGULAR)].min()
            )
        problem.require_damped(0)
        return known

    def _polish(self) -> None:
        e, rough = self.problem.jacobians[0], np.flatnonzero(self.known.condition > _ROUGH)
        given = self.analysis.structures[0], e, self.problem.weight, self.dampings[0], self.known
        rows, size = e.shape[1:]

        def task(start: int, stop: int) -> None:
            polish(*given, rough[start:stop], np.zeros((size + 1, size)), np.empty((2 * rows + size, size)))

        if len(rough):
            spread(task, len(rough), len(rough) * (1000 + size**3), self.threads)

    def _couple(self, where: Structure, f: Array) -> Kind:
        e, inverse = self.problem.jacobians[0], self.known.inverse
        kind = Kind(where, f, np.empty((len(where.cell_e), e.shape[2], f.shape[2])))
        task = Bound(couple, self.sizes._replace(f=f.shape[2]), kind, e, self.problem.weight, inverse)
        spread(task, len(inverse), 0.3 * e.size * (e.shape[2] + f.shape[2]), self.threads)
        return kind

    def reduce(self, layout: Layout) -> tuple[Array, Array]:
        """The upper triangle of S in this layout, and a vector whose part for z is the right-hand side."""
        s, x = np.zeros(layout.offsets[-1]), np.zeros(self.ends[-1])
        target = Target(layout, s, int(np.diff(layout.list_starts).max(initial=0)))
        for k, sums in enumerate(map(Sums, self.parts(x)[1:], self.parts(self.diagonal)[1:])):
            self._reduce_kind(k, sums, target)
        for kind, other in itertools.permutations(self.kinds, 2):
            self._cross(kind, other, target)
        if not all(
            np.isfinite(sums).all() for sums in (self.kept(x), self.kept(self.diagonal), self.known.h)
        ):
            self.problem.refuse("the products of f and b overflow: rescale them")
        return s, x

    def _reduce_kind(self, k: int, sums: Sums, target: Target) -> None:
        kind, damping, (blocks, size) = self.kinds[k], self.dampings[k + 1], sums.rhs.shape
        given = kind, self.problem.b, self.problem.weight, damping, self.known.h, sums, target
        run = Bound(reduce, self.sizes._replace(f=size), *given)

        def task(start: int, stop: int) -> None:
            # The first block rows tend to be the longest, so each task takes some from both ends.
            run(start, stop)
            run(max(blocks - stop, stop), blocks - start)

        cost = 0.05 * size * (self.analysis.pairs[k] * self.sizes.e * size + kind.f.size) + len(target.s)
        spread(task, (blocks + 1) // 2, cost, self.threads)

    def _cross(self, kind: Kind, other: Kind, target: Target) -> None:
        sizes = self.sizes._replace(f=kind.f.shape[2], other=other.f.shape[2])
        # Later blocks precede no block of the other kind.
        if blocks := int(np.searchsorted(kind.where.positions, other.where.positions.max(initial=0))):
            task = Bound(cross, sizes, kind, other, self.problem.weight, target)
            spread(task, blocks, 0.3 * kind.f.size * sizes.other, self.threads)

    def substitute(self, h: Array, x: Array) -> Array:
        """Fill in the y of `x` from its z. It uses up `h`."""
        y, *kept = self.parts(x)
        for kind, z in zip(self.kinds, kept):
            task = Bound(substitute, Sizes(0, *kind.z.shape[1:]), kind, self.known.inverse, h, z, y)
            spread(task, len(y), 0.3 * kind.z.size, self.threads)
        return x

    def finish(self, h: Array, x: Array) -> Array:
        """Turn `x` into a solution in which z, which is not solved for here, is zero. It uses up `h`."""
        self.kept(x)[:] = 0.0
        return self.substitute(h, x)

    def solve(self, rhs: Array) -> Array:
        """The solution of the normal equations for another right-hand side."""
        x, h = rhs.copy(), np.empty_like(self.known.h)
        g, *kept = self.parts(x)
        for kind, z in zip(self.kinds, kept):
            task = Bound(carry, Sizes(0, *kind.z.shape[1:]), kind, self.known.inverse, g, h, z)
            spread(task, len(g), 0.3 * kind.z.size, 1)
        return self.finish(h, x)

    def result(self, x: Array) -> list[Array]:
        """The parts of `x` by the caller's numbers."""
        if not np.isfinite(x).all():
            self.problem.refuse("the solution overflows: rescale b")
        kinds = zip(self.analysis.numberings, self.parts(x), self.problem.dampings)
        return [numbering.scattered(part, len(damping)) for numbering, part, damping in kinds]


class Factorisation(Elimination):
    """A problem with its y eliminated and its S factored."""

    def __init__(self, problem: Problem, plan: Plan, threads: int | None, polished: bool = False) -> None:
        super().__init__(problem, plan.analysis, threads, polished)
        self.plan = plan
        self.u, self._rhs = self.reduce(plan.layout)
        # What elimination cancels is noise at the scale of the diagonal that it started from.
        floors = np.maximum(self.kept(self.diagonal) * (max(1.0, plan.longest_row / 64) / SINGULAR), TINY)
        if (unknown := plan.factor(self.u, floors, threads)) is not None:
            self.refuse_singular(unknown)
        for kind in range(1, len(self.dampings)):
            problem.require_damped(kind)

    def refuse_singular(self, unknown: int) -> None:
        """Name the block of an unknown of z."""
        kind = int(np.searchsorted(self.ends, self.ends[0] + unknown, "right"))
        block = (self.ends[0] + unknown - self.ends[kind - 1]) // self.problem.sizes[kind]
        self.problem.refuse_singular(kind, self.analysis.numberings[kind].labels[block])

    def finish(self, h: Array, x: Array) -> Array:
        """Turn `x`, whose part for z holds a right-hand side of S, into the solution. It uses up `h`."""
        self.plan.solve(self.u, self.kept(x), self.threads)
        return self.substitute(h, x)

    def solution(self) -> Array:
        """The problem's own. It can be asked for once."""
        return self.finish(self.known.h, self._rhs)
