import os
import shutil
import stat

import pytest

from numkern._compile.cache import KEPT_BUILDS, _is_trusted
from tests.support import BASELINE, ROOT, finish, posix_only, run_python, start_python

PROBE = """
from numkern import spectral
from numkern.spectral.evaluate import _cis
print(spectral.cis([0.25])[0], len(_cis.stats.cache_hits))
"""
COMPILED, LOADED = "1j 0\n", "1j 1\n"


@pytest.fixture
def env(tmp_path):
    return {"NUMBA_CACHE_DIR": tmp_path / "cache"}


def builds(env):
    return list((env["NUMBA_CACHE_DIR"] / "numkern").iterdir())


def test_eight_first_runs_at_once_and_then_damaged_files(env):
    assert {finish(p) for p in [start_python("-c", PROBE, env=env) for _ in range(8)]} <= {COMPILED, LOADED}
    assert run_python(PROBE, env=env) == LOADED
    for damage in lambda data: data[: len(data) // 2], lambda data: data[:999] + b"x" * 9 + data[1008:]:
        for path in builds(env)[0].iterdir():
            path.write_bytes(damage(path.read_bytes()))
        assert run_python(PROBE, env=env) == COMPILED
    assert run_python(PROBE, env=env) == LOADED


def old_folder(env, name, file=f"{0:032x}-{0:032x}"):
    (folder := env["NUMBA_CACHE_DIR"] / "numkern" / name).mkdir(parents=True)
    (folder / file).touch()
    os.utime(folder, (0, 0))
    return folder / file


def test_only_its_own_folders_are_removed(env):
    foreign = [old_folder(env, name) for name in (".ci", "bench", "docs")]
    foreign += [old_folder(env, f"{100 + i:032x}", "notes.txt") for i in range(20)]
    own = [old_folder(env, f"{i:032x}") for i in range(20)]
    assert run_python(PROBE, env=env) == COMPILED
    assert all(path.exists() for path in foreign)
    assert sum(path.exists() for path in own) == KEPT_BUILDS - 1


@posix_only
def test_it_is_private_and_ignores_what_others_can_write(env):
    assert run_python("import os; os.umask(0)" + PROBE, env=env) == COMPILED
    made = list(env["NUMBA_CACHE_DIR"].rglob("*"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600, 0o700}
    for path in builds(env)[0].iterdir():
        path.chmod(0o620)
    assert [run_python(PROBE, env=env) for _ in range(2)] == [COMPILED, LOADED]


@posix_only
@pytest.mark.parametrize(
    ("owner", "mode", "trusted"),
    [(1000, 0o644, True), (0, 0o644, True), (1001, 0o644, False), (1000, 0o602, False), (0, 0o666, False)],
)
def test_whose_files_are_loaded(monkeypatch, owner, mode, trusted):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert _is_trusted(os.stat_result((mode, 0, 0, 1, owner, 0, 0, 0, 0, 0))) == trusted


def test_a_cpu_that_is_named_too_late_does_not_get_the_hosts_code(env):
    late = (
        "import numba, os; numba.njit(lambda: 0)()\n"
        f"os.environ.update({BASELINE}); numba.core.config.reload_config()"
    )
    host = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "-fma"}
    assert run_python(late + PROBE, env=env | host) == COMPILED
    assert run_python(PROBE, env=env | BASELINE) == COMPILED


def test_two_cpu_types_share_a_folder_that_does_not_grow(env):
    for i in range(30):
        old_folder(env, f"{i:032x}")
    other = env | BASELINE | {"NUMBA_CPU_FEATURES": "-fma"}
    assert [run_python(PROBE, env=e) for e in (env, other, env, other)] == [
        COMPILED,
        COMPILED,
        LOADED,
        LOADED,
    ]
    assert len(builds(env)) == KEPT_BUILDS


def test_an_upgrade_of_another_file_is_noticed(env, tmp_path):
    shutil.copytree(ROOT / "numkern", tmp_path / "numkern")
    assert run_python(PROBE, env=env, cwd=tmp_path) == COMPILED
    helper = tmp_path / "numkern/spectral/phase.py"
    helper.write_text(helper.read_text().replace("return x - round_even(x)", "return 0.0 * x"))
    assert run_python(PROBE, env=env, cwd=tmp_path) == "(1+0j) 0\n"


def test_nowhere_to_write(tmp_path):
    """A file in place of the home folder stops even root. Nothing is ever written beside the package."""
    (home := tmp_path / "home").touch()
    env = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    assert run_python(PROBE, env=env) == COMPILED
    assert not list(ROOT.glob("numkern/**/*.nb[ic]"))


def test_a_numba_without_the_hooks_runs_uncached(env):
    assert (
        run_python("from numba.core import compiler; del compiler.CompileResult._reduce" + PROBE, env=env)
        == COMPILED
    )
    assert not env["NUMBA_CACHE_DIR"].exists()


def test_specialisations_cached_by_separate_processes_stay_apart(env):
    code = """
        import numpy as np
        from numkern.smallblas import matmul
        for n in {}:
            c = matmul(*np.ones((2, 1000, n, n)))
            print(c.min(), end=" ")
    """
    assert [run_python(code.format(sizes), env=env) for sizes in ([4], [8], [4, 8])] == [
        "4.0 ",
        "8.0 ",
        "4.0 8.0 ",
    ]


def test_a_users_cached_function_runs_in_a_new_process(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numba, numpy as np\nfrom numkern import ortho\n"
        "f = numba.njit(cache=True)(lambda v, q: ortho.orthonormalize_col(v, q).norm)\n"
        "print(f(np.array([3.0, 4.0]), np.eye(2, 1, dtype='f4')), len(f.stats.cache_hits))\n"
        "try:\n    f(np.ones(3), np.eye(2, 1, dtype='f4'))\nexcept ValueError as error:\n    print(error)"
    )
    first, second = (finish(start_python(tmp_path / "mine.py")).splitlines() for _ in range(2))
    assert (first[0], second[0]) == ("4.0 0", "4.0 1")
    assert first[1] == second[1] == "q must have a row for each of v's 3 entries, got shape (2, 1)"


def test_importing_compiles_nothing_and_needs_no_extra():
    out = run_python("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as recorder:
            from numkern import hessenberg, leastsq, linalg, ortho, schur, smallblas, spectral, vectorize
        print(len(recorder.buffer), {"dask", "sklearn", "tqdm", "pandas", "matplotlib"} & set(sys.modules))
        sys.modules["sklearn"] = None
        try:
            from numkern import estimators
        except ImportError as error:
            print(error)
    """)
    assert out.startswith("0 set()\n")
    assert "pip install scikit-learn" in out
