"""The product as an operation of the stack driver, for any dtypes and for vectors."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

from numkern._dense.product.dots import dots
from numkern._dense.product.gemv import ONE_ROW, flat_product
from numkern._dense.product.matrices import multiply, nanoseconds
from numkern._dense.product.routes import STACK_ROUTES, Job, suits_gemv
from numkern._dense.product.tiled import ASSIGN
from numkern._runtime.inputs import FLOAT32, FLOAT64
from numkern._runtime.stacks.loops import Run, Stack
from numkern._runtime.stacks.operation import Call, Choice, Operation, Sizes
from numkern._simd.bridge import heed_interrupts
from numkern._simd.flow import first_of, panels, span
from numkern._simd.gathering import Layout
from numkern._simd.grids import Grid
from numkern._simd.tracing import all_of, any_of, larger, negated, opaque, select

#: The items of an operand that are converted to float64 at once, and its fewest rows or columns.
_STAGED, _FEWEST_STAGED = 1 << 18, 128
#: The most terms of a product that a formula writes out. Longer code would outrun the CPU's decoder.
_STRAIGHT = 120


def _is_readable(x: Grid) -> bool:
    return x.storage.dtype == FLOAT64 and not x.paired


def _staged(x: Grid, filled: bool = True) -> Grid:
    return x if _is_readable(x) else x.in_memory(filled)


def _in_blocks(c: Grid, a: Grid, b: Grid, mode: int) -> None:
    """Copy what kernels cannot read to planes of float64, a block at a time."""
    (m, n), side = c.shape, larger(_STAGED // larger(b.shape[0], 512), _FEWEST_STAGED)
    for j, right in panels(n, side):
        columns = _staged(b[:, j:right])
        for i, bottom in panels(m, side):
            block = c[i:bottom, j:right]
            heed_interrupts(m * n)
            sums = _staged(block, filled=False)
            multiply(sums, _staged(a[i:bottom]), columns, mode, fused=False)
            if sums is not block:
                block[()] = sums


def _single_row(c: Grid, x: Grid, b: Grid, mode: int) -> None:
    """A vector times a float32 matrix, which is read where it lies."""
    sums = _staged(c, filled=False)
    flat_product(sums, _staged(x), b, mode, ONE_ROW, False)
    if sums is not c:
        c[()] = sums


def _joined(run: Run) -> Run:
    """One product for the whole run, where one operand is shared and the others continue their own axes."""
    a, b, c = run.stacks

    def continues(stack: Stack, axis: int) -> Any:
        length = stack.first.shape[axis]
        return (length == 1) | (stack.step == length * stack.first.strides[axis])

    def extended(stack: Stack, *wanted: Any) -> Stack:
        shape, strides = list(stack.first.shape), list(stack.first.strides)
        for axis, joins in enumerate(wanted):
            strides[axis] = select(all_of([joins, shape[axis] == 1]), stack.step, strides[axis])
            shape[axis] = select(joins, shape[axis] * run.count, shape[axis])
        return stack._replace(first=replace(stack.first, shape=shape, strides=strides))

    down = all_of([run.count > 1, b.step == 0, continues(a, 0), continues(c, 0)])
    across = all_of([run.count > 1, negated(down), a.step == 0, continues(b, 1), continues(c, 1)])
    stacks = extended(a, down), extended(b, False, across), extended(c, down, across)
    return run._replace(stacks=stacks, count=select(down | across, 1, run.count))


@dataclass(frozen=True, eq=False)
class Product(Operation):
    #: The core sizes of each input: "mk" or "k", and "kn" or "k".
    left: str
    right: str
    mode: int = ASSIGN
    widens: bool = False
    #: Of the second input.
    name: str = "b"
    can_fail, only_reads = False, True

    @property
    def signature(self) -> str:
        left, right, result = map(",".join, (self.left, self.right, self.left[:-1] + self.right[1:]))
        return f"a({left}) {self.name}({right}) -> ({result})"

    def keeps_real(self, place: int) -> bool:
        return True

    def nanoseconds(self, sizes: Sizes) -> float:
        return 1.0 + nanoseconds(sizes.get("m", 1), sizes["k"], sizes.get("n", 1), fused=False)

    def operations(self, sizes: Sizes) -> int:
        return 2 * math.prod(sizes.values())

    def choose(self, call: Call) -> Choice:
        kinds = {operand.dtype.kind for operand in call.operands}
        scattered = any_of(
            (x.step == x.dtype.itemsize) & (call.count > 1) for x in call.operands[:2] if x.shape[1:]
        )
        doubles = all(operand.dtype == FLOAT64 for operand in call.operands)
        plain = doubles and (self.right == "k" or call.operands[1].strides[1] == FLOAT64.itemsize)
        sizes = (call.sizes.get(letter, 1) for letter in "mkn")
        job = Job(*sizes, call.count, "c" in kinds, kinds == {"f"}, plain, scattered, call.in_a_loop)  # type: ignore[call-arg]
        method: Any = len(STACK_ROUTES)
        constant: dict[str, Any] = dict.fromkeys("mkn", False)
        for number, route in reversed(list(enumerate(STACK_ROUTES))):
            taken = route.condition(job)
            method = select(taken, number, method)
            constant = {x: select(taken, new, constant[x]) for x, new in zip("mkn", route.constant(job))}
        laid_out = all_of([constant["k"], any_of([job.count > 1, job.is_long])])
        return Choice(method, [constant[letter] for letter in call.sizes], any_of([laid_out, job.is_deep]))

    def _as_matrices(self, run: Run) -> Run:
        """A vector on the left is a row, and one on the right a column."""

        def shaped(stack: Stack, row: bool, column: bool) -> Stack:
            first, layout = stack.first.column if column else stack.first, stack.layout
            if layout != Layout.ANY and column:
                layout = Layout.PACKED_COLUMNS
            return stack._replace(first=first.row if row else first, layout=layout)

        (a, b, c), row, column = run.stacks, self.left == "k", self.right == "k"
        return run._replace(stacks=(shaped(a, row, False), shaped(b, False, column), shaped(c, row, column)))

    def trace(self, method: int, run: Run) -> int:
        run = self._as_matrices(run)
        if method < len(STACK_ROUTES):
            STACK_ROUTES[method].kernel(run, self.mode)
            return -1
        run = _joined(run)
        for number in span(run.count):
            a, b, c = (stack.at(number).stored(blocked=True) for stack in run.stacks)
            if all(map(_is_readable, (a, b, c))):
                multiply(c, a, b, self.mode, fused=False)
                continue
            if self.right == "k":
                c, a, b = c.T, b.T, a.T
            single = "k" in (self.left, self.right) and b.storage.dtype == FLOAT32 and not c.paired
            first_of(
                (
                    single and (c.shape[0] == 1) & suits_gemv(b) & (b.shape[0] > 0) & (b.shape[1] > 0),
                    functools.partial(_single_row, c, a, b, self.mode),
                ),
                (True, functools.partial(_in_blocks, c, a, b, self.mode)),
            )
        return -1

    def compute(self, a: Grid, b: Grid) -> tuple[list[Any], bool]:
        """For a formula that has this product among its steps."""
        left, right = a.row if self.left == "k" else a, b.column if self.right == "k" else b
        (m, k), n, like = left.shape, right.shape[1], a.like * b.like
        if m < 3 or m * k * n <= _STRAIGHT:
            dots(c := Grid.empty((m, n), like), left, right, ASSIGN)
        else:
            c, rows = Grid.on_stack((m, n), like), Grid.on_stack((m, k), left.like)
            rows[()] = left
            for i in span(opaque(m)):
                dots(c[i].row, rows[i].row, right, ASSIGN)
        return [c[0 if self.left == "k" else slice(None), 0 if self.right == "k" else slice(None)]], True


@functools.cache
def product_of(left_vector: bool, right_vector: bool, mode: int, widens: bool, name: str = "b") -> Product:
    return Product("k" if left_vector else "mk", "k" if right_vector else "kn", mode, widens, name)
