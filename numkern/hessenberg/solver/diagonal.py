"""A diagonal tile: its rotations, and back substitution with each column of R as it is formed."""

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._simd.across import any_lane
from numkern._simd.exponents import binade
from numkern._simd.lanes import larger, select, sqrt
from numkern._simd.memory import load_number, load_whole, store_number, store_whole
from numkern._simd.numbers import add_square, conj, fma, fused_product, magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.views import DenseMatrix, DenseStack, Matrix, Vector, View
from numkern.hessenberg.solver.guards import OMEGA, headroom, lane_size, rescale
from numkern.hessenberg.solver.step import REACH, SCALE, SHIFT, TILE_BOUND, TILE_EXPONENT

#: Rows of the table of pivots: the least that is divided by, the current one, and the smallest so far.
FLOOR, PIVOT, SMALLEST = range(3)


@kernel(inline=True)
def _rotations(
    v: DenseMatrix, below: float, turn: DenseMatrix, constants: DenseMatrix, pivots: DenseMatrix, like: View
) -> None:
    """The rotation that takes the subdiagonal entry into the running column's entry `v`."""
    for lane in range(0, v.shape[1], WIDTH):
        f, g = load_number(v[:, lane:], like), below * load_whole(constants[SCALE, lane:], VECTOR)
        up, down = binade(larger(magnitude(f), abs(g)))
        f, g = f * down, g * down
        root = sqrt(add_square(f, g * g))
        none = select(root == 0.0, 1.0, 0.0)
        store_number(turn[1:, lane:], (f + none) / (root + none))
        store_whole(turn[0, lane:], -g / (root + none))
        store_whole(pivots[PIVOT, lane:], larger(root * up, load_whole(pivots[FLOOR, lane:], VECTOR)))
        store_whole(
            pivots[SMALLEST, lane:], -larger(-(root * up), -load_whole(pivots[SMALLEST, lane:], VECTOR))
        )


@kernel(lazy=True)
def _protect(y: Matrix, j: int, guard: Vector, pivot: float, reach: float) -> None:
    """Shrink one lane of the tile until entry j can be divided by its pivot, and taken from those above."""
    guard[TILE_EXPONENT] += rescale(y, headroom(0.0, 1.0 / pivot, lane_size(y[j : j + 1])))
    guard[TILE_EXPONENT] += rescale(y, headroom(lane_size(y[:j]), reach, lane_size(y[j : j + 1]) / pivot))
    guard[TILE_BOUND] = lane_size(y[:j]) + reach * (lane_size(y[j : j + 1]) / pivot)


@kernel(inline=True)
def _divide(
    y: DenseStack, j: int, guard: DenseMatrix, constants: DenseMatrix, pivots: DenseMatrix, like: View
) -> None:
    for lane in range(0, y.shape[2], WIDTH):
        pivot = load_whole(pivots[PIVOT, lane:], VECTOR)
        quotient = load_number(y[j, :, lane:], like) / pivot
        growth = load_whole(constants[REACH, lane:], VECTOR) * magnitude(quotient)
        bound = load_whole(guard[TILE_BOUND, lane:], VECTOR) + growth
        store_whole(guard[TILE_BOUND, lane:], bound)
        if any_lane(~(bound <= OMEGA)):
            for one in range(lane, lane + WIDTH):
                if not guard[TILE_BOUND, one] <= OMEGA:
                    _protect(y[:, :, one], j, guard[:, one], pivots[PIVOT, one], constants[REACH, one])
            quotient = load_number(y[j, :, lane:], like) / pivot
        store_number(y[j, :, lane:], quotient)


@kernel(inline=True)
def _eliminate(
    tile: DenseStack, j: int, a: Vector, turn: DenseMatrix, constants: DenseMatrix, like: View
) -> None:
    """With R[:j, j] = conj(c) v − s a: y −= y[j] R[:j, j], and then v = c a + s v, for one register."""
    words = like.itemsize // 8
    v, s, c = tile[:, tile.shape[1] - words :], load_whole(turn[0], VECTOR), load_number(turn[1:], like)
    scale = load_whole(constants[SCALE], VECTOR)
    diagonal = scale * a[j - 1] - load_number(constants[SHIFT:], like)
    for block in range(0, tile.shape[1] - words, words):
        y = tile[:, block:]
        solved = load_number(y[j], like)
        of_v, of_a = -fused_product(solved, conj(c)), solved * s
        store_number(
            y[j - 1], fma(of_v, load_number(v[j - 1], like), fma(of_a, diagonal, load_number(y[j - 1], like)))
        )
        of_a *= scale
        for i in range(j - 1):
            store_number(y[i], fma(of_v, load_number(v[i], like), fma(of_a, a[i], load_number(y[i], like))))
    store_number(v[j - 1], fma(load_number(v[j - 1], like), s, fused_product(c, diagonal)))
    c *= scale
    for i in range(j - 1):
        store_number(v[i], fma(load_number(v[i], like), s, c * a[i]))


@kernel(inline=True)
def solve_tile(
    h: Matrix,
    p: int,
    tile: DenseStack,
    turns: DenseStack,
    constants: DenseMatrix,
    guards: DenseStack,
    pivots: DenseMatrix,
    like: View,
) -> None:
    """Solve the rows of `tile`, which start at row `p`, and keep their rotations in `turns`."""
    words = like.itemsize // 8
    for j in range(len(tile) - 1, -1, -1):
        below = h[p + j, p + j - 1] if p + j else 0.0
        _rotations(tile[j, tile.shape[1] - words :], below, turns[j], constants, pivots, like)
        for side in range(len(guards)):
            _divide(tile[:, side * words : (side + 1) * words], j, guards[side], constants, pivots, like)
        if j == 0:
            break
        for lane in range(0, tile.shape[2], WIDTH):
            _eliminate(tile[:, :, lane:], j, h[p:, p + j - 1], turns[j, :, lane:], constants[:, lane:], like)
