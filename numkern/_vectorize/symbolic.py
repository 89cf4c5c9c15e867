"""Arrays that record what is done with them.

One holds the numbers of its nodes in an ordinary integer array. So NumPy itself does the indexing,
broadcasting and stacking, and a slice is a view, as the user's code expects.
"""

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from numkern._runtime.inputs import COMPLEX128, FLOAT64, INT64, Array
from numkern._runtime.stacks.operation import Call, Operand, Operation
from numkern._runtime.stacks.planning import checked_measures, split
from numkern._vectorize.elementwise import FUNCTIONS, ON_TRUTHS, SYNONYMS
from numkern._vectorize.graph import Node, Step, recording

DTYPES = {"b": np.dtype(bool), "f": FLOAT64, "c": COMPLEX128}
#: The meaning of each function that is not elementwise, by its name in NumPy. `functions` fills it.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {}

_NO_TRUTH = "an `if`, `while`, `and`, `or`, `min` or `max` cannot depend on the data: use np.where"
_NO_NUMBER = "a traced value is not a Python number: leave out float(), and use NumPy's functions on it"
NO_ROOM = (
    "a traced value can be assigned only into an array of floats that is made inside the function: "
    "start from a = np.array(a, float)"
)
_NO_INDEX = "an index, a mask or a count cannot depend on the data: use np.where"


def kind_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind not in "biufc":
        raise TypeError(f"vectorize traces only numbers, got dtype {dtype}")
    return dtype.kind if dtype.kind in DTYPES else "f"


def widest(*arrays: "Symbolic") -> str:
    return max((array.kind for array in arrays), key="bfc".index)


