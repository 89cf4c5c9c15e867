"""`SchurEliminator`: the checks, and the passes in their order."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from numkern._dense.batched import GROUP
from numkern._dense.cholesky import factor, solve_factored
from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import FLOAT64, INT64, Array, converted, finite, ranked
from numkern._runtime.pseudorandom import scattered
from numkern._runtime.threads import spread
from numkern._simd.workspace import padded
from numkern.schur.conditioning import is_damped_enough, undetermined_block
from numkern.schur.kernels import SINGULAR, TINY, Eliminated, Passes, Rows, passes
from numkern.schur.structure import Structure, analyse

#: The largest order of the dense S, which then takes 3.2 GB.
ORDER_LIMIT = 20_000
#: The most eliminated blocks.
BLOCK_LIMIT = 10**8
#: The largest `e_size`.
SIZE_LIMIT = 1000


class ReducedSystem(NamedTuple):
    """``s @ z.ravel() = rhs``, with `s` symmetric."""

    s: Array
    rhs: Array


class BlockSolution(NamedTuple):
    """The eliminated and the kept unknowns, a row for each block."""

    y: Array
    z: Array


class _Problem(NamedTuple):
    where: Structure
    given: Rows
    damping_e: Array
    damping_f: Array
    passes: Passes


def _index(value: ArrayLike, name: str, limit: int) -> Array:
    index = ranked(converted(value, INT64, name), name, 1).copy()
    outside = np.flatnonzero((index < -1) | (index >= limit))
    if len(outside):
        raise ValueError(
            f"{name} must be between -1 and {limit - 1:,}, got {index[outside[0]]} at index {outside[0]}"
        )
    return index


def _packed(value: ArrayLike, name: str, ndim: int) -> Array:
    return np.ascontiguousarray(ranked(converted(value, FLOAT64, name), name, ndim))


def _per_block(value: ArrayLike | None, name: str, blocks: int, size: int) -> Array:
    if value is None:
        return np.zeros((blocks, size))
    array = _packed(value, name, 2)
    if len(array) < blocks or array.shape[1] != size:
        raise ValueError(
            f"{name} must have a row for each block, of shape {(blocks, size)}, got {array.shape}"
        )
    return finite(array, name)


class SchurEliminator:
    """Solves block least-squares problems that share one structure.

    Parameters
    ----------
    e_index, f_index : array_like of int
        For each row block, its eliminated and its kept block, or -1 for none. Rows may come in any
        order, and pairs may repeat.

    Notes
    -----
    The methods take `e` (row blocks, rows, e_size), `f` (row blocks, rows, f_size), `b` (row blocks,
    rows), and the diagonals `damping_e` and `damping_f` with a row for each block. A damping may have
    further rows, for blocks that no row touches. An absent block's entries are never read. The first
    call with new block sizes compiles kernels for them. One eliminator may serve several threads.

    Examples
    --------
    >>> SchurEliminator([0, 0, 1, 1], [0, 1, 0, -1])
    <SchurEliminator: 4 row blocks, 2 eliminated and 2 kept blocks>
    """

    def __init__(self, e_index: ArrayLike, f_index: ArrayLike) -> None:
        self._e_index = _index(e_index, "e_index", BLOCK_LIMIT)
        self._f_index = _index(f_index, "f_index", ORDER_LIMIT)
        if len(self._e_index) != len(self._f_index):
            raise ValueError(
                f"f_index must have e_index's length {len(self._e_index)}, got {len(self._f_index)}"
            )
        self._blocks = int(self._e_index.max(initial=-1)) + 1, int(self._f_index.max(initial=-1)) + 1
        self._structure = analyse(self._e_index, self._f_index, *self._blocks)
        cells = np.diff(self._structure.e_cell_starts)
        self._pairs = int((cells * (cells + 1) // 2).sum())

    def __repr__(self) -> str:
        blocks = "{:,} eliminated and {:,} kept blocks".format(*self._blocks)
        return f"<SchurEliminator: {len(self._e_index):,} row blocks, {blocks}>"

    def eliminate(
        self,
        e: ArrayLike,
        f: ArrayLike,
        b: ArrayLike,
        damping_e: ArrayLike | None = None,
        damping_f: ArrayLike | None = None,
        *,
        threads: int | None = None,
    ) -> ReducedSystem:
        """The system ``(s, rhs)`` for z alone. A singular eliminated block raises `LinAlgError`."""
        problem = self._problem(e, f, b, damping_e, damping_f)
        s, rhs, _ = self._reduce(problem, self._eliminate(problem, threads), threads)
        for i in range(1, len(s)):
            s[i, :i] = s[:i, i]
        return ReducedSystem(s, rhs)

    def back_substitute(
        self,
        e: ArrayLike,
        f: ArrayLike,
        b: ArrayLike,
        z: ArrayLike,
        damping_e: ArrayLike | None = None,
        *,
        threads: int | None = None,
    ) -> Array:
        """The best y for a given `z`, which has a row for each kept block or is flat."""
        problem = self._problem(e, f, b, damping_e, None)
        kept, size = converted(z, FLOAT64, "z"), problem.given.f.shape[2]
        if kept.ndim == 1 and len(kept) % size:
            raise ValueError(f"a flat z must have {size} entries for each block, got {len(kept)}")
        kept = kept.reshape(-1, size) if kept.ndim == 1 else kept
        kept = _per_block(kept, "z", self._blocks[1], size)
        return self._substitute(problem, self._eliminate(problem, threads), kept, threads)

    def solve(
        self,
        e: ArrayLike,
        f: ArrayLike,
        b: ArrayLike,
        damping_e: ArrayLike | None = None,
        damping_f: ArrayLike | None = None,
        *,
        threads: int | None = None,
    ) -> BlockSolution:
        """The minimiser ``(y, z)``. A singular block of either kind raises `LinAlgError`."""
        problem = self._problem(e, f, b, damping_e, damping_f)
        known = self._eliminate(problem, threads)
        s, z, diagonal = self._reduce(problem, known, threads)
        # What elimination cancels is noise at the scale of the diagonal that it started from.
        done = factor(s, np.maximum(diagonal * (max(1.0, len(s) / 64) / SINGULAR), TINY), threads)
        shape = problem.damping_f.shape
        block = (
            done // shape[1] if done < len(s) else self._undetermined(problem, known, s, diagonal, threads)
        )
        if block is not None:
            raise FactorError(
                f"S is singular at f block {block}, or its squares underflow: damp or rescale it"
            )
        solve_factored(s, z[:, None], threads)
        return BlockSolution(self._substitute(problem, known, z.reshape(shape), threads), z.reshape(shape))

    def _undetermined(
        self, problem: _Problem, known: Eliminated, u: Array, diagonal: Array, threads: int | None
    ) -> int | None:
        diagonal = diagonal.reshape(problem.damping_f.shape)
        dampings = (problem.damping_f, diagonal), (problem.damping_e, known.diagonal)
        if not len(u) or all(is_damped_enough(*pair) for pair in dampings):
            return None
        z = (probe := np.sqrt(diagonal) * scattered(1, *diagonal.shape)).copy()
        solve_factored(u, z.reshape(-1, 1), threads)
        y = self._substitute(problem, known._replace(h=np.zeros_like(known.h)), z, threads)
        return undetermined_block(probe, z, diagonal, y, known.diagonal)

    def _problem(self, e: Any, f: Any, b: Any, damping_e: Any, damping_f: Any) -> _Problem:
        given = Rows(_packed(e, "e", 3), _packed(f, "f", 3), _packed(b, "b", 2))
        (_, rows, e_size), f_size = given.e.shape, given.f.shape[2]
        for name, array in given._asdict().items():
            if array.shape[:2] != (len(self._e_index), rows) or 0 in array.shape[1:]:
                expected = f"start with {(len(self._e_index), rows)} and have no empty block"
                raise ValueError(f"the shape of {name} must {expected}, got {array.shape}")
        if e_size > SIZE_LIMIT:
            raise ValueError(f"eliminated blocks may have up to {SIZE_LIMIT:,} columns, got {e_size:,}")
        if 0 < np.abs(given.b).max(initial=0.0) < math.sqrt(TINY):
            raise FactorError("the products with b underflow: rescale it")
        damping_e = _per_block(damping_e, "damping_e", self._blocks[0], e_size)
        damping_f = _per_block(damping_f, "damping_f", self._blocks[1], f_size)
        if damping_f.size > ORDER_LIMIT:
            raise ValueError(
                f"S is dense, and its order may be up to {ORDER_LIMIT:,}, got {damping_f.size:,}"
            )
        blocks = len(damping_e), len(damping_f)
        where = self._structure if blocks == self._blocks else analyse(self._e_index, self._f_index, *blocks)
        return _Problem(where, given, damping_e, damping_f, passes(rows, e_size, f_size))

    def _refuse(self, given: Rows, otherwise: str) -> NoReturn:
        in_e, in_f = self._e_index >= 0, self._f_index >= 0
        for name, array, present in zip("efb", given, (in_e, in_f, in_e | in_f)):
            finite(np.where(present, array.T, 0.0).T, name)
        raise FactorError(otherwise)

    def _eliminate(self, problem: _Problem, threads: int | None) -> Eliminated:
        where, given, damping = problem[:3]
        (blocks, size), f_size = damping.shape, given.f.shape[2]
        shapes = (blocks, size, size), (blocks, size), (len(where.cell_e), size, f_size), (blocks, size)
        known = Eliminated(*map(np.empty, shapes))

        def task(start: int, stop: int) -> None:
            block = problem.passes.eliminate(where, given, damping, known, start, stop)
            if block >= 0:
                self._refuse(
                    given, f"e block {block} is singular, or its squares leave the range: damp or rescale it"
                )

        spread(task, blocks, 0.3 * given.e.size * (size + f_size) + blocks * size**3, threads, GROUP.width)
        return known

    def _reduce(
        self, problem: _Problem, known: Eliminated, threads: int | None
    ) -> tuple[Array, Array, Array]:
        where, given, _, damping = problem[:4]
        order, size = damping.size, damping.shape[1]
        s = np.zeros((order + 2, padded(order)))
        cost = 0.05 * size * (self._pairs * known.z.shape[1] * size + given.f.size) + order**2
        # The first block rows are the longest, so each task takes some from both ends.
        last = len(damping)

        def task(start: int, stop: int) -> None:
            problem.passes.reduce(where, given, damping, known, s, start, stop)
            problem.passes.reduce(where, given, damping, known, s, max(last - stop, stop), last - start)

        spread(task, (last + 1) // 2, cost, threads)
        if not (np.isfinite(s[order:]).all() and np.isfinite(known.h).all()):
            self._refuse(given, "the products of f and b overflow: rescale them")
        return s[:order, :order], s[order, :order].copy(), s[order + 1, :order]

    def _substitute(self, problem: _Problem, known: Eliminated, z: Array, threads: int | None) -> Array:
        y = np.empty(problem.damping_e.shape)
        run = problem.passes.substitute
        spread(lambda i, j: run(problem.where, known, z, y, i, j), len(y), 0.2 * known.z.size, threads)
        if not (np.isfinite(y).all() and np.isfinite(z).all()):
            self._refuse(problem.given, "the solution overflows: rescale b")
        return y
