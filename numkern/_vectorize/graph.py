"""The record of what a function did with its arguments, and its replay into a kernel."""

import contextvars
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numkern._runtime.stacks.loops import as_grid, rooms
from numkern._runtime.stacks.operation import Operation
from numkern._simd.complexes import Complex, each_part, is_complex, parts
from numkern._simd.flow import Variable, when
from numkern._simd.grids import Grid, all_indices
from numkern._simd.tracing import all_of, any_lane, is_traced, opaque, select, traced, width_of
from numkern._vectorize.elementwise import as_number, evaluate

#: The most arithmetic operations in one function. That many take about half a minute to compile.
MOST_OPERATIONS = 60_000


class Step(NamedTuple):
    """A call of `numkern.linalg`."""

    operation: Operation
    #: Of each input: its shape, and whether it is complex.
    operands: tuple[tuple[tuple[int, ...], bool], ...]
    unrolled: bool
    #: Whether its failure fails the whole item.
    raising: bool


class Node(NamedTuple):
    """One number, or the results of a step. `operands` are earlier nodes."""

    #: "constant", "input", "step", "result", or the name of a function.
    name: str
    detail: Any
    operands: tuple[int, ...] = ()


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Any, int] = {}
        self._size = 0
        #: A weak reference to the last plain array that ``+=`` or `out` has replaced, not changed.
        self.replaced: Callable[[], Any] = lambda: None
        self.constant(0.0)  # NumPy's `diag` and `tril` fill with the number 0, so that node is zero

    def reserve(self, operations: int) -> None:
        """Refuse what would be too large, before it is made."""
        if self._size + operations > MOST_OPERATIONS:
            raise ValueError(
                f"the function has more than {MOST_OPERATIONS:,} operations once its loops and arrays are "
                "written out: use scan for a long loop, and numkern.linalg for large matrices"
            )

    def add(self, node: Node, operations: int = 1, key: Any = None) -> int:
        """The number of this node. An equal one that exists is used again."""
        number = self._numbers.get(key or node)
        if number is None:
            self.reserve(operations)
            self._size += operations
            number = self._numbers[key or node] = len(self.nodes)
            self.nodes.append(node)
        return number

    def constant(self, value: Any) -> int:
        return self.add(Node("constant", value), key=repr(value))  # which tells −0.0 from 0.0


#: The graph that is being recorded.
recording: contextvars.ContextVar[Graph] = contextvars.ContextVar("graph")


class Recorded:
    """The nodes of a graph that its outputs need. Its `repr` is a hash of them."""

    def __init__(self, graph: Graph, outputs: Sequence[Sequence[int]]) -> None:
        needed = set(itertools.chain(*outputs))
        for number in reversed(range(len(graph.nodes))):
            if number in needed:
                needed.update(graph.nodes[number].operands)
        self.nodes, self.outputs = {number: graph.nodes[number] for number in sorted(needed)}, outputs
        self._name = hashlib.sha256(repr((self.nodes, outputs)).encode()).hexdigest()

    def __repr__(self) -> str:
        return self._name

    @property
    def steps(self) -> list[Step]:
        return [node.detail for node in self.nodes.values() if node.name == "step"]

    def depending_only_on(self, places: Iterable[int]) -> list[int]:
        """The nodes that need no inputs but these."""
        given, found = set(places), dict[int, None]()
        for number, node in self.nodes.items():
            if node.detail[0] in given if node.name == "input" else all(x in found for x in node.operands):
                found[number] = None
        return list(found)


def _is_finite(values: Iterable[Any]) -> Any:
    return all_of(abs(part) < math.inf for value in values for part in parts(as_number(value)))


class Replay:
    """Traces nodes in their order. An input or a step's result is read where it is first needed."""

    def __init__(
        self, recorded: Recorded, read: Callable[[int, tuple[int, ...]], Any], earlier: Any = None
    ) -> None:
        self._recorded, self._read = recorded, read
        self._values: dict[int, Any] = dict(earlier._values) if earlier else {}
        #: For each step that may fail the item: whether it succeeded, and whether it had finite input if not.
        self._verdicts: list[tuple[Any, Any]] = list(earlier._verdicts) if earlier else []

    def _value(self, number: int) -> Any:
        if number not in self._values:
            name, detail, operands = self._recorded.nodes[number]
            found: Any
            if name == "constant":
                found = (
                    Complex(traced(detail.real), traced(detail.imag))
                    if is_complex(detail)
                    else traced(detail)
                )
            elif name == "input":
                found = self._read(*detail)
            elif name == "step":
                found = self._step(detail, list(map(self._value, operands)))
            elif name == "result":
                grids, sound = self._values[operands[0]]
                found = each_part(lambda part: select(sound, part, math.nan), grids[detail[0]][detail[1]])
            else:
                found = evaluate(name, detail, *map(self._value, operands))
            self._values[number] = found
        return self._values[number]

    def _step(self, step: Step, values: list[Any]) -> tuple[list[Grid], Any]:
        """Its results, and where they are sound."""
        given = iter(values)
        operands = [[as_number(next(given)) for _ in range(math.prod(shape))] for shape, _ in step.operands]
        shapes = [x if step.unrolled else list(map(opaque, x)) for x, _ in step.operands]
        widths = [width_of(0, *(entries if step.operation.only_reads else values)) for entries in operands]
        work = rooms(step.operation, shapes, [paired for _, paired in step.operands], widths)
        for grid, (shape, _), entries in zip(work, step.operands, operands):
            for index, entry in zip(all_indices(shape), entries):
                grid[index] = entry
        prepared = step.operation.prepare(work[0])
        results, computed = step.operation.compute(*work)
        sound = all_of([prepared, computed])
        if is_traced(sound) and step.raising:
            finite = Variable(False, sound)
            with when(any_lane(~sound), likely=False):
                finite.value = _is_finite(values)
            self._verdicts.append((sound, finite.value))
        return list(map(as_grid, results)), sound

    def run(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if self._recorded.nodes[number].name not in ("input", "result"):
                self._value(number)

    def finish(self, outputs: Sequence[Grid]) -> Any:
        """Trace the rest, fill grids of constant shapes, and say which items are sound.

        A step that fails on NaN or infinity is excused if no output shows it: the function has masked it.
        """
        self.run(self._recorded.nodes)
        values = [
            [as_number(self._value(number)) for number in numbers] for numbers in self._recorded.outputs
        ]
        for grid, entries in zip(outputs, values):
            for index, value in zip(grid.indices(), entries):
                grid[index] = value
        if not self._verdicts:
            return True
        sound = Variable(all_of(succeeded for succeeded, _ in self._verdicts), outputs[0].like.real)
        with when(any_lane(~sound.value), likely=False):
            masked = _is_finite(itertools.chain(*values))
            sound.value = all_of(succeeded | (masked & ~finite) for succeeded, finite in self._verdicts)
        return sound.value
