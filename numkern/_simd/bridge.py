"""Calls out of traced code: to kernels, and to Python."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numba.core.typing import templates
from numba.np.numpy_support import from_dtype
from numpy.typing import NDArray

from numkern._compile import calls
from numkern._compile.decorators import call_lazily, lazy_signature
from numkern._compile.primitives import F64, I64
from numkern._simd.flow import first_of
from numkern._simd.tracing import BIT, Traced, all_of, current, traced, tracing
from numkern._simd.views import Parts, ViewType

#: A pass over fewer items is too short to repay taking the GIL.
_WORTH_INTERRUPTING = 1 << 16
_SCALAR_TYPES = {F64: types.float64, I64: types.int64, BIT: types.boolean}


def as_view(grid: Any) -> tuple[ViewType, Any]:
    """The type and value of the view that a kernel gets for a real grid in memory."""
    builder, memory = current().builder, grid.storage
    shape, strides = ([traced(x).value for x in axes] for axes in (grid.shape, grid.strides))
    parts = Parts(builder.gep(memory.pointer, [traced(grid.origin).value]), shape, strides)
    return ViewType(from_dtype(memory.dtype), len(shape), grid.is_known_dense), parts.join(builder)


def _as_numba(value: Any) -> tuple[Any, Any]:
    return (
        as_view(value)
        if hasattr(value, "storage")
        else (_SCALAR_TYPES[traced(value).element], traced(value).value)
    )


def call(kernel: Any, *arguments: Any) -> Traced:
    """Call a kernel that is a global of its module. It is compiled when the call first runs."""
    trace, (kinds, values) = current(), zip(*map(_as_numba, arguments))
    signature = lazy_signature(kernel, kinds)
    converted = [trace.context.cast(trace.builder, *cast) for cast in zip(values, kinds, signature.args)]
    return Traced(call_lazily(kernel, trace.context, trace.builder, signature, converted))


def call_python(function: Callable[..., int], *words: Any) -> Traced:
    """Take the GIL, and call a function of integers. Its exception leaves the kernel."""
    trace = current()
    return Traced(calls.call_python(trace.context, trace.builder, function, [traced(w).value for w in words]))


def _nothing() -> int:
    return 0


def heed_interrupts(items: Any) -> None:
    """Let Python see Ctrl-C before a pass over this many items, unless the caller is compiled code."""
    first_of((all_of([current().threads != 0, items > _WORTH_INTERRUPTING]), lambda: call_python(_nothing)))


def array_at(
    address: int, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """A kernel's operand, for the Python function that it has called."""
    layout = {
        "data": (address, False),
        "shape": tuple(shape),
        "strides": tuple(strides),
        "typestr": dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__={**layout, "version": 3}))


def _words_signature(count: int) -> Any:
    return templates.signature(types.int64, *[types.int64] * count)


def call_at(address: Traced, *words: Any) -> Traced:
    """Call the kernel of integers whose machine code lies at `address`."""
    trace, values = current(), [traced(word).value for word in words]
    signature = _words_signature(len(words))
    return Traced(calls.call_address(trace.context, trace.builder, address.value, signature, values))


def look_up(find: Callable[[int], int], key: Any = None) -> Traced:
    """``find(key)``, which Python computes the first time that a key is met. `find` must pickle."""
    value = None if key is None else traced(key).value
    return Traced(calls.look_up(current().context, current().builder, find, value))


def call_apart(function: Callable[..., Any], *words: Any) -> tuple[Any, Traced]:
    """Trace a function of integers apart from this one, so that its exceptions come back as a status."""
    context, builder = current().context, current().builder

    def emit(inner: Any, *values: Any) -> Any:
        with tracing(context, inner):
            return traced(function(*map(Traced, values))).value

    values = [traced(word).value for word in words]
    status, result = calls.call_outlined(context, builder, emit, _words_signature(len(words)), values)
    return status, Traced(result)
