"""Givens rotations, and what the iterations that chase them along a band have in common.

Each lane works on a stretch of its own band. Outside that stretch its band stays as it is, and its vectors
are turned by the identity, which can change only the signs of their zeros.
"""

from collections.abc import Callable, Iterator
from typing import Any

from numkern._dense.scaling import largest
from numkern._simd.bridge import heed_interrupts
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid, strips
from numkern._simd.traceable import separately
from numkern._simd.tracing import (
    any_lane,
    copysign,
    fma,
    larger,
    largest_lane,
    select,
    sqrt,
    to_integer,
    width_of,
)

#: The sweeps over all rows that wait to be applied, and the numbers of one rotation.
_WAITING, _WORDS = 32, 4
#: Sweeps for each value, of which two are needed on average.
_PATIENCE, _MOST_SWEEPS = 5, 60
#: The fourth power of a larger entry does not underflow.
_TINY = 2.0**-200


def givens(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """c, s and r with c x + s y = r and c y = s x, for numbers that `scales_for` has scaled."""
    squares = fma(x, x, y * y)
    acts, inverse, length = squares > 2.0**-1000, 1.0 / squares, sqrt(squares)  # neither waits for the other
    c, s = x * inverse * length, y * inverse * length
    return select(acts, c, 1.0), select(acts, s, 0.0), select(acts, length, x)


class Progress:
    """Counts the sweeps over a band matrix, and says which of its entries matter."""

    def __init__(self, diagonal: Grid, beside: Grid) -> None:
        self._order, self._sweeps = diagonal.shape[0], Variable(0)
        self._size = larger(largest(diagonal.row), largest(beside.row))

    def matters(self, entry: Any, left: Any, right: Any) -> Any:
        """Whether it exceeds an ulp of its neighbours, which keeps the small values of a graded matrix.

        Steps may fail to shrink an entry so far. If they take long, an ulp of the whole matrix will do.
        """
        floor = select(self._sweeps.value < _PATIENCE * self._order, _TINY, 2.0**-52 * self._size)
        return abs(entry) > fma(abs(left) + abs(right), 2.0**-53, floor)

    def goes_on(self, unfinished: Any) -> Any:
        self._sweeps.value = self._sweeps.value + 1
        return any_lane(unfinished) & (self._sweeps.value <= _MOST_SWEEPS * self._order)


def nearer_value(corner: Any, other: Any, coupling: Any) -> Any:
    """Wilkinson's shift: the eigenvalue of a symmetric 2x2 matrix that is nearer to `corner`."""
    half_gap, square = 0.5 * (other - corner), coupling * coupling
    return corner - square / (half_gap + copysign(sqrt(fma(half_gap, half_gap, square)), half_gap))


def stretch(band: Grid, start: Any, stop: Any, order: Callable[..., Any] = span) -> Iterator[tuple[Any, Any]]:
    """Each index that lies from `start` to `stop` in some lane, and the lanes in which it does."""
    reach = (0, band.shape[0] - 1) if band.unrolled else (-largest_lane(-start), largest_lane(stop))
    for i in order(*reach):
        inside = (start <= i) & (i < stop)
        with when(not band.unrolled or any_lane(inside)):
            yield i, inside if width_of(inside) else True


def picked(band: Grid, index: Any) -> Any:
    """``band[index]``, where each lane has an index of its own."""
    if not (band.unrolled or width_of(index)):
        return band[index]
    found = Variable(band[0])
    for i in span(1, band.shape[0]):
        found.value = select(index == i, band[i], found.value)
    return found.value


def put(band: Grid, i: Any, where: Any, value: Any) -> None:
    band[i] = select(where, value, band[i])


def _turn(column: Grid, i: Any, j: Any, c: Any, s: Any) -> None:
    x, y = column[i], column[j]
    column[i], column[j] = fma(c, x, s * y), fma(c, y, -s * x)


def _apply(rows: Grid, log: Grid) -> None:
    heed_interrupts(log.shape[0] * rows.shape[1])
    for column in strips(rows):
        for at in span(0, log.shape[0], _WORDS):
            _turn(column, to_integer(log[at]), to_integer(log[at + 1]), log[at + 2], log[at + 3])


class Rotations:
    """A product of rotations. A large matrix gets many at once, so that a strip stays in cache."""

    def __init__(self, like: Grid, wanted: bool) -> None:
        self._order, self._waits = like.shape[0], wanted and like.blocked
        self._rows = [like.identity(self._order, self._order, real=True)] if wanted else []
        if self._waits:
            self._log, self._used = like.new((_WAITING + 2) * _WORDS * self._order, real=True), Variable(0)

    def add(self, i: Any, j: Any, c: Any, s: Any, where: Any) -> None:
        """Row i becomes c times itself plus s times row j."""
        c, s = select(where, c, 1.0), select(where, s, 0.0)
        if self._waits:
            for offset, word in enumerate((i, j, c, s)):
                self._log[self._used.value + offset] = word
            self._used.value = self._used.value + _WORDS
        elif self._rows:
            for column in strips(self._rows[0]):
                _turn(column, i, j, c, s)

    def _catch_up(self) -> None:
        separately(_apply, self._rows[0], self._log[: self._used.value])
        self._used.value = 0

    def make_room(self) -> None:
        """For two more sweeps."""
        if self._waits:
            with when(self._used.value > _WAITING * _WORDS * self._order):
                self._catch_up()

    def finished(self) -> list[Grid]:
        """The product, if it is wanted."""
        if self._waits:
            self._catch_up()
        return self._rows
