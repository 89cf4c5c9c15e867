"""Stand-ins for the functions that no type can take over, such as ``np.array`` and ``math.sin``."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern import linalg
from numkern._vectorize.elementwise import FUNCTIONS, SYNONYMS
from numkern._vectorize.symbolic import ARRAY_FUNCTIONS, Symbolic, holds_symbols, symbolic


def _made(maker: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """An array of integers stays as it is, since it may be an index."""
    array = maker(*arguments, **options)
    return symbolic(array) if array.dtype.kind in "fcb" and array.ndim else array


def _array(maker: Callable[..., Any], value: Any, dtype: Any = None, **options: Any) -> Any:
    if not holds_symbols(value):
        return _made(maker, value, dtype, **options)
    array = symbolic(value)
    if (maker is np.array and options.get("copy", True)) or array.dtype != (dtype or array.dtype):
        array = array.astype(dtype or array.dtype)
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not holds_symbols(fill_value):
        return _made(np.full, shape, fill_value, dtype)
    return _array(np.array, np.broadcast_to(symbolic(fill_value), shape), dtype)


def _full_like(a: Any, fill_value: Any, *rest: Any, **options: Any) -> Any:
    return _made(np.full_like, symbolic(a) if holds_symbols(fill_value) else a, fill_value, *rest, **options)


def _of_lists(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """NumPy does not look inside a list for a type that takes the function over."""
    return function(*(symbolic(x) if holds_symbols(x) else x for x in arguments), **options)


def _or_numpy(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    """For a function of `math`."""
    if not holds_symbols(arguments):
        return function(*arguments)
    if name == "hypot":
        return functools.reduce(np.hypot, arguments)
    if name == "log" and arguments[1:]:
        return np.log(symbolic(arguments[0])) / np.log(symbolic(arguments[1]))
    return getattr(np, name)(*arguments)


def plain_example(value: Any) -> Any:
    """What has the type that a traced value has when the function runs on plain arrays."""
    return np.zeros(value.shape, value.dtype)[()] if isinstance(value, Symbolic) else value


class _Joiner:
    """``np.r_`` or ``np.c_``"""

    def __init__(self, joiner: Any, join: Callable[..., Any]) -> None:
        self._joiner, self._join = joiner, join

    def __getitem__(self, items: Any) -> Any:
        if not holds_symbols(items):
            return _made(self._joiner.__getitem__, items)
        listed = items if isinstance(items, tuple) else [items]
        return self._join([symbolic(np.r_[x] if isinstance(x, slice) else x) for x in listed])


def _in_numpy(names: str) -> list[Any]:
    """By name, since mypy takes minutes to join the types of overloaded functions."""
    return [getattr(np, name) for name in names.split()]


_MATH = {name: name for name in {*FUNCTIONS, *SYNONYMS} - {"remainder"} if hasattr(math, name)}
_MATH |= {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
_TAKING_LISTS = (
    *_in_numpy("sum prod max min mean dot outer cross reshape transpose kron angle where polyval einsum"),
    *(
        getattr(np.linalg, x[7:], None)
        for x in ARRAY_FUNCTIONS
        if x[:7] == "linalg." and x[7:] != "multi_dot"
    ),
    *(x for x in map(vars(linalg).get, linalg.__all__) if not isinstance(x, type)),
)
_STAND_INS: list[tuple[Any, Any]] = [
    *((x, functools.partial(_made, x)) for x in _in_numpy("zeros ones eye identity")),
    *((x, functools.partial(_array, x)) for x in _in_numpy("array asarray asanyarray ascontiguousarray")),
    *(
        (x, functools.partial(_of_lists, functools.partial(_made, x)))
        for x in _in_numpy("diag copy zeros_like ones_like empty_like")
    ),
    *((x, functools.partial(_of_lists, x)) for x in _TAKING_LISTS if x),
    *((vars(math)[x], functools.partial(_or_numpy, vars(math)[x], name)) for x, name in _MATH.items()),
    (np.empty, functools.partial(_made, np.zeros)),
    (np.full, _full),
    (np.full_like, _full_like),
    (np.isscalar, lambda x: np.isscalar(plain_example(x))),
    (np.r_, _Joiner(np.r_, lambda items: np.concatenate(list(map(np.atleast_1d, items))))),
    (np.c_, _Joiner(np.c_, np.column_stack)),
]
#: By the `id` of what they stand for.
MAKERS = {id(old): new for old, new in _STAND_INS}
