import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered
from numkern.leastsq import NormalEquations, lstsq

DESIGN = pd.DataFrame(scattered(1, 2000, 3), columns=["a", "b", "c"])
TARGET = pd.DataFrame(scattered(2, 2000, 2), columns=["y", "z"])


def fed(total, rows, columns="abc", targets="yz"):
    total.accumulate(DESIGN[list(columns)].iloc[rows], TARGET[list(targets)].iloc[rows])
    return total


def test_columns_are_matched_by_name_across_chunks_and_checkpoints(tmp_path):
    total = fed(NormalEquations(3, 2, intercept=True), slice(700))
    total.save(tmp_path / "checkpoint")
    for resumed in NormalEquations.load(tmp_path / "checkpoint"), pickle.loads(pickle.dumps(total)), total:
        fed(resumed, slice(700, 1500), "cab", "zy")
        resumed.accumulate(pl.from_pandas(DESIGN[["b", "a", "c"]][1500:]), TARGET[1500:].to_numpy())
        assert resumed.names == ("a", "b", "c")
        assert digest(resumed.solve()) == digest(lstsq(DESIGN, TARGET, True))


@pytest.mark.parametrize("summation", ["auto", "pairwise", "double-double"])
def test_columns_are_matched_by_name_in_a_merge(summation):
    first = fed(NormalEquations(3, 2, summation, True), slice(300))
    origin = DESIGN.iloc[0][["c", "a", "b"]], TARGET.iloc[0][["z", "y"]]
    first.merge(fed(NormalEquations(3, 2, summation, True, 300, origin), slice(300, None), "bca"))
    whole = fed(NormalEquations(3, 2, summation, True), slice(None))
    assert digest([first.gram, first.cross, first.solve()]) == digest(
        [whole.gram, whole.cross, whole.solve()]
    )


def test_other_names_are_refused_and_change_nothing():
    total = fed(NormalEquations(3, 2), slice(10))
    other = NormalEquations(3, 2, first_row=10)
    other.accumulate(DESIGN.rename(columns={"b": "d"}), TARGET)
    with pytest.raises(ValueError, match=r"lacks \['b'\] and adds \['d'\]"):
        total.accumulate(DESIGN.rename(columns={"b": "d"}), TARGET)
    with pytest.raises(ValueError, match=r"lacks \['b'\] and adds \['d'\]"):
        total.merge(other)
    assert total.rows == 10


@pytest.mark.parametrize("name", ["target", "weight"])
def test_indexes_that_differ_are_refused(name):
    inputs = {"design": DESIGN, "target": TARGET.y, "weight": TARGET.z + 1}
    inputs[name] = inputs[name].sample(frac=1, random_state=0)
    for call in lstsq, NormalEquations(3, 1).accumulate:
        with pytest.raises(ValueError, match=f"design and {name} have different indexes"):
            call(**inputs)


@pytest.mark.parametrize(
    ("column", "what"),
    [
        (["02139", "10001", "60601"], "text"),
        (pd.Series(["02139", 1, 2], dtype=object), "text"),
        (pd.Categorical(["1", "2", "1"]), "text"),
        (pd.to_datetime(["2020-01-01", None, "2021-01-01"]), "dates"),
        (pd.Series([1.0, np.datetime64("NaT", "s"), 2.0], dtype=object), "dates"),
        (pd.to_timedelta([1, 2, None], unit="s"), "dates or durations"),
    ],
)
def test_text_and_dates_are_refused_by_column_name(column, what):
    frame = pd.DataFrame({"a": [1.0, 2, 4], "zip": column})
    with pytest.raises(TypeError, match=f"column 'zip' of design must hold numbers, got {what}"):
        lstsq(frame, [1, 2, 3])
    with pytest.raises(TypeError, match=f"design.*got {what}"):
        lstsq(frame.to_numpy(object), [1, 2, 3])
    with pytest.raises(TypeError, match="target must"):
        lstsq(frame[["a"]], frame.zip)


def test_polars_dates_are_refused_and_numbers_of_other_types_are_not():
    frame = pl.DataFrame({"a": [1.0, 2.0], "day": pl.Series([1, 2]).cast(pl.Date)})
    with pytest.raises(TypeError, match="column 'day'"):
        lstsq(frame, [1, 2])
    decimals = pd.DataFrame({"a": [Decimal(2), Decimal(0)], "b": pd.Categorical([0, 4])})
    assert lstsq(decimals, [2, 8]).coef.tolist() == [1, 2]
