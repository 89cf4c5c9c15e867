"""The rules for input, over every public name."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

from numkern._runtime.digest import digest
from tests.catalog import CASES, committed
from tests.layouts import LAYOUTS
from tests.support import assert_same_bits

#: Each layout of a user's own function is a kernel, so those have tests of their own.
BUILT_IN = {name: case for name, case in CASES.items() if not name.startswith("vectorize")}
WITH_INPUTS = [name for name, case in BUILT_IN.items() if case.inputs()]
WITH_OUTPUTS = [name for name, case in BUILT_IN.items() if case.written]
REFUSALS = (ValueError, TypeError, np.linalg.LinAlgError)


def read_only(x):
    return np.broadcast_to(x, x.shape)


def labelled(x):
    return pd.Series(x) if x.ndim == 1 else pd.DataFrame(x) if x.ndim == 2 else x


SAME_VALUES = [
    *LAYOUTS,
    read_only,
    labelled,
    np.ma.array,
    lambda x: x.tolist(),
    lambda x: x.astype(x.dtype.newbyteorder()),
    lambda x: (
        x.astype(np.result_type(x, np.longdouble))
        if x.dtype.kind == "f"
        else x.astype(np.int32)
        if x.dtype.kind == "i"
        else x
    ),
]
#: Each changes the values too, so its result is compared with that of the same values in the usual dtype.
OTHER_VALUES = [
    lambda x: x.astype(np.complex64 if x.dtype.kind == "c" else np.float32),
    lambda x: (x.real * 50).clip(-120, 120).astype(np.int8) if x.dtype.kind == "f" else x,
    lambda x: x > 0 if x.dtype.kind == "f" else x,
    lambda x: np.broadcast_to(x[:1], x.shape),
]


def rounded(case):
    def single(x):
        if isinstance(x, tuple):
            return tuple(map(single, x))
        with np.errstate(over="ignore"):
            return x.astype({"f": np.float32, "c": np.complex64}.get(x.dtype.kind, x.dtype))

    return case._replace(function=lambda *arguments: single(case.function(*arguments)))


def outcome(case, arguments):
    try:
        return case.digest(arguments)
    except REFUSALS as refusal:
        return refusal


@pytest.mark.parametrize("name", WITH_INPUTS)
@given(data=st.data())
@settings(max_examples=25)
def test_ordinary_variants_give_the_clean_bits(name, data):
    case, arguments = CASES[name], CASES[name].fresh()
    for i in case.inputs():
        arguments[i] = data.draw(st.sampled_from(SAME_VALUES))(arguments[i])
    for i in case.written:
        arguments[i] = data.draw(st.sampled_from(LAYOUTS))(arguments[i])
    threads = {"threads": data.draw(st.sampled_from([None, 3]))} if case.threaded else {}
    assert case.digest(arguments, **threads) == committed()[name]


@pytest.mark.parametrize("name", WITH_INPUTS)
@pytest.mark.parametrize("change", OTHER_VALUES, ids=["single", "integer", "boolean", "broadcast"])
def test_other_dtypes_give_the_bits_of_their_values(name, change):
    case, changed, clean = CASES[name], CASES[name].fresh(), CASES[name].fresh()
    for i in case.inputs():
        if clean[i].dtype.kind != "i":
            with np.errstate(over="ignore"):
                changed[i] = change(clean[i])
            clean[i] = changed[i].astype(clean[i].dtype, order="C")
    single = case.like_numpy and change is OTHER_VALUES[0]
    found, expected = outcome(case, changed), outcome(rounded(case) if single else case, clean)
    # Eigenvalues are judged by the precision that they come in.
    assert repr(found) == repr(expected) or "pass it with that dtype" in str(expected)
    assert isinstance(found, str) or case.needs_its_values


@pytest.mark.parametrize("name", WITH_INPUTS)
def test_memory_maps_give_the_clean_bits(name, tmp_path):
    case, arguments = CASES[name], CASES[name].fresh()
    for i in [*case.inputs(), *case.written]:
        np.save(tmp_path / f"{i}.npy", arguments[i])
        arguments[i] = np.load(tmp_path / f"{i}.npy", "r+" if i in case.written else "r")
    assert case.digest(arguments) == committed()[name]


def masked(x):
    return np.ma.array(x, mask=np.arange(x.size).reshape(x.shape) == x.size - 1)


def parameter(name, place):
    """A pattern for the name that a message must give to an argument, unless the case wraps the call."""
    function = CASES[name].function
    if function.__module__.startswith("tests."):
        return ""
    return rf"\b{list(inspect.signature(function).parameters)[place]}\b"


def assert_refused(name, arguments, kind, *patterns):
    """The call raises `kind`, with a message that matches every pattern."""
    case = CASES[name]
    before = digest([arguments[i] for i in case.written])
    with pytest.raises(kind) as refusal:
        case.function(*arguments)
    if not (case.like_numpy and "must be square" in str(refusal.value)):
        assert not isinstance(refusal.value, np.linalg.LinAlgError), refusal.value
    for pattern in patterns:
        assert re.search(pattern, str(refusal.value)), (pattern, refusal.value)
    if name in ("hessenberg.tile_update", "ortho.orthonormalize_col", "leastsq.accumulate"):
        assert digest([arguments[i] for i in case.written]) == before


#: A fault, and the words that name it.
NOT_NUMBERS = {
    "masked": (masked, "masked"),
    "text": (lambda x: np.full(x.shape, "one"), "numbers|integers|string"),
    "ragged": (lambda x: [x.tolist(), [[[1]]]], "regular array|inhomogeneous"),
    "object": (lambda x: object(), "object|numbers|should be a 1d array"),
    "complex": (lambda x: x + 1j, "(?i)complex"),
}


@pytest.mark.parametrize("name", WITH_INPUTS)
@pytest.mark.parametrize("fault", NOT_NUMBERS)
def test_what_is_not_numbers_is_refused(name, fault):
    case, (spoil, cause) = CASES[name], NOT_NUMBERS[fault]
    for i in case.inputs():
        arguments = case.fresh()
        if fault == "complex" and (
            arguments[i].dtype.kind == "c" or case.like_numpy or "solve_shifted" in name
        ):
            continue
        arguments[i] = spoil(arguments[i])
        assert_refused(name, arguments, (ValueError, TypeError), cause, parameter(name, i))


def outputs_with(case, place, entry, value):
    """All results in a row, with one entry of one input replaced."""
    arguments = case.fresh()
    arguments[place].flat[entry] = value
    result = case.function(*arguments)
    return np.concatenate([np.ravel(x) for x in [arguments[i] for i in case.written] or [result]])


@pytest.mark.parametrize("name", WITH_INPUTS)
@given(data=st.data())
@settings(max_examples=20)
def test_nan_and_infinity_are_refused_or_propagate(name, data):
    case, arguments = CASES[name], CASES[name].fresh()
    i = data.draw(st.sampled_from([i for i in case.inputs() if arguments[i].dtype.kind != "i"]))
    entry = data.draw(st.integers(0, arguments[i].size - 1))
    value = data.draw(st.sampled_from([np.nan, np.inf, -np.inf]))
    if not case.refuses_nan:
        clean, found = (outputs_with(case, i, entry, x) for x in (arguments[i].flat[entry], value))
        affected = outputs_with(case, i, entry, 1e15 + 0.375) != clean
        assert affected.any()
        assert not np.isfinite(found[affected]).any()
        assert_same_bits(found[~affected], clean[~affected])
        return
    arguments[i].flat[entry] = value
    if outcome(case, list(map(copied, arguments))) != committed()[name]:  # unless the entry is never read
        assert_refused(name, arguments, ValueError, "finite|NaN|infinity", parameter(name, i))


def copied(x):
    return x.copy() if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("name", WITH_INPUTS)
def test_mismatched_shapes_are_refused(name):
    case = CASES[name]
    for i in [*case.inputs(), *case.written]:
        for axis in range(case.arguments[i].ndim):
            if (i, axis) not in case.free_axes:
                arguments = case.fresh()
                arguments[i] = np.delete(arguments[i], -1, axis)
                length = arguments[i].shape[axis]
                assert_refused(name, arguments, ValueError, rf"\b({length}|{length:,})\b")


#: A fault, what it raises, and the words that name it.
BAD_OUTPUTS = {
    "read-only": (read_only, ValueError, "must be writable"),
    "dtype": (lambda x: x.astype(np.float16 if x.dtype.kind != "c" else np.clongdouble), TypeError, "dtype"),
    "byte order": (lambda x: x.astype(x.dtype.newbyteorder()), TypeError, "dtype"),
    "list": (lambda x: x.tolist(), TypeError, "must be a NumPy array"),
    "rank": (lambda x: x[None], ValueError, r"\(1, "),
    "repeating": (lambda x: as_strided(x, strides=(0, *x.strides[1:])), ValueError, "overlap"),
}


@pytest.mark.parametrize("name", WITH_OUTPUTS)
@pytest.mark.parametrize("fault", BAD_OUTPUTS)
@pytest.mark.filterwarnings("ignore:overflow")
def test_an_output_is_never_converted(name, fault):
    spoil, kind, cause = BAD_OUTPUTS[fault]
    for i in CASES[name].written:
        arguments = CASES[name].fresh()
        arguments[i] = spoil(arguments[i])
        assert_refused(name, arguments, kind, cause)


@pytest.mark.parametrize("name", WITH_OUTPUTS)
@pytest.mark.parametrize("threads", [None, 2])
def test_an_output_may_not_overlap_an_input(name, threads):
    case = CASES[name]
    for written in case.written:
        for read in case.inputs():
            arguments = case.fresh()
            memory = np.zeros(arguments[written].nbytes + arguments[read].nbytes, np.uint8)
            for i in written, read:
                shared = memory[: arguments[i].nbytes].view(arguments[i].dtype).reshape(arguments[i].shape)
                shared[...], arguments[i] = arguments[i], shared
            with pytest.raises(ValueError, match="overlap"):
                case.function(*arguments, **({"threads": threads} if case.threaded else {}))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.threaded])
@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_a_bad_thread_count_is_refused(name, threads):
    with pytest.raises(REFUSALS, match="threads"):
        CASES[name].digest(threads=threads)


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "errors" in inspect.signature(case.function).parameters]
)
def test_errors_changes_no_sound_result_and_is_checked(name):
    assert CASES[name].digest(errors="nan") == committed()[name]
    with pytest.raises(ValueError, match="errors must be"):
        CASES[name].digest(errors="ignore")
