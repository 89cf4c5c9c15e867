"""Gram-Schmidt in mixed precision: bases are stored as float32, and all arithmetic on them is float64.

A column that loses over half its energy to the projection is projected once more, as Daniel, Gragg,
Kaufman and Stewart proposed. Results are orthogonal to float32 accuracy.

>>> import numpy as np
>>> from numkern import ortho
>>> q = np.full((4, 1), 0.5, np.float32)
>>> result = ortho.orthonormalize(np.ones((4, 1)), [1, 1, 3, 3], [0], q)
>>> result.columns.ravel(), result.coefficients, result.energy
(array([-0.5, -0.5,  0.5,  0.5], dtype=float32), array([[4.]]), array([4.]))
"""

from numkern.ortho.batch import Orthonormalized, orthonormalize, workspace
from numkern.ortho.column import ColumnResult, orthonormalize_col
from numkern.ortho.dot import dot_widen

__all__ = [
    "ColumnResult",
    "Orthonormalized",
    "dot_widen",
    "orthonormalize",
    "orthonormalize_col",
    "workspace",
]
