"""Pivoted Cholesky and its solves in double-double, for systems that are singular or nearly so.

Matrices are arrays (2, rows, columns) of high and low words.
"""

import functools

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._runtime.inputs import Array
from numkern._runtime.threads import LONGEST_TASK, spread
from numkern._simd.lanes import Shape
from numkern._simd.memory import load, store
from numkern._simd.twoword import TwoWord, exact_sum, reciprocal_root, subtract_product
from numkern._simd.views import DenseMatrix, DenseStack, Integers, Matrix, Stack, Vector, View, dense

_ROW = Shape(1, 2 * WIDTH)
_TERM_COST = 0.25
#: A pivot may be this fraction of the one that clears its floor best, if it is the larger number.
_GOOD_ENOUGH = 1 / 16


def two_words(x: Array) -> Array:
    words = np.zeros((2, *x.shape))
    words[0] = x
    return words


@kernel(inline=True)
def _load(x: View) -> TwoWord:
    return TwoWord(load(x[0], _ROW), load(x[1], _ROW))


@kernel(inner=True)
def _finish_row(row: DenseMatrix, weights: Matrix, earlier: DenseStack, scale: TwoWord) -> None:
    """row = (row − weights @ earlier) * scale"""
    for j in range(0, row.shape[1], _ROW.width):
        total = _load(row[:, j:])
        for k in range(earlier.shape[1]):
            total = subtract_product(total, TwoWord(weights[0, k], weights[1, k]), _load(earlier[:, k, j:]))
        total = exact_sum(total.high, total.low) * scale
        store(row[0, j:], total.high)
        store(row[1, j:], total.low)


@kernel(inline=True)
def _choose(left: Vector, floors: Vector, order: Integers, step: int) -> int:
    """The next pivot's place, or -1. Preferring large columns keeps the dependencies' weights small."""
    best, place, size = 0.0, -1, -1.0
    for j in range(step, len(order)):
        best = max(best, left[j] / floors[order[j]])
    for j in range(step, len(order)):
        margin = left[j] / floors[order[j]]
        if margin > 1.0 and margin >= _GOOD_ENOUGH * best and left[j] > size:
            place, size = j, left[j]
    return place


@kernel
def _steps(
    a: Stack, u: DenseStack, left: DenseMatrix, floors: Vector, order: Integers, start: int, stop: int
) -> int:
    """Find rows `start` to `stop` of the factor. `left` is what remains of the diagonal."""
    for step in range(start, stop):
        place = _choose(left[0], floors, order, step)
        if place < 0:
            return step
        order[step], order[place] = order[place], order[step]
        for word in range(2):
            left[word, step], left[word, place] = left[word, place], left[word, step]
            for k in range(step):
                u[word, k, step], u[word, k, place] = u[word, k, place], u[word, k, step]
            for j in range(step + 1, len(order)):
                u[word, step, j] = a[word, order[step], order[j]]
        scale = reciprocal_root(TwoWord(left[0, step], left[1, step]))
        u[0, step, step], u[1, step, step] = scale.high, scale.low
        _finish_row(u[:, step, step + 1 :], u[:, :step, step], u[:, :step, step + 1 :], scale)
        for j in range(step + 1, len(order)):
            entry = TwoWord(u[0, step, j], u[1, step, j])
            rest = subtract_product(TwoWord(left[0, j], left[1, j]), entry, entry)
            rest = exact_sum(rest.high, rest.low)
            left[0, j], left[1, j] = rest.high, rest.low
    return stop


def factorise(a: Array, floors: Array, most: int) -> tuple[Array, Array]:
    """Factor the symmetric `a` until no pivot exceeds its floor, or `most` columns are kept.

    Returns the rows of U, which hold the reciprocals of their pivots, and the order of its columns.
    """
    n = a.shape[1]
    u, left, order = np.zeros((2, min(n, most), n)), a.diagonal(0, 1, 2).copy(), np.arange(n, dtype=np.int64)
    done, step = 0, 1 + int(LONGEST_TASK / (_TERM_COST * n * n + 1))
    for start in range(0, u.shape[1], step):
        done = _steps(a, u, left, floors, order, start, min(start + step, u.shape[1]))
        if done < start + step:
            break
    return u[:, :done], order


@kernel
def _substitute(lower: Stack, x: Stack, triangular: bool, start: int, stop: int) -> None:
    for j in range(start, stop, _ROW.width):
        first = j if triangular else 0
        strip = dense(x)[:, :, j : min(j + _ROW.width, stop)]
        for i in range(first, x.shape[1]):
            _finish_row(
                strip[:, i], lower[:, i, first:i], strip[:, first:i], TwoWord(lower[0, i, i], lower[1, i, i])
            )


def substitute(u: Array, x: Array, backward: bool, threads: int | None, triangular: bool = False) -> Array:
    """Solve Uᵀ y = x, or U y = x, in the square part of `u`. A `triangular` x is zero above its diagonal."""
    rank, y = u.shape[1], np.array(x, order="C")
    lower, rows = (
        (u[:, ::-1, :rank][..., ::-1], y[:, ::-1]) if backward else (u[..., :rank].swapaxes(1, 2), y)
    )
    task = functools.partial(_substitute, lower, rows, triangular)
    spread(task, y.shape[2], _TERM_COST * rank * y[0].size / 2, threads, _ROW.width)
    return y


def scaled_inverse(u: Array, roots: Array, threads: int | None) -> Array:
    """U⁻ᵀ, rounded, with its columns multiplied by the norms `roots` of the kept columns."""
    return substitute(u, two_words(np.diag(roots)), False, threads, triangular=True)[0]


@kernel
def deduct_product(c: DenseStack, a: Stack, b: DenseStack) -> None:
    """c −= a @ b"""
    for i in range(c.shape[1]):
        _finish_row(c[:, i], a[:, i], b, TwoWord(1.0, 0.0))
