"""`NormalEquations`: the state of one range of rows, and how it grows, merges and travels."""

import functools
import os
import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from numkern._core.inputs import FLOAT64, Array, converted, finite, integer, real
from numkern._core.threads import team
from numkern.leastsq import storage
from numkern.leastsq.blocks import PAIRWISE, ROW, SQUARES, SUMMATIONS
from numkern.leastsq.chunks import ABSENT, check_values, checked_chunk, from_raw, readable, rows_of, stash
from numkern.leastsq.packing import BLOCK, Chunk
from numkern.leastsq.solving import solve_sums
from numkern.leastsq.system import Solution, Sums
from numkern.leastsq.tree import Forest, Subtree, Summer, cover, folded, planted

#: The most entries of a Gram matrix and its cross term: 1 GiB of float64.
ENTRY_LIMIT = 2**27
ROW_LIMIT = 2**62
#: Small chunks wait as raw rows until they hold about this many numbers, to share the cost of a call.
_WAITING = 1 << 16


class _State(NamedTuple):
    """Rows in their order. It is replaced whole, so a refusal or an interrupt leaves the old one."""

    #: Raw rows before the first block boundary, once that is reached.
    head: Array
    forest: Forest
    #: Room for raw rows, of which the first is row `start` of the stream. `count` are in use.
    waiting: Array
    start: int
    count: int
    #: The origin of each augmented column, once it is known.
    origin: Array
    #: Whether the first target was 1-D.
    vector: bool | None


