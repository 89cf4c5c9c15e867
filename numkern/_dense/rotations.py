"""Givens rotations, and applying long runs of them to the rows of a large matrix."""

from typing import Any

from numkern._dense.scaling import largest
from numkern._simd.bridge import heed_interrupts
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid, strips
from numkern._simd.traceable import separately
from numkern._simd.tracing import fma, larger, select, sqrt, to_integer

#: The sweeps over all rows that wait to be applied, and the numbers of one rotation.
_WAITING, _WORDS = 32, 4
#: On average an iteration needs two sweeps for each value.
MOST_SWEEPS = 60


def givens(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """c, s and r with c x + s y = r and c y = s x, for numbers that `scales_for` has scaled."""
    squares = fma(x, x, y * y)
    acts, length = squares > 2.0**-1000, sqrt(squares)
    return select(acts, x / length, 1.0), select(acts, y / length, 0.0), select(acts, length, x)


def negligible_in(diagonal: Grid, beside: Grid) -> Any:
    """An ulp of the largest entry of a band matrix. A step may fail to shrink an entry below that."""
    return 2.0**-52 * larger(largest(diagonal.row), largest(beside.row))


def _apply(rows: Grid, log: Grid) -> None:
    heed_interrupts(log.shape[0] * rows.shape[1])
    for column in strips(rows):
        for at in span(0, log.shape[0], _WORDS):
            i, j, c, s = to_integer(log[at]), to_integer(log[at + 1]), log[at + 2], log[at + 3]
            x, y = column[i], column[j]
            column[i], column[j] = fma(c, x, s * y), fma(c, y, -s * x)


class Rotations:
    """A product of rotations. They are kept until there are many, so that a strip stays in cache for all."""

    def __init__(self, like: Grid, wanted: bool) -> None:
        self._order, self._wanted = like.shape[0], wanted
        if wanted:
            self._rows = like.identity(self._order, self._order, real=True)
            self._log, self._used = like.new((_WAITING + 2) * _WORDS * self._order, real=True), Variable(0)

    def add(self, i: Any, j: Any, c: Any, s: Any) -> None:
        """Row i becomes c times itself plus s times row j."""
        if self._wanted:
            for offset, word in enumerate((i, j, c, s)):
                self._log[self._used.value + offset] = word
            self._used.value = self._used.value + _WORDS

    def _catch_up(self) -> None:
        separately(_apply, self._rows, self._log[: self._used.value])
        self._used.value = 0

    def make_room(self) -> None:
        """For two more sweeps."""
        if self._wanted:
            with when(self._used.value > _WAITING * _WORDS * self._order):
                self._catch_up()

    def finished(self) -> list[Grid]:
        """The product, if it is wanted."""
        if not self._wanted:
            return []
        self._catch_up()
        return [self._rows]
