"""From a user's arguments to rows that belong together."""

from typing import Any

import numpy as np

from numkern._runtime.inputs import FLOAT64, numbers
from numkern.leastsq.labels import Labels, require_same_index
from numkern.leastsq.sources.graphs import computed, is_dask
from numkern.leastsq.sources.partitions import Partitions
from numkern.leastsq.sources.rows import Rows
from numkern.leastsq.sources.table import Table

Source = Table | Partitions
_UNLABELLED = Labels()


def as_table(design: Any) -> Any:
    """A single predictor as one column. A series keeps its name and its index."""
    if not hasattr(design, "ndim") and not hasattr(design, "shape"):
        design = numbers(design, FLOAT64, "design")
    if (design.ndim if hasattr(design, "ndim") else len(design.shape)) != 1:
        return design
    if hasattr(design, "to_frame"):
        return design.to_frame()
    return design[:, None] if is_dask(design) else numbers(design, FLOAT64, "design")[:, None]


def paired(**inputs: Any) -> list[Any]:
    """The inputs in this process. Dask collections are computed together, and indexes must agree."""
    values = computed(inputs.values())
    require_same_index(**dict(zip(inputs, values)))
    return values


def opened(rows: Rows, drop_missing: bool, threads: int | None, progress: bool) -> Source:
    if type(rows.design) is type(rows.target) is np.ndarray and rows.weight is rows.cluster is None:
        return Table(rows, _UNLABELLED, drop_missing, threads, progress)
    labels = Labels.of(rows.design, rows.target)
    if is_dask(rows.design):
        return Partitions(rows, labels, drop_missing, threads, progress)
    return Table(Rows(*paired(**rows._asdict())), labels, drop_missing, threads, progress)