class NormalEquations:
    """The normal equations of a range of rows, accumulated chunk by chunk.

    The sums and the solution have the same bits for every chunking, thread count, order of merges and CPU.

    Parameters
    ----------
    m, p : int
        The numbers of design columns and of targets.
    summation : {"pairwise", "row", "double-double"}
        "row" is the plain loop's order and cannot merge. "double-double" carries about 30 digits, for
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
        self._m, self._p = m, p = integer(m, "m", 0, ROW_LIMIT), integer(p, "p", 0, ROW_LIMIT)
        if (m + 1) * (m + p + 1) > ENTRY_LIMIT:
            size = f"{8 * m * (m + p) / 2**30:,.1f} GiB"
            raise ValueError(f"m = {m:,} and p = {p:,} need {size} for each partial sum, and the limit is 1 GiB")
        if summation not in SUMMATIONS:
            raise ValueError(f"summation must be one of {SUMMATIONS}, got {summation!r}")
        self._intercept, self._first_row = bool(intercept), integer(first_row, "first_row", 0, ROW_LIMIT)
        if summation == ROW and first_row:
            raise ValueError(f'summation "row" cannot merge, so first_row must be 0, got {first_row}')
        self._summer, self._lock = Summer(m, p, summation, self._intercept), threading.Lock()
        self._capacity = BLOCK << max(1, _WAITING // (BLOCK * (m + p + 2))).bit_length()
        none = np.empty((0, m + p + 2))
        self._state = _State(none, (), none, self._first_row, 0, self._augmented(origin), None)

    def _augmented(self, origin: Any) -> Array:
        if origin is None:
            if self._intercept and self._first_row:
                raise ValueError("with an intercept and first_row > 0, pass the origin that all ranges share")
            return ABSENT
        if not self._intercept:
            raise ValueError("an origin needs intercept=True")
        parts = [converted(part, FLOAT64, "origin").ravel() for part in origin] if np.iterable(origin) else []
        if [len(part) for part in parts] != [self._m, self._p]:
            raise ValueError(f"origin must be a pair: a design row of {self._m} and its target of {self._p}")
        return finite(np.concatenate([parts[0], [0.0], parts[1]]), "origin")

    m = property(lambda self: self._m, doc="The number of design columns.")
    p = property(lambda self: self._p, doc="The number of targets.")
    summation = property(lambda self: self._summer.summation)
    intercept = property(lambda self: self._intercept)
    first_row = property(lambda self: self._first_row)

    @property
    def rows(self) -> int:
        """How many rows were given, closed ones included."""
        state = self._state
        return state.start + state.count - self._first_row

    @property
    def origin(self) -> tuple[Array, Array] | None:
        """The design row and target that are subtracted from every row, once they are known."""
        origin = self._state.origin.copy()
        return (origin[: self._m], origin[self._m + 1 :]) if len(origin) else None

    @property
    def gram(self) -> Array:
        """A copy of DᵀD, of shape (m, m), for the gated, shifted and weighted rows."""
        upper = self._sums().node[0, : self._m, : self._m]
        return np.where(np.tri(self._m, dtype=bool), upper.T, upper)

    @property
    def cross(self) -> Array:
        """A copy of DᵀR, of shape (m, p)."""
        return self._sums().node[0, : self._m, self._m + self._intercept :].copy()

    def __repr__(self) -> str:
        columns, targets = (f"{n} {word}{'s' * (n != 1)}" for n, word in ((self._m, "column"), (self._p, "target")))
        rows = f"rows {self._first_row:,} to {self._first_row + self.rows:,}"
        return f"<NormalEquations: {columns}{' and an intercept' * self._intercept}, {targets}, {rows}, {self.summation}>"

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
        with self._lock:
            if gate is weight is threads is None and self._wait(design, target):
                return
            team(threads, 0)
            if gate is not None and self._intercept:
                raise ValueError("gate does not combine with intercept=True: gate a column of ones instead")
            chunk, vector = checked_chunk(design, target, gate, weight, self._m, self._p)
            state = self._state if self._state.vector is not None else self._state._replace(vector=vector)
            if self._intercept and not len(state.origin):
                state = state._replace(origin=_first_counted(chunk))
            self._state = self._extended(state, chunk, threads)

    def _wait(self, design: Any, target: Any) -> bool:
        """The quick way for a small, clean chunk. False if it takes more than a copy."""
        head, forest, waiting, start, count, origin, vector = self._state
        if not (type(design) is type(target) is np.ndarray and design.dtype is target.dtype is FLOAT64):
            return False
        rows = len(design) if design.ndim == 2 and design.shape[1] == self._m else len(waiting)
        if (
            start % BLOCK + count + rows >= len(waiting)
            or target.shape != ((rows,) if vector else (rows, self._p))
            or vector is None
            or (self._intercept and not len(origin))
            or not stash(waiting, count, design, target, ABSENT, ABSENT)
        ):
            return False
        self._state = tuple.__new__(_State, (head, forest, waiting, start, count + rows, origin, vector))
        return True

    def _extended(self, state: _State, chunk: Chunk, threads: int | None = None) -> _State:
        """`state` with more rows. Of its own memory, only unused waiting rows are written."""
        rows, end = len(chunk.design), state.start + state.count
        if state.start % BLOCK + state.count + rows <= self._capacity and (state.count or rows < BLOCK):
            return self._stashed(state, chunk, 0)
        lead = min(rows, -end % BLOCK)
        stop = rows - (rows - lead) % BLOCK
        state = self._settled(self._stashed(state, rows_of(chunk, 0, lead), 0), threads)
        if stop > lead:
            blocks = rows_of(chunk, lead, stop)
            forest = self._summer.grown(state.forest, blocks, self._shift(state), (lead, end + lead), threads)
            state = state._replace(forest=forest, start=end + stop)
            self._summer.release()
        return self._stashed(state, rows_of(chunk, stop, rows), stop)

    def _stashed(self, state: _State, chunk: Chunk, first_in_chunk: int) -> _State:
        if not len(chunk.design):
            return state
        waiting = state.waiting
        if len(waiting) < self._capacity:
            waiting = np.empty((self._capacity, waiting.shape[1]))
            waiting[: state.count] = state.waiting[: state.count]
        if not stash(waiting, state.count, *readable(chunk)):
            check_values(chunk, first_in_chunk, state.start + state.count)
        return state._replace(waiting=waiting, count=state.count + len(chunk.design))

    def _settled(self, state: _State, threads: int | None = None) -> _State:
        """`state` with every finished block summed. What still waits is a copy."""
        head, forest, waiting, start, count = state[:5]
        lead = -start % BLOCK
        if count < (lead or BLOCK):
            return state
        stop = count - (count - lead) % BLOCK
        if stop > lead:
            blocks = from_raw(waiting[lead:stop], self._m)
            forest = self._summer.grown(forest, blocks, self._shift(state), (0, start + lead), threads)
        head = waiting[:lead].copy() if lead else head
        return _State(head, forest, waiting[stop:count].copy(), start + stop, count - stop, *state[5:])

    def _shift(self, state: _State) -> Array:
        """Until a row has weight, any origin gives the same sums."""
        return state.origin if len(state.origin) or not self._intercept else np.zeros(self._summer.shape[2])

    def _snapshot(self) -> _State:
        with self._lock:
            state = self._state = self._settled(self._state)
            return state._replace(waiting=state.waiting[: state.count].copy())

    def _sums(self) -> Sums:
        state = self._snapshot()
        origin, nodes = self._shift(state), [tree.node for tree in state.forest]
        if len(state.head):
            nodes.insert(0, self._summer.node(from_raw(state.head, self._m), origin, (0, 0)))
        if state.count or not nodes:
            running = nodes.pop() if nodes and self.summation == ROW else None
            nodes.append(self._summer.node(from_raw(state.waiting, self._m), origin, (0, 0), running))
        return Sums(folded(nodes), self.summation, origin, bool(state.vector))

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
                raise ValueError(f"cannot merge {setting}={getattr(self, setting)!r} with {getattr(other, setting)!r}")
        if self.summation == ROW:
            raise ValueError('summation "row" cannot merge: use "pairwise"')
        theirs = other._snapshot()
        with self._lock:
            mine = self._settled(self._state)
            ranges = [(a._first_row, state.start + state.count, state) for a, state in ((self, mine), (other, theirs))]
            (first_row, end, left), (start, _, right) = sorted(ranges, key=lambda r: r[:2])
            if end != start:
                fault = "leave a gap" if end < start else "overlap"
                raise ValueError("cannot merge rows {} to {} with rows {} to {}: they ".format(*ranges[0][:2], *ranges[1][:2]) + fault)
            if len(left.origin) and len(right.origin) and not np.array_equal(left.origin, right.origin):
                raise ValueError("cannot merge accumulators with different origins: give both the same")
            state = left._replace(
                origin=left.origin if len(left.origin) else right.origin,
                vector=right.vector if left.vector is None else left.vector,
            )
            state = self._settled(self._extended(state, from_raw(right.head, self._m)))
            if right.forest:
                state = state._replace(forest=functools.reduce(planted, right.forest, state.forest), start=right.start)
            self._state, self._first_row = self._extended(state, from_raw(right.waiting[: right.count], self._m)), first_row

    def __getstate__(self) -> dict[str, Any]:
        state = self._snapshot()
        nodes = np.array([tree.node for tree in state.forest]).reshape(len(state.forest), *self._summer.shape)
        for i in range(1, nodes.shape[2] + SQUARES):
            nodes[:, :, i, :i] = 0.0  # which tiles reach below the diagonal depends on the CPU
        settings = self._m, self._p, self.summation, self._intercept, self._first_row
        rows, target_ndim = state.start + state.count - self._first_row, {None: 0, True: 1, False: 2}[state.vector]
        values = storage.VERSION, *settings, rows, target_ndim, state.origin, state.head, nodes, state.waiting
        return dict(zip(storage.FIELDS, values, strict=True))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        _, m, p, summation, intercept, first_row, rows, target_ndim, *arrays = storage.current(fields)
        origin, head, nodes, tail = arrays
        pair = (origin[:m], origin[m + 1 :]) if np.size(origin) else None
        self.__init__(m, p, summation, intercept, first_row, pair)  # type: ignore[misc]
        end = first_row + integer(rows, "rows", 0, ROW_LIMIT)
        low, high = -(-first_row // BLOCK), end // BLOCK
        lead, start = (low * BLOCK - first_row, high * BLOCK) if low <= high else (0, first_row)
        trees = [(0, high)][:high] if summation == ROW else list(cover(low, high))
        shapes = (lead, m + p + 2), (len(trees), *self._summer.shape), (end - start, m + p + 2)
        for name, array, shape in zip(("head", "nodes", "tail"), (head, nodes, tail), shapes):
            if np.shape(array) != shape or array.dtype.name != "float64":
                raise ValueError(f"{name} must be float64 of shape {shape}, got {np.shape(array)}")
        head, nodes, tail = (np.array(array, FLOAT64, order="C") for array in (head, nodes, tail))
        forest = tuple(Subtree(*tree, node) for tree, node in zip(trees, nodes))
        vector = (None, True, False)[integer(target_ndim, "target_ndim", 0, 2)]
        self._state = _State(head, forest, tail, start, len(tail), self._state.origin, vector)

    def __copy__(self) -> Self:
        twin = type(self)(self._m, self._p, self.summation, self._intercept, self._first_row, self.origin)
        twin._state = self._snapshot()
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


def _first_counted(chunk: Chunk) -> Array:
    """The first row of positive weight as an augmented origin, if there is one."""
    row = int(np.argmax(chunk.weight > 0)) if len(chunk.weight) else 0
    if not len(chunk.design) or (len(chunk.weight) and not chunk.weight[row] > 0):
        return ABSENT
    origin = np.concatenate([chunk.design[row], [0.0], chunk.target[row]], dtype=FLOAT64)
    if not np.isfinite(origin).all():
        return np.zeros_like(origin)  # the row is about to be refused
    return origin
