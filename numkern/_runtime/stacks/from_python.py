"""Running an operation from Python. All that follows from shapes, strides and dtypes is worked out once."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.target import WIDTH
from numkern._runtime.errors import InputError
from numkern._runtime.failures import Errors, is_raising
from numkern._runtime.inputs import COMPLEX128, FLOAT64, INT64, Array, numbers, output
from numkern._runtime.overlap import check_apart, extent, is_nested
from numkern._runtime.stacks.bodies import body_address
from numkern._runtime.stacks.operation import Operand, Operation, result_dtype
from numkern._runtime.stacks.planning import ONE_OUT, Axes, Axis, checked_measures, plan, split
from numkern._runtime.stacks.refusals import refuse
from numkern._runtime.stacks.walking import NO_FAILURE, walk
from numkern._runtime.threads import WORTH_SHARING, checked_threads, spread, team, thread_limit
from numkern._simd.flow import Variable, when
from numkern._simd.grids import packed_strides
from numkern._simd.storage import words_at
from numkern._simd.traceable import entry_point, traced_kernel
from numkern._simd.tracing import all_of, larger

#: What a walk returns, without starting, when `out` comes near an input.
_NEAR = -1
#: Matrices of fewer nanoseconds may be in lanes, so threads take whole groups of them.
_LIGHT = 20_000
#: The most items of an input that kernels cannot read that are converted at once.
_CONVERTED_AT_ONCE = 1 << 18


def _walk(axis_count: int, inputs: int, operands: int, table: Any, arrays: Any, start: Any, stop: Any) -> Any:
    """`table` holds the kernel's address, each operand's extent, the axes, and then the geometry.

    `arrays` is the address of a Python tuple of arrays. A negative `start` stands for 0, and asks for a
    look at whether the output is near an input.
    """
    objects = itertools.islice(words_at(arrays + tuple.__basicsize__), operands)
    addresses, words = [next(words_at(array + object.__basicsize__)) for array in objects], words_at(table)
    body = next(words)
    extents = [(address + next(words), address + next(words)) for address in addresses]
    axes = [Axis(next(words), tuple(itertools.islice(words, operands + 1))) for _ in range(axis_count)]
    geometry = table + 8 * (1 + 2 * operands + axis_count * (operands + 2))
    low, high = extents[inputs]
    apart = all_of((last < low) | (high < first) for first, last in extents[:inputs])
    failure = Variable(_NEAR)
    with when(apart | (start >= 0)):
        failure.value = walk(body, axes, addresses, geometry, (larger(start, 0), stop))
    return failure.value


class _Recipe(NamedTuple):
    #: The shape and dtype of each output.
    results: list[tuple[Axes, np.dtype[Any]]]
    #: None where kernels cannot read an input's dtype.
    walker: Any = None
    #: The walker's table, and its address.
    table: Any = None
    address: int = 0
    #: Of the first axis.
    length: int = 0
    nanoseconds: float = math.inf


_described = operator.attrgetter("dtype", "shape", "strides")


def _is_readable(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtype.char not in "egG"


@functools.lru_cache(maxsize=4096)
def _recipe(operation: Operation, *described: tuple[np.dtype[Any], Axes, Axes]) -> _Recipe | None:
    """For the dtype, shape and strides of the inputs and any given outputs. None if one needs `numbers`."""
    arrays, inputs = [Operand(*description) for description in described], len(operation.inputs)
    if any(array.dtype.kind not in ("biuf" if operation.widens else "biufc") for array in arrays[:inputs]):
        return None
    out = arrays[inputs] if len(arrays) > inputs else None
    measures = checked_measures(operation, [x.shape for x in arrays[:inputs]], out and out.shape)
    dtypes = operation.output_dtypes(tuple(x.dtype for x in arrays[:inputs]))
    results = list(zip(measures.output_shapes(operation), dtypes))
    if out is None:
        arrays += [Operand(dtype, shape, packed_strides(shape, dtype.itemsize)) for shape, dtype in results]
    elif len(arrays) < inputs + len(results):
        raise InputError(ONE_OUT)
    elif out.dtype != dtypes[0]:
        raise TypeError(f"out must have dtype {dtypes[0]}, got {out.dtype}")
    elif not is_nested(out.shape, out.strides, out.dtype.itemsize):
        raise InputError(f"out must not overlap itself, got strides {out.strides}")
    if not math.prod(measures.batch) or not all(_is_readable(x.dtype) for x in arrays):
        return _Recipe(results, length=math.prod(measures.batch))

    planned = plan(operation, measures, arrays, compiled=False)
    axes = [planned.axes[0], *(axis for axis in planned.axes[1:] if axis.length > 1)]
    table = [
        body_address(operation, tuple(x.dtype for x in arrays), planned.variant),
        *(offset for x in arrays for offset in extent(x.shape, x.strides, x.dtype.itemsize)),
        *(word for axis in axes for word in (axis.length, *axis.steps)),
        *planned.geometry(),
    ]
    walker, words = entry_point(traced_kernel(_walk, len(axes), inputs, len(arrays))), np.array(table, INT64)
    nanoseconds = planned.count * operation.nanoseconds(measures.sizes)
    return _Recipe(results, walker, words, words.ctypes.data, axes[0].length, nanoseconds)


def run(
    operation: Operation,
    inputs: tuple[Any, ...],
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Sequence[Array]:
    """The outputs, of which `out` may be the only one."""
    raising = errors == "raise" or is_raising(errors)
    arrays = inputs if out is None else (*inputs, out)
    for array in arrays:
        if type(array) is not np.ndarray:
            return _run_checked(operation, inputs, out, errors, threads)
    recipe = _recipe(operation, *map(_described, arrays))
    if recipe is None or not (out is None or out.flags.writeable):
        return _run_checked(operation, inputs, out, errors, threads)
    results, walker, _, table, length, nanoseconds = recipe
    if out is None:
        arrays = (*inputs, *itertools.starmap(np.empty, results))
    failure, outputs = _NEAR, arrays[len(inputs) :]
    if nanoseconds < WORTH_SHARING and (threads is None or checked_threads(threads) == 1):
        failure = walker(0, table, id(arrays), 0 if out is None else -1, length)
    if failure == _NEAR:
        if out is not None:
            check_apart(out, **dict(zip(operation.inputs, inputs)))
        failure = _fill(operation, recipe, inputs, outputs, threads)
    if failure != NO_FAILURE and raising:
        refuse(operation, inputs, failure)
    return outputs


def run_one(
    operation: Operation, inputs: tuple[Any, ...], out: Array | None, errors: Errors, threads: int | None
) -> Any:
    """The only output: `out` itself, or else a scalar if it has no axes."""
    (result,) = run(operation, inputs, out, errors, threads)
    return result if out is not None or result.ndim else result[()]


def run_many(operation: Operation, inputs: tuple[Any, ...], errors: Errors, threads: int | None) -> list[Any]:
    return [result if result.ndim else result[()] for result in run(operation, inputs, None, errors, threads)]


def run_into(
    operation: Operation,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    errors: Errors,
    threads: int | None,
) -> None:
    """For arrays of numbers, and new outputs in a layout of the caller's choice."""
    raising, recipe = is_raising(errors), _recipe(operation, *map(_described, (*inputs, *outputs)))
    assert recipe is not None
    if (failure := _fill(operation, recipe, inputs, outputs, threads)) != NO_FAILURE and raising:
        refuse(operation, inputs, failure)


