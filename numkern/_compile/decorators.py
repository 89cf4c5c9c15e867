"""The compile policy: `kernel` for every compiled function, `jittable` for every public one."""

import contextlib
import functools
import gc
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from numba import njit, types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, overload

from numkern._compile import cache, calls
from numkern._compile.linking import EmittingCompiler, FormCompiler, InnerCompiler, needs

Function = TypeVar("Function", bound=Callable[..., Any])

#: A parameter whose value the calling kernel fixes at compile time.
Constant: TypeAlias = Any

# Numba lets a function inherit whichever of these it leaves unset from its first caller.
_STRICT = {"fastmath": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_INNER = {**_STRICT, "no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, str: types.unicode_type}

if hasattr(os, "register_at_fork"):  # a child forked during another thread's compilation would never compile
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Pause the garbage collector, which would take a tenth of the time, and set NUMBA_DISABLE_JIT aside.

    Kernels have no meaning as Python. That setting still holds for the user's own functions.
    """
    with global_compiler_lock:
        collecting, disabled = gc.isenabled(), config.DISABLE_JIT
        gc.disable()
        config.DISABLE_JIT = False
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled
            if collecting:
                gc.enable()


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    _name_specialisation(function)
    with compiling():
        return njit(**options)(function)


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


def declared_types(dispatcher: Any, given: Sequence[Any]) -> tuple[Any, ...]:
    """The types that a kernel is compiled for, when arguments of the `given` types arrive."""
    parameters = inspect.signature(dispatcher.py_func).parameters.values()
    declared = tuple(_declared(p.annotation, argument) for p, argument in zip(parameters, given))
    for parameter, argument, expected in zip(parameters, given, declared):
        if not _fits(dispatcher.typingctx, argument, expected):
            raise TypingError(f"{parameter.name} must be {expected}, got {argument}")
    return declared


def _compile_as_annotated(dispatcher: Any) -> None:
    """Make all arguments that fit the annotations share one compilation."""
    compile_exactly, routed = dispatcher.compile, set()

    def compile_declared(given: tuple[Any, ...]) -> Any:
        declared = declared_types(dispatcher, given)
        with compiling():
            entry = compile_exactly(declared)
        if given != declared and given not in routed:
            routed.add(given)
            dispatcher._insert([argument._code for argument in given], entry, False)
        return entry

    dispatcher.compile = compile_declared


def compiled_meaning(key: Any, resolve: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    """The type of a function whose calls ``resolve(context, args, keywords)`` types and `lower` emits."""

    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
            return resolve(self.context, args, keywords)

    Template.key = key
    lower_builtin(key, types.VarArg(types.Any))(lower)
    return types.Function(Template)


def lazy_signature(dispatcher: Any, given: Sequence[Any]) -> Any:
    returned = inspect.signature(dispatcher.py_func).return_annotation
    return templates.signature(_SCALARS.get(returned, types.none), *declared_types(dispatcher, given))


def call_lazily(dispatcher: Any, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    find = functools.partial(calls.named_address, dispatcher.__module__, dispatcher.__name__, signature.args)
    return calls.call_address(context, builder, calls.look_up(context, builder, find), signature, values)


def _make_lazy(dispatcher: Any) -> None:
    meaning = compiled_meaning(
        f"{dispatcher.__module__}.{dispatcher.__name__}",
        lambda context, args, keywords: lazy_signature(dispatcher, args),
        functools.partial(call_lazily, dispatcher),
    )
    dispatcher.__class__ = type("LazyDispatcher", (type(dispatcher),), {"_numba_type_": meaning})


def _name_specialisation(function: Any) -> None:
    """Functions from one factory would share a symbol, once separate processes had cached them."""
    function.__qualname__ += "".join(f"_{cell.cell_contents!r}" for cell in function.__closure__ or ())


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    inner: bool = False,
    inline: bool = False,
    lazy: bool = False,
) -> Any:
    """Compile `function` with strict IEEE arithmetic, without the GIL, and cache it on disk.

    Annotations are binding. An array passed for a parameter annotated with one of the aliases in
    `views` arrives as a view, so layouts and read-only flags share one compilation; `int`, `float`,
    `bool` and named tuples of these bind too. Other parameters specialise on what they are given.

    An `inner` kernel is compiled and cached only as part of its callers, and Python must not call it.
    An `inline` one is also dissolved into them. A kernel made by a factory may capture only constants
    with a stable `repr`.

    A `lazy` kernel is compiled when it first runs, and not with its callers. It is a global of its module,
    and returns None or the `int`, `float` or `bool` that it is annotated with. Calling it costs a
    nanosecond more.
    """
    if function is None:
        return functools.partial(kernel, inner=inner, inline=inline, lazy=lazy)
    if inner or inline:
        dispatcher = _dispatcher(function, **_INNER, forceinline=inline)
    else:
        dispatcher = _dispatcher(function, **_STRICT, forceinline=False, pipeline_class=EmittingCompiler)
        cache.attach(dispatcher, f"{function.__module__}.{function.__qualname__}")
    _compile_as_annotated(dispatcher)
    if lazy:
        _make_lazy(dispatcher)
    return dispatcher


def by_type(choose: Callable[..., Any], helper: Callable[..., Any] | None = None) -> Any:
    """Give `helper` a compiled meaning by `choose`, which maps argument types to an implementation.

    As a decorator it defines a helper that exists only in compiled code.
    """
    options = {**_INNER, "forceinline": True}
    overload(helper or choose, jit_options=options, strict=False, prefer_literal=True)(choose)
    return helper or choose


def jittable(form: Callable[..., Any] | None = None, *, bind: bool = False) -> Callable[[Function], Function]:
    """Make the decorated function mean `form` inside compiled code, a user's ``@njit`` included.

    Without a form it means itself: the input checks work in compiled code too. With `bind`, the form's
    annotations bind as a kernel's do: it then converts nothing, and counts no references.
    """

    def register(public: Function) -> Function:
        options = {**_INNER, "pipeline_class": FormCompiler}
        dispatcher = _dispatcher(form or public, **options, forceinline=True)
        if bind:
            _compile_as_annotated(dispatcher)

        def resolve(context: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
            return types.Dispatcher(dispatcher).get_call_type(context, args, keywords)

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            compiled = dispatcher.overloads[signature.args]
            context.add_linking_libs([compiled.library, *needs(compiled.library)])
            status, result = context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            calls.propagate(context, builder, status)
            return result

        publish(public, resolve, lower)
        return public

    return register


def publish(public: Callable[..., Any], resolve: Callable[..., Any], lower: Callable[..., Any]) -> None:
    """Give a function that users call a `compiled_meaning`."""

    def resolve_certain(context: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if any(isinstance(argument, types.Optional) for argument in (*args, *keywords.values())):
            raise TypingError(f"an argument of {public.__name__} may or may not be None: branch on it first")
        with compiling():
            return resolve(context, args, keywords)

    def lower_stamped(context: Any, *call: Any) -> Any:
        calls.stamp(context)
        return lower(context, *call)

    templates.infer_global(public, compiled_meaning(public, resolve_certain, lower_stamped))
