"""`NormalEquations`: the public face of one range of rows."""

import os
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.inputs import FLOAT64, Array, converted, finite, integer
from numkern._runtime.threads import checked_threads
from numkern.leastsq import storage
from numkern.leastsq.inference.regression import Regression, regress_stream
from numkern.leastsq.labels import Labels, entry_names, in_order, places
from numkern.leastsq.solving.rule import Request, solve_stream
from numkern.leastsq.sources.opening import paired
from numkern.leastsq.summing.blocks import AUTO, ROW, SUMMATIONS, WORDS_OF_AUTO
from numkern.leastsq.summing.chunks import ABSENT, checked_chunk
from numkern.leastsq.summing.stream import Range, Stream, narrowed
from numkern.leastsq.system import Solution, Sums, symmetric

ROW_LIMIT = 2**62
#: Whether the target is 1-D, by its stored rank. It is 0 before the first chunk.
_TARGET_RANKS = None, True, False


class NormalEquations:
    """The normal equations of a range of rows, accumulated chunk by chunk.

    The sums and the solution have the same bits for every chunking, thread count, order of merges and CPU.

    Parameters
    ----------
    m, p : int
        The numbers of design columns and of targets.
    summation : {"auto", "pairwise", "double-double", "row"}
        "auto" keeps the next two, and solves as `lstsq` does. "pairwise" is about four times as fast, and
        refuses ill-conditioned problems. "double-double" carries about 29 digits. "row" is the plain
        loop's order and cannot merge.
    intercept : bool
        Also fit a constant, which is neither penalised nor part of the minimised norm.
    first_row : int
        The number of this range's first row, for accumulators that will be merged.
    origin : (array_like, array_like), optional
        With `intercept`, a design row and its target, which are subtracted from every row. By default
        the first row of positive weight. Required if `first_row` is not 0.

    Examples
    --------
    >>> first, second = NormalEquations(2, 1), NormalEquations(2, 1, first_row=2)
    >>> first.accumulate([[1, 0], [0, 2]], [1, 4])
    >>> second.accumulate([[2, 2]], [6])
    >>> first.merge(second)
    >>> first
    <NormalEquations: 2 columns, 1 target, rows 0 to 3, auto>
    >>> first.solve().coef.round(12)
    array([1., 2.])
    """

    def __init__(
        self,
        m: int,
        p: int,
        summation: str = AUTO,
        intercept: bool = False,
        first_row: int = 0,
        origin: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        m, p = integer(m, "m", 0, ROW_LIMIT), integer(p, "p", 0, ROW_LIMIT)
        if summation not in SUMMATIONS:
            raise ValueError(f"summation must be one of {SUMMATIONS}, got {summation!r}")
        if summation == ROW and first_row:
            raise ValueError(f'summation "row" cannot merge, so first_row must be 0, got {first_row}')
        self._stream, self._lock = Stream(m, p, summation, bool(intercept)), threading.Lock()
        first_row = integer(first_row, "first_row", 0, ROW_LIMIT)
        self._range = self._stream.empty(first_row, self._augmented(origin, first_row))
        self._labels = Labels()
        if origin is not None:
            self._labels = Labels(entry_names(origin[0]), entry_names(origin[1]) if p > 1 else ())

    def _augmented(self, origin: Any, first_row: int) -> Array:
        if origin is None:
            if self.intercept and first_row:
                raise ValueError("with an intercept and first_row > 0, pass the origin that all ranges share")
            return ABSENT
        if not self.intercept:
            raise ValueError("an origin needs intercept=True")
        parts = [converted(part, FLOAT64, "origin").ravel() for part in origin] if np.iterable(origin) else []
        if [len(part) for part in parts] != [self.m, self.p]:
            raise ValueError(f"origin must be a pair: a design row of {self.m} and its target of {self.p}")
        return finite(np.concatenate([parts[0], [0.0], parts[1]]), "origin")

    m = property(lambda self: self._stream.m, doc="The number of design columns.")
    p = property(lambda self: self._stream.p, doc="The number of targets.")
    summation = property(lambda self: self._stream.summation)
    intercept = property(lambda self: self._stream.intercept)
    first_row = property(lambda self: self._range.first)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The design's column names in the order of the coefficients, once a data frame has given them."""
        return self._labels.design or None

    @property
    def rows(self) -> int:
        """How many rows were given, those with a zero gate included."""
        return self._range.end - self._range.first

    @property
    def origin(self) -> tuple[Array, Array] | None:
        """The design row and target that are subtracted from every row, once they are known."""
        origin = self._range.origin.copy()
        return (origin[: self.m], origin[self.m + 1 :]) if len(origin) else None

    @property
    def gram(self) -> Array:
        """A copy of DᵀD, of shape (m, m), for the gated, shifted and weighted rows."""
        return symmetric(self._sums().node[0, : self.m, : self.m])

    @property
    def cross(self) -> Array:
        """A copy of DᵀR, of shape (m, p)."""
        return self._sums().node[0, : self.m, self.m + self.intercept :].copy()

    def __repr__(self) -> str:
        columns = f"{self.m} column{'s' * (self.m != 1)}{' and an intercept' * self.intercept}"
        rows = f"rows {self._range.first:,} to {self._range.end:,}"
        return f"<NormalEquations: {columns}, {self.p} target{'s' * (self.p != 1)}, {rows}, {self.summation}>"

    def accumulate(
        self,
        design: ArrayLike,
        target: ArrayLike,
        gate: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        """Add the next rows. After a refusal the accumulator is as it was.

        Parameters
        ----------
        design, target : array_like
            Of shapes (n, m) and (n, p), or (n,) for one target. The columns of data frames are matched
            by name, and their indexes must agree.
        gate : array_like, optional
            Multiplies each design row, and not its target. A row whose gate is zero is ignored,
            whatever it holds. Not with `intercept`.
        weight : array_like, optional
            Each row's weight in the sum of squares, never negative.
        threads : int, optional
        """
        checked_threads(threads)
        with self._lock:
            plain = gate is None and weight is None
            if plain and (rows := self._stream.quickly_extended(self._range, design, target)):
                self._range = rows
                return
            if gate is not None and self.intercept:
                raise ValueError("gate does not combine with intercept=True: gate a column of ones instead")
            design, target, gate, weight = paired(design=design, target=target, gate=gate, weight=weight)
            chunk, vector = checked_chunk(design, target, gate, weight, self.m, self.p)
            known, given = self._labels, Labels.of(design, target)
            chunk = chunk._replace(
                design=in_order(chunk.design, known.design, given.design, "design"),
                target=in_order(chunk.target, known.target, given.target, "target"),
            )
            rows = self._range if self._range.vector is not None else self._range._replace(vector=vector)
            self._range, self._labels = self._stream.extended(rows, chunk, threads), known.completed(given)

    def _snapshot(self) -> Range:
        with self._lock:
            self._range = self._stream.settled(self._range)
            return self._stream.frozen(self._range)

    def _sums(self) -> Sums:
        return self._stream.sums(self._snapshot())

    def solve(
        self, ridge: float = 0.0, *, rcond: float | None = None, threads: int | None = None
    ) -> Solution:
        """Minimise Σ wᵢ |dᵢ x − yᵢ|² + ridge |x|², with the least norm among equally good x.

        The accumulator stays usable. `rcond` is that of `lstsq`.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the sums cannot give six correct digits. The message names the remedy.
        """
        return solve_stream(self._sums(), Request.checked(ridge, rcond, threads))

    def regress(self, *, rcond: float | None = None, threads: int | None = None) -> Regression:
        """The fit with classical standard errors, as `regress` gives it. The accumulator stays usable."""
        return regress_stream(self._sums(), self._labels, Request.checked(0.0, rcond, threads))

    def merge(self, other: "NormalEquations") -> None:
        """Take in the range of rows just before or just after this one. `other` is not changed.

        Named columns are matched, and keep this accumulator's order. Merging "auto" with "pairwise" or
        "double-double" gives the latter.
        """
        if not isinstance(other, NormalEquations):
            raise TypeError(f"other must be a NormalEquations, got {type(other).__name__}")
        kinds = {self.summation, other.summation}
        narrowing = AUTO in kinds and not kinds.isdisjoint(WORDS_OF_AUTO)
        for setting in ("m", "p", "intercept") if narrowing else ("m", "p", "summation", "intercept"):
            if getattr(self, setting) != getattr(other, setting):
                raise ValueError(
                    f"cannot merge {setting}={getattr(self, setting)!r} with {getattr(other, setting)!r}"
                )
        if self.summation == ROW:
            raise ValueError('summation "row" cannot merge: use "pairwise"')
        theirs = other._snapshot()
        with self._lock:
            order = map(places, self._labels, other._labels, Labels._fields)
            theirs = other._stream.reordered(theirs, *order)
            stream, mine = self._stream, self._stream.settled(self._range)
            if narrowing and self.summation == AUTO:
                stream = Stream(self.m, self.p, other.summation, self.intercept)
                mine = narrowed(mine, other.summation)
            elif narrowing:
                theirs = narrowed(theirs, self.summation)
            self._range, self._stream = stream.merged(mine, theirs), stream
            self._labels = self._labels.completed(other._labels)

    def __getstate__(self) -> dict[str, Any]:
        rows = self._snapshot()
        settings = self.m, self.p, self.summation, self.intercept, rows.first
        extent = rows.end - rows.first, _TARGET_RANKS.index(rows.vector)
        names = (np.array(labels, str) for labels in self._labels)
        values = storage.VERSION, *settings, *extent, *names, rows.origin, *self._stream.arrays(rows)
        return dict(zip(storage.FIELDS, values, strict=True))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        _, m, p, summation, intercept, first_row, count, rank, *rest = storage.current(fields)
        names, target_names, origin, *arrays = rest
        pair = (origin[:m], origin[m + 1 :]) if np.size(origin) else None
        self.__init__(m, p, summation, intercept, first_row, pair)  # type: ignore[misc]
        if len(names) not in (0, m) or len(target_names) not in (0, p):
            raise ValueError(f"it has {len(names)} and {len(target_names)} names for {m} and {p} columns")
        self._labels = Labels(tuple(map(str, names)), tuple(map(str, target_names)))
        empty = self._range._replace(vector=_TARGET_RANKS[integer(rank, "target_ndim", 0, 2)])
        self._range = self._stream.restored(empty, integer(count, "rows", 0, ROW_LIMIT), arrays)

    def __copy__(self) -> Self:
        twin = type(self)(self.m, self.p, self.summation, self.intercept, self.first_row, self.origin)
        twin._range, twin._labels = self._snapshot(), self._labels
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint to exactly `path`. An older file there stays whole until the new one is."""
        storage.write(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a checkpoint. Continuing it gives the bits of an unbroken stream.

        Raises
        ------
        ValueError
            If the file is truncated, corrupt, of another kind or from a newer release.
        """
        loaded = cls.__new__(cls)
        with storage.reading(path) as fields:
            loaded.__setstate__(fields)
        return loaded
