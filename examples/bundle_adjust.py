"""A Levenberg-Marquardt bundle adjuster on `numkern.schur`.

    python examples/bundle_adjust.py [problem.txt[.gz|.bz2]] [--huber PIXELS] [--shared-lens] [--cameras N]

The file is in the format of "Bundle Adjustment in the Large" (Agarwal, Snavely, Seitz and Szeliski).
Without one, the script makes a scene of its own. Every step has the same bits on every CPU.
"""

import argparse
import bz2
import gzip
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import numkern
from numkern.schur import SchurEliminator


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
    """An aerial survey with one lens, and a poor first guess. It needs six cameras or more.

    The cameras look down from a square grid. Five near ones see each point, with half a pixel of noise.
    """
    rng = np.random.default_rng(seed)

    def noise(deviation: ArrayLike, *shape: int) -> np.ndarray:
        return (rng.random(shape) - 0.5) * math.sqrt(12) * deviation

    columns = math.isqrt(cameras - 1) + 1
    place = np.stack(divmod(np.arange(cameras), columns), axis=1)
    corner = np.clip(place[np.arange(points) % cameras] - 1, 0, np.maximum(place.max(axis=0) - 2, 0))
    near = corner @ [[columns], [1]] + (columns * np.arange(3)[:, None] + np.arange(3)).ravel()
    chosen = np.argsort(rng.random(near.shape) + (near >= cameras), kind="stable")[:, :5]
    seen_by, middle = np.take_along_axis(near, chosen, 1).ravel(), place.max(axis=0) / 2
    centres = np.c_[place - middle, np.full(cameras, 4.0)] + noise(0.2, cameras, 3)
    turns, lenses = noise(0.15, cameras, 3), np.tile([500.0, 0.0, 0.0], (cameras, 1))
    ground = np.c_[corner + 1 - middle, np.zeros(points)] + noise(0.6, points, 3)
    truth = Scene(seen_by, np.arange(points).repeat(5), np.zeros(2), aimed(turns, centres, lenses), ground)
    return truth._replace(
        observed=linearise(truth)[0] + noise(0.5, 5 * points, 2),
        cameras=aimed(turns + noise(0.02, cameras, 3), centres + noise(0.05, cameras, 3), 1.02 * lenses),
        points=ground + noise(0.1, points, 3),
    )


def crossing(v: np.ndarray) -> np.ndarray:
    """The matrix that takes the cross product with `v`."""
    return np.array([[0.0, -v[2], v[1]], [v[2], 0.0, -v[0]], [-v[1], v[0], 0.0]])


