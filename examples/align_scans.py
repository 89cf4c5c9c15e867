"""Normals of a float32 depth scan, and point-to-plane ICP (Chen and Medioni) of a second scan onto it.

    python examples/align_scans.py

A scan has a point for each pixel, so neighbours and matches are found by position, without a search.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from numkern import linalg

Array = NDArray[Any]

#: The motion that takes the second scan onto the first.
ROTATION = np.array([[1599, -80, 0], [80, 1599, 0], [0, 0, 1601]]) / 1601
SHIFT = np.array([0.03, -0.02, 0.01])


def make_scans(rows: int = 480, columns: int = 640) -> tuple[Array, Array]:
    """A bumpy surface on a grid of pixels, and some of its points as a moved scanner sees them."""

    def surface(x: Array, y: Array) -> Array:
        z = 0.3 / (1 + 9 * (x - 0.3) * (x - 0.3) + 4 * y * y) + 0.2 * x * y * y - 0.1 * x * x
        return np.stack([x, y, z], axis=-1)

    y, x = 2 * np.indices((rows, columns)) / columns - np.array([rows / columns, 1])[:, None, None]
    moved = linalg.matmul(surface(0.8 * x[::4, ::4], 0.8 * y[::4, ::4]).reshape(-1, 3) - SHIFT, ROTATION)
    return surface(x, y).astype(np.float32), moved.astype(np.float32)


def normals_of(scan: Array, la: Any = linalg) -> Array:
    """For each inner pixel, the direction in which it and its eight neighbours spread least."""
    patches = sliding_window_view(scan, (3, 3), axis=(0, 1)) - scan[1:-1, 1:-1, :, None, None]
    patches = patches.reshape(-1, 3, 9)
    return la.eigh(la.matmul(patches, patches.swapaxes(1, 2))).eigenvectors[:, :, 0]


def align(scan: Array, cloud: Array, la: Any = linalg, steps: int = 8) -> tuple[Array, Array, Array]:
    """The scan's normals, and the rotation and shift that put `cloud` on it. `la` may be `np.linalg` too."""
    normals, inner = normals_of(scan, la), scan[1:-1, 1:-1]
    targets, (rows, columns) = inner.reshape(-1, 3), inner.shape[:2]
    corner, pixel = inner[0, 0, :2], (inner[-1, -1, 0] - inner[0, 0, 0]) / (columns - 1)
    rotation, shift = np.eye(3), np.zeros(3)
    for _ in range(steps):
        points = la.matmul(cloud, rotation.T) + shift
        j, i = np.rint((points[:, :2] - corner) / pixel).astype(np.int64).T
        match = i.clip(0, rows - 1) * columns + j.clip(0, columns - 1)
        facing = normals[match]
        gaps = la.matmul(facing[:, None], (targets[match] - points)[:, :, None])[:, 0]
        system = np.concatenate([np.cross(points, facing), facing, gaps], axis=1)
        sums = la.matmul(system.T, system)
        a, b, c, *step = la.solve(sums[:6, :6], sums[:6, 6])
        u, _, vh = la.svd(np.array([[1, -c, b], [c, 1, -a], [-b, a, 1]]))  # the nearest rotation
        turn = la.matmul(u, vh)
        rotation, shift = la.matmul(turn, rotation), la.matmul(turn, shift) + step
    return normals, rotation, shift


if __name__ == "__main__":
    found = align(*make_scans())
    print(f"error of the rotation: {abs(found[1] - ROTATION).max():.1e}")
    print(f"error of the shift: {abs(found[2] - SHIFT).max():.1e}")
    print("SHA-256 on every CPU:", hashlib.sha256(b"".join(x.tobytes() for x in found)).hexdigest()[:16])
