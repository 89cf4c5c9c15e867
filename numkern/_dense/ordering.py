"""Exchanging and sorting the rows of grids."""

from collections.abc import Callable, Sequence
from typing import Any

from numkern._simd.complexes import select
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid, strips
from numkern._simd.tracing import any_lane, width_of


def exchange(grids: Sequence[Grid], i: Any, j: Any, where: Any, sign: Variable | None = None) -> None:
    """Exchange rows i and j of each grid, for the matrices of which `where` holds. That flips `sign`."""
    for grid in grids:
        for column in strips(grid) if grid.shape[1:] else [grid]:
            x, y = column[i], column[j]
            column[i], column[j] = select(where, y, x), select(where, x, y)
    if sign is not None:
        sign.value = select(where, -sign.value, sign.value)


def promote(top: Any, key: Callable[[Any], Any], grids: Sequence[Grid], sign: Variable | None = None) -> None:
    """Bring to row `top` the first of the rows from there on whose key is largest. An exchange flips `sign`.

    Lanes cannot each take another row, so there every row with a larger key changes places with the top.
    """
    first = grids[0]
    if first.blocked:
        best, place = Variable(key(top)), Variable(top)
        for i in span(top + 1, first.shape[0]):
            with when(key(i) > best.value, likely=False):
                best.value, place.value = key(i), i
        with when(place.value != top):
            exchange(grids, top, place.value, True, sign)
        return
    for i in span(top + 1, first.shape[0]):
        better = key(i) > key(top)
        if first.unrolled or width_of(better):
            exchange(grids, top, i, better, sign)
        else:
            with when(better):
                exchange(grids, top, i, True, sign)


def sort(values: Grid, rows: Sequence[Grid], descending: bool) -> None:
    """Sort real values, and the rows of other grids with them."""
    for top in span(values.shape[0] - 1):
        promote(top, lambda i: values[i] if descending else -values[i], [values, *rows])


def reverse(grids: Sequence[Grid], where: Any) -> None:
    """Reverse the rows of each grid in turn, for the few matrices of which `where` holds."""
    with when(any_lane(where), likely=False):
        for grid in grids:
            for i in span(grid.shape[0] // 2):
                exchange([grid], i, grid.shape[0] - 1 - i, where)
