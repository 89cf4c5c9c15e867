"""Block least squares by the Schur complement, as in bundle adjustment.

Minimise |E y + F z − b|² + |D_e y|² + |D_f z|², where each row block touches at most one block of y and
one of each kind of z. Each block p of y is eliminated, with sums over its rows:

    V = D_p² + Σ EᵀE,   g = Σ Eᵀb,   W_i = Σ EᵀF_i
    S_ij −= W_iᵀ V⁻¹ W_j,   rhs_i −= W_iᵀ V⁻¹ g,   starting from S = D_f² + FᵀF and rhs = Fᵀb

Then S z = rhs is solved by a dense or a sparse Cholesky factor, and y = V⁻¹ (g − Σ W_i z_i).

>>> import numpy as np
>>> from numkern.schur import SchurEliminator
>>> ones = np.ones((3, 1, 1))
>>> y, z = SchurEliminator([0, 0, -1], [-1, 0, 0]).solve(ones, ones, [[1.0], [3.0], [2.0]])
>>> y.round(12), z.round(12)
(array([[1.]]), array([[2.]]))
"""

from numkern.schur.eliminator import BlockSolution, SchurEliminator
from numkern.schur.reduced import ReducedSystem, SparseBlocks

__all__ = ["BlockSolution", "ReducedSystem", "SchurEliminator", "SparseBlocks"]
