"""The decorator, and what it returns."""

import contextlib
import functools
import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import numkern._vectorize.tensors  # noqa: F401
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array, integer
from numkern._runtime.stacks.from_python import as_numbers, run, run_into
from numkern._runtime.stacks.operation import TIME, DTypes, Operation, cores_in, result_dtype
from numkern._runtime.stacks.planning import checked_measures, measure, split
from numkern._vectorize.fixed import Fixed, Shapes
from numkern._vectorize.graph import MOST_OPERATIONS, Graph, Node, Recorded, recording
from numkern._vectorize.kernels import Formula
from numkern._vectorize.rebinding import Bindings, active
from numkern._vectorize.symbolic import (
    DTYPES,
    NO_ROOM,
    Symbolic,
    holds_symbols,
    kind_of,
    symbolic,
    unsupported,
)

_CORES = r"\((\w+(,\w+)*)?\)(,\((\w+(,\w+)*)?\))*"
_WEAK = bool, int, float, complex


@dataclass(frozen=True, eq=False)
class _Declared(Operation):
    """The user's signature, for the driver's checks of shapes."""

    spelling: str
    can_fail = False

    @property
    def signature(self) -> str:
        return self.spelling


def _spelled(names: Sequence[str], inputs: Sequence[Sequence[Any]], outputs: Sequence[Sequence[Any]]) -> str:
    given, made = ([f"({','.join(map(str, core))})" for core in cores] for cores in (inputs, outputs))
    return f"{' '.join(name + core for name, core in zip(names, given))} -> {' '.join(made)}"


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names = []
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        names = [x.name for x in inspect.signature(function).parameters.values() if x.kind < x.VAR_POSITIONAL]
    return [*names, *(f"argument_{i}" for i in range(len(names), count))][:count]


