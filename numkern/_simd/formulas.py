"""Traced formulas as operations of kernels, and the type of a number that has two parts.

A *formula* is a Python function of traced values. A kernel calls it on scalars or lanes, which broadcast,
and Numba compiles none of it. It is finished for one register before the next is begun, so a long formula
on many registers does not spill its intermediate values.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from numkern._compile.primitives import F64, Definition, attributes, define
from numkern._simd.complexes import Complex
from numkern._simd.lanes import (
    ELEMENTS,
    LanesType,
    Shape,
    common_shape,
    constant,
    dtype_of,
    pack,
    register_at,
)
from numkern._simd.tracing import Traced, current, traced, tracing

#: The attributes that hold the parts, for each class of traced pairs.
_PARTS: dict[type, tuple[str, str]] = {}
_DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}

#: Where a register lies in its lanes: the row, the first lane and the lane count. Empty for a scalar.
Place = tuple[int, ...]


class PairType(types.Type):
    """Two doubles or two `Lanes`, with the arithmetic of the traced class `kind`."""

    def __init__(self, kind: type, part: Any) -> None:
        self.kind, self.part = kind, part
        super().__init__(f"{kind.__name__}({part})")


@register_model(PairType)
class _PairModel(models.PrimitiveModel):
    def __init__(self, manager: Any, typ: PairType) -> None:
        super().__init__(manager, typ, ir.ArrayType(manager.lookup(typ.part).get_value_type(), 2))


@attributes(PairType)
def _pair_attribute(typ: PairType, name: str) -> Definition:
    if name in _PARTS[typ.kind]:
        place = _PARTS[typ.kind].index(name)
        return typ.part, lambda context, builder, value: builder.extract_value(value, place)
    return constant(typ.part.shape) if name == "shape" and isinstance(typ.part, LanesType) else None


def _operand(typ: Any, value: Any, place: Place) -> Any:
    """One register of an argument, as a traced value."""
    context, builder = current().context, current().builder
    if isinstance(typ, PairType):
        return typ.kind(*(_operand(typ.part, builder.extract_value(value, i), place) for i in (0, 1)))
    if isinstance(typ, LanesType):
        return Traced(register_at(builder, typ, value, *place))
    if isinstance(typ, types.Complex):
        widened = context.cast(builder, value, typ, types.complex128)
        return Complex(*(Traced(builder.extract_value(widened, i)) for i in (0, 1)))
    return Traced(context.cast(builder, value, typ, dtype_of(typ)))


def _joined(results: Sequence[Any], shape: Shape | None) -> tuple[Any, Any]:
    """The type and the value that the registers' results make up."""
    context, builder, first = current().context, current().builder, results[0]
    if isinstance(first, tuple):
        kinds, values = zip(*(_joined(entry, shape) for entry in zip(*results)))
        return types.Tuple(kinds), context.make_tuple(builder, types.Tuple(kinds), values)
    if type(first) in _PARTS:
        parts = [[traced(getattr(x, name), element=F64) for x in results] for name in _PARTS[type(first)]]
        kinds, values = zip(*(_joined(part, shape) for part in parts))
        if type(first) is Complex and shape is None:
            return types.complex128, pack(builder, values)
        return PairType(type(first), kinds[0]), cgutils.pack_array(builder, values)
    dtype = _DTYPES[traced(first).element]
    if shape is None:
        return dtype, traced(first).value
    registers = [traced(x, count).value for x, (_, _, count) in zip(results, shape.registers)]
    return LanesType(shape, dtype), pack(builder, registers)


def _apply(function: Callable[..., Any], args: Sequence[Any], values: Sequence[Any]) -> tuple[Any, Any]:
    shape = common_shape([arg.part if isinstance(arg, PairType) else arg for arg in args])
    places: Sequence[Place] = shape.registers if shape else [()]
    results = [function(*(_operand(*argument, place) for argument in zip(args, values))) for place in places]
    return _joined(results, shape)


@functools.cache
def _result_type(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Trace the formula into a function that is thrown away."""
    context = cpu_target.target_context
    signature = ir.FunctionType(ir.VoidType(), [context.get_value_type(arg) for arg in args])
    draft = ir.Function(ir.Module(), signature, "draft")
    with tracing(context, ir.IRBuilder(draft.append_basic_block())):
        return _apply(function, args, draft.args)[0]


def _define_traced(function: Callable[..., Any], *patterns: Sequence[Any]) -> None:
    def definition(*args: Any) -> Definition:
        def emit(context: Any, builder: Any, *values: Any) -> Any:
            with tracing(context, builder):
                return _apply(function, args, values)[1]

        return _result_type(function, args), emit

    define(function, definition, *patterns)


def formula(function: Callable[..., Any]) -> Any:
    """Let kernels call a function of traced values, which returns one or a tuple of them."""
    _define_traced(function, [types.Type] * function.__code__.co_argcount)
    return function


def define_pair(kind: type, *parts: str) -> None:
    """Let kernels make numbers of the traced class `kind`, and read the two `parts` that it holds."""
    _PARTS[kind] = parts[0], parts[1]
    _define_traced(kind, [types.Type] * 2)


define_pair(Complex, "real", "imag")
_MIXED = [pair for other in (LanesType, types.Number) for pair in ((PairType, other), (other, PairType))]
for _name in "add", "sub", "mul", "truediv":
    for _function in _name, f"i{_name}":
        _define_traced(getattr(operator, _function), (PairType, PairType), *_MIXED)
_define_traced(operator.neg, [PairType])
