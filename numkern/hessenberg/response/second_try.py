"""The response from the balanced A itself, for the points at which the Hessenberg form may have lost digits.

A solution is refined until the response settles. For a wide band the Hessenberg form is tried as the solver.
It fails on the smallest responses, so the points that remain get an LU factorisation each.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._runtime.inputs import FLOAT64, Array
from numkern._runtime.pseudorandom import scattered
from numkern._runtime.threads import spread
from numkern._simd.flow import first_of
from numkern._simd.traceable import separately, traceable
from numkern._simd.views import Matrix, Stack, Vector
from numkern.hessenberg.matrices import Form, reduced, survey
from numkern.hessenberg.response.banded import Band, column_step
from numkern.hessenberg.response.graph import links, narrow_order
from numkern.hessenberg.response.refinement import System
from numkern.hessenberg.response.solvers import by_hessenberg, by_lu
from numkern.hessenberg.response.transfer import DOUBTFUL, REGULAR, Model

#: The Hessenberg form is tried from this many diagonals below the main one, and two more for each input.
_WIDE = 24
#: Factors of more entries than this get one lane, to save memory.
_MOST_IN_LANES = 1 << 22


class _Arrays(NamedTuple):
    """The fields of a `Band` and of its `System`, and the `points` and `entries` of `solvers`."""

    a: Matrix
    lower: int
    upper: int
    b: Matrix
    c: Matrix
    exponents: Matrix
    direct: Matrix
    points: Matrix
    entries: Stack


def _solve(*arguments: Any) -> None:
    """For the fields of `_Arrays`, the lanes of LU or else 0, and the solver's own grids."""
    a, lower, upper, b, c, exponents, direct, points, entries, lanes, *own = arguments
    solver = partial(by_lu, width=lanes) if lanes else by_hessenberg
    solver(System(Band(a, lower, upper), b, c, exponents, direct), points, entries, *own)


@traceable
def _trace_hessenberg(arrays: Any, h: Any, q: Any, measures: Any) -> None:
    separately(_solve, *arrays, 0, h, q, measures)


@traceable
def _trace_lu(arrays: Any, probes: Any, size: Any, lanes: Any) -> None:
    first_of(*((lanes == x, partial(separately, _solve, *arrays, x, probes, size)) for x in (WIDTH, 1)))


@kernel
def _refine_by_hessenberg(arrays: _Arrays, h: Matrix, q: Matrix, measures: Vector) -> None:
    _trace_hessenberg(arrays, h, q, measures)


@kernel
def _refine_by_lu(arrays: _Arrays, probes: Matrix, size: Vector, lanes: int) -> None:
    _trace_lu(arrays, probes, size, lanes)


def redo(
    model: Model,
    reduction: tuple[Form, Array | None] | None,
    s: Array,
    unsure: Array,
    out: Array,
    verdicts: Array,
    threads: int | None,
) -> None:
    """Correct the `unsure` entries of `out`, and decide each doubtful point. `reduction` is A's, if known."""
    linked = links(model.a, model.b, model.c)
    if not linked.all():
        np.copyto(out, model.direct, where=unsure & ~linked)
        unsure &= linked
    own, is_dual = model, model.b.shape[1] > model.c.shape[1]
    if is_dual:
        own = model.dual()
    else:
        unsure, out = unsure.swapaxes(1, 2), out.swapaxes(1, 2)
    (order, lower, upper), (_, inputs, outputs), n = narrow_order(own.a), out.shape, len(own.a)
    a, exponents = (
        own.a.take(order, 0).take(order, 1),
        np.add.outer(own.b_exponents, own.c_exponents, dtype=FLOAT64),
    )
    system = a, lower, upper, own.b[order].T, own.c[order].T, exponents, own.direct.T

    def refine(wanted: Array, lanes: int, nanoseconds: float, solver: Any, *given: Any) -> None:
        chosen = np.flatnonzero(wanted)

        def task(i: int, j: int) -> None:
            some = chosen[np.minimum(np.arange(i, j + (i - j) % lanes), j - 1)]  # idle lanes repeat the last
            points, entries = np.empty((3, len(some))), np.empty((3, inputs, outputs, len(some)))
            shifts, answers, by_point = s[some], out[some], entries.transpose(0, 3, 1, 2)
            points[0], points[1], points[2] = shifts.real, shifts.imag, verdicts[some]
            by_point[0], by_point[1], by_point[2] = answers.real, answers.imag, unsure[some]
            solver(_Arrays(*system, points, entries.reshape(3, -1, len(some))), *given)
            out.real[some], out.imag[some], unsure[some] = by_point
            verdicts[some] = points[2]

        if len(chosen):
            spread(task, len(chosen), len(chosen) * nanoseconds, threads, lanes)

    if lower >= _WIDE + 2 * inputs and unsure.any():
        (h, norm, scale), q = reduction or reduced(model.a, None, threads)
        if q is not None:
            if is_dual:
                h, q = h.T[::-1, ::-1], q[:, ::-1]
                norm = survey(h)[0]
            wanted = unsure.any(axis=(1, 2)) & (verdicts == REGULAR)
            refine(
                wanted,
                WIDTH,
                2.0 * inputs * n * n,
                _refine_by_hessenberg,
                h,
                q[order],
                np.array([norm, scale]),
            )
    if (wanted := unsure.any(axis=(1, 2)) | (verdicts == DOUBTFUL)).any():
        lanes = WIDTH if n * column_step(n, lower + upper) <= _MOST_IN_LANES else 1
        each = n * (inputs * (20.0 + outputs + lower + upper) + 0.1 * lower * (lower + upper))
        refine(wanted, lanes, each, _refine_by_lu, scattered(2, 2, n), np.abs(a).max(keepdims=True)[0], lanes)
