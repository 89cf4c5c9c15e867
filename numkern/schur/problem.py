"""The checks of a call's arguments. Lists of kinds start with the eliminated blocks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from numkern._runtime.errors import FactorError, InputError
from numkern._runtime.inputs import FLOAT64, INT64, Array, converted, finite, ranked
from numkern.schur.passes.blocks import TINY
from numkern.schur.structure import Numbering, integers

#: The most blocks of one kind.
BLOCK_LIMIT = 10**8
#: The largest `e_size`.
SIZE_LIMIT = 1000
#: For the methods that take no `b`.
NO_TARGET = object()


def _is_number(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "ndim", 1) == 0


class Kinds(NamedTuple):
    """How the caller passes the kinds of kept block: as a tuple of `kept` entries, or bare if that is 0."""

    kept: int

    @classmethod
    def of(cls, f_index: Any) -> "Kinds":
        several = isinstance(f_index, tuple) and len(f_index) > 0 and not _is_number(f_index[0])
        return cls(len(f_index) if several else 0)

    def names(self, eliminated: str = "e", kept: str = "f") -> list[str]:
        return [eliminated, *([f"{kept}[{k}]" for k in range(self.kept)] or [kept])]

    def listed(self, eliminated: Any, kept: Any, name: str, one_for_all: bool = False) -> list[Any]:
        """With `one_for_all`, None or one number serves every kind of kept block."""
        if not self.kept:
            return [eliminated, kept]
        if one_for_all and (kept is None or _is_number(kept)):
            return [eliminated, *[kept] * self.kept]
        if not isinstance(kept, tuple | list):
            raise TypeError(f"{name} must be a tuple, as f_index is, got {type(kept).__name__}")
        if len(kept) != self.kept:
            raise ValueError(f"{name} must have {self.kept} entries, as f_index has, got {len(kept)}")
        return [eliminated, *kept]

    def result(self, parts: Sequence[Array]) -> tuple[Array, Any]:
        return parts[0], tuple(parts[1:]) if self.kept else parts[1]


def block_numbers(value: ArrayLike, name: str, lowest: int = -1, count: int = BLOCK_LIMIT) -> Array:
    index = ranked(converted(value, INT64, name), name, 1)
    outside = np.flatnonzero((index < lowest) | (index >= count))
    if len(outside):
        got = f"got {index[outside[0]]} at index {outside[0]}"
        raise ValueError(f"{name} must be between {lowest} and {count - 1:,}, {got}")
    return np.ascontiguousarray(index)


def per_block(value: ArrayLike | None, name: str, blocks: int, size: int) -> Array:
    """An array with at least a row for each block. None or one number fills it without taking memory."""
    array = converted(0.0 if value is None else value, FLOAT64, name)
    if array.ndim == 0:
        return np.broadcast_to(finite(array, name), (blocks, size))
    if array.ndim != 2 or len(array) < blocks or array.shape[1] != size:
        raise ValueError(
            f"{name} must have a row for each block, of shape {(blocks, size)}, got {array.shape}"
        )
    return finite(array, name)


def _packed(value: ArrayLike, name: str, ndim: int) -> Array:
    return np.ascontiguousarray(ranked(converted(value, FLOAT64, name), name, ndim))


def _weights(value: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    if value is None:
        return np.empty((0, 0))
    weight = converted(value, FLOAT64, "weight")
    if weight.shape not in (shape[:1], shape):
        raise ValueError(f"weight must have shape {shape[:1]} or {shape}, got {weight.shape}")
    if finite(weight, "weight").min(initial=0.0) < 0:
        index = np.unravel_index((weight < 0).argmax(), weight.shape)
        raise InputError("weight must not be negative, got {}{:at}", weight[index], index)
    return np.broadcast_to(weight[:, None] if weight.ndim == 1 else weight, shape)


class Problem(NamedTuple):
    kinds: Kinds
    numberings: Sequence[Numbering]
    #: E, and each kind's part of F.
    jacobians: Sequence[Array]
    b: Array
    #: Empty if there are none.
    weight: Array
    #: By the caller's numbers.
    dampings: Sequence[Array]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(jacobian.shape[2] for jacobian in self.jacobians)

    def refuse(self, otherwise: str) -> NoReturn:
        """Name an entry that is not finite, if one that is read is to blame."""
        present = [numbering.of_row >= 0 for numbering in self.numberings]
        arrays, names = [*self.jacobians, self.b], [*self.kinds.names(), "b"]
        for name, array, read in zip(names, arrays, [*present, np.any(present, axis=0)]):
            finite(np.where(read, array.T, 0.0).T, name)
        raise FactorError(otherwise)

    def refuse_singular(self, kind: int, label: int) -> NoReturn:
        block = f"{self.kinds.names()[kind]} block {label}"
        if kind:
            self.refuse(f"S is singular at {block}, or its squares underflow: damp or rescale it")
        self.refuse(f"{block} is singular, or its squares leave the range: damp or rescale it")

    def require_damped(self, kind: int) -> None:
        """Blocks that no row touches have only their damping to decide them."""
        numbering, damping = self.numberings[kind], self.dampings[kind]
        if len(numbering.labels) < len(damping):
            # If all rows of the damping are one, the first untouched block speaks for the others.
            labels = numbering.untouched(len(damping) if damping.strides[0] else len(numbering.labels) + 1)
            weak = labels[(np.abs(damping[labels]) < math.sqrt(TINY)).any(axis=1)]
            if len(weak):
                self.refuse_singular(kind, weak[0])

    def chosen(self, kind: int, value: ArrayLike | None, name: str) -> Array:
        count = len(self.dampings[kind])
        return integers(count) if value is None else block_numbers(value, name, 0, count)


def checked(
    kinds: Kinds,
    numberings: Sequence[Numbering],
    e: Any,
    f: Any,
    b: Any,
    damping_e: Any,
    damping_f: Any,
    weight: Any,
) -> Problem:
    """A `b` of `NO_TARGET` stands for zeros."""
    names = kinds.names()
    jacobians = [_packed(value, name, 3) for value, name in zip(kinds.listed(e, f, "f"), names)]
    shape = len(numberings[0].of_row), jacobians[0].shape[1]
    b = np.zeros(shape) if b is NO_TARGET else _packed(b, "b", 2)
    for name, array in zip([*names, "b"], [*jacobians, b]):
        if array.shape[:2] != shape or 0 in array.shape[1:]:
            raise ValueError(
                f"the shape of {name} must start with {shape} and have no empty block, got {array.shape}"
            )
    if (e_size := jacobians[0].shape[2]) > SIZE_LIMIT:
        raise ValueError(f"eliminated blocks may have up to {SIZE_LIMIT:,} columns, got {e_size:,}")
    weight = _weights(weight, shape)
    with np.errstate(all="ignore"):
        magnitudes = np.abs(b) * np.sqrt(weight) if len(weight) else np.abs(b)
    if magnitudes.max(initial=0.0) < math.sqrt(TINY) and (b[weight > 0] if len(weight) else b).any():
        raise FactorError("the products with b underflow: rescale it")
    given = zip(kinds.listed(damping_e, damping_f, "damping_f", True), kinds.names("damping_e", "damping_f"))
    dampings = [
        per_block(value, name, numbering.extent, jacobian.shape[2])
        for (value, name), numbering, jacobian in zip(given, numberings, jacobians)
    ]
    return Problem(kinds, numberings, jacobians, b, weight, dampings)
