"""What is compiled, and when."""

import gc
import shutil

import pytest

from numkern._compile.decorators import compiling
from tests.support import ROOT, finish, posix_only, run_python, start_python


def test_a_lazy_kernel_compiles_when_it_first_runs_even_inside_prange():
    out = run_python("""
        import numba, numpy as np
        from tests.compile.lazy_kernels import public, rare_sum

        @numba.njit(parallel=True)
        def each(rows):
            out = np.empty(len(rows))
            for i in numba.prange(len(rows)):
                out[i] = public(rows[i])
            return out

        print(each(np.ones((50, 1))).sum(), len(rare_sum.signatures))
        print(each(np.ones((50, 2))).sum(), len(rare_sum.signatures))
        try:
            public(np.ones(4))
        except ValueError as error:
            print(error)
    """)
    assert out.splitlines() == ["50.0 0", "100.0 1", "4 is too long"]


def test_a_users_cached_function_is_compiled_again_after_an_upgrade(tmp_path):
    shutil.copytree(ROOT / "numkern", tmp_path / "numkern")
    (tmp_path / "mine.py").write_text(
        "import numba, numpy as np\nfrom numkern import spectral\n"
        "f = numba.njit(cache=True)(lambda x: spectral.cis(x)[0])\n"
        "print(f(np.array([0.25])), len(f.stats.cache_hits))\n"
    )

    def run():
        return finish(start_python("mine.py", cwd=tmp_path, env={"NUMBA_CACHE_DIR": tmp_path / "cache"}))

    assert [run(), run()] == ["1j 0\n", "1j 1\n"]
    helper = tmp_path / "numkern/spectral/phase.py"
    helper.write_text(helper.read_text().replace("return x - round_even(x)", "return 0.0 * x"))
    assert run() == "(1+0j) 0\n"


def test_kernels_work_when_the_users_functions_are_not_compiled(tmp_path):
    code = """
        import numba
        from numkern import smallblas, spectral
        mine = numba.njit(lambda: (spectral.cis([0.25])[0], smallblas.solve_spd([[4.0]], [2.0])[0]))
        print(*mine(), type(mine).__name__, numba.config.DISABLE_JIT)
    """
    env = {"NUMBA_DISABLE_JIT": 1, "NUMBA_CACHE_DIR": tmp_path}
    assert run_python(code, env=env) == "1j 0.5 function 1\n"


def test_a_numba_without_a_hook_gives_the_same_digests_from_its_stock_pipeline(tmp_path):
    code = """
        from numba.core import codegen, compiler

        hook, library = "_verify_declare_only_symbols", codegen.CPUCodeLibrary
        method = getattr(library, hook)

        def missing(self, name):  # instances still find it, so Numba itself goes on working
            return method.__get__(self) if name == hook else object.__getattribute__(self, name)

        delattr(library, hook)
        library.__getattr__ = missing

        from numkern._compile import linking
        from tests.catalog import mismatches

        names = "spectral.cis", "smallblas.matmul", "smallblas.cholesky", "ortho.dot_widen"
        print(linking.EmittingCompiler is compiler.Compiler, [mismatches(name) for name in names])
    """
    assert run_python(code, env={"NUMBA_CACHE_DIR": tmp_path}) == "True [[], [], [], []]\n"


@pytest.mark.parametrize("collecting", [True, False])
def test_the_collector_is_paused_and_left_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with compiling():
            assert not gc.isenabled()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


@posix_only
def test_a_child_forked_during_a_compilation_can_compile():
    out = run_python("""
        import os, signal, threading, time
        from numkern import spectral
        from numkern._compile.decorators import compiling

        def compile_slowly():
            with compiling():
                started.set()
                time.sleep(0.5)

        started = threading.Event()
        threading.Thread(target=compile_slowly).start()
        started.wait()
        if os.fork() == 0:
            signal.alarm(300)
            print(spectral.cis([0.25])[0], flush=True)
            os._exit(0)
        os.wait()
    """)
    assert out == "1j\n"
