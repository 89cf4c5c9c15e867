"""Input on this machine, as passes over its rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numkern._runtime.extras import progress_bar
from numkern.leastsq.labels import Labels
from numkern.leastsq.sources.rows import RowMap, Rows, as_arrays, check_shapes, shapes_of, sliceable, sliced
from numkern.leastsq.summing.chunks import ABSENT
from numkern.leastsq.summing.packing import BLOCK
from numkern.leastsq.summing.stream import Stream
from numkern.leastsq.system import Sums

#: Numbers read at once from an input that is not an array, and numbers that are mapped in cache.
_READ_AT_ONCE, _CACHED = 1 << 21, 1 << 17


class Table:
    """Rows on this machine, read in slices unless they are arrays already."""

    def __init__(
        self, rows: Rows, labels: Labels, drop_missing: bool, threads: int | None, progress: bool
    ) -> None:
        self._rows = rows = Rows(*map(sliceable, rows, rows._fields))
        check_shapes(*shapes_of(rows))
        self.count: int | None
        self.count, self.m = rows.design.shape
        self.vector = len(rows.target.shape) == 1
        self.p = 1 if self.vector else rows.target.shape[1]
        self.labels, self._drop_missing = labels, drop_missing
        self._threads, self._progress = threads, progress
        self.in_memory = type(rows.design) is type(rows.target) is np.ndarray

    def whole(self) -> Rows:
        return as_arrays(self._rows, self.labels, self._drop_missing)

    def _slices(self, label: str, mapped: RowMap | None) -> Iterator[Rows]:
        count, block = self._rows.design.shape[0], BLOCK * (self.m + self.p + 1)
        step, cached = (BLOCK << (size // block >> 1).bit_length() for size in (_READ_AT_ONCE, _CACHED))
        with progress_bar(self._progress, count, label, "row") as advance:
            for start in range(0, count, step):
                rows = Rows(*(sliced(part, start, start + step) for part in self._rows))
                rows = as_arrays(rows, self.labels, self._drop_missing)
                if mapped is None:
                    yield rows
                else:
                    for at in range(0, len(rows.design), cached):
                        yield mapped(Rows(*(sliced(part, at, at + cached) for part in rows)))
                advance(len(rows.design))

    def sums(self, label: str, stream: Stream, mapped: RowMap | None = None) -> Sums:
        """One pass that sums the rows, or what they are mapped to."""
        if self.in_memory and not (mapped or self._progress or self._drop_missing):
            return stream.sums_at_once(self._rows.chunk(stream.m, stream.p), self.vector, self._threads)
        total = stream.empty(0, ABSENT)._replace(vector=self.vector)
        for rows in self._slices(label, mapped):
            total = stream.extended(total, rows.chunk(stream.m, stream.p), self._threads)
        return stream.sums(total)

    def fold(self, label: str, mapped: RowMap, add: Callable[[Any, Rows], None], total: Any) -> Any:
        """One pass that calls ``add(total, mapped(rows))`` in the order of the rows."""
        for rows in self._slices(label, mapped):
            add(total, rows)
        return total
