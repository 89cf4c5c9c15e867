"""Numba SIMD kernels that give the same bits on every CPU, thread count and chunking.

Import the family you need: ``spectral``, ``smallblas``, ``leastsq``, ``ortho`` or ``hessenberg``.
``schur`` and ``estimators`` are built on them.
"""

import importlib
from types import ModuleType

__version__ = "0.1.0"
__all__ = ["estimators", "hessenberg", "leastsq", "linalg", "ortho", "schur", "smallblas", "spectral"]


def __getattr__(name: str) -> ModuleType:
    """Import a family on first use, so that a program pays only for those it calls."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
