"""Dask input: one accumulator for each partition, and a tree of merges."""

import contextlib
import copy
import functools
import itertools
import sys
from typing import Any

import numpy as np

from numkern._runtime.extras import extra
from numkern._runtime.inputs import FLOAT64, numbers
from numkern.leastsq.accumulator import NormalEquations
from numkern.leastsq.system import Sums

_FAN_IN = 4


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def as_array(value: Any, name: str) -> Any:
    """A Dask array whose chunk sizes are known."""
    arrays = extra("dask.array", "dask")
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    if not is_dask(value):
        return arrays.from_array(numbers(value, FLOAT64, name), name=False)
    array = arrays.asarray(value)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _summed(
    settings: tuple[Any, ...],
    first_row: int,
    origin: Any,
    rows: Any,
    threads: int,
    design: Any,
    target: Any,
    weight: Any,
) -> NormalEquations:
    total = NormalEquations(*settings, first_row=first_row, origin=origin)  # type: ignore[misc]
    design, target = rows(design, target) if rows else (design, target)
    total.accumulate(design, target, weight=weight, threads=threads)
    return total


def _merged(first: NormalEquations, *rest: NormalEquations) -> NormalEquations:
    total = copy.copy(first)  # a scheduler may run a task again, so its inputs must not change
    for part in rest:
        total.merge(part)
    return total


def _first_counted(design: Any, target: Any, weight: Any) -> Any:
    counted = np.arange(len(design)) if weight is None else np.flatnonzero(np.asarray(weight) > 0)
    if not len(counted):
        return None
    # A row that is not finite is refused with its position when it is summed.
    return [np.nan_to_num(numbers(x[counted[0]], FLOAT64, "a row").astype(FLOAT64)) for x in (design, target)]


class Partitions:
    def __init__(self, design: Any, target: Any, weight: Any, threads: int | None, progress: bool) -> None:
        self._dask, self._threads, self._progress = extra("dask", "dask"), threads or 1, progress
        self._whole, lengths = (design, target), design.chunks[0]

        def pieces(array: Any) -> list[Any]:
            if array is None:
                return [None] * len(lengths)
            return list(array.rechunk((lengths, *array.shape[1:])).to_delayed().ravel())

        self._starts = [0, *itertools.accumulate(lengths)]
        self._pieces = list(zip(pieces(design), pieces(target), pieces(weight)))
        self._origin: Any = None

    def _find_origin(self, m: int, p: int) -> Any:
        for piece in self._pieces:
            if self._origin is None:
                self._origin = self._dask.delayed(_first_counted)(*piece).compute()
        return self._origin or (np.zeros(m), np.zeros(p))

    def rows(self) -> tuple[Any, Any]:
        """The whole design and target, in this process."""
        return self._dask.compute(*self._whole)

    def sums(self, label: str, m: int, p: int, summation: str, intercept: bool, rows: Any = None) -> Sums:
        delayed, settings = self._dask.delayed, (m, p, summation, intercept)
        NormalEquations(*settings)  # refuses a size here, and not on a worker
        origin = self._find_origin(m, p) if intercept else None
        level = [
            delayed(functools.partial(_summed, settings, start, origin, rows, self._threads))(*piece)
            for start, piece in zip(self._starts, self._pieces)
        ]
        while len(level) > 1:
            level = [delayed(_merged)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return (self._computed(level[0], label) if self._progress else level[0].compute())._sums()

    def _computed(self, total: Any, label: str) -> Any:
        client = None
        if distributed := sys.modules.get("distributed"):
            with contextlib.suppress(ValueError):
                client = distributed.default_client()
        if distributed and client:
            future = client.compute(total)
            distributed.progress(future)
            return future.result()
        with extra("tqdm.dask", "progress").TqdmCallback(desc=label):
            return total.compute()
