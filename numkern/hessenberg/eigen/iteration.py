"""Inverse iteration, each try a single solve from a fresh start, and the measures that judge it."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from numkern._compile.decorators import kernel
from numkern._compile.target import WIDTH
from numkern._dense.arrays import column_norms, product
from numkern._runtime.inputs import FLOAT64, Array
from numkern._runtime.pseudorandom import scattered
from numkern._simd.exponents import scaled
from numkern._simd.memory import load, store, store_whole
from numkern._simd.tile import VECTOR
from numkern._simd.views import AnyMatrix, AnyVector, Matrix, Vector, broadcast, scratch
from numkern.hessenberg.columns import norms, settle
from numkern.hessenberg.matrices import Form, measure
from numkern.hessenberg.qr.whole import eigenproblems
from numkern.hessenberg.shifted import solve_hessenberg
from numkern.hessenberg.solver.batch import U, spread_shifts

#: The tries that aim for a small residual, and the most for an acceptable one.
_EAGER_TRIES, _MOST_TRIES = 2, 8
#: The rounding of float32, and how many of them a residual may have for such values.
SINGLE, SINGLE_ROUNDINGS = 2.0**-24, 64


def starts(n: int, keys: Sequence[int] | Array) -> Array:
    """A column of scattered numbers in (−1, 1) for each key."""
    return np.stack([scattered(int(key), n) for key in keys], axis=1)


@functools.lru_cache(maxsize=16)
def _tries(n: int, dtype: np.dtype) -> Array:
    return np.hstack([np.ones((n, 1)), starts(n, range(1, _MOST_TRIES))], dtype=dtype)


@kernel
def _step(
    h: Matrix, norm: float, scale: int, values: AnyVector, b: AnyMatrix, x: AnyMatrix, residuals: Vector
) -> None:
    """Unit vectors along (H − value I)⁻¹ b, and their residuals as the solve implies them."""
    exponent, ratios = np.empty(len(values), np.int64), scratch(1, WIDTH, np.float64)[0]
    solve_hessenberg(h, norm, scale, values, b, x, exponent, np.empty(0, np.bool_))
    settle(x, exponent, False)
    sides = broadcast(b, x.shape)
    for j in range(0, len(values), WIDTH):
        sizes = norms(x[:, j:])
        store_whole(ratios, norms(sides[:, j:]) / sizes)
        for lane in range(min(WIDTH, len(values) - j)):
            residuals[j + lane] = scaled(ratios[lane], exponent[j + lane] + scale)
        for i in range(len(x)):
            store(x[i, j:], load(x[i, j:], VECTOR) / sizes)


@kernel
def _iterate(
    h: Matrix,
    norm: float,
    scale: int,
    limits: tuple[float, float],
    values: AnyVector,
    tries: AnyMatrix,
    spare: AnyMatrix,
    x: AnyMatrix,
    residuals: Vector,
) -> None:
    """`spare` has a row more than `x`, for the values that are tried again."""
    _step(h, norm, scale, values, tries[:, :1], x, residuals)
    again, left, found = np.empty(len(values), np.int64), np.empty(len(values)), spare[1:]
    for attempt in range(1, tries.shape[1]):
        count = 0
        for j in range(len(values)):
            again[count], spare[0, count] = j, values[j]
            count += residuals[j] > (limits[0] if attempt < _EAGER_TRIES else limits[1])
        if count == 0:
            return
        _step(h, norm, scale, spare[0, :count], tries[:, attempt : attempt + 1], found[:, :count], left)
        for r in range(count):
            if left[r] < residuals[again[r]]:
                residuals[again[r]] = left[r]
                for i in range(len(x)):
                    x[i, again[r]] = found[i, r]


class Iteration:
    """A Hessenberg matrix, scaled by 2^exponent. Residuals are on that scale.

    One is `small` if no better is to be expected of values with this `precision`.
    """

    def __init__(self, form: Form, precision: float, threads: int | None) -> None:
        self.form, self.precision, self.threads = form, precision, threads
        self.h, norm, self.exponent = form
        self.n = len(self.h)
        self.rounding = max(U * norm, self.n * 2.0**-969)
        self.small, self.acceptable = 2 * math.sqrt(self.n) * self.rounding, 100 * self.n * self.rounding
        if precision == SINGLE:
            frobenius = column_norms(column_norms(self.h)[:, None])[0]
            self.small = max(self.small, SINGLE * norm)
            self.acceptable = max(self.acceptable, SINGLE_ROUNDINGS * SINGLE * max(norm, frobenius))

    @functools.cached_property
    def eigenpairs(self) -> tuple[Array, Array]:
        return eigenproblems(self.h, True, False, self.threads)

    def scaled(self, values: Array) -> Array:
        if not self.exponent:
            return values
        return np.ldexp(np.ascontiguousarray(values).view(FLOAT64), self.exponent).view(values.dtype)

    def _each(self, task: Callable[[int, int], None], values: Array) -> None:
        spread_shifts(task, len(values), self.n, values.itemsize // 4, self.threads)

    def solve(self, values: Array, b: Array) -> tuple[Array, Array]:
        """A unit vector along (H − value I)⁻¹ b for each value and column of `b`, and its residual."""
        x, sides, residuals = np.empty(b.shape, values.dtype), b.astype(values.dtype), np.empty(len(values))
        self._each(
            lambda i, j: _step(*self.form, values[i:j], sides[:, i:j], x[:, i:j], residuals[i:j]), values
        )
        return x, residuals

    def _from_both_sides(self, values: Array, x: Array) -> tuple[Array, Array]:
        """A solve with the adjoint gives the start that grows most, however far H is from normal."""
        turned = self.h.T[::-1, ::-1]
        adjoint = Iteration((turned, measure(turned)[0], self.exponent), self.precision, self.threads)
        return self.solve(values, adjoint.solve(values, x[::-1].conj())[0][::-1].conj())

    def best(self, values: Array) -> tuple[Array, Array]:
        """The best unit vector found for each value, and its residual."""
        x, residuals = np.empty((self.n, len(values)), values.dtype), np.empty(len(values))
        limits, tries = (self.small, self.acceptable / 10), _tries(self.n, values.dtype)

        def task(i: int, j: int) -> None:
            spare = np.empty((self.n + 1, j - i), values.dtype)
            _iterate(*self.form, limits, values[i:j], tries, spare, x[:, i:j], residuals[i:j])

        self._each(task, values)
        if np.count_nonzero(
            poor := residuals > (self.small if self.precision == SINGLE else self.acceptable)
        ):
            x[:, poor], residuals[poor] = self._from_both_sides(values[poor], x[:, poor])
        return x, residuals

    def residuals(self, values: Array, x: Array) -> Array:
        """‖H x − value x‖ for each column, computed."""
        left, mu = product(self.h, x, self.threads), self.scaled(values)
        left.real -= mu.real * x.real - mu.imag * x.imag
        if x.dtype.kind == "c":
            left.imag -= mu.real * x.imag + mu.imag * x.real
        return column_norms(left)
