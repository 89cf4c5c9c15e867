"""Views: how kernels see arrays.

A view is an address with a shape and byte strides. It counts no references and wraps no negative
index, so slicing one is free. It has `shape`, `strides`, `size`, `T`, `len`, integer indices and
slices without a step; complex views have `real` and `imag`. A slice's end is clipped to the axis, and
nothing else is checked.

An array becomes a view by being passed to a kernel, and its caller keeps it alive meanwhile. So a
kernel that allocates passes the array on, and never holds on to a view of it.

A *dense* view is known at compile time to have adjacent items along its last axis.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typeconv import Conversion
from numba.extending import NativeValue, lower_cast, models, register_model, unbox

from numkern._compile.primitives import I32, I64, Definition, attributes, define, primitive, smaller

_BYTES = ir.IntType(8).as_pointer()
#: In bytes.
CACHE_LINE = 64


class ViewType(types.Type):
    def __init__(self, dtype: Any, ndim: int, dense: bool) -> None:
        self.dtype, self.ndim, self.dense = dtype, ndim, dense
        self.itemsize = getattr(dtype, "bitwidth", 8) // 8
        super().__init__(f"{'dense' if dense else 'strided'} {ndim}-D {dtype}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        given = view_type_of(other)
        if not isinstance(given, ViewType) or given.dtype != self.dtype or given.dense < self.dense:
            return None
        return Conversion.safe if given.ndim == self.ndim or (given.ndim, self.ndim) == (2, 3) else None


def view_type_of(given: Any) -> Any:
    if isinstance(given, types.Array):
        return ViewType(given.dtype, given.ndim, given.layout == "C")
    return given


def of(dtype: Any, ndim: int, dense: bool = False) -> Callable[[Any], ViewType]:
    """What an annotation binds a parameter to. A `dtype` of None takes the argument's."""
    return lambda given: ViewType(dtype or given.dtype, ndim, dense)


def as_given(ndim: int, writable: bool = False) -> Callable[[Any], ViewType]:
    """A float64 parameter that is dense when its argument is."""

    def bind(given: Any) -> ViewType:
        if writable and not getattr(given, "mutable", True):
            raise TypingError(f"an output must be writable, got {given}")
        return ViewType(types.float64, ndim, getattr(view_type_of(given), "dense", False))

    return bind


#: Any view. The kernel specialises on its dtype, rank and density.
View: TypeAlias = Annotated[Any, view_type_of]
Vector: TypeAlias = Annotated[Any, of(types.float64, 1)]
Matrix: TypeAlias = Annotated[Any, of(types.float64, 2)]
#: A matrix passes for a stack of one.
Stack: TypeAlias = Annotated[Any, of(types.float64, 3)]
DenseVector: TypeAlias = Annotated[Any, of(types.float64, 1, dense=True)]
DenseMatrix: TypeAlias = Annotated[Any, of(types.float64, 2, dense=True)]
DenseStack: TypeAlias = Annotated[Any, of(types.float64, 3, dense=True)]
Complexes: TypeAlias = Annotated[Any, of(types.complex128, 1)]
Integers: TypeAlias = Annotated[Any, of(types.int64, 1)]
DenseIntegers: TypeAlias = Annotated[Any, of(types.int64, 1, dense=True)]
#: Of any dtype, for the light kernels that convert.
AnyVector: TypeAlias = Annotated[Any, of(None, 1)]
AnyMatrix: TypeAlias = Annotated[Any, of(None, 2)]
AnyStack: TypeAlias = Annotated[Any, of(None, 3)]


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, typ: ViewType) -> None:
        axes = types.UniTuple(types.int64, typ.ndim)
        super().__init__(manager, typ, [("data", types.voidptr), ("shape", axes), ("strides", axes)])


