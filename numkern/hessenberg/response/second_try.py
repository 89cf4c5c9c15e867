"""The response from the balanced A itself, for the points at which the Hessenberg form may have lost digits.

A solution is refined until the response settles. For a wide band the Hessenberg form is tried as the solver.
It fails on the smallest responses, so the points that remain get an LU factorisation each.
"""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import product
from numkern._runtime.inputs import COMPLEX128, INT64, Array
from numkern._runtime.pseudorandom import spaced
from numkern._runtime.threads import spread
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.numbers import fma, magnitude
from numkern._simd.views import (
    AnyMatrix,
    AnyStack,
    Complexes,
    DenseMatrix,
    DenseStack,
    Integers,
    Vector,
    View,
    restride,
)
from numkern.hessenberg.matrices import Form, reduced, survey
from numkern.hessenberg.response.banded import PANEL, Band, factor, row_step, solve_transposed
from numkern.hessenberg.response.graph import links, narrow_order
from numkern.hessenberg.response.refinement import SUM_ROWS, System, corrected, start, step
from numkern.hessenberg.response.transfer import DOUBTFUL, REGULAR, SINGULAR, Model
from numkern.hessenberg.shifted import solve_hessenberg
from numkern.hessenberg.solver.batch import U

#: A point has no answer when one rounding of each entry of sI − A can move a typical response by this share.
_LOST = 0.25
#: Refinement also ends when its corrections have shrunk by this factor, as they do at a true zero.
_VANISHED, _MOST_STEPS = 2.0**-200, 60
#: sI − A is scaled if its largest entry lies beyond 2^±this.
_RANGE = 800
#: The Hessenberg form is tried from this many diagonals below the main one, for so many steps and points.
_WIDE, _HESSENBERG_STEPS, _POINTS_AT_ONCE = 24, 6, 64
#: It is not believed on a response below this share of the states.
_FAINT = 2.0**-72


@kernel
def _start_each(b: Vector, sums: DenseStack, x: AnyMatrix, found: AnyMatrix) -> None:
    for i in range(len(x)):
        start(b, sums[i], x[i], found[i])


@kernel(inline=True)
def _conclude(
    system: System, j: int, found: View, size: float, has_settled: bool, unsure: View, out: View
) -> bool:
    """Take the settled responses that are not faint. Returns whether another step is of no use."""
    is_over = True
    for o in range(len(found)):
        faint = scaled(_FAINT * size, system.b_exponents[j] + system.c_exponents[o])
        if unsure[o] and magnitude(found[o]) > faint:
            if has_settled:
                out[o], unsure[o] = corrected(out[o], found[o]), False
            is_over = has_settled
    return is_over


@kernel
def _step_each(
    system: System,
    j: int,
    s: Complexes,
    chosen: Integers,
    sums: DenseStack,
    x: AnyMatrix,
    found: AnyMatrix,
    sizes: Vector,
    done: View,
    unsure: AnyStack,
    out: AnyStack,
) -> None:
    """`step` for each point that is not `done`. `sizes` starts as zeros, and keeps the first corrections'."""
    for i in range(len(s)):
        if not done[i]:
            size, has_settled = step(system, j, s[i], 1.0, sums[i], x[i], found[i])
            sizes[i], entries = (
                sizes[i] if sizes[i] else size,
                (unsure[chosen[i], :, j], out[chosen[i], :, j]),
            )
            done[i] = _conclude(system, j, found[i], sizes[i], has_settled, *entries)


def _refine_by_hessenberg(
    system: System, form: Form, q: Array, s: Array, chosen: Array, j: int, unsure: Array, out: Array
) -> None:
    """Settle what it can of input `j` at the `chosen` points, and clear that from `unsure`."""
    n, count, outputs, points = len(q), len(chosen), out.shape[1], s[chosen]
    sums = np.empty((count, SUM_ROWS, max(n, outputs) + WIDTH))
    sizes, done = np.zeros(count), np.zeros(count, bool)
    x, found = np.empty((count, n), COMPLEX128), np.empty((count, outputs), COMPLEX128)
    solved, exponents = np.empty((n, count), COMPLEX128), np.empty(count, INT64)
    _start_each(system.b[:, j], sums, x, found)
    for _ in range(_HESSENBERG_STEPS):
        solve_hessenberg(*form, points, product(q.T, x.T, 1), solved, exponents, done[:0])
        np.negative(product(q, solved, 1).T, out=x)
        x[exponents != 0] = np.nan
        _step_each(system, j, points, chosen, sums, x, found, sizes, done, unsure, out)
        if done.all():
            break


@kernel(lazy=True)
def _is_lost(
    band: Band, s: complex, scale: float, lu: View, swaps: Integers, doubled: View, pair: View
) -> bool:
    """Whether rounding decides a typical response, by its componentwise condition number.

    Norms cannot tell a pole from a chain of integrators, whose large response is exact. The factors of a
    point that is not lost are left in `lu`.
    """
    (m, lower, upper), w, x = band, pair[0], pair[1]
    for side, own in enumerate((Band(m.T, upper, lower), band)):
        if not factor(own, s, scale, lu, swaps, doubled):
            return True
        for i in range(len(m)):
            pair[side, i] = spaced(i + side * len(m))
        solve_transposed(own, lu, swaps, pair[side])
    response, movement = 0j, 0.0
    for k in range(len(m)):
        response = fma(spaced(k), x[k], response)
        row = magnitude(s) * scale * magnitude(w[k])
        for i in range(max(0, k - lower), min(len(m), k + upper + 1)):
            row += abs(m[k, i]) * scale * magnitude(w[i])
        movement += U * row * magnitude(x[k])
    return _LOST * magnitude(response) < movement < np.inf


