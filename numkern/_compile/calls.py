"""Calls that compiled code resolves when it runs: to Python, and to kernels that may not exist yet.

Code that calls a kernel this way neither compiles nor copies it. The first call that reaches the kernel
takes the GIL and asks Python for its address. Later calls find that address in a table.
"""

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from numkern._compile import cache
from numkern._compile.primitives import I64

#: A table has 2**this chains of entries. An entry is three words: a key, an address and the next entry.
_TABLE_BITS = 5
_SCATTER = 0x1E3779B97F4A7C15
_entries: list[Any] = []


def call_python(context: Any, builder: Any, function: Callable[..., int], words: Sequence[Any]) -> Any:
    """Emit ``function(*words)`` on integers. `function` must pickle. Its exception leaves the caller."""
    api = context.get_python_api(builder)
    state = api.gil_ensure()
    callee = api.unserialize(api.serialize_object(function))
    variadic = ir.FunctionType(api.pyobj, [api.pyobj, api.cstring], var_arg=True)
    call = cgutils.get_or_insert_function(builder.module, variadic, "PyObject_CallFunction")
    letters = context.insert_const_string(builder.module, f"({'L' * len(words)})")
    result = builder.call(call, [callee, letters, *words])
    api.decref(callee)
    with builder.if_then(cgutils.is_null(builder, result), likely=False):
        api.gil_release(state)
        context.call_conv.return_exc(builder)
    word = api.long_as_longlong(result)
    api.decref(result)
    api.gil_release(state)
    return word


def address_of(dispatcher: Any, arguments: tuple[Any, ...]) -> int:
    """Where a kernel's machine code for these argument types lies, once it is compiled or loaded."""
    dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def named_address(module: str, name: str, arguments: tuple[Any, ...], key: int) -> int:
    return address_of(getattr(importlib.import_module(module), name), arguments)


def _enter(find: Callable[[int], int], chain: int, key: int) -> int:
    """Put a new entry at the head of a chain. One word is written, so readers need no lock."""
    head = ctypes.c_int64.from_address(chain)
    entry = (ctypes.c_int64 * 3)(key, find(key), head.value)
    _entries.append(entry)
    head.value = ctypes.addressof(entry)
    return ctypes.addressof(entry)


def look_up(context: Any, builder: Any, find: Callable[[int], int], key: Any = None) -> Any:
    """Emit ``find(key)``, which Python computes once for each key. Without a key it gets 0."""

    def word(address: Any, place: int) -> Any:
        return builder.load(builder.gep(builder.inttoptr(address, I64.as_pointer()), [I64(place)]))

    chains = ir.ArrayType(I64, 1 if key is None else 1 << _TABLE_BITS)
    table = cgutils.add_global_variable(builder.module, chains, "numkern.addresses")
    table.linkage, table.initializer = "internal", chains(None)
    if key is None:
        key = place = I64(0)
    else:
        place = builder.lshr(builder.mul(key, I64(_SCATTER)), I64(64 - _TABLE_BITS))
    chain = builder.gep(table, [I64(0), place])
    entry = cgutils.alloca_once(builder, I64)
    builder.store(builder.load_atomic(chain, "acquire", 8), entry)
    search, step, found = (builder.append_basic_block() for _ in range(3))
    builder.branch(search)
    builder.position_at_end(search)
    with builder.if_then(builder.icmp_unsigned("==", builder.load(entry), I64(0)), likely=False):
        words = builder.ptrtoint(chain, I64), key
        builder.store(call_python(context, builder, functools.partial(_enter, find), words), entry)
    builder.cbranch(builder.icmp_unsigned("==", word(builder.load(entry), 0), key), found, step)
    builder.position_at_end(step)
    builder.store(word(builder.load(entry), 2), entry)
    builder.branch(search)
    builder.position_at_end(found)
    return word(builder.load(entry), 1)


def propagate(context: Any, builder: Any, status: Any) -> None:
    """Leave with a callee's exception, on a path that is marked as one that raises.

    Numba removes reference counting only around paths so marked. Left in, it would cost a user's loop
    over ``a[i]`` ten times what a small product does.
    """
    with builder.if_then(status.is_error, likely=False):
        failing = builder.block
        context.call_conv.return_status_propagate(builder, status)
    for instruction in failing.instructions:
        if instruction.opname == "store":
            mark = builder.module.add_metadata([cgutils.true_bit])
            instruction.set_metadata("numba_exception_output", mark)


def call_address(context: Any, builder: Any, address: Any, signature: Any, values: Sequence[Any]) -> Any:
    """Call the kernel whose machine code lies at `address`."""
    convention, result, arguments = context.call_conv, signature.return_type, signature.args
    callee = builder.inttoptr(address, convention.get_function_type(result, arguments).as_pointer())
    status, value = convention.call_function(builder, callee, result, arguments, values)
    propagate(context, builder, status)
    return value


def call_outlined(
    context: Any, builder: Any, emit: Callable[..., Any], signature: Any, values: Sequence[Any]
) -> tuple[Any, Any]:
    """Put ``emit(builder, *values)`` into a function of its own, and call it. Gives its status and result."""
    convention, result, arguments = context.call_conv, signature.return_type, signature.args
    name = builder.module.get_unique_name("numkern.outlined")
    callee = ir.Function(builder.module, convention.get_function_type(result, arguments), name)
    callee.linkage = "internal"
    callee.attributes.add("alwaysinline")
    inner = ir.IRBuilder(callee.append_basic_block("entry"))
    convention.init_call_helper(inner)
    value = emit(inner, *convention.decode_arguments(inner, arguments, callee))
    convention.return_value(inner, context.get_return_value(inner, result, value))
    return convention.call_function(builder, callee, result, arguments, values)


class _Stamp:
    """Pickled with a user's cached function, it makes Numba compile that again for another numkern."""

    def __init__(self, sources: str = cache.SOURCE_DIGEST) -> None:
        if sources != cache.SOURCE_DIGEST:
            raise OSError("this was cached with another version of numkern")  # to Numba, a cache miss

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stamp, (cache.SOURCE_DIGEST,)


def stamp(context: Any) -> None:
    """Tie the function being compiled, which will look up kernels by name, to this source of numkern."""
    context.environment.consts.append(_Stamp())
