import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.catalog import CASES, committed
from tests.support import finish, posix_only, run_python, start_python


def all_match(threads=2):
    expected = committed()
    return all(
        case.digest(**{"threads": threads} if case.threaded else {}) == expected[name]
        for name, case in CASES.items()
    )


def test_eight_python_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(all_match, [None, 1, 2, 3] * 2)) == [True] * 8


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix_only), "spawn"])
def test_a_child_process_after_threaded_use(method):
    out = run_python(f"""
        import multiprocessing
        from tests.promises.test_processes import all_match
        assert all_match()
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(all_match))
    """)
    assert out.strip() == "True"


def test_threads_during_interpreter_exit():
    code = """
        import atexit
        from numkern import spectral
        atexit.register(lambda: print(spectral.cis([0] * 999, threads=3).sum()))
    """
    assert run_python(code).strip() == "(999+0j)"


LONG_CALLS = {
    "each": "spectral.each(spectral.Run(1, 1, np.ones(n * 100)), np.zeros(n * 500), threads=1)",
    "render": "spectral.render(spectral.Run(1, 1, np.ones(n * 100)), 8000, n * 500)",
    "matmul": "smallblas.matmul(ones((2 * n, 4 * n)), ones((4 * n, n)))",
    "solve_spd": "smallblas.solve_spd(np.eye(n // 2), ones((n // 2, 6 * n)), threads=1)",
    "lstsq": "leastsq.lstsq(ones( (n * 10**4, 200)), ones( n * 10**4), ridge=1e9)",
    "reduce": "hessenberg.reduce(np.random.default_rng(0).random((n, n)))",
    "eigenvalues": "hessenberg.eigenvalues(np.triu(np.random.default_rng(0).random((n + 40,) * 2), -1))",
    "solve_shifted": "hessenberg.solve_shifted(np.eye(n), np.zeros(2 * n), np.ones(n), threads=1)",
}


@posix_only
@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_ctrl_c_ends_a_long_call(call):
    """Each call would outlast the limit many times over, so this is no test of speed."""
    code = f"""
import signal
import numpy as np
from numkern import hessenberg, leastsq, smallblas, spectral
ones = lambda shape: np.broadcast_to(1.0, shape)
signal.signal(signal.SIGINT, signal.default_int_handler)
for n in {8 if "lstsq" in call else 220}, 6000:  # the first compiles the same routes
    print(flush=True)
    try:
        {call}
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""
    process = start_python("-c", code)
    for _ in range(2):
        process.stdout.readline()
    time.sleep(0.7)
    process.send_signal(signal.SIGINT)
    sent = time.monotonic()
    assert process.stdout.readline() == "interrupted\n"
    assert time.monotonic() - sent < 3
    finish(process)
