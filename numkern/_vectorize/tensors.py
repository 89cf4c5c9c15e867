"""NumPy's further products and running sums, in terms of those in `functions`."""

import functools
import itertools
import math
import operator
import string
from typing import Any

import numpy as np

from numkern import linalg
from numkern._vectorize.functions import means
from numkern._vectorize.symbolic import Symbolic, symbolic, unsupported


@means("einsum")
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """From the left. An index is summed as soon as nothing further needs it."""
    if not isinstance(subscripts, str):
        raise unsupported("np.einsum with lists of axes")
    arrays: list[Any] = list(map(symbolic, operands))
    np.einsum(subscripts, *(x.nodes for x in arrays))  # for its errors
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms, spare = given.split(","), "".join(x for x in string.ascii_letters if x not in subscripts)
    extra = [x.ndim - len(term.replace("...", "")) for x, term in zip(arrays, terms)]
    batch = spare[: max(extra)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, extra)]
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    result = result.replace("...", batch)
    letters, total = "".join(dict.fromkeys(result + "".join(terms))), None
    for place, (array, term) in enumerate(zip(arrays, terms)):
        own = "".join(x for x in letters if x in term)
        absent = tuple(i for i, x in enumerate(letters) if x not in term)
        factor: Any = Symbolic(np.expand_dims(np.einsum(f"{term}->{own}", array.nodes), absent), array.kind)
        needed = result + "".join(terms[place + 1 :])
        done = tuple(i for i, x in enumerate(letters) if x not in needed)
        total = np.sum(factor if total is None else total * factor, done, keepdims=True)
    return np.reshape(total, np.shape(total)[: len(result)])  # type: ignore[arg-type]


@means("tensordot", "linalg.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    arrays: list[Any] = [symbolic(a), symbolic(b)]
    shape = np.tensordot(arrays[0].nodes, arrays[1].nodes, axes).shape
    chosen = (
        [np.atleast_1d(x).tolist() for x in axes] if np.iterable(axes) else [range(-axes, 0), range(axes)]
    )
    x, y = (np.moveaxis(array, own, range(len(own))) for array, own in zip(arrays, chosen))
    depth = math.prod(x.shape[: len(chosen[0])])
    return (x.reshape(depth, -1).T @ y.reshape(depth, -1)).reshape(shape)


@means("inner")
def _inner(a: Any, b: Any) -> Any:
    x, y = symbolic(a), symbolic(b)
    return _tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@means("vecdot", "linalg.vecdot")
def _vecdot(a: Any, b: Any, axis: int = -1) -> Any:
    return np.sum(np.moveaxis(symbolic(a).conj(), axis, -1) * np.moveaxis(b, axis, -1), -1)


@means("kron")
def _kron(a: Any, b: Any) -> Any:
    x, y = symbolic(a), symbolic(b)
    left, right = np.kron(x.nodes, np.ones_like(y.nodes)), np.kron(np.ones_like(x.nodes), y.nodes)
    return Symbolic(left, x.kind) * Symbolic(right, y.kind)


@means("linalg.multi_dot")
def _multi_dot(arrays: Any) -> Any:
    return functools.reduce(operator.matmul, map(symbolic, arrays))


@means("linalg.matrix_power")
def _matrix_power(a: Any, n: int) -> Any:
    if n < 0:
        return _matrix_power(linalg.inv(a), -n)
    if n < 2:
        return a.copy() if n else np.zeros_like(a) + np.eye(a.shape[-1])
    half = _matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def _running(step: Any, a: Any, axis: int | None = None) -> Any:
    terms = a.flatten() if axis is None else np.moveaxis(a, axis, 0)
    return np.stack(list(itertools.accumulate(terms * 1.0, step)), axis or 0)


means("cumsum")(functools.partial(_running, operator.add))
means("cumprod")(functools.partial(_running, operator.mul))


@means("diff")
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    terms = np.moveaxis(a, axis, 0)
    for _ in range(n):
        terms = terms[1:] != terms[:-1] if a.kind == "b" else terms[1:] - terms[:-1]
    return np.moveaxis(terms, 0, axis)


@means("polyval")
def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda total, term: total * x + term, symbolic(p), np.zeros_like(symbolic(x)))
