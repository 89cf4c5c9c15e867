"""`NormalEquations`: the public face of one range of rows."""

import os
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.inputs import FLOAT64, Array, converted, finite, integer, real
from numkern._runtime.threads import checked_threads
from numkern.leastsq import storage
from numkern.leastsq.solving.rule import solve_sums
from numkern.leastsq.summing.blocks import PAIRWISE, ROW, SUMMATIONS
from numkern.leastsq.summing.chunks import ABSENT, checked_chunk
from numkern.leastsq.summing.stream import Range, Stream
from numkern.leastsq.system import Solution, Sums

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
    summation : {"pairwise", "row", "double-double"}
        "row" is the plain loop's order and cannot merge. "double-double" carries about 29 digits, for
        ill-conditioned problems.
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
    <NormalEquations: 2 columns, 1 target, rows 0 to 3, pairwise>
    >>> first.solve().coef.round(12)
    array([1., 2.])
    """

    def __init__(
        self,
        m: int,
        p: int,
        summation: str = PAIRWISE,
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
        upper = self._sums().node[0, : self.m, : self.m]
        return np.where(np.tri(self.m, dtype=bool), upper.T, upper)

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
            Of shapes (n, m) and (n, p), or (n,) for one target.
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
            chunk, vector = checked_chunk(design, target, gate, weight, self.m, self.p)
            rows = self._range if self._range.vector is not None else self._range._replace(vector=vector)
            self._range = self._stream.extended(rows, chunk, threads)

    def _snapshot(self) -> Range:
        """The settled range, sharing no memory that a later chunk writes."""
        with self._lock:
            rows = self._range = self._stream.settled(self._range)
            return rows._replace(waiting=rows.tail.copy())

    def _sums(self) -> Sums:
        return self._stream.sums(self._snapshot())

    def solve(self, ridge: float = 0.0, *, threads: int | None = None) -> Solution:
        """Minimise Σ wᵢ |dᵢ x − yᵢ|² + ridge |x|², with the least norm among equally good x.

        The accumulator stays usable.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the sums cannot give six correct digits. The message names the remedy.
        """
        return solve_sums(self._sums(), real(ridge, "ridge", 0.0), threads).solution

    def merge(self, other: "NormalEquations") -> None:
        """Take in the range of rows just before or just after this one. `other` is not changed."""
        if not isinstance(other, NormalEquations):
            raise TypeError(f"other must be a NormalEquations, got {type(other).__name__}")
        for setting in ("m", "p", "summation", "intercept"):
            if getattr(self, setting) != getattr(other, setting):
                raise ValueError(
                    f"cannot merge {setting}={getattr(self, setting)!r} with {getattr(other, setting)!r}"
                )
        if self.summation == ROW:
            raise ValueError('summation "row" cannot merge: use "pairwise"')
        theirs = other._snapshot()
        with self._lock:
            self._range = self._stream.merged(self._stream.settled(self._range), theirs)

    def __getstate__(self) -> dict[str, Any]:
        rows = self._snapshot()
        settings = self.m, self.p, self.summation, self.intercept, rows.first
        extent = rows.end - rows.first, _TARGET_RANKS.index(rows.vector)
        values = storage.VERSION, *settings, *extent, rows.origin, *self._stream.arrays(rows)
        return dict(zip(storage.FIELDS, values, strict=True))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        _, m, p, summation, intercept, first_row, count, rank, origin, *arrays = storage.current(fields)
        pair = (origin[:m], origin[m + 1 :]) if np.size(origin) else None
        self.__init__(m, p, summation, intercept, first_row, pair)  # type: ignore[misc]
        empty = self._range._replace(vector=_TARGET_RANKS[integer(rank, "target_ndim", 0, 2)])
        self._range = self._stream.restored(empty, integer(count, "rows", 0, ROW_LIMIT), arrays)

    def __copy__(self) -> Self:
        twin = type(self)(self.m, self.p, self.summation, self.intercept, self.first_row, self.origin)
        twin._range = self._snapshot()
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
