"""From what users pass to what kernels take. `converted`, `output` and `ranked` also compile."""

import datetime
import operator
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import NDArray

from numkern._compile.decorators import by_type
from numkern._compile.primitives import value_of
from numkern._runtime.errors import InputError

Array: TypeAlias = NDArray[Any]

FLOAT32, FLOAT64, COMPLEX128, INT64 = map(np.dtype, (np.float32, np.float64, np.complex128, np.int64))

_ACCEPTED = {"c": ("biufc", "numbers"), "f": ("biuf", "real numbers"), "i": ("iu", "integers")}
#: NumPy would turn these into numbers: "02139" into 2139, and NaT into -9e18.
_NOT_NUMBERS = str, bytes, datetime.date, datetime.timedelta, np.datetime64, np.timedelta64


def refuse_text_and_dates(value: Any, name: str) -> None:
    """In an array, a series or a data frame, whose column is then named."""
    if hasattr(type(value), "columns") and hasattr(value, "dtypes"):
        for place, (label, dtype) in enumerate(zip(value.columns, value.dtypes)):
            if getattr(dtype, "kind", "O") not in "biufc":
                refuse_text_and_dates(getattr(value, "iloc", value)[:, place], f"column {label!r} of {name}")
        return
    array = np.asarray(value)
    held = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    if array.size and (found := [kind for kind in held if issubclass(kind, _NOT_NUMBERS)]):
        what = "text" if any(issubclass(kind, str | bytes) for kind in found) else "dates or durations"
        raise TypeError(f"{name} must hold numbers, got {what}: convert or encode it first")


def _is_mixed(frame: Any) -> bool:
    columns = set(frame.dtypes) if frame.ndim == 2 else {frame.dtype}
    plain = len(columns) == 1 and all(isinstance(column, np.dtype) for column in columns)
    return not plain and all(column.kind in "biuf" for column in columns)


def numbers(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """`value` as an array that can be converted to `dtype`. An array is not converted yet."""
    if type(value) is np.ndarray and value.dtype is dtype:
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill or drop them first")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} must be dense, got {type(value).__name__}: pass its toarray()")
    kinds, expected = _ACCEPTED[dtype.kind]
    if hasattr(type(value), "columns"):
        refuse_text_and_dates(value, name)
    try:
        # NumPy would see a data frame with booleans or missing values as Python objects.
        mixed = hasattr(value, "iloc") and dtype.kind != "i" and _is_mixed(value)
        array = value.to_numpy(FLOAT64, na_value=np.nan) if mixed else np.asarray(value)
        if array.dtype.kind == "O" and dtype.kind != "i":
            refuse_text_and_dates(array, "it")
            array = array.astype(np.result_type(dtype, FLOAT64))
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} must be a regular array of {expected}, got {type(value).__name__}: {error}"
        ) from None
    if array.dtype.kind not in kinds:
        if array.size:
            raise TypeError(f"{name} must hold {expected}, got dtype {array.dtype}")
        return np.empty(array.shape, dtype)
    return array


def converted(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """`value` as an array of `dtype`, in any layout, and copied only to convert it."""
    if type(value) is np.ndarray and value.dtype is dtype:
        return value
    array = numbers(value, dtype, name)
    if dtype.kind == "i" and array.dtype.kind == "u" and array.max(initial=0) > np.iinfo(dtype).max:
        raise ValueError(f"{name} must fit {dtype}, got {array.max()}")
    with np.errstate(over="ignore"):  # the infinity is propagated or refused like any other
        return array.astype(dtype, copy=False)


def output(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """`value` itself, if results of `dtype` can be written into it."""
    if type(value) is not np.ndarray:
        if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} must be a NumPy array of {dtype}, got {type(value).__name__}")
        value = value.view(np.ndarray)
    if value.dtype is not dtype and value.dtype != dtype:
        raise TypeError(f"{name} must have dtype {dtype}, got {value.dtype}")
    if not value.flags.writeable:
        raise ValueError(f"{name} must be writable, got a read-only array")
    return value


def _label(name: Any) -> str:
    return getattr(name, "literal_value", "the argument")


def _compiled_converted(value: Any, dtype: Any, name: Any) -> Any:
    item, wanted = getattr(value, "dtype", value), dtype.dtype
    kinds, expected = _ACCEPTED[np.dtype(str(wanted)).kind]
    if (
        not isinstance(item, types.Number | types.Boolean)
        or np.dtype(str(types.unliteral(item))).kind not in kinds
    ):
        raise TypingError(f"{_label(name)} must hold {expected}, got {value}")
    if isinstance(value, types.Array) and item == wanted:
        return lambda value, dtype, name: value
    if getattr(value, "layout", None) == "F":  # Numba converts in C order, wherever the items lie
        return lambda value, dtype, name: value.T.astype(dtype).T
    return lambda value, dtype, name: np.asarray(value).astype(dtype)


def _compiled_output(value: Any, dtype: Any, name: Any) -> Any:
    if not isinstance(value, types.Array) or value.dtype != dtype.dtype or not value.mutable:
        raise TypingError(f"{_label(name)} must be a writable array of {dtype.dtype}, got {value}")
    return lambda value, dtype, name: value


def ranked(array: Array, name: str, ndim: int) -> Array:
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {f'{ndim}-D' if ndim else 'one number'}, got shape {array.shape}")
    return array


def _compiled_ranked(array: Any, name: Any, ndim: Any) -> Any:
    if array.ndim != value_of(ndim):
        raise TypingError(f"{_label(name)} must be {value_of(ndim)}-D, got {array}")
    return lambda array, name, ndim: array


by_type(_compiled_converted, converted)
by_type(_compiled_output, output)
by_type(_compiled_ranked, ranked)


def finite(array: Array, name: str) -> Array:
    """Refuse NaN and infinity by position. For small arrays, and for locating what a kernel detected."""
    good = np.isfinite(array)
    if np.count_nonzero(good) < good.size:
        index = np.unravel_index(good.argmin(), array.shape)
        raise InputError("{} must be finite, got {}{:at}", name, array[index], index)
    return array


def integer(value: Any, name: str, lowest: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if not lowest <= number <= highest:
        raise ValueError(f"{name} must be between {lowest:,} and {highest:,}, got {number:,}")
    return number


def real(value: Any, name: str, lowest: float = -np.inf) -> float:
    """One finite number."""
    number = value if type(value) is float else float(ranked(converted(value, FLOAT64, name), name, 0))
    if number - number != 0 or number < lowest:
        raise ValueError(
            f"{name} must be finite{f' and at least {lowest}' * (lowest > -np.inf)}, got {number}"
        )
    return number