def _true_cause(error: Exception) -> TypeError | None:
    """For an error in which another library hides it."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith("scipy.") and re.search(
            "object|traced|sequence", str(error)
        ):
            return unsupported("a function of SciPy on traced values: use NumPy's, or numkern.linalg")
    return TypeError(NO_ROOM) if "array element with a sequence" in str(error) and error.__cause__ else None


class Vectorized:
    """A function that `vectorize` has decorated. The plain function is its `__wrapped__`."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], signature: str) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self._function, self.signature = function, signature
        inputs, outputs = map(cores_in, signature.split("->"))
        self._declared = _Declared(_spelled(_parameter_names(function, len(inputs)), inputs, outputs))
        self._traced: dict[Any, tuple[Formula, Bindings]] = {}
        self._fixed: dict[Shapes, Fixed] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Where this has taken the function's name, pickle finds the function as an attribute of it."""
        function: Any = self._function
        path = self.__qualname__.split(".")
        if (
            functools.reduce(lambda x, name: getattr(x, name, None), path, sys.modules.get(self.__module__))
            is self
        ):
            function.__qualname__ = f"{self.__qualname__}.__wrapped__"
        return _rebuilt, (function, self.signature)

    def _results(self, arguments: Sequence[Symbolic]) -> list[Symbolic]:
        """Run the function on one item, and check its results against the signature."""
        try:
            returned = active.get().rebound(self._function)(*arguments)
        except (TypeError, ValueError) as error:
            if cause := _true_cause(error):
                raise cause.with_traceback(error.__traceback__) from None
            raise
        cores, code = self._declared.outputs, getattr(self._function, "__code__", None)
        where = self.__name__ + (f" ({code.co_filename}, line {code.co_firstlineno})" if code else "")
        given = list(returned) if isinstance(returned, tuple | list) and len(cores) > 1 else [returned]
        if len(given) != len(cores) or any(value is None for value in given):
            found = sum(value is not None for value in given)
            raise ValueError(
                f"{where} returned {found} results, and its signature {self.signature} has {len(cores)}"
            )
        results, sizes = (
            list(map(symbolic, given)),
            measure(self._declared, [x.shape for x in arguments]).sizes,
        )
        for place, (result, core) in enumerate(zip(results, cores)):
            if result.ndim == len(core):
                sizes = {x: length for x, length in zip(core, result.shape) if not x.isdecimal()} | sizes
            expected = tuple(int(x) if x.isdecimal() else sizes.get(x, x) for x in core)
            if result.shape != expected:
                raise ValueError(
                    f"result {place} of {where} has shape {result.shape}, and its signature says {expected}"
                )
        return results

    def _trace(self, shapes: Shapes, dtypes: DTypes, weak: tuple[bool, ...]) -> tuple[Formula, Bindings]:
        graph, bindings = Graph(), Bindings(self._function)
        tokens = recording.set(graph), active.set(bindings)
        try:
            graph.reserve(sum(map(math.prod, shapes)))
            arguments = [
                Symbolic.of(
                    (graph.add(Node("input", (place, i))) for i in np.ndindex(shape)), shape, kind_of(dtype)
                )
                for place, (shape, dtype) in enumerate(zip(shapes, dtypes))
            ]
            results = self._results(arguments)
            recorded = Recorded(graph, [x.nodes.ravel().tolist() for x in results])
            bindings.settle()
        finally:
            recording.reset(tokens[0])
            active.reset(tokens[1])
        strong = [dtype for dtype, is_weak in zip(dtypes, weak or [False] * len(dtypes)) if not is_weak]
        real = np.finfo(result_dtype([np.result_type(*strong or [FLOAT64])])).dtype
        kinds = {"b": DTYPES["b"], "f": real, "c": np.result_type(real, np.complex64)}
        spelling = _spelled(list(self._declared.inputs), shapes, [x.shape for x in results])
        return Formula(
            recorded, spelling, tuple(kinds[x.kind] for x in results), name=self.__name__
        ), bindings

    def formula(self, shapes: Shapes, dtypes: DTypes, weak: tuple[bool, ...] = ()) -> Formula:
        """The trace for these core shapes. It is made again if a name that it has read was changed since."""
        key = shapes, dtypes, weak if any(weak) else ()
        known = self._traced.get(key)
        if known is None or not known[1].are_current():
            known = self._traced[key] = self._trace(*key)
        return known[0]

    def _arrays(self, arguments: Sequence[Any]) -> tuple[tuple[Array, ...], tuple[bool, ...]]:
        names = self._declared.inputs
        if len(arguments) != len(names):
            raise TypeError(
                f"{self.__name__} takes {len(names)} arrays ({', '.join(names)}), got {len(arguments)}"
            )
        arrays = tuple(
            x if type(x) is np.ndarray and x.dtype.kind in "fc" else as_numbers(x, COMPLEX128, name)
            for x, name in zip(arguments, names)
        )
        return arrays, tuple([type(x) in _WEAK for x in arguments])

    def _inside_a_trace(self, arguments: Sequence[Any]) -> list[Any]:
        arrays = list(map(symbolic, arguments))
        shapes = _core_shapes(self._declared, *(x.shape for x in arrays))
        batch = measure(self._declared, [x.shape for x in arrays]).batch
        stacks: list[Any] = [np.broadcast_to(x, (*batch, *shape)) for x, shape in zip(arrays, shapes)]
        items = [self._results([stack[index].copy() for stack in stacks]) for index in np.ndindex(*batch)]
        return [np.stack(results).reshape((*batch, *results[0].shape)) for results in zip(*items)]

    def _by_position(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """With the function's defaults for those that are left out."""
        if not keywords and len(arguments) >= len(self._declared.inputs):
            return tuple(arguments)
        parameters: Any = {}
        with contextlib.suppress(ValueError):
            parameters = inspect.signature(self._function).parameters
        found = list(arguments)
        for name in list(self._declared.inputs)[len(arguments) :]:
            default = getattr(parameters.get(name), "default", inspect.Parameter.empty)
            if (value := keywords.pop(name, default)) is inspect.Parameter.empty:
                break
            found.append(value)
        for name in keywords if len(found) >= len(self._declared.inputs) else ():
            raise TypeError(
                f"{self.__name__} got the unexpected keyword {name}: give it a place in the signature, "
                "or bind it with functools.partial before vectorize"
            )
        return tuple(found)

    def __call__(
        self,
        /,
        *arguments: Any,
        out: Array | None = None,
        errors: Errors = "raise",
        threads: int | None = None,
        **keywords: Any,
    ) -> Any:
        """Apply the function to each item of the broadcast batch. `out` is for a function of one result."""
        if keywords or len(arguments) < len(self._declared.inputs):
            arguments = self._by_position(arguments, keywords)
        if recording.get(None) and holds_symbols(arguments):
            results: Sequence[Any] = self._inside_a_trace(arguments)
            if out is not None:
                out[...] = results[0]
        else:
            arrays, weak = self._arrays(arguments)
            shapes = _core_shapes(self._declared, *[x.shape for x in arrays])
            results = run(
                self.formula(shapes, tuple([x.dtype for x in arrays]), weak), arrays, out, errors, threads
            )
        if out is not None:
            return out
        results = [x if x.ndim else x[()] for x in results]
        return tuple(results) if results[1:] else results[0]

    def scan(
        self,
        carry: Sequence[Any],
        xs: Sequence[Any],
        args: Sequence[Any] = (),
        *,
        errors: Errors = "raise",
        threads: int | None = None,
    ) -> tuple[tuple[Any, ...], tuple[Array, ...]]:
        """Run the function along time, as ``*carry, *y = f(*carry, *x, *args)`` for each step.

        Parameters
        ----------
        carry : tuple of arrays
            The first arguments, which the first results replace at each step.
        xs : tuple of arrays
            The next arguments, each with time as its first axis. There must be at least one.
        args : tuple of arrays
            The last arguments, which are the same at every step.
        errors : {"raise", "nan"}
            With "nan", an item's results are NaN from the step at which it fails.

        Returns
        -------
        carry, ys : tuples of arrays
            The last carried values, and each further result with time as its first axis.
        """
        for name, given in ("carry", carry), ("xs", xs), ("args", args):
            if not isinstance(given, tuple | list):
                raise TypeError(f"{name} must be a tuple of arrays, such as (x,), got {type(given).__name__}")
        (arrays, weak), timed = (
            self._arrays(self._by_position([*carry, *xs, *args], {})),
            range(len(carry), len(carry) + len(xs)),
        )
        steps = {arrays[i].shape[:1] for i in timed}
        if len(steps) != 1 or () in steps:
            raise ValueError(
                f"xs must be arrays with one length of time first, got shapes {[np.shape(x) for x in xs]}"
            )
        one_step = [x.shape[1:] if i in timed else x.shape for i, x in enumerate(arrays)]
        shapes, batch = _core_shapes(self._declared, *one_step), measure(self._declared, one_step).batch
        formula = _along_time(
            self._carrying(shapes, [x.dtype for x in arrays], weak, len(carry)), len(carry), timed
        )
        inputs = [np.moveaxis(x, 0, -1 - len(shapes[i])) if i in timed else x for i, x in enumerate(arrays)]
        outputs, views = [], []
        for core, dtype in zip(formula.outputs, formula.dtypes):
            shape = (*batch, *(int(size) for size in core if size != TIME))
            outputs.append(np.empty((len(arrays[timed[0]]), *shape) if TIME in core else shape, dtype))
            views.append(np.moveaxis(outputs[-1], 0, len(batch)) if TIME in core else outputs[-1])
        run_into(formula, inputs, views, errors, threads)
        return tuple(x if x.ndim else x[()] for x in outputs[: len(carry)]), tuple(outputs[len(carry) :])

    def _carrying(self, shapes: Shapes, dtypes: list[Any], weak: tuple[bool, ...], carried: int) -> Formula:
        """The trace in which carried values have the kind that they come back with."""
        while True:
            formula = self.formula(shapes, tuple(dtypes), weak)
            returned = [tuple(map(int, core)) for core in formula.outputs[:carried]]
            if returned != list(shapes[:carried]):
                raise ValueError(
                    f"the carry has shapes {list(shapes[:carried])}, and comes back with {returned}"
                )
            widened = [
                np.result_type(old, new) if "bfc".index(kind_of(new)) > "bfc".index(kind_of(old)) else old
                for old, new in zip(dtypes[:carried], formula.dtypes)
            ]
            if widened == dtypes[:carried]:
                kept = [  # one that starts wider than it comes back must still hold its start
                    new if kind_of(old) == kind_of(new) else np.result_type(old, new, np.float32)
                    for old, new in zip(widened, formula.dtypes)
                ]
                return _with_dtypes(formula, (*kept, *formula.dtypes[carried:]))
            dtypes[:carried] = widened

    def fixed(self, *shapes: Sequence[int]) -> Callable[..., None]:
        """Make ``step(*inputs, *outputs)``, which does one item of these core shapes inside ``@njit``.

        It has the same bits and allocates nothing. An output may be the same array as an input. One without
        axes is given as an array of one entry. In compiled code a failed item's outputs are NaN.
        """
        plain = tuple(tuple(integer(n, "a size", 0, MOST_OPERATIONS) for n in shape) for shape in shapes)
        if len(plain) != len(self._declared.inputs) or _core_shapes(self._declared, *plain) != plain:
            raise ValueError(f"fixed takes the core shape of each input of {self.signature}, got {plain}")
        return self._fixed.get(plain) or self._fixed.setdefault(plain, Fixed(self, plain))


@functools.lru_cache(maxsize=1024)
def _core_shapes(declared: Operation, *shapes: tuple[int, ...]) -> Shapes:
    checked_measures(declared, shapes)
    return tuple(tuple(split(shape, core)[1]) for shape, core in zip(shapes, declared.inputs.values()))


@functools.lru_cache(maxsize=256)
def _with_dtypes(formula: Formula, dtypes: DTypes) -> Formula:
    return replace(formula, dtypes=dtypes)


@functools.lru_cache(maxsize=256)
def _along_time(formula: Formula, carried: int, timed: range) -> Formula:
    inputs = [(TIME, *core) if i in timed else core for i, core in enumerate(formula.inputs.values())]
    outputs = [core if i < carried else (TIME, *core) for i, core in enumerate(formula.outputs)]
    return replace(formula, spelling=_spelled(list(formula.inputs), inputs, outputs), carried=carried)


@functools.lru_cache(maxsize=256)
def _rebuilt(function: Callable[..., Any], signature: str) -> Vectorized:
    return Vectorized(function, signature)


def vectorize(signature: str) -> Callable[[Callable[..., Any]], Vectorized]:
    """Turn a NumPy function of small arrays into one SIMD kernel for any batch.

    The function is traced once for each set of core shapes and dtypes. The kernel is cached on disk, and
    gives the same bits on every CPU.

    It may use arithmetic, indexing, Python loops and helpers, NumPy's common functions and `numkern.linalg`.
    It may not branch on its data: use `numpy.where`.

    Parameters
    ----------
    signature : str
        The core shapes, as in `numpy.vectorize`, such as ``"(n,n),(n)->(n),()"``. A size may be a number.

    Returns
    -------
    callable
        A decorator. Its result ``f`` has ``f(*arrays, out=None, errors="raise", threads=None)``,
        ``f.scan(carry, xs, args)`` and ``f.fixed(*shapes)``.

    Examples
    --------
    >>> @vectorize("(n,n),(n)->()")
    ... def distance(covariance, x):
    ...     return np.sqrt(x @ np.linalg.solve(covariance, x))
    >>> distance([[4, 0], [0, 1]], [[2, 0], [6, 4]])
    array([1., 5.])
    """
    if not isinstance(signature, str):
        raise TypeError('vectorize needs a signature, as in @vectorize("(n),(n)->()")')
    plain = re.sub(r"\s", "", signature)
    if not re.fullmatch(f"{_CORES}->{_CORES}", plain):
        raise ValueError(f'the signature must look like "(m,n),(n)->(m),()", got {signature!r}')
    return lambda function: Vectorized(function, plain)
