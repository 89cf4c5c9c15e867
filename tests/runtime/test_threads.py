import collections
import threading
import time

import pytest

from numkern._runtime import threads as pool
from numkern._runtime.threads import LONGEST_TASK, spread
from tests.support import run_python


@pytest.mark.parametrize("threads", [None, 1, 2, 7])
@pytest.mark.parametrize("count", [0, 1, 63, 1000])
def test_pieces_cover_the_range_in_order(threads, count):
    pieces = spread(range, count, 20 * LONGEST_TASK, threads, grain=8)
    assert [i for piece in pieces for i in piece] == list(range(count))
    assert all(piece.start % 8 == 0 for piece in pieces)


def test_the_threads_run_at_once():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(spread(lambda start, stop: meeting.wait(), 3, 0, 3)) == [0, 1, 2]


def test_brief_work_stays_on_the_calling_thread():
    assert spread(lambda start, stop: threading.current_thread(), 100, 1000, None) == [
        threading.current_thread()
    ]


def test_the_earliest_failure_is_raised():
    later_failed = threading.Event()

    def task(start, stop):
        if start:
            later_failed.set()
        assert later_failed.wait(60)
        raise ValueError(start)

    with pytest.raises(ValueError, match=r"^0$"):
        spread(task, 2, 0, 2)


class UnguardedIterator:
    """Lets another thread in between reading and advancing, as a build without the GIL does."""

    def __init__(self, items):
        self.items, self.place = items, 0

    def __next__(self):
        place = self.place
        time.sleep(1e-4)
        self.place = place + 1
        if place >= len(self.items):
            raise StopIteration
        return self.items[place]


def test_each_piece_runs_once_where_iterators_are_not_atomic(monkeypatch):
    monkeypatch.setattr(pool, "iter", UnguardedIterator, raising=False)
    starts = collections.deque()
    spread(lambda start, stop: starts.append(start), 200, 200 * LONGEST_TASK, 4)
    assert sorted(starts) == list(range(200))


def test_the_default_team_keeps_to_the_users_limits():
    code = """
        import os
        import numba
        from numkern._runtime.threads import team
        for setting in "", "3", " 2,4", "0", "many", "64":
            os.environ["OMP_NUM_THREADS"] = setting
            print(team(None, 1e12), end=" ")
        try:
            numba.threading_layer()
        except ValueError:
            print("no pool", end=" ")
        numba.set_num_threads(5)
        print(team(None, 1e12), team(7, 1e12))
    """
    assert run_python(code, env={"NUMBA_NUM_THREADS": 8}) == "8 3 2 8 8 8 no pool 5 7\n"
