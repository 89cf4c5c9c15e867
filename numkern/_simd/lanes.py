"""The vector type: a small matrix of doubles that lives in registers.

`Lanes` of ``Shape(rows, width)`` spread each row over as many registers as it needs, so a shape is also
an unroll factor. Operators work lane by lane and broadcast as in NumPy, scalars included: a column
times a row is a tile. Comparisons give masks. The functions here take plain scalars too, so one kernel
can serve both.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, models, register_model, unbox

from numkern._compile.primitives import (
    F64,
    I32,
    I64,
    Definition,
    Emit,
    attributes,
    call_llvm,
    define,
    primitive,
)
from numkern._compile.target import WIDTH

Lanes: TypeAlias = Any

ELEMENTS = {types.float64: F64, types.int64: I64, types.boolean: ir.IntType(1)}


@dataclass(frozen=True)
class Shape:
    """The size of some `Lanes`. In a kernel it is a compile-time constant, also as an argument."""

    rows: int
    width: int

    @property
    def row(self) -> "Shape":
        return Shape(1, self.width)

    @property
    def column(self) -> "Shape":
        return Shape(self.rows, 1)

    @property
    def registers(self) -> list[tuple[int, int, int]]:
        """The row, first lane and lane count of each register. LLVM handles only powers of two well."""
        spans = [(lane, min(WIDTH, self.width - lane)) for lane in range(0, self.width, WIDTH)]
        return [
            (row, lane, 1 << (count - 1).bit_length()) for row in range(self.rows) for lane, count in spans
        ]

    @property
    def _numba_type_(self) -> "ShapeType":
        return ShapeType(self)


class ShapeType(types.Dummy):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        super().__init__(repr(shape))


class LanesType(types.Type):
    def __init__(self, shape: Shape, dtype: Any = types.float64) -> None:
        self.shape, self.dtype = shape, dtype
        super().__init__(f"Lanes({shape.rows}, {shape.width}, {dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, typ: LanesType) -> None:
        vectors = [ir.VectorType(ELEMENTS[typ.dtype], count) for _, _, count in typ.shape.registers]
        super().__init__(manager, typ, ir.LiteralStructType(vectors))


def unpack(builder: Any, lanes: Any) -> list[Any]:
    return [builder.extract_value(lanes, i) for i in range(len(lanes.type.elements))]


pack = cgutils.make_anonymous_struct


register_model(ShapeType)(models.OpaqueModel)
lower_constant(ShapeType)(lambda context, *_: context.get_dummy_value())
unbox(ShapeType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))


def constant(value: Shape | int) -> Definition:
    if isinstance(value, Shape):
        return ShapeType(value), lambda context, *_: context.get_dummy_value()
    return types.literal(value), lambda *_: I64(value)


@attributes(ShapeType)
def _shape_attribute(typ: ShapeType, name: str) -> Definition:
    return constant(getattr(typ.shape, name)) if name in ("rows", "width", "row", "column") else None


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The given lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def folded(builder: Any, vector: Any, join: Callable[..., Any]) -> Any:
    """Join each lane with the one half way along, until one is left."""
    while half := vector.type.count // 2:
        vector = join(builder, *(pick(builder, vector, vector, range(s, s + half)) for s in (0, half)))
    return builder.extract_element(vector, I32(0))


def splat(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
    return pick(builder, single, single, [0] * width)


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each square of a power of two of rows, by swapping ever larger off-diagonal blocks."""
    side, lanes, singles = len(rows), rows[0].type.count, rows[0].type.element == ir.FloatType()
    for bit in (1 << level for level in range(side.bit_length() - 1)):
        upper = [lanes + j - bit if j & bit else j for j in range(lanes)]
        lower = [lane + bit for lane in upper]
        if singles and bit == 1:  # one instruction can only interleave them, which mixes up rows 1 and 2 of 4
            upper = [j & -4 | j >> 1 & 1 | lanes * (j & 1) for j in range(lanes)]
            lower = [lane + 2 for lane in upper]
        rows = [
            pick(builder, rows[i & ~bit], rows[i | bit], lower if i & bit else upper) for i in range(side)
        ]
    return [rows[i ^ 3 if singles and i % 4 in (1, 2) else i] for i in range(side)]


@attributes(LanesType)
def _lanes_attribute(typ: LanesType, name: str) -> Definition:
    def transpose(context: Any, builder: Any, value: Any) -> Any:
        return pack(builder, transposed(builder, unpack(builder, value)))

    if name == "T" and typ.shape == Shape(WIDTH, WIDTH):
        return typ, transpose
    return constant(typ.shape) if name == "shape" else None


def dtype_of(typ: Any) -> Any:
    if isinstance(typ, LanesType):
        return typ.dtype
    if isinstance(typ, types.Boolean):
        return types.boolean
    return types.int64 if isinstance(typ, types.Integer) else types.float64


def common_shape(args: Sequence[Any]) -> Shape | None:
    shapes = [arg.shape for arg in args if isinstance(arg, LanesType)]
    if not shapes:
        return None
    shape = Shape(max(s.rows for s in shapes), max(s.width for s in shapes))
    if any(s.rows not in (1, shape.rows) or s.width not in (1, shape.width) for s in shapes):
        raise TypeError(f"lanes of {shapes} do not broadcast")
    return shape


def register_at(builder: Any, typ: LanesType, lanes: Any, row: int, lane: int, count: int) -> Any:
    """The register of `lanes` that broadcasts to the given one of a larger shape."""
    places = [place[:2] for place in typ.shape.registers]
    vector = builder.extract_value(lanes, places.index((row % typ.shape.rows, lane % typ.shape.width)))
    return vector if vector.type.count == count else pick(builder, vector, vector, [0] * count)


