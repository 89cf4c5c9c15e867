"""Running an operation inside ``@njit``.

The caller gets only the checks and the plan, which are integer arithmetic, so its fastmath flags do no harm.
The kernel is looked up when the call runs. Whatever is refused is refused by the code that Python calls use.
"""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing import templates
from numba.np.numpy_support import as_dtype, from_dtype

from numkern._compile import calls
from numkern._compile.decorators import Function, jittable, publish
from numkern._compile.primitives import I64
from numkern._runtime.errors import InputError
from numkern._runtime.failures import is_raising
from numkern._runtime.overlap import overlaps, repeats
from numkern._runtime.stacks.bodies import Variant, body_address
from numkern._runtime.stacks.operation import DTypes, Operand, Operation
from numkern._runtime.stacks.planning import ONE_OUT, checked_measures, measure, plan, spelled
from numkern._runtime.stacks.refusals import refuse
from numkern._runtime.stacks.walking import NO_FAILURE, walk
from numkern._simd.bridge import array_at, call_apart, call_python, look_up
from numkern._simd.flow import when
from numkern._simd.grids import Grid
from numkern._simd.storage import Memory, stored_words
from numkern._simd.traceable import as_traced
from numkern._simd.tracing import Traced, all_of, current, negated, select, traced, tracing

_LISTS = types.Sequence, types.UniTuple
#: The bits of each field of a variant in its key.
_METHOD_BITS, _SIZE_BITS, _LAYOUT_BITS = 3, 7, 4


class Form(NamedTuple):
    """What a public function means for the types of its arguments."""

    operation: Operation
    #: The kind of tuple that holds several results.
    result: Any = None
    #: For an argument that is not a constant: its name, a compiled function that numbers its values, and
    #: the operation for each number. They differ in nothing that `operation` is asked.
    switch: tuple[str, Any, Sequence[Operation]] | None = None

    def packed(self, outputs: Sequence[Any]) -> Any:
        """The result of a call from Python."""
        return outputs[0] if self.result is None else getattr(self.result, "_make", tuple)(outputs)


def _key(choice: Any, variant: Variant) -> Any:
    key = choice
    fields = (variant.method, *variant.sizes, *variant.layouts)
    for field, bits in zip(fields, _key_bits(len(variant.sizes), len(variant.layouts))):
        key = key * (1 << bits) + field
    return key


def _key_bits(sizes: int, operands: int) -> list[int]:
    return [_METHOD_BITS, *[_SIZE_BITS] * sizes, *[_LAYOUT_BITS] * operands]


def _address_by_key(operations: Sequence[Operation], dtypes: DTypes, key: int) -> int:
    fields: list[int] = []
    sizes = len(operations[0].letters)
    for bits in reversed(_key_bits(sizes, len(dtypes))):
        key, field = divmod(key, 1 << bits)
        fields.insert(0, field)
    variant = Variant(fields[0], tuple(fields[1 : 1 + sizes]), tuple(fields[1 + sizes :]))
    return body_address(operations[key], dtypes, variant)


def _words(grids: Sequence[Grid]) -> list[Any]:
    return [word for grid in grids for word in (grid.address, *grid.shape, *grid.strides)]


