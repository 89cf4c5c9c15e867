"""Passes over E and F themselves, in the order of the rows: products with them, and their columns' norms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._runtime.threads import spread
from numkern._simd.lanes import fma
from numkern._simd.memory import load, load_whole, prefetch_span, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.twoword import TwoWord, subtract_product
from numkern._simd.views import DenseIntegers, DenseMatrix, DenseStack, Matrix, reshape
from numkern.schur.passes.blocks import TINY, whole_registers
from numkern.schur.problem import Problem
from numkern.schur.structure import Numbering

_BYTES_AHEAD = 2048
#: Brings into range the squares of a column that overflow, and its reciprocal those that underflow.
_SHRINK = 2.0**-600


class _Passes(NamedTuple):
    subtract: Any
    add_transposed: Any
    add_squares: Any


@kernel(inline=True)
def _streamed(blocks: DenseStack, r: int, rows: int, size: int) -> DenseMatrix:
    prefetch_span(blocks[r], _BYTES_AHEAD, 8 * min(rows * size, 256))
    return reshape(blocks[r], (rows, size))


@functools.cache
def _passes(rows: int, size: int) -> _Passes:
    """Sums have a row for each block, of whole registers."""

    @kernel
    def subtract(
        index: DenseIntegers, blocks: DenseStack, x: DenseMatrix, residual: DenseMatrix, start: int, stop: int
    ) -> None:
        for r in range(start, stop):
            block, unknowns = _streamed(blocks, r, rows, size), x[index[r]]
            if index[r] >= 0:
                for i in range(rows):
                    left = residual[r, i]
                    for j in range(size):
                        left = fma(-block[i, j], unknowns[j], left)
                    residual[r, i] = left

    @kernel
    def add_transposed(
        index: DenseIntegers,
        blocks: DenseStack,
        residual: DenseMatrix,
        sums: DenseStack,
        start: int,
        stop: int,
    ) -> None:
        """In two words, a row of `sums` for each."""
        for r in range(start, stop):
            block, words = _streamed(blocks, r, rows, size), sums[index[r]]
            if index[r] >= 0:
                for j in range(0, size, VECTOR.width):
                    total = TwoWord(load_whole(words[0, j:], VECTOR), load_whole(words[1, j:], VECTOR))
                    for i in range(rows):
                        total = subtract_product(total, load(block[i, j:], VECTOR), -residual[r, i])
                    store_whole(words[0, j:], total.high)
                    store_whole(words[1, j:], total.low)

    @kernel
    def add_squares(
        index: DenseIntegers,
        blocks: DenseStack,
        weight: Matrix,
        scale: float,
        sums: DenseMatrix,
        start: int,
        stop: int,
    ) -> None:
        for r in range(start, stop):
            block = _streamed(blocks, r, rows, size)
            if index[r] >= 0:
                for j in range(0, size, VECTOR.width):
                    squares = load_whole(sums[index[r], j:], VECTOR)
                    for i in range(rows):
                        entries = load(block[i, j:], VECTOR) * scale
                        squares = fma(entries * weight[r, i] if len(weight) else entries, entries, squares)
                    store_whole(sums[index[r], j:], squares)

    return _Passes(subtract, add_transposed, add_squares)


def _each_kind(
    job: Callable[[Numbering, Array], Array],
    problem: Problem,
    numberings: Sequence[Numbering],
    threads: int | None,
) -> list[Array]:
    kinds, cost = list(zip(numberings, problem.jacobians)), sum(blocks.size for blocks in problem.jacobians)
    pieces = spread(lambda i, j: [job(*kind) for kind in kinds[i:j]], len(kinds), cost, threads)
    return [result for piece in pieces for result in piece]


def subtract_fit(
    residual: Array,
    problem: Problem,
    numberings: Sequence[Numbering],
    x: Sequence[Array],
    threads: int | None,
) -> None:
    """`residual` loses E y + F z."""
    for numbering, blocks, part in zip(numberings, problem.jacobians, x):
        run = functools.partial(_passes(*blocks.shape[1:]).subtract, numbering.of_row, blocks, part, residual)
        spread(run, len(blocks), blocks.size, threads)


def transposed_product(
    residual: Array, problem: Problem, numberings: Sequence[Numbering], threads: int | None
) -> Array:
    """Eᵀ and Fᵀ times `residual`, as one flat vector. Its sums lose nothing where their terms cancel."""

    def job(numbering: Numbering, blocks: Array) -> Array:
        rows, size = blocks.shape[1:]
        sums = np.zeros((len(numbering.labels), 2, whole_registers(size)))
        run = functools.partial(_passes(rows, size).add_transposed, numbering.of_row, blocks, residual, sums)
        spread(run, len(blocks), blocks.size, 1)
        return (sums[:, 0, :size].T + sums[:, 1, :size].T).T

    return np.concatenate(_each_kind(job, problem, numberings, threads), axis=None)


def column_norms(problem: Problem, threads: int | None) -> list[Array]:
    """For each kind, by the caller's numbers."""

    def job(numbering: Numbering, blocks: Array) -> Array:
        def squares(scale: float) -> Array:
            sums = np.zeros((len(numbering.labels), whole_registers(blocks.shape[2])))
            run = _passes(*blocks.shape[1:]).add_squares
            spread(
                functools.partial(run, numbering.of_row, blocks, problem.weight, scale, sums),
                len(blocks),
                blocks.size,
                1,
            )
            return sums[:, : blocks.shape[2]].copy()

        norms = np.sqrt(sums := squares(1.0))
        for beyond, scale in (sums < TINY, 1 / _SHRINK), (~np.isfinite(sums), _SHRINK):
            if beyond.any():
                with np.errstate(over="ignore"):
                    norms[beyond] = np.sqrt(squares(scale)[beyond]) / scale
        if not np.isfinite(norms).all():
            problem.refuse("a column's norm overflows: rescale it")
        return numbering.scattered(norms, numbering.extent)

    return _each_kind(job, problem, problem.numberings, threads)
