"""The stiffness matrices of heat conduction in 200,000 tetrahedra.

python examples/stiffness.py
"""

import hashlib
import itertools
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numkern import linalg

Array = NDArray[Any]

#: Takes the corners of a tetrahedron to its edges from the first.
EDGES = np.array([[-1.0, 1, 0, 0], [-1, 0, 1, 0], [-1, 0, 0, 1]])


def make_mesh(cells: int = 32) -> tuple[Array, Array]:
    """The nodes of a unit cube with a warped interior, and six tetrahedra for each cell."""
    numbers = np.arange((cells + 1) ** 3).reshape([cells + 1] * 3)
    nodes = np.indices(numbers.shape).reshape(3, -1).T / cells
    nodes = nodes + 0.3 * nodes * (1 - nodes) * nodes[:, [1, 2, 0]]
    steps = [np.cumsum([0, *order]) for order in itertools.permutations([1, cells + 1, (cells + 1) ** 2])]
    return np.ascontiguousarray(nodes), (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + steps).reshape(-1, 4)


def stiffness(nodes: Array, elements: Array, la: Any = linalg) -> Array:
    """A 4x4 matrix for each element. `la` may be `np.linalg` too."""
    edges = la.matmul(EDGES, nodes.take(elements, axis=0))
    gradients = la.matmul(la.inv(edges), EDGES)
    matrices = la.matmul(gradients.swapaxes(1, 2), gradients)
    matrices *= (abs(la.det(edges)) / 6)[:, None, None]
    return matrices


if __name__ == "__main__":
    mesh = make_mesh()
    stiffness(*mesh)  # compiles
    start = time.perf_counter()
    found = stiffness(*mesh)
    print(f"{len(found):,} elements in {1e3 * (time.perf_counter() - start):.0f} ms")
    print("SHA-256 on every CPU:", hashlib.sha256(found.tobytes()).hexdigest()[:16])
