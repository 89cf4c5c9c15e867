"""scikit-learn's input checks, and the ones that it leaves out."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from numkern._runtime.inputs import FLOAT64, Array, numbers, refuse_text_and_dates
from numkern.leastsq.labels import require_same_index


def validated(estimator: Any, *data: Any, **options: Any) -> Any:
    for name, value in zip("Xy", data):
        if isinstance(value, np.ma.MaskedArray):
            numbers(value, FLOAT64, name)
        refuse_text_and_dates(value, name)
    require_same_index(**dict(zip("Xy", data)))
    return validate_data(estimator, *data, dtype=[np.float64, np.float32], **options)


def sample_weights(weight: Any, rows: int) -> Array | None:
    if weight is None:
        return None
    given = numbers(weight, FLOAT64, "sample_weight")
    array = check_array(
        given if given.ndim else np.full(rows, given),
        ensure_2d=False,
        dtype=FLOAT64,
        input_name="sample_weight",
    )
    if array.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, got {array.shape}")
    if array.min() < 0:
        raise ValueError(f"sample_weight must not be negative, got {array.min()} at index {array.argmin()}")
    return array


def require_some_weight(weight: Array | None) -> None:
    if weight is not None and not weight.any():
        raise ValueError("sample_weight must not be all zero")
