"""A range of rows as raw ends and summed blocks between them: how it grows, joins another, and adds up."""

import functools
from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.inputs import FLOAT64, Array
from numkern.leastsq.summing.blocks import COUNT, ROW, SQUARES, WORDS_OF_AUTO
from numkern.leastsq.summing.chunks import ABSENT, check_values, from_raw, readable, rows_of, stash
from numkern.leastsq.summing.packing import BLOCK, Chunk
from numkern.leastsq.summing.tree import Forest, Subtree, Summer, cover, folded, planted
from numkern.leastsq.system import Sums, symmetric

#: The most entries of a Gram matrix and its cross term: 1 GiB of float64.
ENTRY_LIMIT = 2**27
#: Small chunks wait as raw rows until they hold about this many numbers, to share the cost of a call.
_WAITING = 1 << 16


def check_size(m: int, p: int, reason: str = "") -> None:
    if (m + 1) * (m + p + 1) > ENTRY_LIMIT:
        size = f"{8 * m * (m + p) / 2**30:,.1f} GiB"
        raise ValueError(
            f"{reason}m = {m:,} and p = {p:,} need {size} for each partial sum, and the limit is 1 GiB"
        )


class Range(NamedTuple):
    """Rows in their order. It is replaced whole, so a refusal or an interrupt leaves the old one."""

    first: int
    #: Raw rows before the first block boundary, once that is reached.
    head: Array
    forest: Forest
    #: Room for raw rows, which holds those from `start` to `end`.
    waiting: Array
    start: int
    end: int
    #: The origin of each augmented column, once it is known.
    origin: Array
    #: Whether the first target was 1-D.
    vector: bool | None

    @property
    def tail(self) -> Array:
        return self.waiting[: self.end - self.start]