class Parts(NamedTuple):
    """A view taken apart into LLVM values."""

    data: Any
    shape: Sequence[Any]
    strides: Sequence[Any]

    @classmethod
    def of(cls, builder: Any, typ: ViewType, value: Any) -> "Parts":
        shape, strides = ([builder.extract_value(value, [f, i]) for i in range(typ.ndim)] for f in (1, 2))
        if typ.dense and strides:
            strides[-1] = I64(typ.itemsize)
        return cls(builder.extract_value(value, 0), shape, strides)

    def at(self, builder: Any, *index: Any) -> Any:
        """The address of an item, or of the first item under a partial index."""
        data = self.data
        for position, stride in zip(index, self.strides):
            data = builder.gep(data, [builder.mul(position, stride)])
        return data

    def raised(self, ndim: int) -> "Parts":
        """With leading axes of length one, up to the given rank."""
        extra = ndim - len(self.shape)
        return Parts(self.data, [*[I64(1)] * extra, *self.shape], [*[I64(0)] * extra, *self.strides])

    def join(self, builder: Any) -> Any:
        axes = [cgutils.pack_array(builder, values, I64) for values in (self.shape, self.strides)]
        return cgutils.make_anonymous_struct(builder, [builder.bitcast(self.data, _BYTES), *axes])


@lower_cast(types.Array, ViewType)
def _from_array(context: Any, builder: Any, source: Any, typ: ViewType, value: Any) -> Any:
    array = context.make_array(source)(context, builder, value)
    shape, strides = (
        cgutils.unpack_tuple(builder, axes, source.ndim) for axes in (array.shape, array.strides)
    )
    return Parts(array.data, shape, strides).raised(typ.ndim).join(builder)


@lower_cast(ViewType, ViewType)
def _loosen(context: Any, builder: Any, source: ViewType, typ: ViewType, value: Any) -> Any:
    return Parts.of(builder, source, value).raised(typ.ndim).join(builder)


@unbox(ViewType)
def _unbox(typ: ViewType, obj: Any, c: Any) -> Any:
    """Read NumPy's public `PyArrayObject` fields. The dispatcher checked the type, and holds the array."""
    builder = c.builder
    header = ir.ArrayType(ir.IntType(8), object.__basicsize__)
    layout = ir.LiteralStructType([header, _BYTES, I32, I64.as_pointer(), I64.as_pointer()])
    fields = builder.load(builder.bitcast(obj, layout.as_pointer()))
    data, ndim, *axes = (builder.extract_value(fields, i) for i in range(1, 5))
    shape, strides = [], []
    for axis in range(-typ.ndim, 0):
        index = builder.add(ndim, I32(axis))
        present = builder.icmp_signed(">=", index, I32(0))
        length, stride = (
            builder.load(builder.gep(a, [builder.select(present, index, I32(0))])) for a in axes
        )
        shape.append(builder.select(present, length, I64(1)))
        strides.append(builder.select(present, stride, I64(0)))
    return NativeValue(Parts(data, shape, strides).join(builder))


def _subscript(typ: ViewType, index: Any) -> tuple[ViewType, Callable[..., Parts]]:
    """The type of ``view[index]``, of rank 0 for an item, and the code that finds it."""
    several = isinstance(index, types.BaseTuple)
    kinds = list(index) if several else [index]
    if len(kinds) > typ.ndim or not all(
        isinstance(k, types.Integer) or k == types.slice2_type for k in kinds
    ):
        raise TypeError(f"a {typ} view cannot be indexed by {index}")
    kept = [axis for axis in range(typ.ndim) if axis >= len(kinds) or kinds[axis] == types.slice2_type]

    def find(context: Any, builder: Any, view: Any, value: Any) -> Parts:
        whole = Parts.of(builder, typ, view)
        starts, shape = [], list(whole.shape)
        for axis, item in enumerate(cgutils.unpack_tuple(builder, value) if several else [value]):
            if axis in kept:
                span = context.make_helper(builder, kinds[axis], item)
                starts.append(span.start)
                shape[axis] = builder.sub(smaller(builder, span.stop, shape[axis]), span.start)
            else:
                starts.append(context.cast(builder, item, kinds[axis], types.int64))
        return Parts(whole.at(builder, *starts), [shape[i] for i in kept], [whole.strides[i] for i in kept])

    return ViewType(typ.dtype, len(kept), typ.dense and typ.ndim - 1 in kept), find


