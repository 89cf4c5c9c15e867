"""Cholesky's method on many small matrices at once, one in each lane, with the bits of `cholesky`.

Work arrays have a row for each entry of a matrix, and a column for each matrix.
"""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.copying import copy
from numkern._simd.lanes import Lanes, Shape, fma, full, select, sqrt
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.views import DenseMatrix, Matrix, Stack, restride

#: Four registers keep the chains of square roots and divisions busy.
GROUP = Shape(1, 4 * WIDTH)


@kernel(inner=True)
def transfer(stack: Stack, work: Matrix, inward: bool) -> None:
    """Copy up to a group of matrices into the lanes of `work`, or back."""
    count, rows, columns = stack.shape
    if columns == 1:
        stack = restride(stack, (count, 1, rows), (stack.strides[0], 0, stack.strides[1]))
        rows, columns = 1, rows
    if stack.strides[1] == columns * stack.strides[2]:
        rows, columns = 1, rows * columns
    for i in range(rows):
        outer = restride(stack[:, i], (columns, count), (stack.strides[2], stack.strides[0]))
        inner = work[i * columns : (i + 1) * columns, :count]
        copy(inner if inward else outer, outer if inward else inner)


@kernel(inline=True)
def _remainder(
    start: DenseMatrix, x: DenseMatrix, x_step: int, y: DenseMatrix, y_step: int, terms: int
) -> Lanes:
    """The first row of `start`, less the products of rows of `x` and `y`, taken at the given steps."""
    sums = -load_whole(start, GROUP)
    for k in range(terms):
        sums = fma(load_whole(x[k * x_step], GROUP), load_whole(y[k * y_step], GROUP), sums)
    return 0.0 - sums


@kernel(inner=True)
def factor_group(a: DenseMatrix, n: int, reciprocals: DenseMatrix, floor: float) -> Lanes:
    """Overwrite lower triangles by their factors. A lane comes back NaN unless every squared pivot
    exceeds `floor` times its diagonal entry."""
    verdict = full(GROUP, 0.0)
    for i in range(n):
        row = a[i * n :]
        for j in range(i):
            entry = _remainder(row[j:], row, 1, a[j * n :], 1, j)
            store_whole(row[j], entry * load_whole(reciprocals[j], GROUP))
        square = _remainder(row[i:], row, 1, row, 1, i)
        verdict = select(square > floor * abs(load_whole(row[i], GROUP)), verdict, np.nan)
        pivot = sqrt(square)
        store_whole(row[i], pivot)
        store_whole(reciprocals[i], 1.0 / pivot)
    return verdict


@kernel(inner=True)
def substitute_group(
    lower: DenseMatrix, n: int, reciprocals: DenseMatrix, x: DenseMatrix, backward: bool
) -> None:
    """Solve with the factors, or with their transposes, into the n-row matrices in `x`."""
    columns, last = len(x) // n, n - 1
    for done in range(n):
        i = last - done if backward else done
        for c in range(columns):
            entry = x[i * columns + c :]
            if backward:
                value = _remainder(entry, lower[last * n + i :], -n, x[last * columns + c :], -columns, done)
            else:
                value = _remainder(entry, lower[i * n :], 1, x[c:], columns, done)
            store_whole(entry, value * load_whole(reciprocals[i], GROUP))
