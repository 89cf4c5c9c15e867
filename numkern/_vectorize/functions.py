"""What NumPy's other functions mean on symbolic arrays. Sums run from the first entry on."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numkern import linalg
from numkern._vectorize.symbolic import (
    ARRAY_FUNCTIONS,
    Symbolic,
    apply,
    record,
    symbolic,
    unsupported,
    widest,
)


def means(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        ARRAY_FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def _rearranged(name: str, first: Any, *rest: Any, **options: Any) -> Symbolic:
    """For a function that only moves the entries of its first argument."""
    array = symbolic(first)
    return Symbolic(getattr(np, name)(array.nodes, *rest, **options), array.kind)


def _joined(name: str, arrays: Any, *rest: Any, **options: Any) -> Symbolic:
    """For one that does so with a list of arrays. Only `block` reads inner lists as structure."""
    found: list[Symbolic] = []

    def nodes(item: Any) -> Any:
        if name == "block" and isinstance(item, list):
            return list(map(nodes, item))
        found.append(symbolic(item))
        return found[-1].nodes

    return Symbolic(getattr(np, name)(list(map(nodes, arrays)), *rest, **options), widest(*found))


for _name in (
    *(
        "broadcast_to",
        "copy",
        "diag",
        "diagonal",
        "expand_dims",
        "flip",
        "matrix_transpose",
        "moveaxis",
        "ravel",
    ),
    *("repeat", "reshape", "roll", "squeeze", "swapaxes", "take", "tile", "transpose", "tril", "triu"),
    *("atleast_1d", "atleast_2d", "delete", "fliplr", "flipud", "diagflat"),
):
    ARRAY_FUNCTIONS[_name] = functools.partial(_rearranged, _name)
for _name in "block", "column_stack", "concatenate", "dstack", "hstack", "stack", "vstack":
    ARRAY_FUNCTIONS[_name] = functools.partial(_joined, _name)
for _name in "shape", "ndim", "size", "real", "imag":
    ARRAY_FUNCTIONS[_name] = functools.partial(lambda name, array: getattr(array, name), _name)
for _name in set(linalg.__all__) - {"eig", "eigvals"}:
    ARRAY_FUNCTIONS[f"linalg.{_name}"] = getattr(linalg, _name)
ARRAY_FUNCTIONS.update(matmul=linalg.matmul, matvec=linalg.matvec)
ARRAY_FUNCTIONS.update(iscomplexobj=lambda x: x.kind == "c", isrealobj=lambda x: x.kind != "c")


ARRAY_FUNCTIONS.update(diag_indices_from=lambda a: np.diag_indices_from(a.nodes))


@means("append")
def _append(arr: Any, values: Any, axis: Any = None) -> Symbolic:
    x, y = symbolic(arr), symbolic(values)
    return Symbolic(np.append(x.nodes, y.nodes, axis), widest(x, y))


@means("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Symbolic:
    x = symbolic(arr)
    return Symbolic(np.insert(x.nodes, obj, symbolic(values).astype(x.dtype).nodes, axis), x.kind)


@means("split")
def _split(ary: Symbolic, *rest: Any, **options: Any) -> list[Symbolic]:
    return [Symbolic(part, ary.kind) for part in np.split(ary.nodes, *rest, **options)]


@means("fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    places = np.arange(min(a.shape))
    a[(places,) * a.ndim] = symbolic(val).flatten()[places % np.size(val)]


@means("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    like = symbolic(a)
    return np.broadcast_to(symbolic(fill_value), like.shape if shape is None else shape).astype(
        dtype or like.dtype
    )


for _name, _value in ("zeros_like", 0.0), ("empty_like", 0.0), ("ones_like", 1.0):
    ARRAY_FUNCTIONS[_name] = functools.partial(
        lambda value, a, *rest, **options: _full_like(a, value, *rest, **options), _value
    )


@means("where")
def _where(condition: Any, *choices: Any) -> Symbolic:
    if len(choices) != 2:
        raise unsupported("np.where without both choices")
    operands = list(map(symbolic, (condition, *choices)))
    return record("where", False, widest(*operands[1:]), operands)


@means("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@means("round", "around")
def _round(a: Any, decimals: int = 0) -> Any:
    scale = float(10 ** abs(decimals))
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


@means("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, limit in ("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max):
        a = a if limit is None else apply(name, a, limit)
    return a


@means("angle")
def _angle(z: Any, deg: bool = False) -> Symbolic:
    return apply("arctan2", z.imag, z.real) * (180 / math.pi) if deg else apply("arctan2", z.imag, z.real)


@means("sinc")
def _sinc(x: Any) -> Any:
    return np.where(x == 0, 1.0, np.sin(math.pi * x) / (math.pi * x))


@means("isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    x, y = symbolic(a), symbolic(b)
    return (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)


@means("power")
def _power(base: Any, exponent: Any) -> Any:
    """As in NumPy, some constant exponents have a shorter way."""
    x, y = symbolic(base), symbolic(exponent)
    n = y.constant().item() if y.is_constant and not y.ndim and y.kind != "c" else math.nan
    if n == 0.5:
        return apply("sqrt", x)
    if n in (-1, 0, 1, 2, 3) or (x.kind == "c" and abs(n) < 100 and n == int(n)):
        product = functools.reduce(operator.mul, [x] * abs(int(n))) if n else _full_like(x, 1.0)
        return 1.0 / product if n < 0 else +product
    return apply("power", x, y)


def _reduced(name: str, empty: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    array: Any = symbolic(a)
    if array.kind == "b" and name in ("add", "multiply"):
        array = array.astype(float)
    axes = np.arange(array.ndim)[... if axis is None else np.atleast_1d(axis).astype(np.intp)].tolist()
    rest = [length for i, length in enumerate(array.shape) if i not in axes]
    terms = np.moveaxis(array, axes, range(len(axes))).reshape(math.prod(array.shape[i] for i in axes), *rest)
    if not len(terms) and empty is None:
        raise ValueError(f"an empty array has no {name}")
    total = (
        functools.reduce(functools.partial(apply, name), terms)
        if len(terms)
        else symbolic(np.full(rest, empty))
    )
    total = total.astype(bool if isinstance(empty, bool) else total.dtype)
    return np.expand_dims(total, tuple(axes)) if keepdims else total


for _names, _function, _empty in (
    (["sum"], "add", 0.0),
    (["prod"], "multiply", 1.0),
    (["max", "amax"], "maximum", None),
    (["min", "amin"], "minimum", None),
    (["any"], "logical_or", False),
    (["all"], "logical_and", True),
):
    means(*_names)(functools.partial(_reduced, _function, _empty))


@means("mean")
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


@means("var")
def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum(abs(a - np.mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / max(a.size // max(total.size, 1) - ddof, 0)


@means("std")
def _std(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(_var(*arguments, **options))


@means("trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@means("dot")
def _dot(a: Any, b: Any) -> Any:
    left, right = symbolic(a), symbolic(b)
    if right.ndim > 2 and left.ndim:
        raise unsupported("np.dot with a stack of matrices: use @")
    return left @ right if left.ndim and right.ndim else left * right


@means("vdot")
def _vdot(a: Any, b: Any) -> Any:
    return symbolic(a).flatten().conj() @ symbolic(b).flatten()


@means("outer", "linalg.outer")
def _outer(a: Any, b: Any) -> Any:
    return symbolic(a).flatten()[:, None] * symbolic(b).flatten()


@means("cross", "linalg.cross")
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    x, y = (_rearranged("moveaxis", v, axis, -1) for v in (a, b))
    if x.shape[-1] == y.shape[-1] == 2:
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    if not x.shape[-1] == y.shape[-1] == 3:
        raise ValueError(f"np.cross takes vectors of length 3, got shapes {x.shape} and {y.shape}")
    following, last = [1, 2, 0], [2, 0, 1]
    return _rearranged(
        "moveaxis", x[..., following] * y[..., last] - x[..., last] * y[..., following], -1, axis
    )


@means("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = x.ndim == 1 if axis is None else np.size(axis) == 1
    if ord is None or ord == (2 if of_vectors else "fro"):
        squares = x.real * x.real + x.imag * x.imag if x.kind == "c" else x * x
        return np.sqrt(np.sum(squares, axis, keepdims=keepdims))
    if of_vectors and not isinstance(ord, str) and ord != 0:
        if math.isinf(ord):
            return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
        return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    if x.ndim == 2 and not keepdims and axis is None and ord in (1, 2, math.inf, "nuc"):
        sizes = linalg.svdvals(x) if ord in (2, "nuc") else np.sum(abs(x), 0 if ord == 1 else 1)
        return np.sum(sizes) if ord == "nuc" else np.max(sizes)
    raise unsupported(f"np.linalg.norm with ord={ord!r} and axis={axis!r}")
