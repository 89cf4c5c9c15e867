"""Some rows of a problem, from the form in which users hold them to arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.inputs import FLOAT64, numbers
from numkern.leastsq.labels import Labels, column_names, in_order, is_missing
from numkern.leastsq.summing.chunks import as_columns, checked_chunk
from numkern.leastsq.summing.packing import Chunk


class Rows(NamedTuple):
    design: Any
    target: Any
    weight: Any = None
    cluster: Any = None

    def chunk(self, m: int, p: int) -> Chunk:
        return checked_chunk(self.design, self.target, None, self.weight, m, p)[0]


#: Turns rows into others, each by itself.
RowMap = Callable[[Rows], Rows]


def sliced(rows: Any, start: int, stop: int) -> Any:
    return rows if rows is None else getattr(rows, "iloc", rows)[start:stop]


def sliceable(value: Any, name: str) -> Any:
    """Arrays, data frames and other things that have a shape and can be sliced stay as they are."""
    if value is None or type(value) is np.ndarray:
        return value
    if hasattr(value, "shape") and (hasattr(value, "iloc") or hasattr(value, "chunks")):
        return value
    return np.asarray(value) if name == "cluster" else numbers(value, FLOAT64, name)


def check_shapes(design: Any, target: Any, weight: Any = None, cluster: Any = None) -> None:
    """Each argument is a shape, or None."""
    if len(design) != 2:
        raise ValueError(f"design must be 2-D, with a column for each feature, got shape {design}")
    if len(target) not in (1, 2) or target[0] != design[0]:
        raise ValueError(f"target must have shape ({design[0]},) or ({design[0]}, p), got {target}")
    for name, shape in ("weight", weight), ("cluster", cluster):
        if shape is not None and shape != design[:1]:
            raise ValueError(f"{name} must have shape {design[:1]}, got {shape}")


def shapes_of(rows: Rows) -> list[Any]:
    return [None if part is None else part.shape for part in rows]


def as_arrays(rows: Rows, labels: Labels, drop_missing: bool) -> Rows:
    """With the columns in the order of `labels`. A dropped row keeps its place, with a weight of zero."""
    design, target = (
        in_order(numbers(part, FLOAT64, name), wanted, column_names(part), name)
        for part, wanted, name in zip(rows, labels, labels._fields)
    )
    weight = None if rows.weight is None else numbers(rows.weight, FLOAT64, "weight")
    cluster = None if rows.cluster is None else np.asarray(rows.cluster)
    missing = np.zeros(len(design), bool) if cluster is None else is_missing(rows.cluster)
    if drop_missing:
        for part in design, target, weight:
            if part is not None:
                missing = missing | np.isnan(as_columns(part, "rows")).any(axis=1)
    if not missing.any():
        return Rows(design, target, weight, cluster)
    if not drop_missing:
        raise ValueError('cluster has missing labels: fill them, or pass missing="drop"')
    design, target = design.copy(), target.copy()
    design[missing] = target[missing] = 0
    return Rows(design, target, np.where(missing, 0.0, 1.0 if weight is None else weight), cluster)
