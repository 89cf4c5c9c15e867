"""What the stack driver needs to know of an operation."""

import enum
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.target import WIDTH
from numkern._runtime.errors import FactorError, InputError
from numkern._runtime.failures import ItemFactorError
from numkern._runtime.inputs import COMPLEX128, FLOAT32, FLOAT64, Array
from numkern._runtime.stacks.loops import Run, in_lanes, one_by_one
from numkern._simd.grids import Grid
from numkern._simd.tracing import all_of, larger, negated, select, smaller

Sizes = dict[str, Any]
DTypes = tuple[np.dtype[Any], ...]
Core = tuple[str, ...]

#: A first core axis of this name is walked by the operation itself, and is no part of the layout.
TIME = "time"
#: The fewest matrices that repay lanes, and a kernel of their own sizes.
FEWEST_IN_LANES, FEWEST_SPECIALISED = 2, 256


class Method(enum.IntEnum):
    """How a kernel goes through a stack."""

    #: A matrix in each lane.
    LANES = 0
    #: One after another, in scalars.
    SINGLY = 1
    #: One after another, with lanes along the rows.
    BLOCKED = 2


class Operand(NamedTuple):
    """The matrices of one stack, and the bytes from one to the next. Numbers are plain or traced."""

    dtype: np.dtype[Any]
    shape: Sequence[Any]
    strides: Sequence[Any]
    step: Any = 0


class Call(NamedTuple):
    """All that may decide which kernel runs. No history does."""

    sizes: Sizes
    count: Any
    operands: Sequence[Operand]
    #: Whether this is one matrix in compiled code, where no interpreter hides the cost of loops.
    in_a_loop: bool

    def fits(self, limit: int) -> Any:
        return all_of(size <= limit for size in self.sizes.values())

    @property
    def filled(self) -> Any:
        return all_of(size > 0 for size in self.sizes.values())


class Choice(NamedTuple):
    method: Any
    #: For each size of the inputs, whether the kernel has it as a constant.
    constant: Sequence[Any]
    #: Whether it is specialised for the layouts too.
    laid_out: Any