def is_vector(value: Any) -> bool:
    """Whether an argument is 1-D. One that is no array of numbers is refused later, by its name."""
    try:
        return value.ndim == 1
    except AttributeError:
        return isinstance(value, Sequence) and not (
            len(value) and hasattr(value[0], "__len__") and np.ndim(value[0])
        )


def _run_checked(
    operation: Operation, inputs: tuple[Any, ...], out: Any, errors: Errors, threads: int | None
) -> Sequence[Array]:
    """For arguments that are not all plain arrays of numbers."""
    for value in inputs:
        if hasattr(value, "as_step"):  # of a formula that is being traced
            return value.as_step(operation, inputs, out, is_raising(errors))
    kind = FLOAT64 if operation.widens else COMPLEX128
    arrays = tuple(as_numbers(value, kind, name) for value, name in zip(inputs, operation.inputs))
    if out is None:
        return run(operation, arrays, None, errors, threads)
    dtype = operation.output_dtypes(tuple(array.dtype for array in arrays))[0]
    run(operation, arrays, output(out, dtype, "out"), errors, threads)
    return [out]


def as_numbers(value: Any, kind: np.dtype[Any], name: str) -> Array:
    """`numbers`, in which Python objects become complex only if one of them is."""
    array = numbers(value, kind, name)
    if array.dtype.kind == "c" and not np.iscomplexobj(value) and not array.imag.any():
        return array.real
    return array


def _fill(
    operation: Operation,
    recipe: _Recipe,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    threads: int | None,
) -> int:
    """Fill the outputs in as many pieces as threads and Ctrl-C need. Returns the first failure."""
    limit = thread_limit(threads)
    if not recipe.length:
        return NO_FAILURE
    if recipe.walker is None:
        return _fill_converting(operation, inputs, outputs, threads)
    workers = team(threads, recipe.nanoseconds)
    # A few large matrices are shared one at a time, by the steps of their own kernel.
    apiece = recipe.length >= 4 * workers or recipe.nanoseconds < WORTH_SHARING * recipe.length
    arrays, within = (*inputs, *outputs), 1 if apiece else limit

    def piece(start: int, stop: int) -> int:
        return recipe.walker(within, recipe.address, id(arrays), start, stop)

    grain = 4 * WIDTH if recipe.nanoseconds < _LIGHT * recipe.length else 1
    return min(spread(piece, recipe.length, recipe.nanoseconds, workers if apiece else 1, grain))


def _fill_converting(
    operation: Operation, inputs: Sequence[Array], outputs: Sequence[Array], threads: int | None
) -> int:
    """Convert the inputs that kernels cannot read, a part of the first batch axis at a time."""
    batch = split(outputs[0].shape, operation.outputs[0])[0]
    length, failure = batch[0] if batch else 1, NO_FAILURE
    step = max(1, length * _CONVERTED_AT_ONCE // max(1, *(array.size for array in inputs)))
    for start in range(0, length, step):
        parts = []
        for array, core in zip([*inputs, *outputs], [*operation.inputs.values(), *operation.outputs]):
            cut = batch and array.ndim == len(batch) + len(core) and len(array) > 1
            part = array[start : start + step] if cut else array
            parts.append(part if _is_readable(part.dtype) else part.astype(result_dtype([part.dtype])))
        recipe = _recipe(operation, *map(_described, parts))
        assert recipe is not None
        failed = _fill(operation, recipe, parts[: len(inputs)], parts[len(inputs) :], threads)
        failure = min(failure, failed + start * math.prod(batch[1:]))
    return failure
