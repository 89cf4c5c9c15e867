import gzip
import wave

import nbclient
import nbformat
import numpy as np
import pytest

from examples.bundle_adjust import linearise, make_scene, read_bal
from numkern import __main__ as self_check
from tests.support import ROOT, finish, start_python

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=EXAMPLES, timeout=900)
    assert any(
        "image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())
    )


def test_the_chord_has_its_notes(tmp_path):
    finish(start_python(EXAMPLES / "chord.py", tmp_path / "chord.wav"))
    with wave.open(str(tmp_path / "chord.wav")) as file:
        second = np.frombuffer(file.readframes(file.getframerate()), np.int16)
    assert sorted(np.argsort(np.abs(np.fft.rfft(second * np.hanning(len(second)))))[-4:]) == [
        220,
        277,
        330,
        440,
    ]


def test_the_periodogram_agrees_with_scipy_and_plots(tmp_path):
    period, difference = finish(
        start_python(EXAMPLES / "lomb_scargle.py", tmp_path / "plot.png")
    ).splitlines()
    assert period == "period 0.6180 days"
    assert float(difference.split()[-1]) < 1e-10
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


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
    cost = float(finish(start_python(EXAMPLES / "bundle_adjust.py", path)).split()[-1])
    assert cost == pytest.approx(0.5**2 / 2 * (2000 - 600 - 54 + 7), rel=0.15)
    (tmp_path / "short.txt").write_text("1 1 1\n0 0 1 1\n")
    with pytest.raises(ValueError, match="call for 19 numbers"):
        read_bal(tmp_path / "short.txt")


def test_the_self_check_passes_and_can_fail(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["numkern"])
    assert self_check.main() == 0
    monkeypatch.setitem(self_check.CHECKS, "spectral.each", (self_check.CHECKS["spectral.each"][0], "0" * 64))
    assert self_check.main() == 1
    assert capsys.readouterr().out.count("MISMATCH") == 1
