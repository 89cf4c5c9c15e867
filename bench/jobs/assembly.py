import numpy as np

from examples.stiffness import make_mesh, stiffness

TITLE = "Stiffness matrices of 197,000 tetrahedra"
PEER = "NumPy"

inputs, ours = make_mesh, stiffness


def peer(*mesh):
    return stiffness(*mesh, la=np.linalg)