def _lanewise(args: Sequence[Any], operate: Callable[..., Any], dtype: Any = None) -> tuple[Any, Emit]:
    """Apply `operate` to each register of the broadcast `args`. Integer scalars convert to meet floats."""
    shape = common_shape(args)
    common = next(kind for kind in ELEMENTS if kind in map(dtype_of, args))

    def operand(context: Any, builder: Any, typ: Any, value: Any, *place: int) -> Any:
        if isinstance(typ, LanesType):
            return register_at(builder, typ, value, *place)
        value = context.cast(builder, value, typ, types.boolean if isinstance(typ, types.Boolean) else common)
        return splat(builder, value, place[2]) if place else value

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        results = [
            operate(builder, *(operand(context, builder, *arg, *place) for arg in zip(args, values)))
            for place in (shape.registers if shape else [()])
        ]
        return pack(builder, results) if shape else results[0]

    return LanesType(shape, dtype or common) if shape else dtype or common, emit


def _is_float(value: Any) -> bool:
    return bool(getattr(value.type, "element", value.type) == F64)


def instruction(floating: str, integer: str, *leading: str) -> Callable[..., Any]:
    return lambda builder, *xs: getattr(builder, floating if _is_float(xs[0]) else integer)(*leading, *xs)


def intrinsic(name: str) -> Callable[..., Any]:
    return lambda builder, *xs: call_llvm(builder, name, [xs[0].type], xs[0].type, xs)


def _operator(function: Any, operate: Callable[..., Any], dtype: Any = None, unary: bool = False) -> None:
    mixed = [pair for s in (types.Number, types.Boolean) for pair in ((LanesType, s), (s, LanesType))]
    patterns = [(LanesType,)] if unary else [(LanesType, LanesType), *mixed]
    define(function, lambda *args: _lanewise(args, operate, dtype), *patterns)


#: The instruction behind each of Python's operators, for lanes and for traced values.
ARITHMETIC = {
    "add": instruction("fadd", "add"),
    "sub": instruction("fsub", "sub"),
    "mul": instruction("fmul", "mul"),
    "truediv": instruction("fdiv", ""),
    "and": instruction("", "and_"),
    "or": instruction("", "or_"),
}
COMPARISONS = {
    name: instruction("fcmp_unordered" if sign == "!=" else "fcmp_ordered", "icmp_signed", sign)
    for name, sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items()
}
UNARY = {"neg": instruction("fneg", "neg"), "invert": instruction("", "not_"), "abs": intrinsic("fabs")}

for _name, _operate in ARITHMETIC.items():
    for _function in (f"__{_name}__", f"__i{_name}__"):
        _operator(getattr(operator, _function), _operate)
for _name, _operate in COMPARISONS.items():
    _operator(getattr(operator, _name), _operate, types.boolean)
for _name, _operate in UNARY.items():
    _operator(abs if _name == "abs" else getattr(operator, _name), _operate, unary=True)


@primitive
def full(shape: Any, value: Any) -> Definition:
    """Lanes of `shape` that all hold the scalar `value`, or repeat a row or a column."""
    typ, emit = _lanewise([value, LanesType(shape.shape, dtype_of(value))], lambda builder, x, _: x)
    return typ, lambda context, builder, _, x: emit(context, builder, x, context.get_constant_null(typ))


@primitive
def lane_numbers(shape: Any) -> Definition:
    """Integer lanes that count 0, 1, 2, ... along each row."""
    vectors = [ir.VectorType(I64, n)(list(range(lane, lane + n))) for _, lane, n in shape.shape.registers]
    return LanesType(shape.shape, types.int64), lambda context, builder, _: pack(builder, vectors)


@primitive
def fma(a: Any, b: Any, c: Any) -> Definition:
    """``a * b + c`` with one rounding, on every CPU."""
    return _lanewise([a, b, c], intrinsic("fma"))


@primitive
def sqrt(x: Any) -> Definition:
    return _lanewise([x], intrinsic("sqrt"))


@primitive
def round_even(x: Any) -> Definition:
    return _lanewise([x], intrinsic("rint"))


def round_to_single(builder: Any, value: Any) -> Any:
    count = getattr(value.type, "count", 0)
    single = ir.VectorType(ir.FloatType(), count) if count else ir.FloatType()
    return builder.fpext(builder.fptrunc(value, single), value.type)


@primitive
def to_single(x: Any) -> Definition:
    """Doubles rounded to the nearest float32."""
    return _lanewise([x], round_to_single)


@primitive
def select(mask: Any, a: Any, b: Any) -> Definition:
    """`a` where `mask` holds, else `b`."""
    return _lanewise([mask, a, b], lambda builder, *xs: builder.select(*xs))


def keep_larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(instruction("fcmp_ordered", "icmp_signed", ">")(builder, a, b), a, b)


@primitive
def larger(a: Any, b: Any) -> Definition:
    """`a` where it exceeds `b`, else `b`: so `b` where either is NaN."""
    return _lanewise([a, b], keep_larger)


def _reinterpret(x: Any, dtype: Any) -> Definition:
    def operate(builder: Any, value: Any) -> Any:
        element = ELEMENTS[dtype]
        return builder.bitcast(
            value, ir.VectorType(element, value.type.count) if isinstance(x, LanesType) else element
        )

    return _lanewise([x], operate, dtype)


@primitive
def to_bits(x: Any) -> Definition:
    """The bit patterns of doubles, as integers."""
    return _reinterpret(x, types.int64)


@primitive
def from_bits(x: Any) -> Definition:
    return _reinterpret(x, types.float64)
