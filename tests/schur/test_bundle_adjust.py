import gzip

import numpy as np
import pytest

from bench.jobs import bundle_adjustment
from examples.bundle_adjust import adjust, linearise, make_scene, read_bal
from tests.support import ROOT, finish, start_python


def test_the_derivatives_of_the_bundle_adjuster(rng):
    scene = make_scene(6, 20)
    scene = scene._replace(cameras=scene.cameras + np.r_[np.zeros(7), 0.1, 0.01])
    dy, dz = 1e-6 * rng.normal(size=(20, 3)), 1e-6 * rng.normal(size=(6, 9))
    _, e, f = linearise(scene)
    ahead, behind = (
        linearise(scene._replace(points=scene.points + k * dy, cameras=scene.cameras + k * dz))[0]
        for k in (1, -1)
    )
    expected = e @ dy[scene.point_index, :, None] + f @ dz[scene.camera_index, :, None]
    np.testing.assert_allclose((ahead - behind) / 2, expected[..., 0], atol=1e-11)


def test_the_bundle_adjuster_reads_a_file_and_converges(tmp_path):
    scene, path = make_scene(6, 200), tmp_path / "scene.txt.gz"
    rows = np.c_[scene.camera_index, scene.point_index, scene.observed]
    numbers = np.concatenate([[6, 200, 1000], rows, scene.cameras, scene.points], axis=None)
    path.write_bytes(gzip.compress("\r\n".join(map(str, numbers)).encode("utf-8-sig")))
    cost = float(finish(start_python(ROOT / "examples/bundle_adjust.py", path)).split()[-1])
    assert cost == pytest.approx(0.5**2 / 2 * (2000 - 600 - 54 + 7), rel=0.15)
    (tmp_path / "short.txt").write_text("1 1 1\n0 0 1 1\n")
    with pytest.raises(ValueError, match="call for 19 numbers"):
        read_bal(tmp_path / "short.txt")


def test_it_ends_where_scipy_does():
    scene = make_scene(90, 900)
    np.testing.assert_allclose(bundle_adjustment.ours(*scene), bundle_adjustment.peer(*scene), rtol=1e-8)


def test_hubers_loss_finds_a_shared_lens_among_outliers(rng):
    scene = make_scene(30, 1500)
    wild = rng.permutation(1500)[:150] * 5
    scene.observed[wild] += rng.normal(0, 60, (150, 2))
    scene = scene._replace(
        cameras=np.r_[scene.cameras, scene.cameras[:1]], points=np.r_[scene.points, [[0, 0, 0]]]
    )
    typical = {}
    for huber in None, 1.0:
        *_, (cost, adjusted) = adjust(scene, huber=huber, shared_lens=True)
        lengths = np.linalg.norm(linearise(adjusted)[0], axis=1)
        typical[huber] = np.median(lengths)
    assert cost == pytest.approx(np.where(lengths < 1, lengths**2 / 2, lengths - 0.5).sum())
    assert typical[1.0] < 0.65 < 0.8 < typical[None]
    assert (adjusted.cameras[:, 6:] == adjusted.cameras[0, 6:]).all()
    assert adjusted.cameras[0, 6] == pytest.approx(500, abs=2)
