"""A tabulated run, and the form in which kernels take both it and a plain run."""

from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import by_type, kernel
from numkern._runtime.inputs import Array
from numkern._simd.lanes import full
from numkern._simd.memory import store_whole
from numkern._simd.views import Complexes, DenseMatrix, DenseVector
from numkern.spectral.grid import add_grids, add_real_grid
from numkern.spectral.ladder import PASS, Frequencies, sum_block
from numkern.spectral.run import Run, mirror_of

#: Rough nanoseconds for each instant, to decide on threads.
PHASE_COST, STEP_COST, _GRID_COST = 1.0, 0.08, 4.0
NO_CELLS = np.empty((0, 0))
NO_CELLS.flags.writeable = False


class Table(NamedTuple):
    """What `tabulate` gives. `run` is the run that it stands for, and the other fields are private."""

    run: Run
    #: How many leading lines, of the run and of its mirror, are left to the ladder.
    head: int
    #: The grid of the other lines divided by `scale`, and below it that of a mirror with its own amplitudes.
    #: A single row is the real part of a grid that is centred on zero frequency.
    cells: Array
    centre: int
    scale: float
    #: The reach and the bound.
    limits: tuple[float, float]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self.run == other.run

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.run)

    def __reduce__(self) -> tuple[Any, ...]:
        from numkern.spectral.tabulation import tabulate

        return tabulate, (self.run,)

    def __repr__(self) -> str:
        return repr(self.run).replace("Run", "Table", 1)


def _of_run(run: Any) -> Any:
    mirror, held = mirror_of(run)
    return run.offset, run.step, run.amps, run.first, mirror, held, NO_CELLS, 0, 1.0


def _of_table(run: Any) -> Any:
    (mirror, held), (offset, step, amps, first, _) = mirror_of(run.run), run.run
    return offset, step, amps[: run.head], first, mirror, held[: run.head], run.cells, run.centre, run.scale


def lines_of(run: Run | Table) -> tuple[float, float, Array, int, int, Array, Array, int, float]:
    """The offset, step, amplitudes, first, kind of mirror, its amplitudes, cells, centre and scale."""
    return _of_table(run) if isinstance(run, Table) else _of_run(run)


def is_table(numba_type: Any) -> bool:
    return getattr(numba_type, "instance_class", None) is Table


by_type(lambda run: _of_table if is_table(run) else _of_run, lines_of)


def cost_of(amps: Array, held: Array, cells: Array) -> float:
    return PHASE_COST + STEP_COST * (len(amps) + len(held)) + _GRID_COST * len(cells) / 2


@kernel(inline=True)
def sum_lines(
    f: Frequencies,
    amps: Complexes,
    mirror: int,
    held: Complexes,
    cells: DenseMatrix,
    centre: int,
    scale: float,
    t: DenseVector,
    width: int,
    sums: DenseMatrix,
) -> None:
    """`sum_block`, and then the lines in `cells`."""
    if len(amps) or len(held) or not len(cells):
        sum_block(f, amps, mirror, held, t, width, sums)
    else:
        for i in range(0, len(t), PASS.width):
            store_whole(sums[0, i:], full(PASS, 0.0))
            store_whole(sums[1, i:], full(PASS, 0.0))
    if len(cells) == 1:
        add_real_grid(f, cells[0], scale, t, sums)
    elif len(cells):
        add_grids(f, mirror, cells, centre, scale, t, sums)
