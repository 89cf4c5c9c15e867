"""Time each side of each case. Run it with `python -m bench`, or with `pytest bench` for the ratios alone."""

import functools
import time

import pytest
from threadpoolctl import threadpool_limits

from bench.report import is_published
from bench.table import OURS, Missing, SelfTimed, lazy, load

CASES = {case.key: case for case in load()}
SIDES = [
    pytest.param(key, side, id=f"{key} - {side}", marks=[pytest.mark.published] * is_published(case))
    for key, case in CASES.items()
    for side in (OURS, *case.targets)
]
SECONDS_EACH = 0.5


@functools.lru_cache(maxsize=1)
def sides(key):
    return CASES[key].sides()


def _timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize(("key", "side"), SIDES)
def test_speed(benchmark, monkeypatch, key, side):
    call = sides(key)[side]
    try:
        call = call.prepare() if isinstance(call, lazy) else call
    except Missing as missing:
        pytest.skip(f"missing peer: {missing}")
    benchmark.group, benchmark.extra_info = key, {"case": key, "side": side}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # for numkern's own default, and for new processes
    with threadpool_limits(1):
        if isinstance(call, SelfTimed):
            times = []
            while len(times) < 8 and sum(times) < 2:
                times.append(call.call() if times else benchmark.pedantic(call.call))
            benchmark.extra_info["seconds"] = min(times)
            return
        once = _timed(call)
        once = _timed(call) if side == OURS or once < SECONDS_EACH else once
        iterations = max(1, int(1e-3 / once))
        benchmark.pedantic(
            call, rounds=max(1 + 2 * (once < 2), int(SECONDS_EACH / once / iterations)), iterations=iterations
        )