class Stream:
    """The operations on ranges, for one choice of columns and summation."""

    def __init__(self, m: int, p: int, summation: str, intercept: bool) -> None:
        check_size(m, p)
        self.m, self.p, self.summation, self.intercept = m, p, summation, intercept
        self._summer = Summer(m, p, summation, intercept)
        self._capacity = BLOCK << max(1, _WAITING // (BLOCK * (m + p + 2))).bit_length()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the workspaces behind."""
        return Stream, (self.m, self.p, self.summation, self.intercept)

    def empty(self, first: int, origin: Array) -> Range:
        none = np.empty((0, self.m + self.p + 2))
        return Range(first, none, (), none, first, first, origin, None)

    def quickly_extended(self, rows: Range, design: Any, target: Any) -> Range | None:
        """`extended` for a small, clean chunk, or None if it takes more than a copy."""
        first, head, forest, waiting, start, end, origin, vector = rows
        if not (type(design) is type(target) is np.ndarray and design.dtype is target.dtype is FLOAT64):
            return None
        shape = design.shape
        if (
            shape[1:] != (self.m,)
            or start % BLOCK + end - start + shape[0] >= len(waiting)
            or target.shape != (shape[:1] if vector else (shape[0], self.p))
            or vector is None
            or (self.intercept and not len(origin))
            or not stash(waiting, end - start, design, target, ABSENT, ABSENT)
        ):
            return None
        return tuple.__new__(Range, (first, head, forest, waiting, start, end + shape[0], origin, vector))

    def extended(self, rows: Range, chunk: Chunk, threads: int | None = None) -> Range:
        """The range with more rows. Of its own memory, only unused waiting rows are written."""
        count, end = len(chunk.design), rows.end
        if self.intercept and not len(rows.origin):
            rows = rows._replace(origin=first_counted(chunk))
        if end + count - rows.start // BLOCK * BLOCK <= self._capacity and (
            end > rows.start or count < BLOCK
        ):
            return self._stashed(rows, chunk, 0)
        lead = min(count, -end % BLOCK)
        stop = count - (count - lead) % BLOCK
        rows = self.settled(self._stashed(rows, rows_of(chunk, 0, lead), 0), threads)
        if stop > lead:
            blocks = rows_of(chunk, lead, stop)
            forest = self._summer.grown(
                rows.forest, blocks, self._shift(rows.origin), (lead, end + lead), threads
            )
            rows = rows._replace(forest=forest, start=end + stop, end=end + stop)
            self._summer.release()
        return self._stashed(rows, rows_of(chunk, stop, count), stop)

    def _stashed(self, rows: Range, chunk: Chunk, first_in_chunk: int) -> Range:
        if not len(chunk.design):
            return rows
        first, head, forest, waiting, start, end, origin, vector = rows
        if len(waiting) < self._capacity:
            waiting = np.empty((self._capacity, waiting.shape[1]))
            waiting[: end - start] = rows.tail
        if not stash(waiting, end - start, *readable(chunk)):
            check_values(chunk, first_in_chunk, end)
        return Range(first, head, forest, waiting, start, end + len(chunk.design), origin, vector)

    def settled(self, rows: Range, threads: int | None = None) -> Range:
        """The range with every finished block summed."""
        first, head, forest, waiting, start, end, origin, vector = rows
        lead, stop = -start % BLOCK, end // BLOCK * BLOCK - start
        if stop <= 0:
            return rows
        if stop > lead:
            blocks = from_raw(waiting[lead:stop], self.m)
            forest = self._summer.grown(forest, blocks, self._shift(rows.origin), (0, start + lead), threads)
        head = waiting[:lead].copy() if lead else head
        return Range(first, head, forest, rows.tail[stop:].copy(), start + stop, end, origin, vector)

    def frozen(self, rows: Range) -> Range:
        """The settled range, sharing no memory that a later chunk writes."""
        rows = self.settled(rows)
        return rows._replace(waiting=rows.tail.copy())

    def reordered(self, rows: Range, design: list[int] | None, target: list[int] | None) -> Range:
        """A frozen range with its columns taken from the given places."""
        if design is target is None:
            return rows
        m, p, n = self.m, self.p, self.m + self.intercept
        design, target = design or list(range(m)), target or list(range(p))
        raw = [*design, *(m + t for t in target), m + p, m + p + 1]
        augmented = [*design, *range(m, n), *(n + t for t in target)]

        def moved(node: Array) -> Array:
            node = node.copy()
            node[:, :n, :n] = symmetric(node[:, :n, :n])
            node[:, :n] = node[:, augmented[:n]]
            node[:, :COUNT] = node[:, :COUNT, augmented]
            return node

        return rows._replace(
            head=rows.head.take(raw, 1),
            forest=tuple(tree._replace(node=moved(tree.node)) for tree in rows.forest),
            waiting=rows.tail.take(raw, 1),
            origin=rows.origin[augmented] if len(rows.origin) else rows.origin,
        )

    def _shift(self, origin: Array) -> Array:
        """Until a row has weight, any origin gives the same sums."""
        return origin if len(origin) or not self.intercept else np.zeros(self._summer.shape[2])

    def sums(self, rows: Range) -> Sums:
        rows = self.settled(rows)
        origin, nodes = self._shift(rows.origin), [tree.node for tree in rows.forest]
        if len(rows.head):
            nodes.insert(0, self._summer.node(from_raw(rows.head, self.m), origin, (0, 0)))
        if rows.end > rows.start or not nodes:
            running = nodes.pop() if nodes and self.summation == ROW else None
            nodes.append(self._summer.node(from_raw(rows.tail, self.m), origin, (0, 0), running))
        return Sums(folded(nodes), self.summation, origin, bool(rows.vector))

    def sums_at_once(self, chunk: Chunk, vector: bool, threads: int | None) -> Sums:
        """The total of a stream that is one chunk."""
        origin = first_counted(chunk) if self.intercept else ABSENT
        if not self._summer.is_brief(chunk, threads):
            return self.sums(self.extended(self.empty(0, origin), chunk, threads))._replace(vector=vector)
        origin = self._shift(origin)
        return Sums(self._summer.node(chunk, origin, (0, 0)), self.summation, origin, vector)

    def merged(self, one: Range, other: Range) -> Range:
        """Two settled neighbours, in either order, as one range."""
        left, right = sorted((one, other), key=lambda rows: (rows.first, rows.end))
        if left.end != right.first:
            both = f"rows {one.first} to {one.end} with rows {other.first} to {other.end}"
            raise ValueError(
                f"cannot merge {both}: they {'leave a gap' if left.end < right.first else 'overlap'}"
            )
        if len(left.origin) and len(right.origin) and not np.array_equal(left.origin, right.origin):
            raise ValueError("cannot merge accumulators with different origins: give both the same")
        rows = left._replace(
            origin=left.origin if len(left.origin) else right.origin,
            vector=right.vector if left.vector is None else left.vector,
        )
        rows = self.settled(self.extended(rows, from_raw(right.head, self.m)))
        if right.forest:
            forest = functools.reduce(planted, right.forest, rows.forest)
            rows = rows._replace(forest=forest, start=right.start, end=right.start)
        return self.extended(rows, from_raw(right.tail, self.m))

    def arrays(self, rows: Range) -> tuple[Array, Array, Array]:
        """A settled range's head, nodes and tail, which depend on its rows alone."""
        nodes = np.array([tree.node for tree in rows.forest]).reshape(len(rows.forest), *self._summer.shape)
        for i in range(1, nodes.shape[2] + SQUARES):
            nodes[:, :, i, :i] = 0.0  # which tiles reach below the diagonal depends on the CPU
        return rows.head, nodes, rows.tail

    def restored(self, empty: Range, count: int, arrays: list[Array]) -> Range:
        """An empty range filled with `count` rows from what `arrays` gave."""
        first, end, width = empty.first, empty.first + count, empty.head.shape[1]
        low, high = -(-first // BLOCK), end // BLOCK
        lead, start = (low * BLOCK - first, high * BLOCK) if low <= high else (0, first)
        trees = [(0, high)][:high] if self.summation == ROW else list(cover(low, high))
        shapes = (lead, width), (len(trees), *self._summer.shape), (end - start, width)
        for name, array, shape in zip(("head", "nodes", "tail"), arrays, shapes):
            if np.shape(array) != shape or array.dtype.name != "float64":
                raise ValueError(f"{name} must be float64 of shape {shape}, got {np.shape(array)}")
        head, nodes, tail = (np.array(array, FLOAT64, order="C") for array in arrays)
        forest = tuple(Subtree(*tree, node) for tree, node in zip(trees, nodes))
        return empty._replace(head=head, forest=forest, waiting=tail, start=start, end=end)


def narrowed(rows: Range, summation: str) -> Range:
    """A range of `AUTO` with only one of its two sums."""
    words = WORDS_OF_AUTO[summation]
    return rows._replace(forest=tuple(tree._replace(node=tree.node[words].copy()) for tree in rows.forest))


def first_counted(chunk: Chunk) -> Array:
    """The first row of positive weight as an augmented origin, if there is one."""
    row = int(np.argmax(chunk.weight > 0)) if len(chunk.weight) else 0
    if not len(chunk.design) or (len(chunk.weight) and not chunk.weight[row] > 0):
        return ABSENT
    return np.concatenate([chunk.design[row], [0.0], chunk.target[row]], dtype=FLOAT64)
