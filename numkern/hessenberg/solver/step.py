"""The step that takes a solved tile out of the rows above it.

For the solved rows p:q, let P = [H[I, p-1:q-1] | V[I]], with the shift in its one diagonal entry. Then
R[I, p:q] y[p:q] = P z, and the next cross-over column is P w, where z and w are the tile's rotations
applied to [0, y] and to [1, 0, ..., 0]. The product with H serves all shifts at once.

*State* is a 3-D view: a row of the system, a block, and a lane for each shift. The blocks are the
right-hand sides and then V, each in one or two parts.
"""

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.product.tiled import CONTINUE, sweep
from numkern._simd.across import any_lane
from numkern._simd.lanes import Lanes, full, larger
from numkern._simd.memory import load_number, load_whole, prefetch, store_number, store_whole
from numkern._simd.numbers import Number, conj, fma, fused_product, magnitude
from numkern._simd.tile import VECTOR
from numkern._simd.views import DenseMatrix, DenseStack, DenseVector, Matrix, Vector, View, restride
from numkern._simd.workspace import carve
from numkern.hessenberg.solver.guards import OMEGA, headroom, lane_size, rescale

#: Rows of the table of each shift's constants: the factor on H, a bound on the entries of P and R
#: and their row sums, and the shift's one or two parts.
SCALE, REACH, SHIFT = range(3)
#: Rows of the table of each right-hand side: the exponent and a bound, of the solved tile and of the rest.
TILE_EXPONENT, TILE_BOUND, EXPONENT, BOUND = range(4)

_ROWS_AT_ONCE = 32


@kernel(inline=True)
def carve_state(work: DenseVector, rows: int, blocks: int, lanes: int) -> tuple[DenseStack, DenseVector]:
    matrix, rest = carve(work, rows, blocks * lanes)
    return restride(matrix, (rows, blocks, lanes), (matrix.strides[0], 8 * lanes, 8)), rest


@kernel(inline=True)
def flattened(state: DenseStack) -> DenseMatrix:
    return restride(state, (len(state), state.shape[1] * state.shape[2]), (state.strides[0], 8))


@kernel(inline=True)
def rotate(
    out: DenseStack, first: Number, rest: DenseStack, turns: DenseStack, sign: float, like: View
) -> Lanes:
    """Apply a row of `turns`, which holds s and then c, to each neighbouring pair of [first, sign * rest].

    Returns the largest entry of the result. `out` may start one row before `rest`.
    """
    size = full(VECTOR, 0.0)
    for i in range(len(turns)):
        s = load_whole(turns[i, 0], VECTOR)
        c = load_number(turns[i, 1:], like)
        second = load_number(rest[i], like) * sign
        done, first = fma(c, first, second * -s), fma(first, s, fused_product(conj(c), second))
        store_number(out[i], done)
        size = larger(size, magnitude(done))
    store_number(out[len(turns)], first)
    return larger(size, magnitude(first))


@kernel(lazy=True)
def _protect(y: Matrix, z: Matrix, guard: Vector, reach: float) -> None:
    """Bring one lane's y and z to a common exponent at which y + P z cannot overflow."""
    common = min(guard[EXPONENT], guard[TILE_EXPONENT])
    rescale(y, int(common - guard[EXPONENT]))
    rescale(z, int(common - guard[TILE_EXPONENT]))
    guard[EXPONENT] = common + rescale(y, rescale(z, headroom(lane_size(y), reach, lane_size(z))))
    guard[BOUND] = lane_size(y) + reach * lane_size(z)


@kernel(inline=True)
def lift(lifted: DenseStack, solved: DenseStack, turns: DenseStack, guards: DenseStack, like: View) -> None:
    """Fill `lifted` with each −z and with w, and note the size of z in the tile's bound."""
    words = like.itemsize // 8
    for lane in range(0, lifted.shape[2], WIDTH):
        zero = load_number(turns[0, 1:, lane:], like) * 0.0
        for block in range(0, lifted.shape[1], words):
            is_v = block == lifted.shape[1] - words
            first, rest = (1.0 if is_v else 0.0) - zero, solved[:, 0 if is_v else block :, lane:]
            size = rotate(
                lifted[:, block:, lane:], first, rest, turns[:, :, lane:], 0.0 if is_v else -1.0, like
            )
            if not is_v:
                store_whole(guards[block // words, TILE_BOUND, lane:], size)


@kernel(inline=True)
def update(
    above: DenseStack,
    panel: Matrix,
    lifted: DenseStack,
    constants: DenseMatrix,
    guards: DenseStack,
    shifted: bool,
    like: View,
) -> None:
    """y −= P z and V = P w, in the rows `above`. With `shifted`, the last one meets the diagonal."""
    words, k, lanes = like.itemsize // 8, len(lifted) - 1, above.shape[2]
    v_block = above.shape[1] - words
    for block in range(0, v_block, words):
        guard = guards[block // words]
        for lane in range(0, lanes, WIDTH):
            growth = load_whole(constants[REACH, lane:], VECTOR) * load_whole(
                guard[TILE_BOUND, lane:], VECTOR
            )
            bound = load_whole(guard[BOUND, lane:], VECTOR) + growth
            store_whole(guard[BOUND, lane:], bound)
            apart = load_whole(guard[EXPONENT, lane:], VECTOR) != load_whole(
                guard[TILE_EXPONENT, lane:], VECTOR
            )
            if not any_lane(apart | ~(bound <= OMEGA)):
                continue
            for one in range(lane, lane + WIDTH):
                if guard[EXPONENT, one] != guard[TILE_EXPONENT, one] or not guard[BOUND, one] <= OMEGA:
                    y, z = above[:, block : block + words, one], lifted[:, block : block + words, one]
                    _protect(y, z, guard[:, one], constants[REACH, one])
    # The last rows go first, while the shift's term still finds z and w without the factor on H.
    for stop in range(len(above), 0, -_ROWS_AT_ONCE):
        start = max(0, stop - _ROWS_AT_ONCE)
        rows = above[start:stop]
        for i in range(start, stop):
            for j in range(0, k + 7, 8):
                prefetch(panel[i:, j:], 0)
        for block in range(0, above.shape[1], words):
            for lane in range(0, lanes, WIDTH):
                last = load_number(lifted[k, block:, lane:], like)
                for i in range(len(rows)):
                    entry, v = rows[i, block:, lane:], load_number(rows[i, v_block:, lane:], like)
                    store_number(
                        entry,
                        fused_product(v, last)
                        if block == v_block
                        else fma(v, last, load_number(entry, like)),
                    )
                if stop == len(above):
                    _shift_and_scale(
                        rows[len(rows) - 1, block:, lane:],
                        lifted[:k, block:, lane:],
                        constants[:, lane:],
                        shifted,
                        like,
                    )
        sweep(flattened(rows), panel[start:stop], flattened(lifted[:k]), CONTINUE, True)


@kernel(inline=True)
def _shift_and_scale(
    entry: DenseMatrix, lifted: DenseStack, constants: DenseMatrix, shifted: bool, like: View
) -> None:
    if shifted:
        store_number(
            entry,
            fma(
                -load_number(constants[SHIFT:], like), load_number(lifted[0], like), load_number(entry, like)
            ),
        )
    scale = load_whole(constants[SCALE], VECTOR)
    if any_lane(scale != 1.0):
        for i in range(len(lifted)):
            store_number(lifted[i], load_number(lifted[i], like) * scale)
