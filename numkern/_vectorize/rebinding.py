"""Running a user's function so that ``np.array`` and ``np.zeros`` give arrays that can hold traced values.

NumPy lets no type take over those functions. So the function runs as a copy, whose global and captured names
lead to stand-ins for modules, helper functions, and the user's classes and objects. The originals are left
alone.
"""

import abc
import builtins
import contextlib
import contextvars
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numba.extending import is_jitted

from numkern._vectorize.makers import MAKERS, plain_example
from numkern._vectorize.symbolic import holds_symbols

_LIBRARIES = {"numpy", "numkern", "scipy", "numba", *sys.stdlib_module_names}
_ABSENT = object()
#: A class with one of these may not survive being copied.
_DELICATE = "__slots__", "__new__", "__del__", "__init_subclass__", "__getattribute__"
#: Larger arrays and containers are not compared at each call.
_MOST_BYTES, _MOST_ITEMS = 1 << 16, 1 << 10


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _content(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return _ABSENT


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class _Module:
    def __init__(self, module: types.ModuleType, bindings: "Bindings") -> None:
        self._module, self._bindings = module, bindings

    def __getattr__(self, name: str) -> Any:
        if _package(self._module) not in _LIBRARIES:
            self._bindings.watch(vars(self._module), name)
        return self._bindings.stand_in(getattr(self._module, name))


class Bindings:
    """What one trace has read, so that a later call can see whether it still holds."""

    def __init__(self, function: Any) -> None:
        self._home = _package(function)
        self._names: dict[Any, tuple[Mapping[str, Any], str, Any]] = {}
        self._cells: list[tuple[types.CellType, Any]] = []
        self._arrays: list[tuple[Any, bytes]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        #: By `id`: all that is watched, the copy of each class and object, and the original of each copy.
        self._seen: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}
        self._originals: dict[int, Any] = {}
        self._builtins = vars(builtins) | {
            "__import__": lambda *given, **options: _Module(__import__(*given, **options), self),
            "isinstance": self._is_instance,
        }

    def are_current(self) -> bool:
        for names, name, value in self._names.values():
            if names.get(name, _ABSENT) is not value:
                return False
        for cell, value in self._cells:
            if _content(cell) is not value:
                return False
        for container, items in self._containers:
            if len(now := _items(container)) != len(items) or not all(map(operator.is_, now, items)):
                return False
        return all(array.tobytes() == contents for array, contents in self._arrays)

    def settle(self) -> None:
        """The trace has ended. What it did to a container itself is no reason to trace again."""
        self._containers = [(container, _items(container)) for container, _ in self._containers]

    def watch(self, names: Mapping[str, Any], name: str) -> None:
        self._names[id(names), name] = names, name, names.get(name, _ABSENT)

    def _watch_within(self, value: Any) -> None:
        """Watch what may change in a value that is used as it is."""
        waiting = [value]
        while waiting:
            if id(value := waiting.pop()) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._watch_one(value)

    def _watch_one(self, value: Any) -> list[Any]:
        """Returns the values that this one leads to."""
        inner = []
        if isinstance(value, np.ndarray) and value.nbytes <= _MOST_BYTES:
            self._arrays.append((value, value.tobytes()))
        elif isinstance(value, types.CellType):
            self._cells.append((value, _content(value)))
            inner = [_content(value)]
        elif isinstance(value, dict | list | tuple) and len(value) <= _MOST_ITEMS:
            inner = _items(value)
            self._containers += [] if isinstance(value, tuple) else [(value, inner)]
        elif isinstance(value, types.FunctionType) and self._is_own(value):
            inner = [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
            read, spaces = set(_names(value.__code__)), [value.__globals__]
            for names in spaces:
                for name in read & names.keys():
                    self.watch(names, name)
                    inner.append(found := names[name])
                    is_module = isinstance(found, types.ModuleType) and self._is_own(found)
                    if is_module and all(vars(found) is not known for known in spaces):
                        spaces.append(vars(found))
        elif isinstance(value, types.SimpleNamespace) or type(value).__name__ == "Namespace":
            inner = [vars(value)]
        elif self._is_own(type(value)) and not isinstance(value, type):
            inner = [getattr(value, "__dict__", None)]
        return inner

    def _is_own(self, value: Any) -> bool:
        """Whether a function, class or module is the user's, and not of an installed package."""
        package = _package(value)
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package not in _LIBRARIES and (package in (self._home, "__main__") or "-packages" not in path)

    def _is_instance(self, value: Any, kinds: Any) -> bool:
        listed: Any = kinds if isinstance(kinds, tuple) else (kinds,)
        originals: Any = tuple(self._originals.get(id(x), x) for x in listed)
        return isinstance(plain_example(value), (kinds, originals))

    def _is_copied(self, kind: type) -> bool:
        bases = [base for base in kind.__mro__ if base not in (object, abc.ABC)]
        return (
            bool(bases)
            and type(kind) in (type, abc.ABCMeta)
            and all(self._is_own(base) and vars(base).keys().isdisjoint(_DELICATE) for base in bases)
        )

    def _copied(self, original: Any, copy: Any) -> Any:
        self._copies[id(original)], self._originals[id(copy)] = copy, original
        return copy

    def _class(self, kind: type) -> type:
        """One whose methods are stand-ins, as are the attributes that its objects have copied."""

        def attribute(instance: Any, name: str) -> Any:
            found, original = object.__getattribute__(instance, name), self._originals.get(id(instance))
            if original is None:
                return found
            self.watch(vars(original), name)
            return self.stand_in(found) if vars(original).get(name, _ABSENT) is found else found

        bases = tuple(map(self.stand_in, kind.__bases__))
        if id(kind) in self._copies:  # a base has led back to it
            return self._copies[id(kind)]
        copy = self._copied(kind, type(kind)(kind.__name__, bases, {"__getattribute__": attribute}))
        for name, value in (names := vars(kind)).items():
            if name not in ("__dict__", "__weakref__", "_abc_impl"):
                self.watch(names, name)
                setattr(copy, name, self.stand_in(value))
        return copy

    def _holds_symbols(self, argument: Any) -> bool:
        is_copy = id(type(argument)) in self._originals
        return holds_symbols(vars(argument) if is_copy else argument)

    def _helper(self, function: Any) -> Callable[..., Any]:
        """One that gets no traced value makes constants, and runs as it is."""

        @functools.wraps(function)
        def helper(*arguments: Any, **options: Any) -> Any:
            if any(map(self._holds_symbols, [*arguments, *options.values()])):
                return self.rebound(function)(*arguments, **options)
            self._watch_within(function)
            return function(*arguments, **options)

        return helper

    def stand_in(self, value: Any) -> Any:
        if (known := MAKERS.get(id(value), self._copies.get(id(value)))) is not None:
            return known
        if id(value) in self._originals or id(type(value)) in self._originals:
            return value
        if isinstance(value, types.ModuleType):
            return _Module(value, self)
        if isinstance(value, types.FunctionType) or is_jitted(value):
            return value if _package(value) in _LIBRARIES else self._helper(value)
        if isinstance(value, staticmethod | classmethod):
            return type(value)(self.stand_in(value.__func__))
        if type(value) is property:
            return property(*map(self.stand_in, (value.fget, value.fset, value.fdel)))
        if type(value) is functools.partial:
            keywords = {name: self.stand_in(x) for name, x in value.keywords.items()}
            return functools.partial(self.stand_in(value.func), *map(self.stand_in, value.args), **keywords)
        if isinstance(value, types.MethodType):
            owner = self.stand_in(value.__self__)
            return (
                value if owner is value.__self__ else types.MethodType(self.stand_in(value.__func__), owner)
            )
        if isinstance(value, type):
            return self._class(value) if self._is_copied(value) else value
        if self._is_copied(type(value)):
            kind = self.stand_in(type(value))
            copy = self._copies.get(id(value), _ABSENT)  # an attribute of the class may have led to it
            if copy is _ABSENT:
                copy = self._copied(value, object.__new__(kind))
                object.__getattribute__(copy, "__dict__").update(vars(value))
            return copy
        self._watch_within(value)
        return value

    def rebound(self, function: Any) -> Callable[..., Any]:
        function = function.py_func if is_jitted(function) else function
        if not isinstance(function, types.FunctionType):
            return self.stand_in(function)
        names, cells = function.__globals__ | {"__builtins__": self._builtins}, []
        for name in names.keys() & _names(function.__code__):
            self.watch(function.__globals__, name)
            names[name] = self.stand_in(names[name])
        for cell in function.__closure__ or ():
            self._cells.append((cell, content := _content(cell)))
            replacement = self.stand_in(content)
            cells.append(cell if replacement is content else types.CellType(replacement))
        defaults = tuple(map(self.stand_in, function.__defaults__ or ()))
        copy = types.FunctionType(function.__code__, names, function.__name__, defaults, tuple(cells))
        copy.__kwdefaults__ = {name: self.stand_in(x) for name, x in (function.__kwdefaults__ or {}).items()}
        return copy


#: Those of the trace that is being recorded.
active: contextvars.ContextVar[Bindings] = contextvars.ContextVar("bindings")
