"""The catalog on narrower vectors. Compiling it takes minutes, so one test does all that needs it."""

import pytest

from examples.bundle_adjust import adjust, make_scene
from numkern._runtime.digest import digest
from tests.catalog import CASES
from tests.promises.callers import COMPILED
from tests.promises.guarded import check_guard_pages
from tests.support import AVX2, BASELINE, HAS_AVX2, POSIX, finish, run_python, start_python


def adjusted(threads=None):
    """Every step of a whole job, whose rounding errors would grow."""
    return digest(list(adjust(make_scene(70, 700), huber=1.0, threads=threads)))


def check_bits_and_memory(env):
    assert f"{len(CASES)} of {len(CASES)}" in finish(start_python("-m", "tests.catalog", env=env))
    report = finish(start_python("-m", "numkern", env=env))
    assert report.count("matches") == 7
    code = "from tests.promises.test_other_cpus import adjusted; print(adjusted())"
    assert run_python(code, env=env).strip() == adjusted(threads=3)
    if POSIX:
        check_guard_pages(env)
    return report


@pytest.mark.long
def test_avx2_after_fastmath_callers_that_compile_first(tmp_path):
    """A CPU without AVX2 runs this on its own vectors."""
    env = (AVX2 if HAS_AVX2 else {}) | {"NUMBA_CACHE_DIR": tmp_path}
    assert f"checked {len(COMPILED)} " in finish(start_python("-m", "tests.promises.callers", env=env))
    assert ("AVX2, 4 doubles" in check_bits_and_memory(env)) == HAS_AVX2


@pytest.mark.long
def test_the_baseline():
    assert "2 doubles" in check_bits_and_memory(BASELINE)
