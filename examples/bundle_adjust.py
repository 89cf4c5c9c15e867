"""A Levenberg-Marquardt bundle adjuster on `numkern.schur`.

    python examples/bundle_adjust.py [problem.txt[.gz|.bz2]]

The file is in the format of "Bundle Adjustment in the Large" (Agarwal, Snavely, Seitz and Szeliski).
Without one, the script makes a scene of its own.
"""

import argparse
import bz2
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from numkern.schur import SchurEliminator
from numkern.smallblas import matmul, matvec


class Scene(NamedTuple):
    camera_index: np.ndarray
    point_index: np.ndarray
    observed: np.ndarray
    #: A rotation vector, a translation, the focal length and two radial terms each.
    cameras: np.ndarray
    points: np.ndarray


def read_bal(path: Path) -> Scene:
    opener = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)
    with opener(path, "rt", encoding="utf-8-sig") as file:
        values = np.array(file.read().split(), float)
    if len(values) < 3 or not np.isfinite(values).all():
        raise ValueError("expected three counts and then finite numbers")
    cameras, points, seen = counts = values[:3].astype(int)
    sizes = [3, 4 * seen, 9 * cameras, 3 * points]
    if min(counts) < 1 or len(values) != sum(sizes):
        raise ValueError(f"the counts {counts} call for {sum(sizes)} numbers, but there are {len(values)}")
    _, rows, camera_values, point_values = np.split(values, np.cumsum(sizes[:-1]))
    rows = rows.reshape(-1, 4)
    index = rows[:, :2].astype(int)
    wrong = np.flatnonzero(((index != rows[:, :2]) | (index < 0) | (index >= [cameras, points])).any(axis=1))
    if len(wrong):
        raise ValueError(
            f"observation {wrong[0]} names camera and point {rows[wrong[0], :2]}, which do not exist"
        )
    return Scene(*index.T, rows[:, 2:], camera_values.reshape(-1, 9), point_values.reshape(-1, 3))


def make_scene(cameras: int = 20, points: int = 2000, seed: int = 0) -> Scene:
    """A cloud of points, each seen by five cameras with half a pixel of noise, and a poor first guess."""
    rng = np.random.default_rng(seed)
    poses = rng.normal([0, 0, 0, 0, 0, -8, 500, 0, 0], [0.3, 0.3, 0.3, 0.5, 0.5, 0.5, 20, 0, 0], (cameras, 9))
    seen_by = rng.random((points, cameras)).argsort()[:, :5].ravel()
    truth = Scene(seen_by, np.arange(points).repeat(5), np.zeros(2), poses, rng.normal(size=(points, 3)))
    return truth._replace(
        observed=rng.normal(linearise(truth)[0], 0.5),
        cameras=rng.normal(poses, [0.2] * 6 + [30, 0, 0]),
        points=rng.normal(truth.points, 0.5),
    )


def cross_matrices(v: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), v[:, None])


def linearise(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residuals, and their derivatives by point and by camera."""
    k = cross_matrices(scene.cameras[:, :3])
    angle = np.linalg.norm(scene.cameras[:, :3], axis=1)[:, None, None]
    sinc, versine = np.sinc(angle / np.pi), np.sinc(angle / (2 * np.pi)) ** 2 / 2
    rotation = (np.eye(3) + sinc * k + versine * matmul(k, k))[scene.camera_index]
    turning = np.eye(3) + versine * k + (1 - sinc) / np.maximum(angle**2, 1e-300) * matmul(k, k)
    cameras = scene.cameras[scene.camera_index]
    focal, k1, k2 = cameras[:, 6:].T[..., None]

    rotated = matvec(rotation, scene.points[scene.point_index])
    moved = rotated + cameras[:, 3:6]
    p = -moved[:, :2] / moved[:, 2:]
    r2 = (p**2).sum(axis=1, keepdims=True)
    radial = 1 + r2 * (k1 + k2 * r2)

    by_p = (focal * radial)[..., None] * np.eye(2) + (2 * focal * (k1 + 2 * k2 * r2) * p)[..., None] * p[
        :, None
    ]
    by_moved = np.dstack([by_p, matvec(by_p, p)]) / -moved[:, 2, None, None]
    by_turn = matmul(matmul(by_moved, -cross_matrices(rotated)), turning[scene.camera_index])
    by_camera = np.dstack([by_turn, by_moved, radial * p, focal * r2 * p, focal * r2**2 * p])
    return focal * radial * p - scene.observed, matmul(by_moved, rotation), by_camera


def column_norms(jacobian: np.ndarray, index: np.ndarray, blocks: int) -> np.ndarray:
    squares = np.einsum("rij,rij->jr", jacobian, jacobian)
    return np.sqrt(np.stack([np.bincount(index, column, blocks) for column in squares], axis=1).clip(1e-6))


def adjust(scene: Scene, steps: int = 100) -> Iterator[tuple[float, Scene]]:
    """Yield half the sum of squared residuals and the scene, at the start and after each accepted step."""
    eliminator = SchurEliminator(scene.point_index, scene.camera_index)
    residuals, e, f = linearise(scene)
    cost, damping, growth = (residuals**2).sum() / 2, 1e-4, 2.0
    yield cost, scene
    for _ in range(steps):
        damping_e = damping**0.5 * column_norms(e, scene.point_index, len(scene.points))
        damping_f = damping**0.5 * column_norms(f, scene.camera_index, len(scene.cameras))
        y, z = eliminator.solve(e, f, -residuals, damping_e, damping_f)
        model = residuals + matvec(e, y[scene.point_index]) + matvec(f, z[scene.camera_index])
        trial = scene._replace(points=scene.points + y, cameras=scene.cameras + z)
        linearised = linearise(trial)
        fall, promised = cost - (linearised[0] ** 2).sum() / 2, cost - (model**2).sum() / 2
        if fall > 0:  # Nielsen's rule for the damping
            scene, (residuals, e, f), cost = trial, linearised, cost - fall
            damping, growth = max(1e-10, damping * max(1 / 3, 1 - (2 * fall / promised - 1) ** 3)), 2.0
            yield cost, scene
        else:
            damping, growth = damping * growth, 2 * growth
        if abs(fall) <= 1e-6 * cost:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problem", nargs="?", type=Path, help="a BAL file; by default, a made-up scene")
    path = parser.parse_args().problem
    try:
        scene = read_bal(path) if path else make_scene()
    except (OSError, EOFError, ValueError) as error:
        parser.exit(1, f"cannot read {path} as a BAL file: {error}\n")
    print(f"{len(scene.cameras)} cameras, {len(scene.points)} points, {len(scene.observed)} observations")
    for step, (cost, _) in enumerate(adjust(scene)):
        print(f"step {step:3}  cost {cost:14.2f}")


if __name__ == "__main__":
    main()
