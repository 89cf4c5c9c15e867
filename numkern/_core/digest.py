"""Inputs that are the same everywhere, and the SHA-256 digest of a result."""

import hashlib
import math
from typing import Any

import numpy as np

from numkern._core.inputs import Array


def scrambled(bits: Array) -> Array:
    """Hash an array of uint64 in place."""
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return bits


def fixed(key: int, *shape: int) -> Array:
    """Full-precision numbers in (−1, 1), from an integer hash of a positive `key` and their position."""
    bits = scrambled(np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(key << 32))
    return ((bits.view(np.int64) >> 11 | 1) * 2.0**-52).reshape(shape)


def digest(result: Any) -> str:
    """Of nested tuples and lists of numbers and arrays, whatever their layout. All NaNs count alike."""
    if isinstance(result, tuple | list):
        return hashlib.sha256(" ".join(map(digest, result)).encode()).hexdigest()
    array = np.array(() if result is None else result, order="C", ndmin=1)
    if array.dtype.kind in "fc":
        array[np.isnan(array)] = np.nan
    return hashlib.sha256(f"{array.dtype.name}{array.shape}".encode() + array.tobytes()).hexdigest()
