"""The thread pool. Tasks own their outputs, so how a range is cut never changes a result."""

import contextlib
import operator
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from numkern._compile.decorators import by_type
from numkern._compile.target import numba_threads

Result = TypeVar("Result")

MAX_THREADS = 1024
#: Nanoseconds of work that repay waking one more thread.
_WORTH_A_THREAD = 200_000
#: Shorter work stays on one thread by default.
WORTH_SHARING = 2 * _WORTH_A_THREAD
#: Python sees Ctrl-C only between tasks, so none should take longer than this many nanoseconds.
LONGEST_TASK = 50_000_000

_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MAX_THREADS, "numkern")  # starts a thread only when none is idle


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def checked_threads(threads: int | None) -> int:
    """A `threads` argument as an integer, with 0 for None."""
    if threads is None:
        return 0
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"threads must be None or an integer, got {threads!r}")
    if not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads must be None or between 1 and {MAX_THREADS}, got {threads}")
    return operator.index(threads)


def thread_limit(threads: int | None) -> int:
    """A `threads` argument as traced code takes it: -1 for None. In compiled code it is 0, for no Python."""
    return checked_threads(threads) or -1


by_type(lambda threads: lambda threads: 0, thread_limit)


def _allowed() -> int:
    """The most threads by default. Dask and joblib limit their workers through `OMP_NUM_THREADS`."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() else 0
    return min(numba_threads(), limit or MAX_THREADS)


def team(threads: int | None, nanoseconds: float) -> int:
    """How many threads to use on work of about this duration."""
    if threads is None:
        if nanoseconds < WORTH_SHARING:
            return 1
        return min(_allowed(), int(nanoseconds / _WORTH_A_THREAD))
    return checked_threads(threads)


def is_brief(threads: int | None, nanoseconds: float) -> bool:
    """Whether the work is best done in one call on this thread."""
    return team(threads, nanoseconds) == 1 and nanoseconds < LONGEST_TASK


def spread(
    task: Callable[[int, int], Result],
    count: int,
    nanoseconds: float,
    threads: int | None,
    grain: int = 1,
    even: bool = False,
) -> list[Result]:
    """Call ``task(start, stop)`` on pieces of ``range(count)``, cut at multiples of `grain`.

    `nanoseconds` estimates the whole job on one thread. Results come back in order. If tasks raise,
    the earliest piece's exception is raised, once no task is running. An empty range is one piece.
    `even` is for work that loses by being cut: it gets as few pieces as Ctrl-C allows.
    """
    workers = team(threads, nanoseconds)
    if (workers == 1 and nanoseconds < LONGEST_TASK) or count <= grain:
        return [task(0, count)]
    # A few pieces for each thread even out late starts and unequal cores.
    turns = min(4, 1 + int(nanoseconds / (5 * _WORTH_A_THREAD * workers))) if workers > 1 and not even else 1
    grains = -(-count // grain)
    pieces = min(grains, workers * max(turns, 1 + int(nanoseconds / (LONGEST_TASK * workers))))
    waiting, turn = iter(range(pieces)), threading.Lock()
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def claim() -> int | None:
        with turn:  # without the GIL, an iterator can give two threads the same item
            return next(waiting, None)

    def work() -> None:
        while not failures and (piece := claim()) is not None:
            start, stop = (grains * edge // pieces * grain for edge in (piece, piece + 1))
            try:
                results[piece] = task(start, min(stop, count))
            except Exception as failure:
                failures[piece] = failure

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, or out of threads
            for _ in range(min(workers, pieces) - 1):
                helpers.append(_pool.submit(work))
        work()
    except BaseException as interrupt:
        failures[-1] = interrupt
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[min(failures)]
    return [results[piece] for piece in range(pieces)]
