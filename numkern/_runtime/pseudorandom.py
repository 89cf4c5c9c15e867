"""Numbers that look random, and are the same on every machine and in every release of NumPy."""

import math

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.lanes import round_even


def scrambled(bits: Array) -> Array:
    """Hash an array of uint64 in place."""
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return bits


def scattered(key: int, *shape: int) -> Array:
    """Full-precision numbers in (−1, 1), from an integer hash of a positive `key` and their position."""
    bits = scrambled(np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(key << 32))
    return ((bits.view(np.int64) >> 11 | 1) * 2.0**-52).reshape(shape)


@kernel(inline=True)
def spaced(i: int) -> float:
    """For kernels: the i-th of a sequence in [−½, ½] without a pattern, made with the golden ratio."""
    multiple = 0.6180339887498949 * ((i + 1.0) * (i + 1.0))
    return multiple - round_even(multiple)
