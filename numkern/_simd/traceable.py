"""Ways into traced code: from a kernel, or as a kernel of its own."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, TypeAlias

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import models, register_model
from numba.np.numpy_support import as_dtype

from numkern._compile import calls
from numkern._compile.decorators import kernel
from numkern._compile.primitives import I64, Definition, define
from numkern._simd.bridge import call_apart, call_at, look_up
from numkern._simd.grids import Grid
from numkern._simd.lanes import ShapeType
from numkern._simd.storage import BYTES, Memory, release, stored_words, words_at
from numkern._simd.tracing import Traced, current, traced, tracing
from numkern._simd.views import Parts, view_type_of

#: What a `traceable` function may return, besides None.
Integer: TypeAlias = Annotated[Any, types.int64]
Truth: TypeAlias = Annotated[Any, types.boolean]


class _Static:
    """Any Python object as a compile-time constant, under a name that tells it from all others."""

    def __init__(self, value: Any, name: str) -> None:
        self._numba_type_ = _StaticType(value, name)

    def __repr__(self) -> str:
        return str(self._numba_type_)


class _StaticType(types.Dummy):
    def __init__(self, value: Any, name: str) -> None:
        self.value = value
        super().__init__(name)


register_model(_StaticType)(models.OpaqueModel)
lower_constant(_StaticType)(lambda context, *_: context.get_dummy_value())


def as_traced(context: Any, builder: Any, typ: Any, value: Any) -> Any:
    """A blocked grid for a view or an array, the object for a constant, and else a traced number."""
    if isinstance(typ, _StaticType):
        return typ.value
    if isinstance(typ, ShapeType):
        return typ.shape
    if isinstance(typ, types.BooleanLiteral):
        return typ.literal_value
    if isinstance(typ, types.BaseTuple):
        items = cgutils.unpack_tuple(builder, value, len(typ))
        return tuple(as_traced(context, builder, *pair) for pair in zip(typ, items))
    if not hasattr(typ, "ndim"):
        return Traced(value)
    view = view_type_of(typ)
    parts = Parts.of(builder, view, context.cast(builder, value, typ, view))
    memory = Memory.at(Traced(builder.ptrtoint(parts.data, I64)), as_dtype(view.dtype), blocked=True)
    strides: list[Any] = [Traced(stride) for stride in parts.strides]
    if view.dense and strides:
        strides[-1] = view.itemsize
    return Grid(memory, [Traced(length) for length in parts.shape], strides)


def traceable(function: Callable[..., Any]) -> Any:
    """Let kernels call `function`, which is then traced into them. Its annotation gives the result's type."""
    annotation = inspect.signature(function).return_annotation
    result = types.none if annotation is None else annotation.__metadata__[0]

    def definition(*kinds: Any) -> Definition:
        def emit(context: Any, builder: Any, *values: Any) -> Any:
            with tracing(context, builder):
                found = function(*(as_traced(context, builder, *pair) for pair in zip(kinds, values)))
                return None if result == types.none else traced(found).value

        return result, emit

    define(function, definition, [types.Type] * function.__code__.co_argcount)
    return function


@traceable
def _with_heap(function: Any, words: Any) -> Integer:
    """Trace a function of integers. The grids that it makes are freed however it ends."""
    context, builder = current().context, current().builder
    heap = cgutils.alloca_once_value(builder, BYTES(None))

    def inner(address: Traced, threads: Traced, *given: Traced) -> Any:
        current().heap, current().threads = current().builder.inttoptr(address.value, heap.type), threads
        return function(*given)

    status, result = call_apart(inner, Traced(builder.ptrtoint(heap, I64)), *words)
    release(heap)
    calls.propagate(context, builder, status)
    return result


_kernels: dict[str, Any] = {}
_WORDS = (types.int64,) * 5


def traced_kernel(function: Callable[..., Any], *constants: Any) -> Any:
    """The kernel ``(threads, *words)`` that returns ``function(*constants, *words)``, for four integer words.

    `function` is a global of its module. The `repr` of the constants names the kernel in the cache.
    """
    name = hashlib.sha256(repr((function.__module__, function.__name__, constants)).encode()).hexdigest()[:32]
    body = _Static(functools.partial(function, *constants), name)

    def run(threads: int, first: int, second: int, third: int, fourth: int) -> int:
        return _with_heap(body, (threads, first, second, third, fourth))

    return _kernels.get(name) or _kernels.setdefault(name, kernel(run))


def entry_point(dispatcher: Any) -> Callable[..., int]:
    """A traced kernel for Python to call, without the dispatcher's look at the types."""
    return dispatcher.compile(_WORDS)


def address_of(dispatcher: Any) -> int:
    return calls.address_of(dispatcher, _WORDS)


class _Kind(NamedTuple):
    """What is known of a grid in memory while tracing."""

    rank: int
    dtype: Any
    paired: bool
    width: int
    blocked: bool
    dense: bool


def _unpacked(function: Callable[..., None], arguments: tuple[Any, ...], address: Traced, *_: Traced) -> int:
    words = words_at(address)

    def grid(kind: _Kind) -> Grid:
        memory, imaginary = Memory.at(next(words), kind.dtype, kind.blocked), next(words)
        shape, strides = ([next(words) for _ in range(kind.rank)] for _ in range(2))
        memory = replace(memory, imaginary=imaginary if kind.paired else None, width=kind.width)
        return Grid(memory, shape, strides).dense() if kind.dense else Grid(memory, shape, strides)

    function(*(grid(x) if isinstance(x, _Kind) else next(words) if x is Traced else x for x in arguments))
    return 0


class _Named(NamedTuple):
    """A global function, with a `repr` that is the same in every process."""

    function: Callable[..., None]

    def __call__(self, *arguments: Any) -> None:
        self.function(*arguments)

    def __repr__(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"


def _separate_address(function: Callable[..., None], arguments: tuple[Any, ...], key: int) -> int:
    return address_of(traced_kernel(_unpacked, _Named(function), arguments))


def separately(function: Callable[..., None], *arguments: Any) -> None:
    """Call a global function of constants, integers and grids in memory, compiled apart on first use."""
    kinds, words = [], []
    for x in arguments:
        if isinstance(x, Grid):
            memory, paired = x.storage, x.storage.imaginary is not None
            assert not x.conjugated
            words += [x.address, memory.imaginary if paired else 0, *x.shape, *x.strides]
            x = _Kind(len(x.shape), memory.dtype, paired, memory.width, x.blocked, x.is_known_dense)
        elif isinstance(x, Traced):
            words, x = [*words, x], Traced
        kinds.append(x)
    address = look_up(functools.partial(_separate_address, function, tuple(kinds)))
    call_at(address, current().threads, stored_words(words), 0, 0, 0)
