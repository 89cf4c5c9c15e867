"""The SHA-256 digest of a result."""

import hashlib
from typing import Any

import numpy as np


def digest(result: Any) -> str:
    """Of nested tuples and lists of numbers and arrays, whatever their layout. All NaNs count alike."""
    if isinstance(result, tuple | list):
        return hashlib.sha256(" ".join(map(digest, result)).encode()).hexdigest()
    array = np.array(() if result is None else result, order="C", ndmin=1)
    if array.dtype.kind in "fc":
        array[np.isnan(array)] = np.nan
    return hashlib.sha256(f"{array.dtype.name}{array.shape}".encode() + array.tobytes()).hexdigest()
