"""The route table: which kernel a product takes. All routes give the same bits.

The first route whose condition holds is taken. Conditions compute on plain integers for a call from Python,
and are traced for one from compiled code. A route's gain is over the one that would be taken without it,
on one AVX-512 core, and must be at least 1.3x on inputs that users really bring.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from numkern._compile.target import WIDTH
from numkern._dense.product import stacked
from numkern._dense.product.blocked import blocked_product
from numkern._dense.product.gemv import FOUR_ROWS, ONE_ROW, TWO_ROWS, flat_product
from numkern._dense.product.tiled import TURNED_SIDE, sweep, turned_sweep
from numkern._dense.product.unrolled import FIXED_LIMIT
from numkern._runtime.stacks.operation import FEWEST_SPECIALISED
from numkern._simd.flow import first_of
from numkern._simd.grids import Grid, either
from numkern._simd.tile import FLAT_TILE, NARROW_TILE
from numkern._simd.tracing import all_of, any_of, larger, negated, select, smaller, traced

#: The largest sizes that unroll in lanes, and the items of a stack that repay a kernel of its shape.
_TINY, _BUSY = 4, 1 << 16
#: The side from which one product is worth a kernel of its other sizes.
LONG = 1024
#: The items of b that are multiplied where they lie.
_FITS_UNPACKED = 104 * 104
#: The items of a matrix that is turned in registers for a few vectors.
_WORTH_TURNING = 512


class Job(NamedTuple):
    """A stack of `count` products of an m × k and a k × n matrix."""

    m: Any
    k: Any
    n: Any
    count: Any
    paired: bool
    #: Whether all operands are float32 or float64.
    floating: bool
    #: Whether they are float64, with dense rows in b.
    plain: Any
    #: Whether an input's stack runs along its memory, as in Fortran order.
    scattered: Any
    #: Whether it is one product inside compiled code.
    in_a_loop: bool

    def fits(self, limit: int) -> Any:
        return all_of((size > 0) & (size <= limit) for size in (self.m, self.k, self.n))

    @property
    def busy(self) -> Any:
        return (self.count > 1) & (self.count * ((self.m + self.n) * self.k + self.m * self.n) >= _BUSY)

    @property
    def suits_lanes(self) -> Any:
        """Whether a row is too short for a register, or cannot be loaded as one."""
        awkward = any_of([self.paired, self.scattered, self.m == 1, self.n == 1])
        return any_of([self.fits(_TINY), all_of([awkward, self.fits(16)])])

    @property
    def is_brief(self) -> Any:
        """Whether all its terms take less time in a lane than the choice of tiles would."""
        return all_of([self.fits(16), self.m * self.k * self.n <= 96 * WIDTH, negated(self.fills_one_tile)])

    @property
    def unrolls_in_lanes(self) -> Any:
        few_terms = self.m * self.k * self.n * (4 if self.paired else 1) <= 512
        tiny = all_of([self.fits(_TINY), self.count >= FEWEST_SPECIALISED])
        return any_of([tiny, all_of([self.suits_lanes, self.busy, few_terms])])

    @property
    def suits_shape(self) -> Any:
        fills_rows = all_of([self.n >= 3, self.m > 1])
        unless = any_of([self.scattered, all_of([self.unrolls_in_lanes, negated(fills_rows)])])
        return all_of([self.floating, self.busy, self.fits(FIXED_LIMIT), negated(unless)])

    @property
    def is_long(self) -> Any:
        short = all_of((size > 0) & (size <= _TINY) for size in (self.k, smaller(self.m, self.n)))
        return all_of([larger(self.m, self.n) >= LONG, short])

    @property
    def is_narrow_and_complex(self) -> Any:
        """Whether copies to real planes would take longer than the product."""
        side, slight = smaller(self.m, self.n), self.m * self.k * self.n <= 1 << 20
        return all_of(
            [self.paired, larger(self.m, self.n) >= WIDTH, side > 0, side <= select(slight, 32, 12)]
        )

    @property
    def is_deep(self) -> Any:
        """Whether long sums go into a small output. Few are vectors, since a basis grows in a loop."""
        outputs, longest = self.m * self.n, select(smaller(self.m, self.n) > 1, FIXED_LIMIT, 8)
        small = all_of([outputs > 1, outputs <= 64, larger(self.m, self.n) <= longest])
        return all_of([self.floating, self.k >= LONG, small])

    @property
    def fills_one_tile(self) -> Any:
        return all_of(
            [
                self.plain,
                self.m <= NARROW_TILE.rows,
                self.n <= NARROW_TILE.width,
                self.k <= FIXED_LIMIT,
                self.m * self.n > 0,
            ]
        )

    @property
    def is_slight(self) -> Any:
        """Whether the output is too small for a tile to repay its start, or a copy to float64."""
        outputs = self.m * self.n
        return any_of([outputs <= 2, outputs * (self.k + 2) <= (48 if self.floating else 512)])


class Route(NamedTuple):
    name: str
    condition: Callable[..., Any]
    kernel: Callable[..., Any]
    gain: str
    #: Whether its kernel has m, k and n as constants, and so is compiled for them.
    constant: Callable[[Job], Sequence[Any]] = lambda job: [False] * 3


#: For a stack. One that takes none of these goes through `MATRIX_ROUTES` a matrix at a time.
STACK_ROUTES = (
    Route(
        "shaped",
        lambda job: any_of([job.suits_shape, job.is_deep]),
        stacked.shaped,
        "4.4x on 9x3x9; 1.2x from 16x16; 3x on 5x30,000x2",
        lambda job: [True, job.k < LONG, True],
    ),
    Route(
        "lanes",
        lambda job: all_of([job.count >= WIDTH, any_of([job.suits_lanes, job.is_brief])]),
        stacked.across_lanes,
        "3.9x on 3x3; 2.6x on 6x6 times a vector; 2.2x on 500 of 6x6 with b transposed",
        lambda job: [job.unrolls_in_lanes] * 3,
    ),
    Route(
        "long",
        lambda job: any_of([job.is_long, job.is_narrow_and_complex]),
        stacked.row_by_row,
        "1.4x at three columns; 4x on a complex matrix times a vector",
        lambda job: [all_of([job.is_long, size < LONG]) for size in (job.m, job.k, job.n)],
    ),
    Route(
        "scalars",
        lambda job: any_of([all_of([job.in_a_loop, job.fits(_TINY)]), job.is_slight]),
        stacked.in_scalars,
        "3.2x on 3x3 inside @njit; 3.4x on a dot product",
        lambda job: [all_of([job.in_a_loop, job.fits(_TINY)])] * 3,
    ),
    Route("one tile", lambda job: job.fills_one_tile, stacked.in_one_tile, "2.3x on 6x6"),
)


def suits_gemv(b: Grid) -> Any:
    """Sums for a few dense columns are better kept in registers."""
    return select(b.is_dense, b.shape[1] > FLAT_TILE.width, b.T.is_dense & (b.shape[0] * b.shape[1] > 64))


def _has_few_rows(c: Grid, b: Grid, fused: bool) -> Any:
    """The other families' fused products are seldom skinny, and are spared the compilation."""
    large = b.shape[0] * b.shape[1] > select(b.is_dense, _FITS_UNPACKED, _WORTH_TURNING)
    skinny = all_of([not fused, c.shape[0] <= FOUR_ROWS.rows, large])
    return any_of([c.shape[0] == 1, skinny]) & suits_gemv(b)


