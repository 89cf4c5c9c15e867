"""Traced values: Python runs a formula, and each operator writes one instruction into the kernel.

A traced value is a double, an integer or a truth value, alone or in lanes. Numba types none of it, so
tracing compiles several times as fast as a kernel's source, and may use all of Python. The functions here
also take plain numbers, and then simply compute: one source can check shapes in Python and in ``@njit``.
"""

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from numkern._compile.primitives import F64, I64, call_llvm
from numkern._simd.lanes import (
    ARITHMETIC,
    COMPARISONS,
    UNARY,
    folded,
    instruction,
    intrinsic,
    keep_larger,
    round_to_single,
    splat,
)

BIT = ir.IntType(1)
#: From the narrowest to the widest. Mixed operands convert to the wider.
_ELEMENTS = BIT, I64, F64


class Trace:
    """The function being written."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder
        #: Variables that were assigned since the last branch, and the count of branches.
        self.assigned: dict[Any, None] = {}
        self.epoch = 0
        #: Where the blocks that were taken from the heap are listed, in a function that frees them.
        self.heap: Any = None
        #: The most threads for a long step: -1 leaves it to the default, and 0 never calls on Python.
        self.threads: Any = 0


_current: contextvars.ContextVar[Trace] = contextvars.ContextVar("trace")
current = _current.get


@contextlib.contextmanager
def tracing(context: Any, builder: Any) -> Iterator[Trace]:
    token = _current.set(Trace(context, builder))
    try:
        yield current()
    finally:
        _current.reset(token)


class Traced:
    """A value that is known only when the kernel runs. `width` counts its lanes, and is 0 for a scalar."""

    __slots__ = ("element", "value", "width")
    __array_ufunc__ = None  # NumPy's scalars then leave the operators to this class

    def __init__(self, value: Any) -> None:
        self.value = value
        self.element, self.width = getattr(value.type, "element", value.type), getattr(value.type, "count", 0)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value yet: use select or when")

    def conjugate(self) -> "Traced":
        return self

    real = property(conjugate)
    imag = property(lambda self: traced(0.0, self.width))

    if TYPE_CHECKING:  # these are defined below, from the table of instructions

        def _operator(self, other: Any = None) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __neg__ = __invert__ = __abs__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = _operator


def typed(element: Any, width: int) -> Any:
    return ir.VectorType(element, width) if width else element


def _element_of(x: Any) -> Any:
    if isinstance(x, Traced):
        return x.element
    return BIT if isinstance(x, bool | np.bool_) else I64 if isinstance(x, int | np.integer) else F64


def traced(x: Any, width: int = 0, element: Any = None) -> Traced:
    """A number or a traced value, spread over `width` lanes and converted to a wider `element`."""
    element = element or _element_of(x)
    if not isinstance(x, Traced):
        number = element(float(x) if element == F64 else int(x))
        return Traced(typed(element, width)([number] * width) if width else number)
    builder = current().builder
    if x.element != element:
        convert = builder.sitofp if x.element == I64 else builder.uitofp if element == F64 else builder.zext
        x = Traced(convert(x.value, typed(element, x.width)))
    return Traced(splat(builder, x.value, width)) if width and not x.width else x


def width_of(*values: Any) -> int:
    return max(getattr(x, "width", 0) for x in values)


def emit(operate: Callable[..., Any], *operands: Any, element: Any = None) -> Traced:
    """Apply an instruction to operands that are first given one element type and width."""
    element = element or max(map(_element_of, operands), key=_ELEMENTS.index)
    width = width_of(*operands)
    return Traced(operate(current().builder, *(traced(x, width, element).value for x in operands)))


def _define(name: str, operate: Callable[..., Any], neutral: int | None, element: Any = None) -> None:
    def forward(self: Traced, other: Any, reflected: bool = False) -> Any:
        if not isinstance(other, Traced | int | float | np.integer | np.floating | np.bool_):
            return NotImplemented
        if type(other) is int and other == neutral and self.element == I64 and not reflected:
            return self  # most index arithmetic
        return emit(operate, *((other, self) if reflected else (self, other)), element=element)

    commutes = name in ("add", "mul")
    setattr(Traced, f"__{name}__", forward)
    setattr(Traced, f"__r{name}__", forward if commutes else functools.partialmethod(forward, reflected=True))


#: Division and remainder of integers that are not negative, and bitwise operations.
_INTEGER = {"floordiv": "sdiv", "mod": "srem", "lshift": "shl", "rshift": "ashr", "xor": "xor"}
for _name, _operate in (
    ARITHMETIC | COMPARISONS | {k: instruction("", v) for k, v in _INTEGER.items()}
).items():
    _define(_name, _operate, {"add": 0, "sub": 0, "mul": 1}.get(_name), F64 if _name == "truediv" else None)
for _name, _operate in UNARY.items():
    setattr(Traced, f"__{_name}__", lambda self, operate=_operate: emit(operate, self))


def is_traced(*values: Any) -> bool:
    return any(isinstance(x, Traced) for x in values)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` holds, else `b`."""
    if not isinstance(condition, Traced):
        return a if condition else b
    if a is b and not isinstance(a, float):  # what is known stays known
        return a
    mask = traced(condition, width_of(a, b))
    return emit(lambda builder, x, y: builder.select(mask.value, x, y), traced(a, mask.width), b)


