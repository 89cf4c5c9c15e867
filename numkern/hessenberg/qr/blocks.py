"""The diagonal blocks of the real Schur form: where they split off, their standard form and their values."""

from numkern._compile.decorators import kernel
from numkern._simd.exponents import binade, scaled
from numkern._simd.lanes import fma, sqrt
from numkern._simd.views import Complexes, DenseMatrix, Matrix, Vector
from numkern.hessenberg.qr.bulges import Shifts, extent

EPSILON = 2.0**-52
#: Entries below this are negligible beside any matrix of moderate scale.
TINY = 2.0**-960


@kernel(inline=True)
def _is_negligible(h: DenseMatrix, k: int, high: int) -> bool:
    """For the subdiagonal entry in row `k`, by the test of Ahues and Tisseur, which spares small values."""
    below, beside = abs(h[k, k - 1]), abs(h[k - 1, k - 1]) + abs(h[k, k])
    if beside == 0.0:
        beside = (abs(h[k - 1, k - 2]) if k > 1 else 0.0) + (abs(h[k + 1, k]) if k + 1 < high else 0.0)
    if below > EPSILON * beside:
        return False
    above, value, gap = abs(h[k - 1, k]), abs(h[k, k]), abs(h[k - 1, k - 1] - h[k, k])
    size = max(below, above, value, gap)
    return below * (above / size) <= max(TINY, EPSILON * value * (gap / size))


@kernel(inner=True)
def split_off(h: DenseMatrix, high: int, stalled: bool) -> int:
    """Where the unreduced block that ends at `high` starts. The entry left of it becomes zero.

    A block that has `stalled` also splits at an entry that is only small beside the block's largest.
    """
    floor = TINY
    if stalled:
        for k in range(high - 1, 0, -1):
            if h[k, k - 1] == 0.0:
                break
            floor = max(floor, EPSILON * max(abs(h[k, k - 1]), abs(h[k, k]), abs(h[k - 1, k])))
    for k in range(high - 1, 0, -1):
        if abs(h[k, k - 1]) <= floor or _is_negligible(h, k, high):
            h[k, k - 1] = 0.0
            return k
    return 0


@kernel(inline=True)
def _hypotenuse(x: float, y: float) -> float:
    up, down = binade(max(abs(x), abs(y)))
    return sqrt(fma(x * down, x * down, (y * down) * (y * down))) * up


@kernel(inline=True)
def root_of_product(x: float, y: float) -> float:
    """√|xy|, where the product may underflow."""
    return sqrt(abs(x * y)) if abs(x * y) > TINY else sqrt(abs(x)) * sqrt(abs(y))


@kernel(inline=True)
def _discriminant(half_gap: float, b: float, c: float) -> tuple[float, bool]:
    """√|half_gap² + bc|, and whether that sum is negative."""
    up, down = binade(max(abs(half_gap), root_of_product(b, c)))
    larger, smaller = (b, c) if abs(b) > abs(c) else (c, b)
    square = fma(half_gap * down, half_gap * down, smaller * down * larger * down)
    return sqrt(abs(square)) * up, square < 0.0


@kernel(inline=True)
def corner_shifts(h: DenseMatrix, high: int) -> Shifts:
    """The values of the last 2 x 2 block. Of two real ones, the one nearer the corner is taken twice."""
    last = h[high - 1, high - 1]
    half_gap = 0.5 * (h[high - 2, high - 2] - last)
    root, is_complex = _discriminant(half_gap, h[high - 2, high - 1], h[high - 1, high - 2])
    real = last + (half_gap if is_complex else half_gap - root if half_gap > 0.0 else half_gap + root)
    return real, real, root if is_complex else 0.0


@kernel(inline=True)
def exceptional_shifts(h: DenseMatrix, k: int) -> Shifts:
    """Wilkinson's, from rows `k - 1` and `k`. They break the symmetry that stalls a cyclic permutation."""
    size = abs(h[k, k - 1]) + abs(h[k - 1, k - 2])
    return h[k, k] + 0.75 * size, h[k, k] + 0.75 * size, 0.6614 * size


@kernel(inner=True)
def _rotate(x: Vector, y: Vector, cos: float, sin: float) -> None:
    for i in range(len(x)):
        x[i], y[i] = fma(cos, x[i], sin * y[i]), fma(cos, y[i], -sin * x[i])


@kernel(inner=True)
def standardise(h: DenseMatrix, zt: DenseMatrix, k: int) -> None:
    """Make the 2 x 2 block at `k` triangular if its values are real, and else give it an equal diagonal."""
    top, right = extent(h, zt, k, k + 2)
    for _ in range(2):  # evening the diagonal can show that the values are real after all
        a, b, c, d = h[k, k], h[k, k + 1], h[k + 1, k], h[k + 1, k + 1]
        half_gap = 0.5 * (a - d)
        root, is_complex = _discriminant(half_gap, b, c)
        if c == 0.0 or (is_complex and a == d):
            return
        if is_complex:
            size = _hypotenuse(b + c, a - d)
            cos = sqrt(0.5 + 0.5 * (abs(b + c) / size))
            sin = (d - a) / size / (2.0 * cos if b + c >= 0.0 else -2.0 * cos)
        else:
            offset = 0.0 if b == 0.0 else half_gap + (root if half_gap >= 0.0 else -root)
            cos, sin = offset / _hypotenuse(offset, c), c / _hypotenuse(offset, c)
        _rotate(h[k, k:right], h[k + 1, k:right], cos, sin)
        _rotate(h[top : k + 2, k], h[top : k + 2, k + 1], cos, sin)
        _rotate(zt[k], zt[k + 1], cos, sin)
        if is_complex:
            h[k, k] = h[k + 1, k + 1] = 0.5 * (a + d)
        else:
            h[k, k], h[k + 1, k + 1] = d + offset, a if b == 0.0 else d - b / offset * c
            h[k, k + 1], h[k + 1, k] = b - c, 0.0


@kernel(inline=True)
def block_start(t: Matrix, end: int) -> int:
    """Of the diagonal block that ends before row `end` of a Schur form."""
    return end - 2 if end > 1 and t[end - 1, end - 2] != 0.0 else end - 1


@kernel(inline=True)
def block_value(t: Matrix, start: int, end: int) -> complex:
    """Of a standard block. Of a conjugate pair it is the upper one."""
    imaginary = root_of_product(t[start, start + 1], t[start + 1, start]) if end - start == 2 else 0.0
    return complex(t[start, start], imaginary)


@kernel
def read_values(t: Matrix, exponent: int, values: Complexes) -> bool:
    """2^exponent times the values of a Schur form. False if one overflows."""
    end, is_finite = len(t), True
    while end:
        start = block_start(t, end)
        value = block_value(t, start, end)
        real, imaginary = scaled(value.real, exponent) + 0.0, scaled(value.imag, exponent)
        values[end - 1], values[start] = complex(real, 0.0 - imaginary), complex(real, imaginary)
        end, is_finite = start, is_finite and (real - real) + (imaginary - imaginary) == 0.0
    return is_finite