def _getitem(typ: ViewType, index: Any) -> Definition:
    part, find = _subscript(typ, _plain(index))
    if part.ndim:
        return part, lambda context, builder, *args: find(context, builder, *args).join(builder)

    def emit(context: Any, builder: Any, view: Any, where: Any) -> Any:
        pointer = context.get_data_type(typ.dtype).as_pointer()
        address = builder.bitcast(find(context, builder, view, where).data, pointer)
        return context.unpack_value(builder, typ.dtype, address, align=1)

    return typ.dtype, emit


def _setitem(typ: ViewType, index: Any, item: Any) -> Definition:
    part, find = _subscript(typ, _plain(index))

    def emit(context: Any, builder: Any, view: Any, where: Any, value: Any) -> None:
        pointer = context.get_data_type(typ.dtype).as_pointer()
        address = builder.bitcast(find(context, builder, view, where).data, pointer)
        context.pack_value(
            builder, typ.dtype, context.cast(builder, value, item, typ.dtype), address, align=1
        )

    return None if part.ndim else (types.none, emit)


def _plain(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_plain(item) for item in index])
    return types.slice2_type if isinstance(index, types.SliceType) and not index.has_step else index


for _index in (types.Integer, types.SliceType, types.BaseTuple):
    define(operator.getitem, _getitem, (ViewType, _index))
    define(operator.setitem, _setitem, (ViewType, _index, types.Number), (ViewType, _index, types.Boolean))
define(
    len, lambda typ: (types.int64, lambda _, builder, view: builder.extract_value(view, [1, 0])), [ViewType]
)


@attributes(ViewType)
def _attribute(typ: ViewType, name: str) -> Definition:
    axes = types.UniTuple(types.int64, typ.ndim)
    table: dict[str, tuple[Any, Callable[[Any, Parts], Any]]] = {
        "shape": (axes, lambda b, p: cgutils.pack_array(b, p.shape, I64)),
        "strides": (axes, lambda b, p: cgutils.pack_array(b, p.strides, I64)),
        "size": (types.int64, lambda b, p: functools.reduce(b.mul, p.shape, I64(1))),
        "itemsize": (types.int64, lambda b, p: I64(typ.itemsize)),
        "address": (types.int64, lambda b, p: b.ptrtoint(p.data, I64)),
        "T": (
            ViewType(typ.dtype, typ.ndim, False),
            lambda b, p: Parts(p.data, p.shape[::-1], p.strides[::-1]).join(b),
        ),
    }
    if typ.dtype == types.complex128:
        part = ViewType(types.float64, typ.ndim, False)
        table["real"] = part, lambda b, p: p.join(b)
        table["imag"] = part, lambda b, p: p._replace(data=b.gep(p.data, [I64(8)])).join(b)
    if name not in table:
        return None
    result, read = table[name]
    return result, lambda _, builder, view: read(builder, Parts.of(builder, typ, view))


@primitive
def dense(view: Any) -> Definition:
    """The same view, declared dense. The caller has made sure by `is_dense`."""
    return ViewType(view.dtype, view.ndim, True), lambda context, builder, value: value


@primitive
def strided(view: Any) -> Definition:
    """The same view, no longer declared dense, so that it can share a variable with any other."""
    return ViewType(view.dtype, view.ndim, False), lambda context, builder, value: value


