"""One item of a vectorized function, for the inside of users' compiled loops."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.typing import templates

from numkern._compile import calls
from numkern._compile.decorators import publish
from numkern._runtime.errors import InputError
from numkern._runtime.inputs import output
from numkern._runtime.stacks.bodies import Variant, body_address
from numkern._runtime.stacks.from_compiled import item_dtype, operand_grid
from numkern._runtime.stacks.operation import Method
from numkern._simd.bridge import call_apart, call_at, call_python, look_up
from numkern._simd.flow import when
from numkern._simd.gathering import Layout
from numkern._simd.storage import stored_words
from numkern._simd.tracing import all_of, negated, tracing

if TYPE_CHECKING:
    from numkern._vectorize.vectorized import Vectorized

Shapes = tuple[tuple[int, ...], ...]

_LAYOUTS = {"C": Layout.PACKED_ROWS, "F": Layout.PACKED_COLUMNS}


def _refuse(names: Sequence[str], expected: Shapes, *lengths: int) -> int:
    given = iter(lengths)
    for name, shape in zip(names, expected):
        if (found := tuple(next(given) for _ in shape)) != shape:
            raise InputError(f"{name} must have shape {shape}, got {found}")
    return 0


def _address(*body: Any) -> int:
    return body_address(*body[:-1])


class Fixed:
    """``step(*inputs, *outputs)``. An output without axes may be an array of one entry."""

    def __init__(self, function: "Vectorized", shapes: Shapes) -> None:
        self._function, self._shapes, self.__name__ = function, shapes, function.__name__
        formula = function.formula(shapes, (np.dtype(np.float64),) * len(shapes))
        self._results = tuple(tuple(map(int, core)) for core in formula.outputs)
        self._names = (*formula.inputs, *(f"output {i}" for i in range(len(self._results))))
        publish(self, self._resolve, self._lower)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function.fixed, self._shapes

    def _expected(self, ranks: Sequence[int]) -> Shapes:
        if len(ranks) != len(self._names):
            raise TypeError(f"{self.__name__} takes {', '.join(self._names)}, got {len(ranks)} arguments")
        outputs = zip(self._results, ranks[len(self._shapes) :])
        return *self._shapes, *((1,) if not shape and rank else shape for shape, rank in outputs)

    def __call__(self, *arguments: Any) -> None:
        expected, inputs = self._expected(list(map(np.ndim, arguments))), len(self._shapes)
        for name, shape, given in zip(self._names, expected, arguments):
            if np.shape(given) != shape:
                raise InputError(f"{name} must have shape {shape}, got {np.shape(given)}")
        results = self._function(*arguments[:inputs])
        results = results if isinstance(results, tuple) else [results]
        targets = [
            output(x, y.dtype, name) for x, y, name in zip(arguments[inputs:], results, self._names[inputs:])
        ]
        for target, result in zip(targets, results):
            target[...] = result

    def _body(self, kinds: Sequence[Any]) -> tuple[Any, ...]:
        """The operation, dtypes and variant for these argument types."""
        ranks, inputs = [getattr(kind, "ndim", 0) for kind in kinds], len(self._shapes)
        for name, shape, kind, rank in zip(self._names, self._expected(ranks), kinds, ranks):
            if rank != len(shape) or not isinstance(kind, types.Array | types.Number | types.Boolean):
                raise TypingError(f"{name} must have shape {shape}, got {kind}")
        dtypes = tuple(map(item_dtype, kinds, self._names))
        weak = [not isinstance(kind, types.Array) for kind in kinds[:inputs]]
        formula = self._function.formula(self._shapes, dtypes[:inputs], tuple(weak))
        for name, kind, given, dtype in zip(
            self._names[inputs:], kinds[inputs:], dtypes[inputs:], formula.dtypes
        ):
            if not getattr(kind, "mutable", False) or given != dtype:
                raise TypingError(f"{name} must be a writable array of {dtype}, got {kind}")
        cores = *self._shapes, *self._results
        layouts = tuple(
            _LAYOUTS.get(kind.layout, Layout.ANY) if core else Layout.ANY for kind, core in zip(kinds, cores)
        )
        return formula, dtypes, Variant(Method.SINGLY, (), layouts)

    def _resolve(self, context: Any, kinds: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if keywords:
            raise TypingError(f"{self.__name__} takes no keywords")
        self._body(kinds)
        return templates.signature(types.none, *kinds)

    def _lower(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        with tracing(context, builder):
            grids = list(map(operand_grid, signature.args, values))
            expected = self._expected([len(grid.shape) for grid in grids])
            lengths = [length for grid in grids for length in grid.shape]
            geometry = [
                word
                for grid, core in zip(grids, (*self._shapes, *self._results))
                for word in (0, *grid.shape[: len(core)], *grid.strides[: len(core)])
            ]

            def checked_call(addresses: Any, words: Any, *given: Any) -> Any:
                fits = all_of(
                    a == b for a, b in zip(given, (length for shape in expected for length in shape))
                )
                with when(negated(fits), likely=False):
                    call_python(functools.partial(_refuse, self._names, expected), *given)
                body = look_up(functools.partial(_address, *self._body(signature.args)))
                return call_at(body, 0, addresses, words, 1, 0)

            addresses = stored_words([grid.address for grid in grids])
            calls.propagate(
                context, builder, call_apart(checked_call, addresses, stored_words(geometry), *lengths)[0]
            )
        return context.get_dummy_value()
