import threading

import pytest

from numkern._runtime.threads import LONGEST_TASK, spread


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
