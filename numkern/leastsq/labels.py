"""What data frames add to arrays: columns are matched by name, and rows must have the same index."""

from typing import Any, NamedTuple

import numpy as np

from numkern._runtime.inputs import INT64, Array

Names = tuple[str, ...]


def _axis(value: Any, axis: int) -> Any:
    """The pandas index along an axis of a pandas or xarray object, or None."""
    if hasattr(value, "iloc"):
        return value.axes[axis] if axis < value.ndim else None
    if hasattr(value, "dims") and axis < len(value.dims):
        return value.indexes.get(value.dims[axis])
    return None


def column_names(table: Any) -> Names:
    """Empty unless the table has them."""
    if type(table) is np.ndarray:
        return ()
    for attribute in "column_names", "columns":  # Arrow's, and that of pandas, Polars and Dask
        if hasattr(type(table), attribute):
            return tuple(map(str, getattr(table, attribute)))
    labels = _axis(table, 1) if hasattr(table, "dims") else None
    return () if labels is None else tuple(map(str, labels))


def entry_names(row: Any) -> Names:
    """The column names of one row of a data frame. A plain count from 0 names nothing."""
    index = _axis(row, 0) if np.ndim(row) == 1 else None
    if index is None:
        return column_names(row)
    return () if list(index) == list(range(len(index))) else tuple(map(str, index))


def places(wanted: Names, given: Names, name: str) -> list[int] | None:
    """Where each wanted column is among the given ones, or None if they match by position."""
    if not wanted or not given or wanted == given:
        return None
    found = {label: place for place, label in enumerate(given)}
    lacking, extra = sorted(set(wanted) - set(given)), sorted(set(given) - set(wanted))
    if lacking or extra:
        faults = [f"{verb} {labels[:5]}" for verb, labels in (("lacks", lacking), ("adds", extra)) if labels]
        raise ValueError(
            f"{name} must have the columns that it had first, but it {' and '.join(faults)}:"
            " rename them, or pass an array to match columns by position"
        )
    if len(found) < max(len(given), len(wanted)):
        raise ValueError(f"the columns of {name} cannot be matched, since names repeat: rename them")
    return [found[label] for label in wanted]


def in_order(array: Array, wanted: Names, given: Names, name: str) -> Array:
    order = places(wanted, given, name)
    return array if order is None else array[:, order]


class Labels(NamedTuple):
    """The column names of a design and of its targets, where they are known."""

    design: Names = ()
    target: Names = ()

    @classmethod
    def of(cls, design: Any, target: Any) -> "Labels":
        """One target cannot be mistaken for another, so its name is not kept."""
        targets = column_names(target)
        return cls(column_names(design), targets if len(targets) > 1 else ())

    def completed(self, other: "Labels") -> "Labels":
        return Labels(self.design or other.design, self.target or other.target)


def require_same_index(**inputs: Any) -> None:
    """Refuse inputs whose row labels say that their rows do not belong together."""
    indexed = [(name, index) for name, value in inputs.items() if (index := _axis(value, 0)) is not None]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) == len(first) and not index.equals(first):
            raise ValueError(
                f"{first_name} and {name} have different indexes: align them, as by"
                f" {name}.loc[{first_name}.index], or pass arrays to match rows by position"
            )


def is_missing(labels: Any) -> Array:
    """Which of some group labels are None, NaN, NaT or NA."""
    if hasattr(labels, "isna"):
        return np.asarray(labels.isna())
    array = np.asarray(labels)
    if array.dtype.kind == "O":
        return np.fromiter(map(_is_absent, array.tolist()), bool, len(array))
    return np.asarray(array != array)


def _is_absent(label: Any) -> bool:
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def numbered(labels: Any, name: str, rows: int) -> tuple[Array, Array]:
    """The distinct labels in ascending order, and each row's place among them."""
    if np.ma.is_masked(labels):
        raise ValueError(f"{name} has masked entries: fill or drop them first")
    array = np.asarray(labels)
    if array.shape != (rows,):
        raise ValueError(f"{name} must have shape {(rows,)}, got {array.shape}")
    if array.dtype.kind in "iu" and rows and int(array.max()) - int(lowest := array.min()) < 4 * rows:
        offsets = np.subtract(array, lowest, dtype=INT64, casting="unsafe")  # exact, since it wraps
        found = np.bincount(offsets) > 0
        distinct = np.flatnonzero(found).astype(array.dtype) + lowest
        return distinct, offsets if found.all() else (np.cumsum(found, dtype=INT64) - 1)[offsets]
    if array.dtype.kind == "O":
        listed = array.tolist()
        distinct = np.fromiter(set(listed), object)
    else:
        distinct, places = np.unique(array, return_inverse=True)
    if is_missing(distinct).any():
        raise ValueError(f"{name} has a missing label in row {is_missing(array).argmax()}: fill or drop it")
    if array.dtype.kind == "O":
        try:
            distinct.sort()
        except TypeError as error:
            raise TypeError(f"the labels of {name} must be of one kind that can be sorted: {error}") from None
        place_of = {label: place for place, label in enumerate(distinct)}
        places = np.fromiter(map(place_of.__getitem__, listed), INT64, rows)
    return distinct, places.astype(INT64, copy=False)
