"""One product of any size, for kernels, for Python and for traced code.

Each output adds its terms in ascending k, however it is blocked. The output overlaps neither operand.
"""

import functools
from typing import Any

from numkern._compile.decorators import jittable, kernel
from numkern._dense.product.dots import dots
from numkern._dense.product.routes import take_route
from numkern._dense.product.tiled import ADD, ASSIGN, CONTINUE, DEDUCT, SUBTRACT
from numkern._runtime.inputs import FLOAT64
from numkern._runtime.threads import WORTH_SHARING, spread, thread_limit
from numkern._simd.bridge import array_at, call, call_python
from numkern._simd.flow import first_of, when
from numkern._simd.grids import Grid
from numkern._simd.tile import TILE
from numkern._simd.traceable import traceable
from numkern._simd.tracing import current
from numkern._simd.views import Matrix

#: Rough nanoseconds for one multiplication and addition, and for reading one item.
TERM_COST, ITEM_COST = 0.02, 0.06
#: Threads share one matrix in multiples of this many rows or columns.
_GRAIN = 2 * TILE.width
#: After a first real product in some mode, the modes that add and that subtract another.
_FOLLOWING = {
    ASSIGN: (ADD, SUBTRACT),
    ADD: (ADD, SUBTRACT),
    SUBTRACT: (SUBTRACT, ADD),
    CONTINUE: (CONTINUE, DEDUCT),
    DEDUCT: (DEDUCT, CONTINUE),
}


def nanoseconds(m: Any, k: Any, n: Any, fused: bool) -> Any:
    """Fused operands are usually fresh in this core's cache, so another thread takes longer to repay."""
    return TERM_COST / 2 * m * k * n if fused else TERM_COST * m * k * n + ITEM_COST * ((m + n) * k + m * n)


def _spread(fused: bool, mode: int, threads: int, *words: int) -> int:
    """Give each thread a part of the output's longer side. Each part packs the other operand again."""
    c, a, b = (array_at(words[i], words[i + 1 : i + 3], words[i + 3 : i + 5], FLOAT64) for i in (0, 5, 10))
    (m, n), serially = c.shape, multiply_fused if fused else multiply_unfused

    def rows(i: int, j: int) -> None:
        serially(c[i:j], a[i:j], b, mode)

    def columns(i: int, j: int) -> None:
        serially(c[:, i:j], a, b[:, i:j], mode)

    duration, team = nanoseconds(m, len(b), n, fused), None if threads < 0 else threads
    spread(rows if m >= n else columns, max(m, n), duration, team, _GRAIN, even=True)
    return 0


@traceable
def _route_or_spread(c: Any, a: Any, b: Any, mode: Any, threads: Any, fused: bool) -> None:
    words = [word for x in (c, a, b) for word in (x.address, *x.shape, *x.strides)]
    long = (threads != 0) & (nanoseconds(a.shape[0], a.shape[1], b.shape[1], fused) >= WORTH_SHARING)
    first_of(
        (long, lambda: call_python(functools.partial(_spread, fused), mode, threads, *words)),
        ((c.shape[0] > 0) & (c.shape[1] > 0), lambda: take_route(c, a, b, mode, fused)),
    )


@kernel
def _fused(c: Matrix, a: Matrix, b: Matrix, mode: int, threads: int) -> None:
    _route_or_spread(c, a, b, mode, threads, True)


@kernel
def _unfused(c: Matrix, a: Matrix, b: Matrix, mode: int, threads: int) -> None:
    _route_or_spread(c, a, b, mode, threads, False)


@kernel
def multiply_fused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _fused(c, a, b, mode, 0)


@kernel
def multiply_unfused(c: Matrix, a: Matrix, b: Matrix, mode: int) -> None:
    _unfused(c, a, b, mode, 0)


@jittable()
def shared_product(c: Any, a: Any, b: Any, mode: int, threads: int | None) -> None:
    """`multiply_fused` on several threads. Compiled code runs it on one, so a driver can serve both."""
    _fused(c, a, b, mode, thread_limit(threads))


def multiply(c: Grid, a: Grid, b: Grid, mode: int = ASSIGN, fused: bool = True) -> None:
    """The product of real or complex grids. Blocked ones are float64, and go by products of their planes."""
    if not c.blocked:
        return dots(c, a, b, mode)
    started = set()
    for p, left in enumerate(a.planes):
        for q, right in enumerate(b.planes):
            opposite = (p and q) ^ (p and a.conjugated) ^ (q and b.conjugated)
            step = _FOLLOWING[mode][opposite]
            if mode == ASSIGN and (p ^ q) not in started:
                if opposite:
                    c.planes[p ^ q][:] = 0.0
                step = step if opposite else ASSIGN
            started.add(p ^ q)
            call(_fused if fused else _unfused, c.planes[p ^ q], left, right, step, current().threads)


def deduct(c: Grid, a: Grid, b: Grid) -> None:
    with when(b.shape[0] > 0):  # so that a small factorisation compiles no product
        multiply(c, a, b, DEDUCT)


def product(a: Grid, b: Grid) -> Grid:
    c = (a if a.paired else b).new(a.shape[0], b.shape[1])
    multiply(c, a, b)
    return c