@kernel(inline=True)
def _refine_by_lu(
    system: System,
    j: int,
    s: complex,
    scale: float,
    lu: View,
    swaps: Integers,
    sums: DenseMatrix,
    x: View,
    found: View,
) -> bool:
    """Put the responses to input `j` into `found`. False if they do not settle."""
    start(system.b[:, j], sums, x, found)
    first = 0.0
    for _ in range(_MOST_STEPS):
        solve_transposed(system.band, lu, swaps, x)
        size, has_settled = step(system, j, s, scale, sums, x, found)
        first = first if first else size
        if has_settled or size <= _VANISHED * first:
            return True
    return False


@kernel
def _redo_by_lu(
    system: System,
    size: float,
    s: Complexes,
    chosen: Integers,
    unsure: AnyStack,
    out: AnyStack,
    verdicts: Integers,
    memory: View,
    rows: View,
    sums: DenseMatrix,
    swaps: Integers,
) -> None:
    """`size` is the largest magnitude in A."""
    band, n = system.band, len(system.b)
    lu = restride(memory, (n, n), (16 * row_step(n, band.lower + band.upper), 16))
    doubled, pair, found = rows[: 2 * PANEL], rows[2 * PANEL :, :n], rows[2 * PANEL + 1, : out.shape[1]]
    for place in range(len(chosen)):
        i = chosen[place]
        top = floor_log2(max(size, abs(s[i].real), abs(s[i].imag)))
        scale = scaled(1.0, min(-top, 1022) if abs(top) > _RANGE else 0)
        if verdicts[i] == DOUBTFUL:
            is_regular = not _is_lost(band, s[i], scale, lu, swaps, doubled, pair)
        else:
            is_regular = factor(band, s[i], scale, lu, swaps, doubled)
        for j in range(out.shape[2]):
            is_wanted = False
            for o in range(len(found)):
                is_wanted |= unsure[i, o, j]
            if is_regular and is_wanted:
                is_regular = _refine_by_lu(system, j, s[i], scale, lu, swaps, sums, pair[0], found)
                for o in range(len(found)):
                    if unsure[i, o, j]:
                        out[i, o, j] = corrected(out[i, o, j], found[o])
        verdicts[i] = REGULAR if is_regular else SINGULAR


def _try_hessenberg(
    system: System,
    form: Form,
    q: Array,
    s: Array,
    unsure: Array,
    out: Array,
    verdicts: Array,
    threads: int | None,
) -> None:
    for j in range(out.shape[2]):
        chosen = np.flatnonzero(unsure[:, :, j].any(axis=1) & (verdicts == REGULAR)).astype(INT64)

        def task(first: int, end: int, j: int = j, chosen: Array = chosen) -> None:
            for i in range(first, end, _POINTS_AT_ONCE):
                _refine_by_hessenberg(system, form, q, s, chosen[i:end][:_POINTS_AT_ONCE], j, unsure, out)

        spread(task, len(chosen), 3.0 * len(chosen) * len(q) ** 2, threads, WIDTH)


def _try_lu(
    system: System, s: Array, unsure: Array, out: Array, verdicts: Array, threads: int | None
) -> None:
    chosen = np.flatnonzero(unsure.any(axis=(1, 2)) | (verdicts == DOUBTFUL)).astype(INT64, copy=False)
    (m, lower, upper), n, longest = system.band, len(system.b), max(system.c.shape)

    def task(i: int, j: int) -> None:
        memory = np.empty(n * row_step(n, lower + upper) + n, COMPLEX128)
        rows, sums = np.empty((2 * PANEL + 2, longest | 4), COMPLEX128), np.empty((SUM_ROWS, longest + WIDTH))
        _redo_by_lu(
            system, size, s, chosen[i:j], unsure, out, verdicts, memory, rows, sums, np.empty(n, INT64)
        )

    if len(chosen):
        size = np.abs(m).max()
        spread(task, len(chosen), len(chosen) * n * (300.0 + (lower + upper) * (2.0 + 0.03 * lower)), threads)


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
        own, unsure, out = model.dual(), unsure.swapaxes(1, 2), out.swapaxes(1, 2)
    order, lower, upper = narrow_order(own.a.T)
    band = Band(own.a.T.take(order, 0).take(order, 1), lower, upper)
    sides = own.b[order], own.b_exponents, own.c[order], own.c_exponents, own.direct
    system = System(band, *map(np.ascontiguousarray, sides))
    if lower >= _WIDE and unsure.any():
        (h, norm, scale), q = reduction or reduced(model.a, None, threads)
        if q is not None:
            if is_dual:
                h, q = h.T[::-1, ::-1], q[:, ::-1]
                norm = survey(h)[0]
            _try_hessenberg(system, (h, norm, scale), q[order], s, unsure, out, verdicts, threads)
    _try_lu(system, s, unsure, out, verdicts, threads)