def _gemv(c: Grid, a: Grid, b: Grid, mode: Any, fused: bool) -> None:
    tiles = [ONE_ROW] if fused else [ONE_ROW, TWO_ROWS, FOUR_ROWS]
    first_of(*((c.shape[0] <= x.rows, partial(flat_product, c, a, b, mode, x, fused)) for x in tiles))


def _is_in_place(b: Grid) -> Any:
    return (b.shape[0] == 0) | (b.is_dense & (b.shape[0] * b.shape[1] <= _FITS_UNPACKED))


def _tiled(c: Grid, a: Grid, b: Grid, mode: Any, fused: bool) -> None:
    first_of(
        (_is_in_place(b), partial(sweep, c, a, b, mode, fused)),
        (True, partial(turned_sweep, c, a, b, traced(mode), fused)),
    )


#: For one real float64 product that is `oriented` and not empty. Conditions take c, b and `fused`.
MATRIX_ROUTES = (
    Route("gemv", _has_few_rows, _gemv, "1.4x to 1.7x on 700x700 with one to three vectors"),
    Route(
        "tiled",
        lambda c, b, _: _is_in_place(b) | (larger(*b.shape) <= TURNED_SIDE),
        _tiled,
        "1.2x on 20x20, and no copy to compile",
    ),
    Route(
        "blocked",
        lambda *_: True,
        lambda c, a, b, mode, fused: blocked_product(c, a, b, mode, False, fused),
        "",
    ),
)


def oriented(c: Grid, a: Grid, b: Grid, fused: bool) -> tuple[Grid, Grid, Grid]:
    """The product or its transpose, which has the same bits, whichever fills the lanes better."""

    def turned(condition: Any) -> tuple[Grid, Grid, Grid]:
        return either(condition, c.T, c), either(condition, b.T, a), either(condition, a.T, b)

    m, n = c.shape
    c, a, b = turned((m > 1) & select(n == 1, a.is_dense | a.T.is_dense, c.T.is_dense & ~c.is_dense))
    if fused:
        return c, a, b
    (m, n), k = c.shape, b.shape[0]
    pays = select(a.T.is_dense, k >= 2 * n, (k >= 8) & ((n == 2) | ~b.is_dense))
    pays = pays & ((k * m > _WORTH_TURNING) | a.T.is_dense)
    return turned(all_of([n > 1, 2 * n <= WIDTH, m > WIDTH, pays]))


def take_route(c: Grid, a: Grid, b: Grid, mode: Any, fused: bool) -> None:
    c, a, b = oriented(c, a, b, fused)
    first_of(*((x.condition(c, b, fused), partial(x.kernel, c, a, b, mode, fused)) for x in MATRIX_ROUTES))