def result_dtype(dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """As in `numpy.linalg`: single precision if all inputs are, and complex if any is."""
    single = all(dtype.char in "efF" for dtype in dtypes)
    if any(dtype.kind == "c" for dtype in dtypes):
        return np.dtype(np.complex64) if single else COMPLEX128
    return FLOAT32 if single else FLOAT64


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype


def cores_in(text: str) -> list[Core]:
    return [tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(([^)]*)\)", text)]


@dataclass(frozen=True, eq=False)
class Operation:
    """A function of a few small matrices. Its fields name its kernels, so they must decide all it does."""

    #: Sizes up to which loops unroll, in lanes and for one matrix. Past `limit` the algorithm is blocked.
    unrolled, unrolled_alone, limit = 9, 6, 16
    #: Constant sizes up to which each step waits for the one before, so that two registers are in flight.
    doubled = 0
    #: Roughly, the nanoseconds for each of the n³ steps of a matrix that is not blocked.
    effort = 0.1
    #: Whether it takes only real input, and gives float64 for all of it.
    widens = False
    can_fail = True
    #: What is said of a finite matrix that fails.
    failure = "did not converge"
    #: Whether it leaves its inputs as they are, so that a shared one needs no copy.
    only_reads = False
    #: Whether it reads each entry of the first input just once, so that lanes need no copy of that.
    reads_first_once = False
    #: Whether `compute` leaves the first input as `prepare` made it, so that a shared one is prepared once.
    spares_first = False

    @property
    def signature(self) -> str:
        """The names and core sizes of the operands, as in ``a(m,k) x(k) -> (m)``."""
        raise NotImplementedError

    @functools.cached_property
    def inputs(self) -> dict[str, Core]:
        given = self.signature.partition("->")[0]
        return dict(zip(re.findall(r"(\w+)\(", given), cores_in(given)))

    @functools.cached_property
    def outputs(self) -> list[Core]:
        return cores_in(self.signature.partition("->")[2])

    @functools.cached_property
    def letters(self) -> list[str]:
        """The sizes of the inputs that are not numbers."""
        return list(dict.fromkeys(x for core in self.inputs.values() for x in core if not x.isdecimal()))

    @property
    def by_columns(self) -> bool:
        """Whether the first input should arrive in Fortran order."""
        return False

    @property
    def accumulates(self) -> bool:
        """Whether `compute` takes the old output after the inputs."""
        return False

    @property
    def shape_error(self) -> type[Exception]:
        """For an input that is not a matrix, or not square. `numpy.linalg` raises its own error there."""
        return FactorError if self.can_fail and not self.widens else InputError

    def keeps_real(self, place: int) -> bool:
        """Whether a real input stays so beside complex ones."""
        return False

    def prepare(self, first: Any) -> Any:
        """A step in place on the first input alone, which says which matrices are sound."""
        return True

    def compute(self, *inputs: Any, **none: Any) -> tuple[Sequence[Any], Any]:
        """Trace the outputs from grids, which may be overwritten, and say which matrices are sound."""
        raise NotImplementedError

    def as_read(self, name: str, item: Array) -> Array:
        """One input matrix, with zeros for any entries that are ignored."""
        return item

    def refuse(self, index: tuple[int, ...], *items: Array) -> None:
        """Raise the error for finite inputs that were not sound."""
        raise ItemFactorError("the matrix{:at} " + self.failure, index, index)

    def output_sizes(self, sizes: Sizes) -> Sizes:
        """The sizes that only outputs have."""
        return {}

    def shape_of(self, core: Core, sizes: Sizes) -> tuple[Any, ...]:
        """With None for a size that is not among those given."""
        known = sizes | self.output_sizes(sizes) if len(sizes) == len(self.letters) else sizes
        return tuple(int(letter) if letter.isdecimal() else known.get(letter) for letter in core)

    def output_dtypes(self, dtypes: DTypes) -> DTypes:
        return (FLOAT64 if self.widens else result_dtype(dtypes),) * len(self.outputs)

    def nanoseconds(self, sizes: Sizes) -> float:
        """Roughly, for one matrix of a long stack."""
        shapes = [self.shape_of(core, sizes) for core in self.inputs.values()]
        items, side = sum(map(math.prod, shapes)), min(shapes[0], default=1)
        return 1.0 + items * (0.3 + self.effort * min(side, self.limit + side / 5))

    def operations(self, sizes: Sizes) -> int:
        """Roughly, the instructions of the unrolled form."""
        shapes = [self.shape_of(core, sizes) for core in self.inputs.values()]
        return 3 * sum(map(math.prod, shapes)) * min(shapes[0], default=1)

    def lanes(self, sizes: Sizes) -> int:
        """The matrices in flight, for sizes that are 0 unless they are constants."""
        return 2 * WIDTH if 0 < max(sizes.values(), default=0) <= self.doubled else WIDTH

    def is_blocked(self, call: Call) -> Any:
        """Where the blocked algorithm has other bits, the sizes alone may decide this."""
        return negated(call.fits(self.limit))

    def choose(self, call: Call) -> Choice:
        blocked, busy = self.is_blocked(call), call.count >= FEWEST_SPECIALISED
        small = call.fits(self.unrolled_alone if call.in_a_loop else self.unrolled)
        constant = all_of([negated(blocked), call.filled, small, call.in_a_loop or busy])
        method = select(call.count >= FEWEST_IN_LANES, Method.LANES, Method.SINGLY)
        laid_out = all_of([not call.in_a_loop, negated(blocked), busy])
        return Choice(select(blocked, Method.BLOCKED, method), [constant] * len(call.sizes), laid_out)

    def trace(self, method: int, run: Run) -> Any:
        """Trace the loop over a run. Returns the first failure, or -1."""
        if method == Method.LANES:
            return in_lanes(self, run)
        return one_by_one(self, run, method == Method.BLOCKED)


@dataclass(frozen=True, eq=False)
class System(Operation):
    """An operation that solves with a square matrix."""

    #: Whether the right-hand side is one vector.
    vector: bool

    @property
    def signature(self) -> str:
        return "a(n,n) b(n) -> (n)" if self.vector else "a(n,n) b(n,k) -> (n,k)"

    def solve(self, a: Grid, b: Grid) -> tuple[Grid, Any]:
        raise NotImplementedError

    def compute(self, a: Grid, b: Grid) -> tuple[list[Grid], Any]:
        x, sound = self.solve(a, b.column if self.vector else b)
        return [x[:, 0] if self.vector else x], sound


@dataclass(frozen=True, eq=False)
class Rectangular(Operation):
    """An operation on an m × n matrix. Its outputs may have the smaller of the two as a size p."""

    def output_sizes(self, sizes: Sizes) -> Sizes:
        return {"p": smaller(sizes["m"], sizes["n"])}

    @property
    def longest(self) -> int:
        """The longer side of a thin matrix that is not blocked. Less, if an output is its square."""
        return 1024

    def is_blocked(self, call: Call) -> Any:
        side, length = smaller(call.sizes["m"], call.sizes["n"]), larger(call.sizes["m"], call.sizes["n"])
        slight = (length <= 4 * self.limit) | (length * side * side <= self.limit**3)
        return negated(all_of([side <= self.limit, slight, call.fits(self.longest)]))
