"""`by_group`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numkern._compile.decorators import kernel
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import INT64, Array
from numkern._runtime.threads import spread
from numkern._simd.views import Integers, scratch
from numkern.leastsq.labels import numbered
from numkern.leastsq.many.problems import WIDEST, Problems, Workspace
from numkern.leastsq.many.solve import Answers, solve
from numkern.leastsq.many.sums import LANES, Data, add_rows, add_sums, clear, load_rows
from numkern.leastsq.sources.opening import as_table, paired

#: Nanoseconds of summing in a lane, beyond which `lstsq` fits a group sooner. Results depend on it.
_LONGEST_IN_A_LANE = 40_000
#: The rows of a piece. Results depend on it.
_PIECE = 32
_ROWS_AT_ONCE = 8


class GroupFits(NamedTuple):
    """The fits of `by_group`. Each field has an entry for each group, and is otherwise that of a `Solution`.

    Attributes
    ----------
    labels : ndarray
        In ascending order.
    coef, intercept, rank, rss : ndarray
    rows : ndarray
        The size of each group.
    """

    labels: Array
    coef: Array
    intercept: Array
    rank: Array
    rss: Array
    rows: Array


@kernel
def _list_rows(numbers: Integers, cursors: Integers, order: Integers) -> None:
    for row in range(len(numbers)):
        order[cursors[numbers[row]]] = row
        cursors[numbers[row]] += 1


@kernel
def _fit_groups(data: Data, edges: Integers, groups: Integers, work: Workspace, answers: Answers) -> None:
    """Group g has the places from ``edges[g]`` to ``edges[g + 1]`` in the order of `data`.

    Its pieces are summed apart and then added in turn, so a few groups can fill the lanes with their pieces.
    """
    integers, counts = scratch(5, LANES.width, np.int64), scratch(1, LANES.width, np.float64)[0]
    places, first, end, top, bottom = integers[0], integers[1], integers[2], integers[3], integers[4]
    pieces, sums = work.sums[0], work.sums[1]
    for start in range(0, len(groups), LANES.width):
        count, longest = min(LANES.width, len(groups) - start), 0
        for lane in range(LANES.width):
            group = places[lane] = groups[start + lane % count]
            first[lane], end[lane] = edges[group], edges[group + 1]
            counts[lane], longest = end[lane] - first[lane], max(longest, end[lane] - first[lane])
        if sums.shape[1] > data.design.shape[1] + data.target.shape[1]:
            load_rows(work.origin, data, first, 0, end, work.nothing[0])
        clear(sums)
        at_once = LANES.width // count * _PIECE
        for done in range(0, longest, at_once):
            for lane in range(LANES.width):
                top[lane] = first[lane] + done + lane // count * _PIECE
                bottom[lane] = min(top[lane] + _PIECE, end[lane])
            add_rows(pieces, data, top, bottom, work.rows, work.origin[0])
            for skipped in range(0, min(at_once, longest - done), _PIECE):
                add_sums(sums, pieces, skipped // _PIECE * count, count)
        solve(sums, work.spare, work.notes, work.origin[0], counts, answers, places)


def by_group(
    design: ArrayLike,
    target: ArrayLike,
    groups: Any,
    intercept: bool = False,
    *,
    errors: Errors = "raise",
    threads: int | None = None,
) -> GroupFits:
    """Fit the rows of each group by least squares, as accurately as `lstsq` would.

    A group that is short, or whose columns depend on each other, gets the solution of least norm.

    Parameters
    ----------
    design, target : array_like
        Of shapes (n, m) and (n, p). One predictor or one target may be 1-D.
    groups : array_like
        Each row's label: numbers, text, dates or whatever else can be sorted. The rows may be in any order.
    intercept : bool
    errors : {"raise", "nan"}
        For a group that holds NaN or infinity, or that `lstsq` refuses: raise, with its place in `labels`
        as the exception's ``index``, or give it NaN and rank 0.
    threads : int, optional

    Examples
    --------
    >>> fits = by_group([[1], [1], [2], [2]], [5, 3, 7, 6], ["b", "a", "b", "a"], intercept=True)
    >>> fits.labels.tolist(), fits.coef.tolist(), fits.intercept.round(12).tolist()
    (['a', 'b'], [[3.0], [2.0]], [0.0, 3.0])
    """
    design, target, groups = paired(design=as_table(design), target=target, groups=groups)
    problems = Problems(design, target, intercept, errors, threads)
    labels, numbers = numbered(groups, "groups", len(problems.design))
    sizes = np.bincount(numbers, minlength=len(labels)).astype(INT64)
    edges, order = np.zeros(len(labels) + 1, INT64), np.empty(len(numbers), INT64)
    sizes.cumsum(out=edges[1:])
    _list_rows(numbers, edges.copy(), order)

    data, answers = Data(problems.design, problems.target, order), problems.unsolved(len(labels))
    if problems.width <= WIDEST:
        small = (sizes * problems.row_cost <= _LONGEST_IN_A_LANE).nonzero()[0]
        small = small[(-sizes[small]).argsort(kind="stable")].astype(INT64)  # neighbours finish together

        def fit(start: int, stop: int) -> None:
            _fit_groups(data, edges, small[start:stop], problems.workspace(2, _ROWS_AT_ONCE), answers)

        cost = int(sizes[small].sum()) * problems.row_cost + len(small) * problems.solve_cost
        spread(fit, len(small), cost, threads, LANES.width)
    fields = problems.finished(
        answers, lambda g: order[edges[g] : edges[g + 1]], lambda g: f"group {labels[g]}"
    )
    return GroupFits._make([labels, *fields, sizes])
