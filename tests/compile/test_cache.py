import os
import shutil

import pytest

from numkern._compile.cache import KEPT_BUILDS
from tests.support import BASELINE, ROOT, finish, run_python, start_python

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


def test_two_cpu_types_share_a_folder_that_does_not_grow(env):
    for age in range(30):
        (old := env["NUMBA_CACHE_DIR"] / "numkern" / f"old{age}").mkdir(parents=True)
        os.utime(old, (age, age))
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
        from numkern.smallblas.shaped import shaped_kernel
        for n in {}:
            a, c = np.ones((1, n, n)), np.zeros((1, n, n))
            shaped_kernel(n, n, n, 0, *[a.strides[1:]] * 3)(c, a, a, 0)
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
            from numkern import hessenberg, leastsq, ortho, schur, smallblas, spectral
        print(len(recorder.buffer), {"dask", "sklearn", "tqdm", "pandas", "matplotlib"} & set(sys.modules))
        sys.modules["sklearn"] = None
        try:
            from numkern import estimators
        except ImportError as error:
            print(error)
    """)
    assert out.startswith("0 set()\n")
    assert "pip install scikit-learn" in out