@primitive
def is_dense(view: Any) -> Definition:
    """Whether the items along the last axis are adjacent."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        adjacent = builder.icmp_signed("==", parts.strides[-1], I64(view.itemsize))
        return builder.or_(adjacent, builder.icmp_signed("<=", parts.shape[-1], I64(1)))

    return types.boolean, emit


@primitive
def restride(view: Any, shape: Any, strides: Any) -> Definition:
    """A view from the same address with this shape and these byte strides. Constants can make it dense."""

    def emit(context: Any, builder: Any, value: Any, *axes: Any) -> Any:
        shape, strides = (cgutils.unpack_tuple(builder, values) for values in axes)
        return Parts(builder.extract_value(value, 0), shape, strides).join(builder)

    return ViewType(view.dtype, len(shape), getattr(strides[-1], "literal_value", 0) == view.itemsize), emit


@primitive
def sized(view: Any, shape: Any) -> Definition:
    """The same view with the given shape, unclipped. Constant sizes reach the optimiser this way."""

    def emit(context: Any, builder: Any, value: Any, axes: Any) -> Any:
        return (
            Parts.of(builder, view, value)._replace(shape=cgutils.unpack_tuple(builder, axes)).join(builder)
        )

    return view, emit


@primitive
def broadcast(view: Any, shape: Any) -> Definition:
    """The view with the given shape, to which its axes of length one stretch."""

    def emit(context: Any, builder: Any, value: Any, axes: Any) -> Any:
        data, lengths, strides = Parts.of(builder, view, value)
        steps = [
            builder.select(builder.icmp_signed("==", n, I64(1)), I64(0), s) for n, s in zip(lengths, strides)
        ]
        return Parts(data, cgutils.unpack_tuple(builder, axes), steps).join(builder)

    return ViewType(view.dtype, view.ndim, False), emit


@primitive
def as_column(view: Any) -> Definition:
    """The view with a last axis of length one added."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        return Parts(parts.data, [*parts.shape, I64(1)], [*parts.strides, I64(view.itemsize)]).join(builder)

    return ViewType(view.dtype, view.ndim + 1, True), emit


@primitive
def as_parts(view: Any) -> Definition:
    """A float64 or complex128 view as float64, with a last axis for the one or two parts."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = Parts.of(builder, view, value)
        return Parts(parts.data, [*parts.shape, I64(view.itemsize // 8)], [*parts.strides, I64(8)]).join(
            builder
        )

    return ViewType(types.float64, view.ndim + 1, True), emit


@primitive
def afresh(view: Any) -> Definition:
    """The same view, at an address that the optimiser cannot follow.

    Loads from it stay inside their loop, where a hoisted one would take a register that is not there.
    """

    def emit(context: Any, builder: Any, value: Any) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(_BYTES, [_BYTES]), "", "=r,0", side_effect=True)
        return builder.insert_value(value, builder.call(nothing, [builder.extract_value(value, 0)]), 0)

    return view, emit


def _packed(builder: Any, data: Any, shape: Sequence[Any], itemsize: int) -> Any:
    strides = [I64(itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    return Parts(data, shape, strides).join(builder)


@primitive
def reshape(view: Any, shape: Any) -> Definition:
    """The memory from this view's address on, as a C-ordered view of the given shape."""

    def emit(context: Any, builder: Any, value: Any, axes: Any) -> Any:
        return _packed(
            builder, builder.extract_value(value, 0), cgutils.unpack_tuple(builder, axes), view.itemsize
        )

    return ViewType(view.dtype, len(shape), True), emit


@primitive
def scratch(rows: Any, columns: Any, dtype: Any) -> Definition:
    """An uninitialised, aligned matrix on the calling kernel's stack. Its sizes are constants."""
    if not isinstance(rows, types.IntegerLiteral) or not isinstance(columns, types.IntegerLiteral):
        return None
    typ = ViewType(dtype.instance_type, 2, True)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        shape = rows.literal_value, columns.literal_value
        return _packed(
            builder,
            stack_bytes(builder, shape[0] * shape[1] * typ.itemsize),
            [*map(I64, shape)],
            typ.itemsize,
        )

    return typ, emit


def stack_bytes(builder: Any, count: int) -> Any:
    with builder.goto_entry_block():
        slot = builder.alloca(ir.ArrayType(ir.IntType(8), count))
        slot.align = CACHE_LINE
    return builder.bitcast(slot, _BYTES)
