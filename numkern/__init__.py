"""Numba SIMD kernels that give the same bits on every CPU, thread count and chunking.

`linalg` is NumPy's linear algebra for stacks, and `vectorize` makes kernels of your own formulas. The
families ``spectral``, ``smallblas``, ``leastsq``, ``ortho`` and ``hessenberg`` each do one job, and
``schur`` and ``estimators`` are built on them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numkern._vectorize.vectorized import vectorize

__version__ = "0.2.0"
__all__ = [
    "estimators",
    "hessenberg",
    "leastsq",
    "linalg",
    "ortho",
    "schur",
    "smallblas",
    "spectral",
    "vectorize",
]


def __getattr__(name: str) -> Any:
    """Import a family on first use, so that a program pays only for those it calls."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "vectorize":
        return importlib.import_module(f"{__name__}._vectorize.vectorized").vectorize
    return importlib.import_module(f"{__name__}.{name}")