def negated(condition: Any) -> Any:
    return ~condition if isinstance(condition, Traced) else not condition


def all_of(conditions: Iterable[Any]) -> Any:
    """What is known already costs no instruction."""
    listed = list(conditions)
    unknown = [condition for condition in listed if isinstance(condition, Traced)]
    known = all(condition for condition in listed if not isinstance(condition, Traced))
    return functools.reduce(operator.and_, unknown) if known and unknown else known


def any_of(conditions: Iterable[Any]) -> Any:
    return negated(all_of(map(negated, conditions)))


def larger(a: Any, b: Any) -> Any:
    """`a` where it exceeds `b`, else `b`: so `b` where either is NaN."""
    return emit(keep_larger, a, b) if is_traced(a, b) else max(b, a)


def smaller(a: Any, b: Any) -> Any:
    """`a` where it is less than `b`, else `b`."""
    return select(a < b, a, b)


def fma(a: Any, b: Any, c: Any) -> Traced:
    """``a * b + c`` with one rounding."""
    return emit(intrinsic("fma"), a, b, c, element=F64)


def _unary(name: str) -> Callable[[Any], Traced]:
    return lambda x: emit(intrinsic(name), x, element=F64)


sqrt, floor, round_even = map(_unary, ("sqrt", "floor", "rint"))


def to_single(x: Traced) -> Traced:
    return emit(round_to_single, x)


def copysign(size: Any, sign: Any) -> Traced:
    return emit(intrinsic("copysign"), size, sign, element=F64)


def to_bits(x: Traced) -> Traced:
    return Traced(current().builder.bitcast(x.value, typed(I64, x.width)))


def from_bits(x: Traced) -> Traced:
    return Traced(current().builder.bitcast(x.value, typed(F64, x.width)))


def to_integer(x: Traced) -> Traced:
    """A whole double below 2⁵¹ as an integer, by an addition, since few CPUs convert in lanes."""
    return to_bits(x + 1.5 * 2.0**52) - 0x4338000000000000


def lane_bits(mask: Traced) -> Traced:
    """An integer with a one for each lane in which `mask` holds."""
    builder = current().builder
    bits = builder.bitcast(mask.value, ir.IntType(max(1, mask.width)))
    return Traced(builder.zext(bits, I64))


def first_lane(mask: Traced) -> Traced:
    """The number of the first lane in which `mask` holds. There must be one."""
    return Traced(current().builder.cttz(lane_bits(mask).value, BIT(1)))


def largest_lane(x: Traced) -> Traced:
    """Of integers."""
    if not x.width:
        return x
    return Traced(call_llvm(current().builder, "vector.reduce.smax", [x.value.type], I64, [x.value]))


def lane_total(x: Traced) -> Traced:
    """The sum of all lanes, in the order of `across.total`."""
    return Traced(folded(current().builder, x.value, ARITHMETIC["add"]))


def any_lane(mask: Any) -> Any:
    return lane_bits(mask) != 0 if width_of(mask) else mask


def lane_numbers(width: int) -> Traced:
    return Traced(ir.VectorType(I64, width)(list(range(width))))


def opaque(number: Any) -> Traced:
    """An integer that the optimiser cannot see, so that it unrolls no loop over it."""
    if isinstance(number, Traced):
        return number
    nothing = ir.InlineAsm(ir.FunctionType(I64, [I64]), "", "=r,0")
    return Traced(current().builder.call(nothing, [I64(number)]))
