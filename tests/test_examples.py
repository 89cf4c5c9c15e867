import wave

import nbclient
import nbformat
import numpy as np
import pytest

from examples import align_scans, stiffness
from tests.support import ROOT, finish, start_python

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=EXAMPLES, timeout=900)
    assert any(
        "image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())
    )


def test_the_scans_are_aligned():
    normals, rotation, shift = align_scans.align(*align_scans.make_scans(120, 160))
    assert normals.dtype == np.float32
    np.testing.assert_allclose(rotation, align_scans.ROTATION, atol=1e-3)
    np.testing.assert_allclose(shift, align_scans.SHIFT, atol=1e-3)


def test_the_stiffness_of_a_cube_gives_the_energy_of_a_linear_field():
    nodes, elements = stiffness.make_mesh(4)
    field = (nodes @ [1.0, 2.0, 3.0])[elements]
    assert np.einsum("ei,eij,ej->", field, stiffness.stiffness(nodes, elements), field) == pytest.approx(14)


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