def rotation_of(turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rodrigues's rotation, and the small turn that follows it for a change of the rotation vector."""
    square = np.maximum(turn @ turn, 1e-200)
    half = np.sqrt(square) / 2
    ratio = np.sin(half) / half
    sinc, versine = ratio * np.cos(half), ratio * ratio / 2
    k = crossing(turn)
    twice = np.outer(turn, turn) - square * np.eye(3)
    return np.eye(3) + sinc * k + versine * twice, np.eye(3) + versine * k + (1 - sinc) / square * twice


@numkern.vectorize("(3),(3),(3)->(9)")
def aimed(turn: np.ndarray, centre: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """The camera that stands at `centre`."""
    return np.concatenate([turn, -(rotation_of(turn)[0] @ centre), lens])


@numkern.vectorize("(9),(3),(2)->(2),(2,3),(2,9)")
def observe(camera: np.ndarray, point: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, ...]:
    """One observation's residual, and its derivatives by the point and by the camera."""
    rotation, turning = rotation_of(camera[:3])
    focal, k1, k2 = camera[6], camera[7], camera[8]
    rotated = rotation @ point
    moved = rotated + camera[3:6]
    nearness = -1 / moved[2]
    p = nearness * moved[:2]
    r2 = p @ p
    radial = 1 + r2 * (k1 + k2 * r2)

    by_p = focal * (radial * np.eye(2) + 2 * (k1 + 2 * k2 * r2) * np.outer(p, p))
    by_moved = nearness * np.concatenate([by_p, (by_p @ p)[:, None]], axis=1)
    by_turn = by_moved @ crossing(-rotated) @ turning
    by_lens = np.outer(p, np.array([radial, focal * r2, focal * r2 * r2]))
    by_camera = np.concatenate([by_turn, by_moved, by_lens], axis=1)
    return focal * radial * p - observed, by_moved @ rotation, by_camera


@numkern.vectorize("(2),(2,3),(3),(2,9),(9)->()")
def foreseen(
    residual: np.ndarray, by_point: np.ndarray, y: np.ndarray, by_camera: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """How much a step lowers half the square of one residual, if that is linear."""
    change = by_point @ y + by_camera @ z
    return -(change @ (residual + change / 2))


def linearise(scene: Scene, threads: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residuals, and their derivatives by point and by camera."""
    cameras, points = scene.cameras.take(scene.camera_index, 0), scene.points.take(scene.point_index, 0)
    return observe(cameras, points, scene.observed, threads=threads)


def total(values: np.ndarray) -> float:
    """Their sum in order. `np.sum` does not promise one."""
    return values.cumsum()[-1]


def loss(residuals: np.ndarray, huber: float | None) -> tuple[float, np.ndarray | None]:
    """The cost, and the weights under which squares have its slope. Beyond `huber` pixels it is linear."""
    squares = residuals[:, 0] * residuals[:, 0] + residuals[:, 1] * residuals[:, 1]
    if huber is None:
        return total(squares) / 2, None
    weight = huber / np.maximum(np.sqrt(squares), huber)
    return total(squares * weight * (2 - weight)) / 2, weight


def adjust(
    scene: Scene,
    steps: int = 100,
    huber: float | None = None,
    shared_lens: bool = False,
    threads: int | None = None,
) -> Iterator[tuple[float, Scene]]:
    """Yield the cost and the scene, at the start and after each accepted step."""
    point, camera = scene.point_index, scene.camera_index
    eliminator = SchurEliminator(point, (camera, np.zeros_like(camera)) if shared_lens else (camera,))
    if shared_lens:
        lens = np.tile(np.median(scene.cameras[:, 6:], axis=0), (len(scene.cameras), 1))
        scene = scene._replace(cameras=np.c_[scene.cameras[:, :6], lens])
    residuals, e, f = linearise(scene, threads)
    (cost, weight), damping, growth = loss(residuals, huber), 1e-4, 2.0
    yield cost, scene
    for _ in range(steps):
        kinds = (f[..., :6].copy(), f[..., 6:].copy()) if shared_lens else (f,)
        norms = eliminator.column_norms(e, kinds, weight=weight, threads=threads)
        damping_e, *damping_f = (math.sqrt(damping) * np.maximum(x, 1e-3) for x in (norms.y, *norms.z))
        y, z = eliminator.solve(e, kinds, -residuals, damping_e, damping_f, weight=weight, threads=threads)
        z = np.c_[z[0], z[1].repeat(len(z[0]), axis=0)] if shared_lens else z[0]

        falls = foreseen(residuals, e, y.take(point, 0), f, z.take(camera, 0), threads=threads)
        promised = total(falls if weight is None else weight * falls)
        trial = scene._replace(points=scene.points.copy(), cameras=scene.cameras.copy())
        trial.points[: len(y)] += y  # a file may end with points and cameras that no observation names
        trial.cameras[: len(z)] += z
        if shared_lens:
            trial.cameras[:, 6:] = trial.cameras[0, 6:]
        linearised = linearise(trial, threads)
        trial_cost, trial_weight = loss(linearised[0], huber)
        fall = cost - trial_cost
        if fall > 0:  # Nielsen's rule for the damping
            scene, (residuals, e, f), cost, weight = trial, linearised, trial_cost, trial_weight
            merit = 2 * fall / promised - 1
            damping, growth = max(1e-10, damping * max(1 / 3, 1 - merit * merit * merit)), 2.0
            yield cost, scene
        else:
            damping, growth = damping * growth, 2 * growth
        if abs(fall) <= 1e-6 * cost:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problem", nargs="?", type=Path, help="a BAL file; by default, a made-up scene")
    parser.add_argument("--huber", type=float, metavar="PIXELS", help="count larger residuals linearly")
    parser.add_argument("--shared-lens", action="store_true", help="fit one lens for all cameras")
    parser.add_argument("--cameras", type=int, default=20, metavar="N", help="of the made-up scene")
    options = parser.parse_args()
    if options.huber is not None and not 0 < options.huber < math.inf:
        parser.error("--huber must be positive and finite")
    if options.cameras < 6:
        parser.error("--cameras must be at least 6")
    try:
        path = options.problem
        scene = read_bal(path) if path else make_scene(options.cameras, 30 * options.cameras)
    except (OSError, EOFError, ValueError) as error:
        parser.exit(1, f"cannot read {path} as a BAL file: {error}\n")
    print(f"{len(scene.cameras)} cameras, {len(scene.points)} points, {len(scene.observed)} observations")
    for step, (cost, _) in enumerate(adjust(scene, huber=options.huber, shared_lens=options.shared_lens)):
        print(f"step {step:3}  cost {cost:14.2f}", flush=True)


if __name__ == "__main__":
    main()
