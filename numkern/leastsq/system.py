"""What every solve shares: the sums, their noise, and the way from coefficients to a `Solution`."""

from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import Array
from numkern._simd.lanes import sqrt
from numkern._simd.twoword import TwoWord, exact_sum, subtract_product
from numkern._simd.views import DenseMatrix, Stack, Vector
from numkern.leastsq.summing.blocks import COUNT, DOUBLE_DOUBLE, NONZERO, ROW, SQUARES, WORDS_OF_AUTO
from numkern.leastsq.summing.packing import BLOCK

EPS = 2.0**-52
#: The largest estimated error of a solution that is returned.
TOLERANCE = 1e-6
#: A float64 solution whose estimated error is larger is repeated in double-double.
GOOD_ENOUGH = 1e-10
#: Trials that sample the effect of rounding where a bound is too coarse, and the margin for their luck.
PROBES, PROBE_MARGIN = 3, 8
#: The range of a column's squared norm, in which the sums keep their digits.
LOWEST_SQUARE, LOWEST_TWO_WORD_SQUARE, HIGHEST_SQUARE = 2.0**-960, 2.0**-800, 2.0**1000
#: The rows of what `conclude` gives.
INTERCEPT, RSS, RSS_NOISE = range(3)


class Solution(NamedTuple):
    """A least-squares fit. With a 1-D target, `coef` is 1-D and `intercept` and `rss` are floats.

    Attributes
    ----------
    coef : ndarray
        Of shape (m, p).
    intercept : ndarray or float
        Zero unless one was fitted.
    rank : int
        The number of independent columns, an intercept included.
    rss : ndarray or float
        The weighted sum of squared residuals, without the penalty.
    error : float
        An estimate of ‖S (x − x*)‖ / max(‖S x*‖, ‖y‖), where S holds the column norms.
    """

    coef: Array
    intercept: Any
    rank: int
    rss: Any
    error: float

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=12):
            fields = f"coef={self.coef}, intercept={np.array(self.intercept)}, rank={self.rank}"
            return f"Solution({fields}, rss={np.array(self.rss)}, error={self.error:.1e})"


def solution(coef: Array, intercept: Array, rank: int, rss: Array, error: float, vector: bool) -> Solution:
    """From arrays whose last axis runs over the targets."""
    if vector:
        return Solution(coef[:, 0], intercept.item(), rank, rss.item(), float(error))
    return Solution(coef, intercept, rank, rss, float(error))


def symmetric(upper: Array) -> Array:
    """The matrices with these upper triangles."""
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.swapaxes(-1, -2), upper)


class Sums(NamedTuple):
    """The node of all rows. `origin` is empty without an intercept."""

    node: Array
    summation: str
    origin: Array
    vector: bool

    def only(self, summation: str) -> "Sums":
        """One of the two sums of `AUTO`."""
        return Sums(self.node[WORDS_OF_AUTO[summation]], summation, self.origin, self.vector)

    @property
    def unknowns(self) -> tuple[int, int]:
        """How many there are, without the intercept and with it."""
        n = self.node.shape[1] + SQUARES
        return n - (len(self.origin) > 0), n

    @property
    def counted(self) -> int:
        return int(self.node[0, COUNT, 0]) if self.node.size else 0

    @property
    def noise(self) -> float:
        """The rounding error of an entry of the Gram matrix, scaled to a unit diagonal."""
        rows = self.counted
        if self.summation == ROW:
            return EPS * (2 + rows / 8)
        units = 2 + min(rows, BLOCK) / 8 + (rows // BLOCK).bit_length()
        return units * (32 * EPS * EPS if self.summation == DOUBLE_DOUBLE else EPS)


@kernel(inline=True)
def _entry(x: Stack, i: int, j: int) -> TwoWord:
    return TwoWord(x[0, i, j], x[1, i, j] if len(x) > 1 else 0.0)


@kernel
def measure(node: Stack, origin: Vector, ridge: float, noise: float, norms: Vector, unshifted: Vector) -> int:
    """Find each column's squared norm, ridge included, and the ratio to it of that before the shift.

    Returns the first column whose sums are out of range, or -1.
    """
    n, lowest = node.shape[1] + SQUARES, LOWEST_SQUARE if len(node) == 1 else LOWEST_TWO_WORD_SQUARE
    m = n - (len(origin) > 0)
    for j in range(node.shape[2]):
        squares, penalty = _entry(node, n, j), ridge if j < m else 0.0
        norm = norms[j] = squares.high + penalty
        unshifted[j] = 1.0
        if not norm < HIGHEST_SQUARE or (norm < lowest and node[0, n + NONZERO - SQUARES, j] > 0.0):
            return j
        if m < n and squares.high > 0.0:
            total, shift = _entry(node, min(j, m), max(j, m)), TwoWord(origin[j], 0.0)
            before = squares + shift * ((total + total) + shift * _entry(node, m, m))
            ratio = (before.high + penalty) / norm
            unshifted[j] = max(ratio, noise) if ratio == ratio else np.inf
    return -1


@kernel
def squared_errors(node: Stack, x: Stack, out: Vector) -> None:
    """yᵀy − 2 xᵀB + xᵀGx for each target: the rss of any unknowns on the rows of a node."""
    n = x.shape[1]
    for t in range(x.shape[2]):
        total = _entry(node, n, n + t)
        for i in range(n):
            cross = _entry(node, i, n + t)
            factor = cross + cross
            for j in range(n):
                factor = subtract_product(factor, _entry(node, min(i, j), max(i, j)), _entry(x, j, t))
            total = subtract_product(total, _entry(x, i, t), exact_sum(factor.high, factor.low))
        out[t] = total.high + total.low


@kernel
def conclude(
    node: Stack, x: Stack, origin: Vector, norms: Vector, ridge: float, noise: float, out: DenseMatrix
) -> bool:
    """Fill `out` with the intercepts, the rss of a solution, and the rounding noise of that rss.

    False if a result overflowed.
    """
    n, sound = x.shape[1], True
    m = n - (len(origin) > 0)
    for t in range(x.shape[2]):
        rss, size = _entry(node, n, n + t), sqrt(norms[n + t])
        intercept = _entry(x, m, t) + origin[n + t] if m < n else TwoWord(0.0, 0.0)
        for i in range(n):
            coefficient, cross = _entry(x, i, t), _entry(node, i, n + t)
            if i < m:
                cross = cross + coefficient * ridge
                intercept = subtract_product(
                    intercept, coefficient, TwoWord(origin[i] if m < n else 0.0, 0.0)
                )
            rss = subtract_product(rss, coefficient, cross)
            size += sqrt(norms[i]) * abs(coefficient.high)
        out[INTERCEPT, t], out[RSS, t] = intercept.high + intercept.low, rss.high + rss.low
        out[RSS_NOISE, t] = noise * size * size
        sound &= size + abs(out[INTERCEPT, t]) < np.inf
    return sound