def holds_symbols(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "O" and any(map(holds_symbols, value.flat))
    if isinstance(value, dict):
        return any(map(holds_symbols, value.values()))
    return any(map(holds_symbols, value)) if isinstance(value, list | tuple) else isinstance(value, Symbolic)


def symbolic(value: Any) -> "Symbolic":
    """Any number, array or nested list."""
    if recording.get().replaced() is not None:  # its other names would go on with the old values
        raise TypeError(NO_ROOM)
    if isinstance(value, Symbolic):
        return value
    if isinstance(value, np.ndarray | list | tuple) and holds_symbols(value):
        if isinstance(value, np.ndarray) and not value.ndim:
            return value.item()
        items = list(map(symbolic, value))
        return Symbolic(np.array([item.nodes for item in items]), widest(*items))
    array, graph = np.asarray(value), recording.get()
    graph.reserve(array.size)
    kind = kind_of(array.dtype)
    return Symbolic.of(map(graph.constant, array.astype(DTYPES[kind]).ravel().tolist()), array.shape, kind)


def unsupported(name: str) -> TypeError:
    return TypeError(f"vectorize cannot trace {name}")


def record(name: str, paired: bool, kind: str, operands: Sequence["Symbolic"]) -> "Symbolic":
    """A node for each entry of the broadcast operands."""
    graph, together = recording.get(), np.broadcast(*(x.nodes for x in operands))
    graph.reserve(together.size)
    return Symbolic.of(
        (graph.add(Node(name, paired, tuple(map(int, x)))) for x in together), together.shape, kind
    )


def apply(name: str, *values: Any) -> "Symbolic":
    """An elementwise function."""
    operands = list(map(symbolic, values))
    kind = widest(*operands)
    name = ON_TRUTHS.get(name, name) if kind == "b" else name
    function = FUNCTIONS.get(SYNONYMS.get(name, name))
    if function is None or (kind == "c" and function.complex is None):
        if hasattr(np, name) and all(x.is_constant for x in operands):
            return symbolic(getattr(np, name)(*(x.constant() for x in operands)))
        raise unsupported(f"np.{name}" + " of complex numbers" * bool(function))
    if function.exact and kind != "c" and all(x.is_constant for x in operands):
        with np.errstate(all="ignore"):
            return symbolic(getattr(np, name)(*(x.constant().astype(FLOAT64) for x in operands)))
    return record(
        SYNONYMS.get(name, name), kind == "c", function.gives or ("c" if kind == "c" else "f"), operands
    )


def _numpy_name(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return ".".join([*module.split(".")[1:2], function.__name__])


class Symbolic(NDArrayOperatorsMixin):
    def __init__(self, nodes: Any, kind: str, keep_up: Callable[[], None] | None = None) -> None:
        """A view that NumPy cannot make has `keep_up`, to run before a use and after an assignment."""
        self._nodes, self.kind, self._keep_up, self._graph = np.asarray(nodes), kind, keep_up, recording.get()

    @property
    def nodes(self) -> Array:
        if self._graph is not recording.get(None):
            raise TypeError("a traced array has outlived its call: make a stored array outside the function")
        if self._keep_up:
            self._keep_up()
        return self._nodes

    @classmethod
    def of(cls, nodes: Iterator[int], shape: Sequence[int], kind: str) -> "Symbolic":
        return cls(np.fromiter(nodes, INT64, math.prod(shape)).reshape(shape), kind)

    shape = property(lambda self: self._nodes.shape)
    ndim = property(lambda self: self.nodes.ndim)
    size = property(lambda self: self.nodes.size)
    dtype = property(lambda self: DTYPES[self.kind])
    T = property(lambda self: Symbolic(self.nodes.T, self.kind, self._keep_up))
    mT = property(lambda self: self.swapaxes(-1, -2))
    flat = property(lambda self: self.reshape(-1) if self.nodes.flags.c_contiguous else iter(self.flatten()))
    real = property(lambda self: self._part("real"), lambda self, x: self.real.__setitem__(..., x))
    imag = property(lambda self: self._part("imag"), lambda self, x: self.imag.__setitem__(..., x))

    def _part(self, name: str) -> "Symbolic":
        """As in NumPy, a complex array and its parts see each other's changes."""
        if self.kind != "c":
            return self if name == "real" else apply(name, self)
        nodes = apply(name, self).nodes
        old_part, old_whole = nodes.copy(), self.nodes.copy()

        def keep_up() -> None:
            if (assigned := nodes != old_part).any():
                parts = {x: apply(x, self) for x in ("real", "imag")} | {name: Symbolic(nodes, "f")}
                np.copyto(self.nodes, record("complex", False, "c", [*parts.values()]).nodes, where=assigned)
            if (self.nodes != old_whole).any():
                nodes[...] = old_part[...] = apply(name, self).nodes
                old_whole[...] = self.nodes

        return Symbolic(nodes, "f", keep_up)

    @property
    def is_constant(self) -> bool:
        nodes = recording.get().nodes
        return all(nodes[number].name == "constant" for number in self.nodes.flat)

    def constant(self, refusal: str = _NO_NUMBER) -> Array:
        if not self.is_constant:
            raise TypeError(refusal)
        values = [recording.get().nodes[number].detail for number in self.nodes.flat]
        return np.array(values, self.dtype).reshape(self.shape)

    def __bool__(self) -> bool:
        return bool(self.constant(_NO_TRUTH))

    def __float__(self) -> float:
        return float(self.constant())

    def __complex__(self) -> complex:
        return complex(self.constant())

    def __int__(self) -> int:
        return int(self.constant(_NO_INDEX))

    def __index__(self) -> int:
        return self.constant(_NO_INDEX).__index__()

    def __repr__(self) -> str:
        return f"<traced {self.dtype} of shape {self.shape}>"

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator["Symbolic"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> "Symbolic":
        return Symbolic(self.nodes[_plain_index(index)], self.kind, self._keep_up)

    def __setitem__(self, index: Any, value: Any) -> None:
        given = symbolic(value)
        if given.kind == "c" != self.kind:
            raise TypeError(
                "a complex value cannot be assigned into a real array: make that with dtype=complex"
            )
        self.nodes[_plain_index(index)] = given.astype(self.dtype).nodes
        if self._keep_up:
            self._keep_up()

    def fill(self, value: Any) -> None:
        self[...] = value

    def tolist(self) -> Any:
        return [item.tolist() for item in self] if self.ndim else self

    def item(self, *index: Any) -> "Symbolic":
        return Symbolic(self.nodes.item(*index), self.kind)

    def __deepcopy__(self, memo: Any = None) -> "Symbolic":
        return Symbolic(self.nodes.copy(), self.kind)

    __copy__ = __deepcopy__

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """All arithmetic is in double precision, whatever is asked for."""
        kind = np.dtype(dtype).kind
        if kind not in DTYPES and self.is_constant:
            return self.constant().astype(dtype)
        if kind == "i":
            return apply("trunc", self.real) + 0.0
        if kind not in DTYPES:
            raise unsupported(f"a conversion to {np.dtype(dtype)}")
        source = self != 0 if kind == "b" != self.kind else self.real if kind == "f" else self
        return Symbolic(source.nodes.copy(), kind)

    def reshape(self, *shape: Any, **options: Any) -> "Symbolic":
        return Symbolic(self.nodes.reshape(*shape, **options), self.kind, self._keep_up)

    def transpose(self, *axes: Any) -> "Symbolic":
        return Symbolic(self.nodes.transpose(*axes), self.kind)

    def flatten(self) -> "Symbolic":
        return Symbolic(self.nodes.flatten(), self.kind)

    def __getattr__(self, name: str) -> Any:
        """A method is NumPy's function of that name. Arrays of Python objects look for ufuncs here too."""
        if name.startswith("_") or not (name in ARRAY_FUNCTIONS or name in FUNCTIONS or name == "conj"):
            if not name.startswith("_") and name not in ("sort", "put", "resize") and self.is_constant:
                return getattr(self.constant(), name)
            raise AttributeError(f"vectorize cannot trace the attribute {name}")
        return functools.partial(getattr(np, name), self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if self.is_constant or (dtype is not None and np.dtype(dtype).kind != "O"):
            return np.asarray(self.constant(NO_ROOM), dtype)
        objects = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            objects[index] = self[index]
        return objects

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = (None,), **options: Any
    ) -> Any:
        if method == "at" and isinstance(inputs[0], Symbolic):
            return inputs[0]._update(ufunc, *inputs[1:])
        if "where" in options and method == "__call__" and out[0] is not None:
            mask = options.pop("where")
            return self.__array_ufunc__(
                np.positive, method, np.where(symbolic(mask), ufunc(*inputs, **options), out[0]), out=out
            )
        if method == "outer":
            first, second = map(symbolic, inputs)
            inputs = first.reshape(first.shape + (1,) * second.ndim), second
        if method not in ("__call__", "outer") or options:
            raise unsupported(
                f"np.{ufunc.__name__}" + (f" with {', '.join(options)}" if options else f".{method}")
            )
        result = ARRAY_FUNCTIONS.get(ufunc.__name__, functools.partial(apply, ufunc.__name__))(*inputs)
        target = out[0]
        if isinstance(target, np.ndarray) and target.dtype.kind != "O" and not result.is_constant:
            result = np.broadcast_to(result, target.shape).copy()
            recording.get().replaced = weakref.ref(
                target.base if isinstance(target.base, np.ndarray) else target
            )
            return result
        if target is None or not target.ndim:  # `+=` leaves a scalar's other names alone
            return result
        target[...] = result
        return target

    def _update(self, ufunc: Any, index: Any, *others: Any) -> None:
        """``ufunc.at``"""
        places = np.arange(self.size).reshape(self.shape)[_plain_index(index)]
        operands = [np.broadcast_to(symbolic(x), places.shape) for x in others]
        for i in np.ndindex(places.shape):
            entry = np.unravel_index(places[i], self.shape)
            self[entry] = ufunc(self[entry], *(x[i] for x in operands))

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, keywords: Any) -> Any:
        name = _numpy_name(function)
        if name in ARRAY_FUNCTIONS:
            return ARRAY_FUNCTIONS[name](*arguments, **keywords)
        refusal = str(unsupported(f"np.{name}"))
        return function(
            *_constants(arguments, refusal), **{k: _constants(v, refusal) for k, v in keywords.items()}
        )

    @staticmethod
    def as_step(operation: Operation, inputs: Sequence[Any], out: Any, raising: bool) -> list["Symbolic"]:
        """What the stack driver does with symbolic arrays."""
        operands, cores = list(map(symbolic, inputs)), list(operation.inputs.values())
        if operation.widens:
            raise unsupported("numkern.smallblas: call numkern.linalg")
        measures = checked_measures(operation, [x.shape for x in operands])
        described = [Operand(x.dtype, split(x.shape, core)[1], ()) for x, core in zip(operands, cores)]
        call, graph = Call(measures.sizes, 1 << 30, described, False), recording.get()
        if operation.can_fail and operation.is_blocked(call):
            raise unsupported(
                f"a factorisation of shape {described[0].shape}: call numkern.linalg on the stack"
            )
        unrolled = not operation.can_fail or (call.filled and call.fits(operation.unrolled))
        given = tuple((tuple(x.shape), x.dtype.kind == "c") for x in described)
        step = Step(operation, given, unrolled, raising)
        dtypes = operation.output_dtypes(tuple(DTYPES[widest(x, symbolic(0.0))] for x in operands))
        shapes = measures.output_shapes(operation)
        results = [Symbolic(np.zeros(shape, INT64), kind_of(dtype)) for shape, dtype in zip(shapes, dtypes)]
        stacks = [np.broadcast_to(x.nodes, (*measures.batch, *y.shape)) for x, y in zip(operands, described)]
        for item in np.ndindex(*measures.batch):
            nodes = tuple(number for stack in stacks for number in stack[item].ravel().tolist())
            made = graph.add(
                Node("step", step, nodes), operation.operations(measures.sizes) if unrolled else len(nodes)
            )
            for place, result in enumerate(results):
                for index in np.ndindex(result.shape[len(item) :]):
                    result.nodes[item + index] = graph.add(Node("result", (place, index), (made,)), 0)
        if out is None:
            return results
        out[...] = results[0]
        return [out]


def _constants(value: Any, refusal: str) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_constants(item, refusal) for item in value)
    return value.constant(refusal) if isinstance(value, Symbolic) else value


def _plain_index(index: Any) -> Any:
    return _constants(index, _NO_INDEX)
