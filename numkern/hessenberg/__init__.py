"""Solves of (A − μI) x = b for many shifts μ, eigenproblems, and frequency responses.

A is reduced to Hessenberg form once. Each shift then costs O(n²): plane rotations factor H − μI = RQ
from the right, and each column of R is used as it is formed and never stored. Work on the tiles above
the diagonal is one matrix product for all shifts. Powers of two keep every step from overflowing.
The method is Schwarz's (ACM TOMS, doi 10.1145/3544789).

>>> from numkern import hessenberg
>>> x, exponent, singular = hessenberg.solve_shifted([[2, 1], [0, 3]], [0, 1, 2], [3, 3])
>>> x[:, :2]
array([[1. , 1.5],
       [1. , 1.5]])
>>> singular
array([False, False,  True])
"""

from numkern.hessenberg.eigen.values import eigenvalues
from numkern.hessenberg.eigen.vectors import eigenvectors
from numkern.hessenberg.matrices import Reduction, reduce
from numkern.hessenberg.response.frequencies import frequency_response
from numkern.hessenberg.shifted import ShiftedSolution, solve_shifted
from numkern.hessenberg.solver.single_tile import tile_update

__all__ = [
    "Reduction",
    "ShiftedSolution",
    "eigenvalues",
    "eigenvectors",
    "frequency_response",
    "reduce",
    "solve_shifted",
    "tile_update",
]
