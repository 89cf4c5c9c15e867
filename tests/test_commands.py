from numba.core import event

from numkern import linalg
from numkern._commands import check as self_check
from numkern._commands import filling
from numkern._compile import cache
from numkern._runtime.pseudorandom import scattered


def test_the_self_check_passes_and_can_fail(monkeypatch, capsys):
    assert self_check.check() == 0
    monkeypatch.setitem(self_check.CHECKS, "spectral.each", (self_check.CHECKS["spectral.each"][0], "0" * 64))
    assert self_check.check() == 1
    assert capsys.readouterr().out.count("MISMATCH") == 1


def test_filling_the_cache_spares_later_calls_the_compiler(monkeypatch, capsys):
    monkeypatch.setattr(filling, "_SHAPES", [(5, 5)])
    assert filling.fill_cache() == 0
    assert f"[{'#' * 40}]" in capsys.readouterr().out
    with event.install_recorder("numba:compile") as recorder:
        linalg.svd(scattered(1, 11, 7))
    assert not recorder.buffer


def test_filling_a_cache_that_keeps_nothing_fails(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "absent")
    for family in "_matrices", "_spectra", "_fits", "_systems":
        monkeypatch.setattr(filling, family, lambda: [list])
    assert filling.fill_cache() == 1
    assert "Nothing could be written" in capsys.readouterr().out
