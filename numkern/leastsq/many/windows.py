"""`rolling`, after the running maximum of van Herk, and of Gil and Werman.

Every `window`-th row is an *anchor*, and each window holds exactly one. Its sums are those of its rows before
the anchor plus those of the rest, so no row is ever subtracted, and the anchor can be the origin. A lane
takes the windows of one anchor, or a share of them if anchors are few. The sums before the anchor are kept
once for each stretch of rows, and found again from there.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import kernel
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import INT64, Array, integer
from numkern._runtime.threads import spread
from numkern._simd.views import scratch
from numkern.leastsq.many.problems import WIDEST, Problems, Workspace, blank
from numkern.leastsq.many.solve import Answers, solve
from numkern.leastsq.many.sums import LANES, Data, add_row, add_rows, add_sums, load_rows
from numkern.leastsq.sources.opening import as_table, paired


class RollingFits(NamedTuple):
    """The fits of `rolling`. Each field has an entry for each row, and is otherwise that of a `Solution`."""

    coef: Array
    intercept: Array
    rank: Array
    rss: Array


@kernel
def _fit_windows(data: Data, window: int, start: int, stop: int, work: Workspace, answers: Answers) -> None:
    """The windows of the anchors that are numbered `start` to `stop`."""
    integers, counts = scratch(4, LANES.width, np.int64), scratch(1, LANES.width, np.float64)[0]
    anchors, firsts, end, places = integers[0], integers[1], integers[2], integers[3]
    count, stretch, rows, origin = len(data.design), len(work.rows), work.rows, work.origin[0]
    after, before, kept = work.sums[0], work.sums[1 : stretch + 1], work.sums[stretch + 1 :]
    for batch in range(start, stop, LANES.width):
        taken, most = min(LANES.width, stop - batch), min(window, count + 1 - window * (batch + 1))
        share = -(-most // (LANES.width // taken))
        for lane in range(LANES.width):
            anchors[lane] = window * (batch + lane % taken + 1) - 1
            end[lane], counts[lane] = min(anchors[lane] + window, count), window
            # The last row of the lane's first window.
            firsts[lane] = min(anchors[lane] + lane // taken * share, end[lane])
        if rows.shape[1] > data.design.shape[1] + data.target.shape[1]:
            load_rows(work.origin, data, anchors, 0, end, work.nothing[0])
        for s in range(len(kept) - 1, 0, -1):
            load_rows(rows, data, firsts, s * stretch + 1 - window, anchors, origin)
            for k in range(stretch - 1, -1, -1):
                add_row(kept[s - 1], kept[s - 1 if k < stretch - 1 else s], rows[k])
        add_rows(after, data, anchors, firsts, rows, origin)
        for done in range(0, share, stretch):
            load_rows(rows, data, firsts, done + 1 - window, anchors, origin)
            for k in range(stretch - 1, -1, -1):
                add_row(before[k], before[k + 1] if k < stretch - 1 else kept[done // stretch], rows[k])
            load_rows(rows, data, firsts, done, end, origin)
            for k in range(min(stretch, share - done)):
                add_row(after, after, rows[k])
                add_sums(before[k], after, 0, LANES.width)
                for lane in range(LANES.width):
                    places[lane] = firsts[lane] + done + k if firsts[lane] + done + k < end[lane] else count
                solve(before[k], work.spare, work.notes, origin, counts, answers, places)


def rolling(
    design: ArrayLike,
    target: ArrayLike,
    window: int,
    intercept: bool = False,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> RollingFits:
    """For each row, fit it and the ``window - 1`` rows before it, as accurately as `lstsq` would.

    A fit depends on the rows of its window alone, so an outlier leaves no trace once it has passed. A window
    whose columns depend on each other gets the solution of least norm. Rows before the first full window
    get NaN and rank 0.

    Parameters
    ----------
    design, target : array_like
        Of shapes (n, m) and (n, p). One predictor or one target may be 1-D.
    window : int
    intercept : bool
    errors : {"raise", "nan"}
        For a window that holds NaN or infinity, or that `lstsq` refuses: raise, with its last row as the
        exception's ``index``, or give it NaN and rank 0.
    threads : int, optional

    Examples
    --------
    >>> rolling([0, 1, 2, 3], [0, 1, 4, 9], 2, intercept=True).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    """
    window = integer(window, "window", 1, 2**62)
    design, target = paired(design=as_table(design), target=target)
    problems = Problems(design, target, intercept, errors, threads)
    count, stretch = len(problems.design), math.isqrt(window)
    data = Data(problems.design, problems.target, np.empty(0, INT64))
    answers = problems.unsolved(count + 1)  # the last entry takes the windows that end past the rows

    def fit(start: int, stop: int) -> None:
        work = problems.workspace(1 + stretch + -(-window // stretch), stretch)
        _fit_windows(data, window, start, stop, work, answers)

    if window <= count and problems.width <= WIDEST:
        cost = count * (3 * problems.row_cost + problems.solve_cost)
        spread(fit, count // window, cost, threads, LANES.width)
    answers = Answers(*(field[:count] for field in answers))
    blank(answers, slice(window - 1))
    return RollingFits._make(
        problems.finished(
            answers,
            lambda last: slice(last + 1 - window, last + 1),
            lambda last: f"the window of rows {last + 1 - window} to {last}",
        )
    )
