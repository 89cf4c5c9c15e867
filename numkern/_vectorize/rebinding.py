"""Running a user's function so that ``np.array`` and ``np.zeros`` give arrays that can hold traced values.

NumPy lets no type take over those functions. So the function runs as a copy, whose global and captured names
lead to stand-ins for modules and helper functions. NumPy itself and the user's own objects are left alone.
"""

import contextvars
import functools
import types
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import numpy as np

from numkern._vectorize.symbolic import holds_symbols, symbolic

_LIBRARIES = "numpy", "numkern", "scipy", "numba"
_ABSENT = object()


def _made(maker: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """An array of integers stays as it is, since it may be an index."""
    array = maker(*arguments, **options)
    return symbolic(array) if array.dtype.kind in "fcb" and array.ndim else array


def _array(maker: Callable[..., Any], value: Any, dtype: Any = None, **options: Any) -> Any:
    if not holds_symbols(value):
        return _made(maker, value, dtype, **options)
    array = symbolic(value)
    copies = dtype is not None or maker is np.array
    return array.astype(dtype or array.dtype) if copies else array


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not holds_symbols(fill_value):
        return _made(np.full, shape, fill_value, dtype)
    return _array(np.array, np.broadcast_to(symbolic(fill_value), shape), dtype)


def _of_lists(function: Callable[..., Any], first: Any, *rest: Any, **options: Any) -> Any:
    """NumPy does not look inside a list for a type that takes the function over."""
    given = (
        symbolic(x) if isinstance(x, list | tuple | np.ndarray) and holds_symbols(x) else x
        for x in (first, *rest)
    )
    return function(*given, **options)


_MAKERS: dict[Any, Callable[..., Any]] = {
    **{maker: functools.partial(_made, maker) for maker in (np.zeros, np.ones, np.eye, np.identity)},
    **{maker: functools.partial(_array, maker) for maker in (np.array, np.asarray, np.ascontiguousarray)},
    **{
        maker: functools.partial(_of_lists, functools.partial(_made, maker))
        for maker in (np.diag, np.zeros_like)
    },
    **{
        function: functools.partial(_of_lists, function)
        for function in (np.sum, np.prod, np.max, np.min, np.mean, np.dot, np.outer, np.cross, np.linalg.norm)
    },
    np.empty: functools.partial(_made, np.zeros),
    np.full: _full,
}


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


class _Module:
    def __init__(self, module: types.ModuleType, bindings: "Bindings") -> None:
        self._module, self._bindings = module, bindings

    def __getattr__(self, name: str) -> Any:
        if self._module.__name__.partition(".")[0] not in _LIBRARIES:
            self._bindings.watch(vars(self._module), name)
        return self._bindings.stand_in(getattr(self._module, name))


class Bindings:
    """The names that one trace has read, so that a later call can see whether it still holds."""

    def __init__(self) -> None:
        self._names: dict[Any, tuple[MutableMapping[str, Any], str, Any]] = {}
        self._cells: dict[int, tuple[types.CellType, Any]] = {}
        self._arrays: dict[int, tuple[Any, bytes]] = {}

    def are_current(self) -> bool:
        for names, name, value in self._names.values():
            if names.get(name, _ABSENT) is not value:
                return False
        for cell, value in self._cells.values():
            if cell.cell_contents is not value:
                return False
        return all(array.tobytes() == contents for array, contents in self._arrays.values())

    def watch(self, names: MutableMapping[str, Any], name: str) -> None:
        self._names[id(names), name] = names, name, names.get(name, _ABSENT)

    def stand_in(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            return _Module(value, self)
        if isinstance(value, np.ndarray) and value.nbytes <= 1 << 16:
            self._arrays[id(value)] = value, value.tobytes()
        if callable(value) and (maker := next((new for old, new in _MAKERS.items() if old is value), None)):
            return maker
        if (
            not isinstance(value, types.FunctionType)
            or (value.__module__ or "").partition(".")[0] in _LIBRARIES
        ):
            return value

        @functools.wraps(value)
        def helper(*arguments: Any, **options: Any) -> Any:
            return (self.rebound(value) if holds_symbols([arguments, options]) else value)(
                *arguments, **options
            )

        return helper

    def rebound(self, function: Any) -> Callable[..., Any]:
        if not isinstance(function, types.FunctionType):
            return function
        names, cells = dict(function.__globals__), []
        for name in names.keys() & _names(function.__code__):
            self.watch(function.__globals__, name)
            names[name] = self.stand_in(names[name])
        for cell in function.__closure__ or ():
            self._cells[id(cell)] = cell, cell.cell_contents
            replacement = self.stand_in(cell.cell_contents)
            cells.append(cell if replacement is cell.cell_contents else types.CellType(replacement))
        copy = types.FunctionType(
            function.__code__, names, function.__name__, function.__defaults__, tuple(cells)
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy


#: Those of the trace that is being recorded.
active: contextvars.ContextVar[Bindings] = contextvars.ContextVar("bindings")
