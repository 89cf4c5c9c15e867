"""One problem's passes in their order, on threads.

A vector of all unknowns is flat: y, and then each kind of z, by the numbers of the analysis.
"""

import functools
import itertools

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.batched import GROUP
from numkern._dense.cholesky import factor, substitute
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ADD, ASSIGN
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern._simd.views import DenseMatrix, DenseStack, Integers, Matrix, reshape
from numkern.schur import passes
from numkern.schur.layout import Layout
from numkern.schur.passes import SINGULAR, TINY, Inverted, Kind, Sums
from numkern.schur.plan import Plan
from numkern.schur.problem import Problem
from numkern.schur.structure import Analysis, Structure

#: Beyond this condition, rounding in V can cost the sixth digit.
_ROUGH = 2.0**28


@kernel
def _polish(
    where: Structure,
    e: DenseStack,
    weight: Matrix,
    damping: DenseMatrix,
    known: Inverted,
    blocks: Integers,
    square: DenseMatrix,
    q: DenseMatrix,
) -> None:
    """Correct L⁻¹ and h by the factor of L⁻¹V L⁻ᵀ, summed from the rows: Cholesky QR, done twice."""
    rows, size = e.shape[1], e.shape[2]
    for at in range(len(blocks)):
        p = blocks[at]
        inverse, plain, weighed = known.inverse[p], q[:rows], q[rows : 2 * rows]
        for i in range(size):
            for j in range(size):
                q[i, j] = damping[p, i] * inverse[j, i]
        multiply_fused(square[:size], q[:size].T, q[:size], ASSIGN)
        for member in range(where.e_starts[p], where.e_starts[p + 1]):
            r = where.e_rows[member]
            multiply_fused(plain, e[r], inverse.T, ASSIGN)
            for i in range(rows):
                for j in range(size):
                    weighed[i, j] = plain[i, j] * (weight[r, i] if len(weight) else 1.0)
            multiply_fused(square[:size], weighed.T, plain, ADD)
        factor(square[:size], square[size], None)
        substitute(square[:size].T, inverse, None)
        substitute(square[:size].T, reshape(known.h[p], (size, 1)), None)


class Elimination:
    """A problem with its y eliminated. With `polish`, an ill-conditioned V costs half as many digits."""

    def __init__(
        self, problem: Problem, analysis: Analysis, threads: int | None, polish: bool = False
    ) -> None:
        self.problem, self.analysis, self.threads = problem, analysis, threads
        self.dampings = [kind.gathered(d) for kind, d in zip(analysis.numberings, problem.dampings)]
        self.ends = list(itertools.accumulate(damping.size for damping in self.dampings))
        #: Of the whole normal matrix. `reduce` fills in the part for z.
        self.diagonal = np.empty(self.ends[-1])
        self.known = self._invert()
        if polish:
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
        invert, where = passes.inverting(*e.shape[1:]), self.analysis.structures[0]

        def task(start: int, stop: int) -> None:
            invert(
                where,
                e,
                problem.b,
                problem.weight,
                damping,
                known,
                passes.inverting_work(*e.shape[1:]),
                start,
                stop,
            )

        spread(task, blocks, 0.5 * e.size * size + blocks * size**3, self.threads, GROUP.width)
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
            _polish(*given, rough[start:stop], np.zeros((size + 1, size)), np.empty((2 * rows + size, size)))

        if len(rough):
            spread(task, len(rough), len(rough) * (1000 + size**3), self.threads)

    def _couple(self, where: Structure, f: Array) -> Kind:
        e, inverse = self.problem.jacobians[0], self.known.inverse
        kind = Kind(where, f, np.empty((len(where.cell_e), e.shape[2], f.shape[2])))
        couple = passes.coupling(*e.shape[1:], f.shape[2])

        def task(start: int, stop: int) -> None:
            couple(kind, e, self.problem.weight, inverse, np.empty(2 * e.shape[1] * e.shape[2]), start, stop)

        spread(task, len(inverse), 0.3 * e.size * (e.shape[2] + f.shape[2]), self.threads)
        return kind

    def reduce(self, layout: Layout) -> tuple[Array, Array]:
        """The upper triangle of S in this layout, and a vector whose part for z is the right-hand side."""
        s, x = np.zeros(layout.offsets[-1]), np.zeros(self.ends[-1])
        for k, sums in enumerate(map(Sums, self.parts(x)[1:], self.parts(self.diagonal)[1:])):
            self._reduce_kind(k, sums, layout, s)
        if not all(
            np.isfinite(sums).all() for sums in (self.kept(x), self.kept(self.diagonal), self.known.h)
        ):
            self.problem.refuse("the products of f and b overflow: rescale them")
        return s, x

    def _reduce_kind(self, k: int, sums: Sums, layout: Layout, s: Array) -> None:
        kind, damping, b, weight = self.kinds[k], self.dampings[k + 1], self.problem.b, self.problem.weight
        sizes, (blocks, size) = (b.shape[1], kind.z.shape[1]), damping.shape
        own = functools.partial(passes.reducing(*sizes, size), kind, b, weight, damping, self.known.h, sums)
        # Each job is for the blocks before its limit. Later ones precede no block of the other kind.
        jobs = [(own, blocks)]
        for other in self.kinds:
            if other is not kind and len(other.where.positions):
                cross = functools.partial(
                    passes.crossing(*sizes, size, other.f.shape[2]), kind, other, weight
                )
                jobs.append((cross, int(np.searchsorted(kind.where.positions, other.where.positions[-1]))))

        def task(start: int, stop: int) -> None:
            work = np.full(len(layout.node_of) + 1, -1, np.int64), np.empty(b.shape[1] * size)
            # The first block rows tend to be the longest, so each task takes some from both ends.
            for first, end in (start, stop), (max(blocks - stop, stop), blocks - start):
                for job, limit in jobs:
                    if first < min(end, limit):
                        job(layout, s, *work, first, min(end, limit))

        cost = 0.05 * size * (self.analysis.pairs[k] * sizes[1] * size + kind.f.size) + len(s)
        spread(task, (blocks + 1) // 2, cost, self.threads)

    def substitute(self, h: Array, x: Array) -> Array:
        """Fill in the y of `x` from its z. It uses up `h`."""
        y, *kept = self.parts(x)
        for kind, z in zip(self.kinds, kept):
            run = functools.partial(passes.substituting(*kind.z.shape[1:]), kind, self.known.inverse, h, z, y)
            spread(run, len(y), 0.3 * kind.z.size, self.threads)
        return x

    def result(self, x: Array) -> list[Array]:
        """The parts of `x` by the caller's numbers."""
        if not np.isfinite(x).all():
            self.problem.refuse("the solution overflows: rescale b")
        kinds = zip(self.analysis.numberings, self.parts(x), self.problem.dampings)
        return [numbering.scattered(part, len(damping)) for numbering, part, damping in kinds]


class Factorisation(Elimination):
    """A problem with its y eliminated and its S factored."""

    def __init__(self, problem: Problem, plan: Plan, threads: int | None, polish: bool = False) -> None:
        super().__init__(problem, plan.analysis, threads, polish)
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

    def solve(self, rhs: Array) -> Array:
        """The solution of the whole normal equations for another right-hand side."""
        x, h = rhs.copy(), np.empty_like(self.known.h)
        g, *kept = self.parts(x)
        for kind, z in zip(self.kinds, kept):
            run = functools.partial(passes.forwarding(*kind.z.shape[1:]), kind, self.known.inverse, g, h, z)
            spread(run, len(g), 0.3 * kind.z.size, 1)
        return self.finish(h, x)
