"""The two solvers under refinement, each run on groups of points that fill the lanes.

`points` has rows for the two parts of s and for the verdict. `entries` has the two parts of the responses and
whether they are unsure, each with a row for every input and output. A point is a column of both.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import ASSIGN
from numkern._simd.bridge import call
from numkern._simd.complexes import Complex, Number, fma, magnitude, select
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid
from numkern._simd.powers import exact_exponent_of, power_of_two, times_power_of_two
from numkern._simd.tile import VECTOR
from numkern._simd.tracing import any_lane, larger, smaller, traced
from numkern._simd.views import DenseVector, Matrix, Vector, scratch
from numkern._simd.workspace import carve
from numkern.hessenberg.response.banded import Band, Factors
from numkern.hessenberg.response.refinement import Refinement, System
from numkern.hessenberg.response.transfer import DOUBTFUL, REGULAR, SINGULAR, TOLERANCE
from numkern.hessenberg.solver.batch import Hessenberg, U, solve_batch, work_size
from numkern.hessenberg.solver.step import carve_state, flattened

#: A point has no answer when one rounding of each entry of sI − A can move a typical response by this share.
_LOST = 0.25
#: sI − A is scaled if its largest entry lies beyond 2^±this.
_RANGE = 800.0
_LU_STEPS, _HESSENBERG_STEPS = 60, 6
#: The Hessenberg form is not believed on a response below this share of the largest state.
_FAINT = 2.0**-64


def _groups(points: Grid, entries: Grid, width: int) -> Iterator[tuple[Grid, Grid]]:
    for first in span(0, points.shape[1], width):
        yield (
            points[:, first].stored(width=width, blocked=False),
            entries[:, :, first].stored(width=width, blocked=False),
        )


def _any_output(refinement: Refinement, is_wanted: Any) -> Any:
    found = Variable(False, refinement.found.like.real)
    for o in span(refinement.found.shape[0]):
        found.value = found.value | is_wanted(o)
    return found.value


def _correct(entry: Grid, second: Number, where: Any) -> None:
    """A first answer stays if it was right, and if the states of the second overflowed."""
    first, size = Complex(entry[0], entry[1]), magnitude(second)
    better = select(where & (size == size) & ~(magnitude(second - first) <= TOLERANCE * size), second, first)
    entry[0], entry[1], entry[2] = better.real, better.imag, select(where, 0.0, entry[2])


@kernel
def _solve_reduced(h: Matrix, q: Matrix, measures: Vector, s: Matrix, x: Matrix, exponents: Vector) -> None:
    """(A − sI) y = 2^exponents x into `x`, whose rows hold the real parts and then the imaginary ones."""
    _solve_in(np.empty(work_size(len(h), 4, VECTOR.width)), h, q, measures, s, x, exponents)


@kernel(inline=True)
def _solve_in(
    work: DenseVector, h: Matrix, q: Matrix, measures: Vector, s: Matrix, x: Matrix, exponents: Vector
) -> None:
    state, work = carve_state(work, len(h), 4, VECTOR.width)
    results, work = carve(work, 2, VECTOR.width)
    shifts = scratch(1, VECTOR.width, np.complex128)[0]
    for lane in range(VECTOR.width):
        shifts[lane] = complex(s[0, lane], s[1, lane])
    multiply_fused(flattened(state[:, :2]), q.T, x, ASSIGN)
    solve_batch(Hessenberg(h, measures[0], int(measures[1])), shifts, 0.0, state, results, work)
    multiply_fused(x, q, flattened(state[:, :2]), ASSIGN)
    for lane in range(VECTOR.width):
        exponents[lane] = results[0, lane]


def _as_numbers(lanes: Grid, count: int) -> Grid:
    """With a last axis for the `count` numbers that lie at each entry."""
    return replace(lanes.stored(width=0, imaginary=None).column, shape=(*lanes.shape, count))


def by_hessenberg(system: System, points: Grid, entries: Grid, h: Grid, q: Grid, measures: Grid) -> None:
    """Settle what the Hessenberg form can. `measures` are its norm and exponent."""
    width, outputs = VECTOR.width, system.c.shape[0]
    pairs = Grid.empty([q.shape[0], 2], traced(0.0, width))
    refinement = Refinement(system, pairs[:, 0].stored(imaginary=pairs.strides[1]))
    exponents = Grid.on_stack([1], pairs.like)
    for point, answers in _groups(points, entries, width):

        def solve(x: Grid, point: Grid = point) -> None:
            lanes = _as_numbers(point, width), _as_numbers(x, 2 * width), _as_numbers(exponents, width)[0]
            call(_solve_reduced, h, q, measures, *lanes)
            for i in span(x.shape[0]):
                x[i] = -times_power_of_two(x[i], -exponents[0])

        for j in span(system.b.shape[0]):

            def is_wanted(o: Any, j: Any = j, own: Grid = answers[:, j * outputs :]) -> Any:
                faint = times_power_of_two(_FAINT * refinement.size.value, system.exponents[j, o])
                return (own[2, o] != 0.0) & (magnitude(refinement.found[o]) > faint)

            s, wanted = Complex(point[0], point[1]), partial(_any_output, refinement, is_wanted)
            settled = refinement.run(j, s, traced(1.0, width), solve, _HESSENBERG_STEPS, wanted)
            for o in span(outputs):
                _correct(answers[:, j * outputs + o], refinement.found[o], settled & is_wanted(o))


def _is_lost(band: Band, s: Number, scale: Any, w: Grid, x: Grid, probe: Grid) -> Any:
    """Whether rounding decides the typical response ``probe @ x``, whose adjoint solution is `w`.

    This is its componentwise condition number. Norms cannot tell a pole from a chain of integrators, whose
    large response is exact.
    """
    response, movement = Variable(0.0, s), Variable(0.0, scale)
    for i in span(x.shape[0]):
        response.value, row = fma(x[i], probe[i], response.value), Variable(magnitude(s) * magnitude(x[i]))
        for k in span(*band.columns(i)):
            row.value = fma(abs(band.m[i, k]) * scale, magnitude(x[k]), row.value)
        movement.value = fma(U * row.value, magnitude(w[i]), movement.value)
    return (_LOST * magnitude(response.value) < movement.value) & (movement.value < np.inf)


def by_lu(system: System, points: Grid, entries: Grid, probes: Grid, size: Grid, width: int) -> None:
    """Settle the rest, and give each point its verdict. `size` holds the largest magnitude in A."""
    band, outputs, zero = system.band, system.c.shape[0], traced(0.0, width)
    w, x = (Grid.empty(band.m.shape[:1], Complex(zero, zero)) for _ in "wx")
    factors, refinement, regular = Factors(band, x.like), Refinement(system, x), Variable(True, zero)
    for point, answers in _groups(points, entries, width):
        top = exact_exponent_of(larger(larger(abs(point[0]), abs(point[1])), size[0]))
        scale = power_of_two(select(abs(top) > _RANGE, larger(smaller(-top, 1022.0), -1022.0), 0.0))
        s, doubtful, regular.value = Complex(point[0], point[1]) * scale, point[2] == DOUBTFUL, True
        with when(any_lane(doubtful)):
            regular.value, w[:] = factors.factor(band.T, s, scale) | ~doubtful, probes[0]
            factors.solve(w)
        regular.value = factors.factor(band, s, scale) & regular.value
        with when(any_lane(doubtful)):
            x[:] = probes[1]
            factors.solve(x)
            regular.value = regular.value & ~(doubtful & _is_lost(band, s, scale, w, x, probes[0]))
        for j in span(system.b.shape[0]):
            own = answers[:, j * outputs :]
            wanted = regular.value & _any_output(refinement, lambda o, own=own: own[2, o] != 0.0)
            settled = refinement.run(j, s, scale, factors.solve, _LU_STEPS, partial(traced, wanted))
            regular.value = regular.value & (settled | ~wanted)
            for o in span(outputs):
                _correct(own[:, o], refinement.found[o], settled & (own[2, o] != 0.0))
        point[2] = select(regular.value, REGULAR, SINGULAR)
