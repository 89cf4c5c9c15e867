"""`SchurEliminator`, which keeps the analysis of one structure for many problems."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.inputs import FLOAT64, Array, converted
from numkern.schur.covariance import covariances
from numkern.schur.elimination import Elimination, Factorisation
from numkern.schur.passes.jacobian import column_norms
from numkern.schur.plan import Plan, planned
from numkern.schur.problem import NO_TARGET, Kinds, Problem, block_numbers, checked, per_block
from numkern.schur.reduced import ReducedSystem, dense_system, sparse_system
from numkern.schur.refinement import assured
from numkern.schur.structure import analyse, numbered

#: An array, or a tuple with an entry for each kind of kept block.
Kept: TypeAlias = ArrayLike | tuple[ArrayLike | None, ...]


class BlockSolution(NamedTuple):
    """Values for the eliminated and the kept blocks, a row for each. `z` is a tuple if `f_index` is."""

    y: Array
    z: Any


class SchurEliminator:
    """Solves block least-squares problems that share one structure.

    Parameters
    ----------
    e_index : array_like of int
        For each row block, its eliminated block, or -1 for none.
    f_index : array_like of int, or a tuple of them
        Likewise its kept block. A tuple has an entry for each kind of kept block, and then `f`,
        `damping_f` and z are tuples too. Rows may come in any order, and pairs may repeat.

    Notes
    -----
    The methods take `e` (row blocks, rows, e_size), `f` (row blocks, rows, f_size) and `b` (row blocks,
    rows). An absent block's entries are never read. The diagonals `damping_e` and `damping_f` are one
    number, or have a row for each block, and may have further rows for blocks that no row touches.
    `weight`, for each row block or each row, multiplies the squared residuals. The first call with new
    block sizes compiles kernels for them. One eliminator may serve several threads.

    Examples
    --------
    >>> SchurEliminator([0, 0, 1, 1], [0, 1, 0, -1])
    <SchurEliminator: 4 row blocks, 2 eliminated and 2 kept blocks>
    >>> SchurEliminator([0, 0, 1, 1], ([0, 1, 0, 2], [0, 0, 0, 0]))
    <SchurEliminator: 4 row blocks, 2 eliminated and 3 + 1 kept blocks>
    """

    def __init__(self, e_index: ArrayLike, f_index: Kept) -> None:
        self._kinds = Kinds.of(f_index)
        names = self._kinds.names("e_index", "f_index")
        indices = list(map(block_numbers, self._kinds.listed(e_index, f_index, "f_index"), names))
        for index, name in zip(indices, names):
            if len(index) != len(indices[0]):
                raise ValueError(f"{name} must have e_index's length {len(indices[0])}, got {len(index)}")
        self._analysis = analyse(list(map(numbered, indices)))
        self._plans: dict[tuple[int, ...], Plan] = {}

    def __repr__(self) -> str:
        e, *kinds = self._analysis.numberings
        kept = " + ".join(f"{kind.extent:,}" for kind in kinds)
        return (
            f"<SchurEliminator: {len(e.of_row):,} row blocks, {e.extent:,} eliminated and {kept} kept blocks>"
        )

    def solve(
        self,
        e: ArrayLike,
        f: Kept,
        b: ArrayLike,
        damping_e: ArrayLike | None = None,
        damping_f: Kept | None = None,
        *,
        weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> BlockSolution:
        """The minimiser ``(y, z)``. A singular block of either kind raises `LinAlgError`.

        Examples
        --------
        >>> ones = [[[1.0]], [[1.0]]]
        >>> y, z = SchurEliminator([-1, -1], [0, 0]).solve(ones, ones, [[0.0], [8.0]], weight=[3, 1])
        >>> z
        array([[2.]])
        """
        problem = self._problem(e, f, b, damping_e, damping_f, weight)
        system = Factorisation(problem, self._plan(problem), threads)
        return BlockSolution(*self._kinds.result(system.result(assured(system, system.solution()))))

    def eliminate(
        self,
        e: ArrayLike,
        f: Kept,
        b: ArrayLike,
        damping_e: ArrayLike | None = None,
        damping_f: Kept | None = None,
        *,
        weight: ArrayLike | None = None,
        sparse: bool = False,
        threads: int | None = None,
    ) -> ReducedSystem:
        """The system ``(s, rhs)`` for z alone. A singular eliminated block raises `LinAlgError`.

        With `sparse`, `s` is ``(data, indices, indptr)``, which ``scipy.sparse.bsr_array`` takes.

        Examples
        --------
        >>> ones = [[[1.0]], [[1.0]]]
        >>> s, rhs = SchurEliminator([-1, -1], [0, 1]).eliminate(ones, ones, [[3.0], [4.0]], sparse=True)
        >>> s.indices.tolist(), rhs
        ([0, 1], array([3., 4.]))
        """
        problem = self._problem(e, f, b, damping_e, damping_f, weight)
        return (sparse_system if sparse else dense_system)(problem, self._analysis, threads)

    def back_substitute(
        self,
        e: ArrayLike,
        f: Kept,
        b: ArrayLike,
        z: Kept,
        damping_e: ArrayLike | None = None,
        *,
        weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> Array:
        """The best y for a given `z`, which has a row for each kept block or is flat.

        Examples
        --------
        >>> SchurEliminator([0], [0]).back_substitute([[[2.0]]], [[[1.0]]], [[7.0]], z=[1.0])
        array([[3.]])
        """
        problem = self._problem(e, f, b, damping_e, None, weight)
        kept = self._kept(z, problem)
        system = Elimination(problem, self._analysis, threads)
        x = np.concatenate([system.known.h, *kept], axis=None)
        return system.result(assured(system, system.substitute(system.known.h, x)))[0]

    def column_norms(
        self, e: ArrayLike, f: Kept, *, weight: ArrayLike | None = None, threads: int | None = None
    ) -> BlockSolution:
        """The norms of the weighted columns of E and F, in the shapes of y and z.

        Examples
        --------
        >>> blocks = [[[3.0, 1.0]], [[4.0, 0.0]]]
        >>> SchurEliminator([0, 0], [0, 1]).column_norms(blocks, blocks).y
        array([[5., 1.]])
        """
        problem = self._problem(e, f, NO_TARGET, None, None, weight)
        return BlockSolution(*self._kinds.result(column_norms(problem, threads)))

    def covariance(
        self,
        e: ArrayLike,
        f: Kept,
        damping_e: ArrayLike | None = None,
        damping_f: Kept | None = None,
        *,
        y_blocks: ArrayLike | None = None,
        z_blocks: Kept | None = None,
        weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> BlockSolution:
        """The covariance matrix of each chosen block of y and z, for rows of variance ``1 / weight``.

        `y_blocks` and `z_blocks` list the blocks by number. None chooses all, and an empty list none.

        Examples
        --------
        >>> ones = [[[1.0]], [[1.0]]]
        >>> SchurEliminator([0, -1], [0, 0]).covariance(ones, ones).y
        array([[[2.]]])
        """
        problem = self._problem(e, f, NO_TARGET, damping_e, damping_f, weight)
        given = zip(
            self._kinds.listed(y_blocks, z_blocks, "z_blocks", True),
            self._kinds.names("y_blocks", "z_blocks"),
        )
        labels = [problem.chosen(kind, *pair) for kind, pair in enumerate(given)]
        system = Factorisation(problem, self._plan(problem), threads, polished=True)
        return BlockSolution(*self._kinds.result(covariances(system, labels)))

    def _problem(self, *arguments: Any) -> Problem:
        return checked(self._kinds, self._analysis.numberings, *arguments)

    def _plan(self, problem: Problem) -> Plan:
        if (sizes := problem.sizes[1:]) not in self._plans:
            self._plans[sizes] = planned(self._analysis, sizes)
        return self._plans[sizes]

    def _kept(self, z: Any, problem: Problem) -> list[Array]:
        """Each kind's part of `z`, by the numbers of the analysis."""
        if self._kinds.kept and not isinstance(z, tuple):
            z, ends = (
                converted(z, FLOAT64, "z"),
                np.cumsum([d.size for d in problem.dampings[1:]], dtype=np.int64),
            )
            if z.shape != (ends[-1],):
                raise ValueError(f"z must be a tuple, or flat with {ends[-1]} entries, got shape {z.shape}")
            z = np.split(z, ends[:-1])
        parts = []
        kinds = zip(
            self._kinds.listed(None, z, "z"), self._kinds.names("y", "z"), problem.numberings, problem.sizes
        )
        for value, name, numbering, size in list(kinds)[1:]:
            part = converted(value, FLOAT64, name)
            if part.ndim < 2 and (part.ndim == 0 or len(part) % size):
                raise ValueError(
                    f"a flat {name} must have {size} entries for each block, got shape {part.shape}"
                )
            part = part.reshape(-1, size) if part.ndim == 1 else part
            parts.append(numbering.gathered(per_block(part, name, numbering.extent, size)))
        return parts
