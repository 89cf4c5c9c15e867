"""The compile policy: `kernel` for every compiled function, `jittable` for every public one."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from numba import njit, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, overload

from numkern._compile import cache
from numkern._compile.linking import EmittingCompiler, FormCompiler, InnerCompiler, needs

Function = TypeVar("Function", bound=Callable[..., Any])

#: A parameter whose value the calling kernel fixes at compile time.
Constant: TypeAlias = Any

# Numba lets a function inherit whichever of these it leaves unset from its first caller.
_STRICT = {"fastmath": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_INNER = {**_STRICT, "no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, str: types.unicode_type}


def _declared(annotation: Any, given: Any) -> Any:
    """The type that a parameter is compiled for, when an argument of type `given` arrives."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0](given)
    if hasattr(annotation, "_fields"):
        fields = map(_declared, annotation.__annotations__.values(), given)
        return types.BaseTuple.from_types(list(fields), annotation)
    return given


def _fits(context: Any, given: Any, declared: Any) -> bool:
    if isinstance(declared, types.BaseNamedTuple):
        return all(_fits(context, *field) for field in zip(given, declared))
    return context.can_convert(given, declared) not in (None, Conversion.unsafe)


def _compile_as_annotated(dispatcher: Any) -> None:
    """Make all arguments that fit the annotations share one compilation."""
    compile_exactly, routed = dispatcher.compile, set()
    parameters = inspect.signature(dispatcher.py_func).parameters.values()

    def compile_declared(given: tuple[Any, ...]) -> Any:
        declared = tuple(_declared(p.annotation, argument) for p, argument in zip(parameters, given))
        for parameter, argument, expected in zip(parameters, given, declared):
            if not _fits(dispatcher.typingctx, argument, expected):
                raise TypingError(f"{parameter.name} must be {expected}, got {argument}")
        entry = compile_exactly(declared)
        if given != declared and given not in routed:
            routed.add(given)
            dispatcher._insert([argument._code for argument in given], entry, False)
        return entry

    dispatcher.compile = compile_declared


def _name_specialisation(function: Any) -> None:
    """Functions from one factory would share a symbol, once separate processes had cached them."""
    function.__qualname__ += "".join(f"_{cell.cell_contents!r}" for cell in function.__closure__ or ())


def kernel(function: Callable[..., Any] | None = None, *, inner: bool = False, inline: bool = False) -> Any:
    """Compile `function` with strict IEEE arithmetic, without the GIL, and cache it on disk.

    Annotations are binding. An array passed for a parameter annotated with one of the aliases in
    `views` arrives as a view, so layouts and read-only flags share one compilation; `int`, `float`,
    `bool` and named tuples of these bind too. Other parameters specialise on what they are given.

    An `inner` kernel is compiled and cached only as part of its callers, and Python must not call it.
    An `inline` one is also dissolved into them. A kernel made by a factory may capture only constants
    with a stable `repr`.
    """
    if function is None:
        return functools.partial(kernel, inner=inner, inline=inline)
    _name_specialisation(function)
    if inner or inline:
        dispatcher = njit(**_INNER, forceinline=inline)(function)
    else:
        dispatcher = njit(**_STRICT, forceinline=False, pipeline_class=EmittingCompiler)(function)
        cache.attach(dispatcher, f"{function.__module__}.{function.__qualname__}")
    _compile_as_annotated(dispatcher)
    return dispatcher


def by_type(choose: Callable[..., Any], helper: Callable[..., Any] | None = None) -> Any:
    """Give `helper` a compiled meaning by `choose`, which maps argument types to an implementation.

    As a decorator it defines a helper that exists only in compiled code.
    """
    options = {**_INNER, "forceinline": True}
    overload(helper or choose, jit_options=options, strict=False, prefer_literal=True)(choose)
    return helper or choose


def _call_marking_errors(context: Any, builder: Any, compiled: Any, values: Sequence[Any]) -> Any:
    """Call a compiled function, and mark its error path as one that raises.

    Numba removes reference counting only around paths so marked. Left in, it would cost a user's loop
    over ``a[i]`` ten times what a small product does.
    """
    context.add_linking_libs([compiled.library, *needs(compiled.library)])
    status, result = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
    with builder.if_then(status.is_error, likely=False):
        failing = builder.block
        context.call_conv.return_status_propagate(builder, status)
    for instruction in failing.instructions:
        if instruction.opname == "store":
            instruction.set_metadata(
                "numba_exception_output", builder.module.add_metadata([cgutils.true_bit])
            )
    return result


def jittable(form: Callable[..., Any] | None = None, *, bind: bool = False) -> Callable[[Function], Function]:
    """Make the decorated function mean `form` inside compiled code, a user's ``@njit`` included.

    Without a form it means itself: the input checks work in compiled code too. With `bind`, the form's
    annotations bind as a kernel's do: it then converts nothing, and counts no references.
    """

    def register(public: Function) -> Function:
        _name_specialisation(form or public)
        dispatcher = njit(**{**_INNER, "pipeline_class": FormCompiler}, forceinline=True)(form or public)
        if bind:
            _compile_as_annotated(dispatcher)

        class Template(templates.AbstractTemplate):
            key = public
            prefer_literal = True

            def generic(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
                if any(isinstance(argument, types.Optional) for argument in (*args, *keywords.values())):
                    raise TypingError(
                        f"an argument of {public.__name__} may or may not be None: branch on it first"
                    )
                return types.Dispatcher(dispatcher).get_call_type(self.context, args, keywords)

        @lower_builtin(public, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            return _call_marking_errors(context, builder, dispatcher.overloads[signature.args], values)

        templates.infer_global(public, types.Function(Template))
        return public

    return register
