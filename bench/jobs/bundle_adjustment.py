"""Levenberg-Marquardt from a poor guess to convergence, by the same rule for the damping on both sides."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.spatial.transform import Rotation

from bench.compiled import adjust_by_ceres
from examples.bundle_adjust import Scene, adjust, make_scene

TITLE = "Bundle adjustment of 200 cameras and 6,000 points"
PEER = "NumPy and scipy.sparse"
COMPILED_PEERS = {"Ceres": lambda *arrays: np.array([adjust_by_ceres(Scene(*arrays), sparse=True)])}
TOLERANCE = 1e-5


def inputs():
    return tuple(make_scene(200, 6000))


def ours(*arrays):
    return np.array([min(cost for cost, _ in adjust(Scene(*arrays)))])


def _crossing(v):
    return np.cross(np.eye(3), v[:, None])


def _linearise(camera, point, observed, cameras, points):
    k, angle = _crossing(cameras[:, :3]), np.linalg.norm(cameras[:, :3], axis=1)[:, None, None]
    turning = np.eye(3) + (1 - np.cos(angle)) / angle**2 * k + (angle - np.sin(angle)) / angle**3 * (k @ k)
    rotation = Rotation.from_rotvec(cameras[:, :3]).as_matrix()[camera]
    rotated = np.einsum("rij,rj->ri", rotation, points[point])
    moved, (focal, k1, k2) = rotated + cameras[camera, 3:6], cameras[camera, 6:].T[..., None]
    p = -moved[:, :2] / moved[:, 2:]
    r2 = np.einsum("ri,ri->r", p, p)[:, None]
    radial = 1 + r2 * (k1 + k2 * r2)
    by_p = (focal * radial)[..., None] * np.eye(2) + (2 * focal * (k1 + 2 * k2 * r2) * p)[..., None] * p[
        :, None
    ]
    by_moved = np.dstack([by_p, np.einsum("rij,rj->ri", by_p, p)]) / -moved[:, 2, None, None]
    by_turn = np.cross(rotated[:, None], by_moved) @ turning[camera]
    by_camera = np.dstack([by_turn, by_moved, radial * p, focal * r2 * p, focal * r2**2 * p])
    return (focal * radial * p - observed).ravel(), by_moved @ rotation, by_camera


def _damped(blocks, damping):
    """A block-diagonal matrix, in place."""
    diagonal = np.einsum("pii->pi", blocks.data)
    diagonal += damping * diagonal.clip(1e-6)
    return blocks


def peer(camera, point, observed, cameras, points):
    rows = np.arange(len(point) + 1)
    residuals, by_point, by_camera = _linearise(camera, point, observed, cameras, points)
    cost, damping, growth = residuals @ residuals / 2, 1e-4, 2.0
    for _ in range(100):
        e, f = (
            scipy.sparse.bsr_array((by_point, point, rows)),
            scipy.sparse.bsr_array((by_camera, camera, rows)),
        )
        e_t, f_t = e.T, f.T
        v, w, g = _damped(e_t @ e, damping), e_t @ f, e_t @ -residuals
        v.data, w_t = np.linalg.inv(v.data), w.T
        s = (_damped(f_t @ f, damping) - w_t @ (v @ w)).tocsr().T
        factors = scipy.sparse.linalg.splu(s, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        z = factors.solve(f_t @ -residuals - w_t @ (v @ g))
        y = v @ (g - w @ z)
        trial = cameras + z.reshape(-1, 9), points + y.reshape(-1, 3)
        linearised, model = _linearise(camera, point, observed, *trial), residuals + e @ y + f @ z
        fall, promised = cost - linearised[0] @ linearised[0] / 2, cost - model @ model / 2
        if fall > 0:
            (cameras, points), (residuals, by_point, by_camera), cost = trial, linearised, cost - fall
            damping, growth = max(1e-10, damping * max(1 / 3, 1 - (2 * fall / promised - 1) ** 3)), 2.0
        else:
            damping, growth = damping * growth, 2 * growth
        if abs(fall) <= 1e-6 * cost:
            break
    return np.array([cost])
