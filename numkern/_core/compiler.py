"""The compile policy: `kernel` for every compiled function, `jittable` for every public one."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit, types
from numba.core.errors import TypingError
from numba.core.typeconv import Conversion
from numba.extending import overload

from numkern._core import cache
from numkern._core.views import View, view_type_of

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba lets a function inherit whichever of these it leaves unset from its first caller.
_STRICT = {"fastmath": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, str: types.unicode_type}


def _declared(annotation: Any, given: Any) -> Any:
    """The type that a parameter is compiled for, when an argument of type `given` arrives."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if annotation == View:
        return view_type_of(given)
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


def kernel(function: Callable[..., Any] | None = None, *, inline: bool = False) -> Any:
    """Compile `function` with strict IEEE arithmetic, without the GIL, and cache it on disk.

    Annotations are binding. An array passed for a parameter annotated with one of the aliases in
    `views` arrives as a view, so layouts and read-only flags share one compilation; `int`, `float`,
    `bool` and named tuples of these bind too. Other parameters specialise on what they are given.

    An `inline` kernel dissolves into its callers, and Python must not call it. A kernel made by a
    factory may capture only constants with a stable `repr`.
    """
    if function is None:
        return functools.partial(kernel, inline=inline)
    # Specialisations that shared a name would share a symbol when separate processes cached them.
    function.__qualname__ += "".join(f"_{cell.cell_contents!r}" for cell in function.__closure__ or ())
    dispatcher = njit(**_STRICT, forceinline=inline, no_cpython_wrapper=inline)(function)
    _compile_as_annotated(dispatcher)
    cache.attach(dispatcher, f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def by_type(choose: Callable[..., Any], helper: Callable[..., Any] | None = None) -> Any:
    """Give `helper` a compiled meaning by `choose`, which maps argument types to an implementation.

    As a decorator it defines a helper that exists only in compiled code.
    """
    options = {**_STRICT, "forceinline": True}
    overload(helper or choose, jit_options=options, strict=False, prefer_literal=True)(choose)
    return helper or choose


def jittable(form: Callable[..., Any] | None = None, *, inline: bool = False) -> Callable[[Function], Function]:
    """Make the decorated public function mean `form` inside a user's ``@njit`` code.

    Without a form it means itself: the input checks work in compiled code too.
    """

    def register(public: Function) -> Function:
        choose = functools.wraps(form or public)(lambda *args, **kwargs: form or public)
        overload(public, jit_options={**_STRICT, "forceinline": inline}, strict=False)(choose)
        return public

    return register
