"""Operations that are written straight into the caller's LLVM code.

A definition maps argument types to ``(result type, emit)``, or to None where it does not apply.
`emit` takes Numba's context, the IR builder and the argument values. Primitives take on the caller's
fastmath flags, so only kernels may use them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_getattr_generic

Emit = Callable[..., Any]
Definition = tuple[Any, Emit] | None

I32, I64, F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


def define(function: Any, definition: Callable[..., Definition], *patterns: Sequence[Any]) -> None:
    """Give `function` a meaning in compiled code, for arguments whose type classes match a pattern."""

    def matches(args: Sequence[Any], pattern: Sequence[Any]) -> bool:
        return len(args) == len(pattern) and all(map(isinstance, args, pattern))

    class Template(templates.AbstractTemplate):
        key = function
        prefer_literal = True

        def generic(self, args: Sequence[Any], keywords: Any) -> Any:
            found = any(matches(args, pattern) for pattern in patterns) and definition(*args)
            return found[0](*args) if found else None

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        found = definition(*signature.args)
        assert found is not None
        result = found[1](context, builder, *values)
        return context.get_dummy_value() if result is None else result

    templates.infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def value_of(constant: Any) -> Any:
    """The value of a compile-time constant. After a typing error, Numba tries again without them."""
    if not isinstance(constant, types.Literal):
        raise TypingError(f"expected a constant, got {constant}")
    return constant.literal_value


def primitive(definition: Callable[..., Definition]) -> Any:
    """Turn a definition into a function of the same name, for kernels to call."""

    @functools.wraps(definition)
    def function(*args: Any) -> Any:
        raise TypeError(f"{definition.__name__} exists only inside kernels")

    define(function, definition, [types.Type] * definition.__code__.co_argcount)
    return function


def attributes(owner: type) -> Callable[[Callable[[Any, str], Definition]], None]:
    """Define the attributes of the type class `owner` by a function of the type and the name."""

    def register(definition: Callable[[Any, str], Definition]) -> None:
        @templates.infer_getattr
        class Template(templates.AttributeTemplate):
            key = owner

            def generic_resolve(self, typ: Any, name: str) -> Any:
                found = definition(typ, name)
                return found and found[0]

        @lower_getattr_generic(owner)
        def lower(context: Any, builder: Any, typ: Any, value: Any, name: str) -> Any:
            found = definition(typ, name)
            assert found is not None
            return found[1](context, builder, value)

    return register


def _mangled(typ: Any) -> str:
    if isinstance(typ, ir.VectorType):
        return f"v{typ.count}{_mangled(typ.element)}"
    return "p0" if isinstance(typ, ir.PointerType) else typ.intrinsic_name


def call_llvm(builder: Any, name: str, overloads: Sequence[Any], result: Any, args: Sequence[Any]) -> Any:
    """Call the intrinsic ``llvm.<name>`` in its version for the types in `overloads`."""
    symbol = ".".join(["llvm", name, *map(_mangled, overloads)])
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), args)


class _VolatileLoad(ir.LoadInstr):
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


def load_anew(builder: Any, address: Any) -> Any:
    """A load that the optimiser merges with no other, so that its one user can have it as an operand."""
    builder._insert(load := _VolatileLoad(builder.block, address))
    load.align = 1
    return load


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return call_llvm(builder, "smin", [a.type], a.type, [a, b])