def _described(ranks: Sequence[int], words: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The address, shape and strides of each array that `_words` listed."""
    rest = iter(words)
    return [(next(rest), *(tuple(itertools.islice(rest, rank)) for _ in range(2))) for rank in ranks]


class _Site(NamedTuple):
    """What is known of one call when it is compiled. Arrays are the inputs, and then the outputs."""

    operation: Operation
    dtypes: DTypes
    ranks: tuple[int, ...]
    has_out: bool

    def refuse(self, failure: int, *words: int) -> int:
        """Raise the error of a failed item, or for a negative `failure` that of the shapes or the overlap."""
        inputs, described = len(self.operation.inputs), _described(self.ranks, words)
        shapes = [shape for _, shape, _ in described]
        checked_measures(self.operation, shapes[:inputs], shapes[inputs] if self.has_out else None)
        if failure < 0:
            raise InputError("out must not overlap an input or itself")
        refuse(
            self.operation,
            [
                array_at(at, shape, strides, dtype)
                for (at, shape, strides), dtype in zip(described, self.dtypes[:inputs])
            ],
            failure,
        )
        return 0

    def trace(self, operations: Sequence[Operation], choice: Any, raising: Any, *words: Traced) -> int:
        operation, described = self.operation, _described(self.ranks, words)
        grids = [Grid(Memory.at(at, dtype), *axes) for (at, *axes), dtype in zip(described, self.dtypes)]
        inputs, first_output = grids[: len(operation.inputs)], grids[len(operation.inputs)]
        measures = measure(operation, [grid.shape for grid in inputs])
        conditions = [measures.agree, measures.broadcast]
        if self.has_out:
            conditions += [a == b for a, b in zip(first_output.shape, measures.output_shapes(operation)[0])]
            conditions += [negated(repeats(first_output)), *(~overlaps(first_output, x) for x in inputs)]
        with when(negated(all_of(conditions)), likely=False):
            call_python(self.refuse, -1, *words)
        arrays = [Operand(dtype, grid.shape, grid.strides) for dtype, grid in zip(self.dtypes, grids)]
        planned = plan(operation, measures, arrays, compiled=True)
        with when(planned.count > 0):
            find = functools.partial(_address_by_key, operations, self.dtypes)
            body = look_up(find, _key(choice, planned.variant))
            addresses, stretch = [grid.address for grid in grids], (0, planned.axes[0].length)
            failure = walk(body, planned.axes, addresses, stored_words(planned.geometry()), stretch)
            if operation.can_fail:
                with when((raising != 0) & (failure != NO_FAILURE), likely=False):
                    call_python(self.refuse, failure, *words)
        return 0


def constant(typ: Any, name: str) -> Any:
    """The value of an argument that decides which kernel runs."""
    if isinstance(typ, types.Omitted):
        return typ.value
    if not isinstance(typ, types.Literal | types.NoneType):
        raise TypingError(f"in compiled code {name} must be a constant, got {typ}")
    return getattr(typ, "literal_value", None)


def is_given(typ: Any) -> bool:
    return not (typ == types.none or (isinstance(typ, types.Omitted) and typ.value is None))


def rank(typ: Any) -> int:
    return 1 if isinstance(typ, _LISTS) else getattr(typ, "ndim", 0)


def item_dtype(typ: Any, name: str, real: bool = False) -> np.dtype[Any]:
    item = types.unliteral(getattr(typ, "dtype", typ))
    if not isinstance(item, types.Number | types.Boolean) or (isinstance(item, types.Complex) and real):
        raise TypingError(f"{name} must hold {'real ' * real}numbers, got {typ}")
    return as_dtype(item)


def _input_dtype(operation: Operation, name: str, typ: Any) -> np.dtype[Any]:
    dtype = item_dtype(typ, name, operation.widens)
    if rank(typ) < len(operation.inputs[name]):
        raise TypingError(f"{name} must have shape {spelled(operation.inputs[name])}, got {typ}")
    return dtype


def _site(operation: Operation, given: dict[str, Any]) -> _Site:
    dtypes = tuple(_input_dtype(operation, name, given[name]) for name in operation.inputs)
    ranks = [rank(given[name]) for name in operation.inputs]
    batch = max(own - len(core) for own, core in zip(ranks, operation.inputs.values()))
    ranks += [batch + len(core) for core in operation.outputs]
    site = _Site(
        operation,
        dtypes + operation.output_dtypes(dtypes),
        tuple(ranks),
        is_given(given.get("out", types.none)),
    )
    if site.has_out:
        if operation.outputs[1:]:
            raise TypingError(ONE_OUT)
        out, dtype = given["out"], site.dtypes[-1]
        if getattr(out, "ndim", None) != ranks[-1] or not isinstance(out, types.Array):
            raise TypingError(f"out must be a {ranks[-1]}-D array, got {out}")
        if not out.mutable or as_dtype(out.dtype) != dtype:
            raise TypingError(f"out must be a writable array of {dtype}, got {out}")
    return site


def _output_types(site: _Site, given: dict[str, Any]) -> list[Any]:
    if site.has_out:
        return [given["out"]]
    outputs = list(zip(site.dtypes, site.ranks))[len(site.operation.inputs) :]
    return [types.Array(from_dtype(dtype), own, "C") if own else from_dtype(dtype) for dtype, own in outputs]


def _result_type(form: Form, outputs: list[Any]) -> Any:
    return (
        types.BaseTuple.from_types(outputs, None if form.result is tuple else form.result)
        if form.result
        else outputs[0]
    )


def _call(function: Any, *arguments: tuple[Any, Any]) -> tuple[Any, Any]:
    """Call what Numba has a meaning for, with pairs of a type and a value."""
    context, (kinds, values) = current().context, zip(*arguments)
    callee = context.typing_context.resolve_value_type(function)
    signature = context.typing_context.resolve_function_type(callee, kinds, {})
    given = [context.cast(current().builder, *cast) for cast in zip(values, kinds, signature.args)]
    return signature.return_type, context.get_function(callee, signature)(current().builder, given)


@jittable()
def _as_array(items: Any) -> Any:
    return np.asarray(items)


def _as_grid(typ: Any, value: Any) -> Grid:
    """For an array, or for a pointer to a scalar."""
    context, builder = current().context, current().builder
    if isinstance(typ, types.Array):
        return as_traced(context, builder, typ, value)
    return Grid(Memory.at(Traced(builder.ptrtoint(value, I64)), as_dtype(typ)), (), ())


def operand_grid(typ: Any, value: Any) -> Grid:
    """For an array or a scalar."""
    if not isinstance(typ, types.Array):
        typ, builder = types.unliteral(typ), current().builder
        value = cgutils.alloca_once_value(builder, current().context.get_value_as_data(builder, typ, value))
    return _as_grid(typ, value)


def _lower(form: Form, given: dict[str, Any], values: dict[str, Any]) -> Any:
    context, builder, site = current().context, current().builder, _site(form.operation, given)
    inputs, borrowed = [], []
    for name in form.operation.inputs:
        typ, value = given[name], values[name]
        if isinstance(typ, _LISTS):
            borrowed.append(pair := _call(_as_array, (typ, value)))
            typ, value = pair
        inputs.append(operand_grid(typ, value))
    kinds, outputs = _output_types(site, given), []
    measures = measure(form.operation, [x.shape for x in inputs])
    fits = all_of(
        [measures.agree, measures.broadcast]
    )  # if not, nothing large is allocated before the refusal
    for typ, shape in zip(kinds, measures.output_shapes(form.operation)):
        if site.has_out:
            outputs.append(values["out"])
        elif shape:
            lengths = types.UniTuple(types.int64, len(shape))
            packed = context.make_tuple(
                builder, lengths, [traced(select(fits, length, 0)).value for length in shape]
            )
            dtype = types.NumberClass(typ.dtype), context.get_dummy_value()
            outputs.append(_call(np.empty, (lengths, packed), dtype)[1])
        else:
            outputs.append(cgutils.alloca_once(builder, context.get_data_type(typ)))
    raising: Any = False
    if isinstance(errors := given.get("errors", types.literal("nan")), types.UnicodeType):
        raising = Traced(_call(is_raising, (errors, values["errors"]))[1])
    else:
        raising = is_raising(constant(errors, "errors"))
    choice: Any = 0
    operations: Sequence[Operation] = [form.operation]
    if form.switch:
        name, number, operations = form.switch
        choice = Traced(_call(number, (given[name], values[name]))[1])
    words = _words([*inputs, *map(_as_grid, kinds, outputs)])
    status, _ = call_apart(functools.partial(site.trace, operations), choice, traced(raising, 0, I64), *words)
    for pair in borrowed:
        context.nrt.decref(builder, *pair)
    results = [x if isinstance(typ, types.Array) else builder.load(x) for typ, x in zip(kinds, outputs)]
    if not site.has_out:
        with builder.if_then(status.is_error, likely=False):
            for pair in zip(kinds, results):
                context.nrt.decref(builder, *pair)
    calls.propagate(context, builder, status)
    if site.has_out:
        context.nrt.incref(builder, kinds[0], results[0])
    return context.make_tuple(builder, _result_type(form, kinds), results) if form.result else results[0]


def compiles_to(describe: Callable[..., Form]) -> Callable[[Function], Function]:
    """Let ``@njit`` code call the decorated function, without `threads` and with NaN for a failed item.

    `describe` takes the types of those arguments that it names. The operation's inputs, `out` and `errors`
    are found by their names.
    """

    def register(public: Function) -> Function:
        parameters = [
            p.replace(kind=p.POSITIONAL_OR_KEYWORD, default="nan" if p.name == "errors" else p.default)
            for p in inspect.signature(public).parameters.values()
            if p.name != "threads"
        ]
        python_signature = inspect.Signature(parameters)

        def form_of(given: dict[str, Any]) -> Form:
            return describe(*(given[name] for name in inspect.signature(describe).parameters))

        def resolve(context: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
            bound = python_signature.bind(*args, **keywords).arguments
            given = {p.name: bound.get(p.name, types.Omitted(p.default)) for p in parameters}
            try:
                form = form_of(given)
                if isinstance(given.get("errors"), types.Literal):
                    is_raising(given["errors"].literal_value)
            except ValueError as refusal:
                raise TypingError(str(refusal)) from None
            result = _result_type(form, _output_types(_site(form.operation, given), given))
            return templates.signature(result, *given.values()).replace(pysig=python_signature)

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            given = dict(zip(python_signature.parameters, signature.args))
            with tracing(context, builder):
                return _lower(form_of(given), given, dict(zip(given, values)))

        publish(public, resolve, lower)
        return public

    return register
