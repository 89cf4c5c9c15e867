"""Matrices with aligned, padded rows, cut from flat memory."""

import numpy as np
from numpy.typing import NDArray

from numkern._compile.decorators import jittable, kernel
from numkern._simd.views import (
    CACHE_LINE,
    DenseMatrix,
    DenseVector,
    View,
    reshape,
    sized,
)

#: The doubles in a cache line.
LINE = CACHE_LINE // 8


@jittable()
def padded(columns: int) -> int:
    """A row length of an odd number of cache lines, so that rows spread over all cache sets."""
    return ((columns + LINE - 1) // LINE | 1) * LINE


@kernel(inline=True)
def room_for(rows: int, columns: int) -> int:
    """The doubles that `carve` takes, at most."""
    return rows * padded(columns) + LINE


@kernel(inline=True)
def aligned(work: View) -> View:
    """`work` from its first whole cache line on."""
    return work[-work.address % CACHE_LINE // work.itemsize :]


@kernel
def unaligned_bytes(work: View) -> int:
    return aligned(work).address - work.address


@kernel(inline=True)
def carve(work: DenseVector, rows: int, columns: int) -> tuple[DenseMatrix, DenseVector]:
    """A matrix with aligned, padded rows from the front of `work`, and the rest of `work`."""
    lines, step = aligned(work), padded(columns)
    return sized(reshape(lines, (rows, step)), (rows, columns)), lines[rows * step :]


def aligned_zeros(rows: int, columns: int) -> NDArray[np.float64]:
    """What `carve` gives, for Python. The padding is zero too."""
    step = padded(columns)
    memory = np.zeros(rows * step + LINE)
    return np.ndarray((rows, columns), np.float64, memory, unaligned_bytes(memory), (8 * step, 8))
