"""One step of inverse iteration, and the measures that judge it."""

import math
from collections.abc import Sequence

import numpy as np

from numkern._core.digest import fixed
from numkern._core.inputs import FLOAT64, Array
from numkern._dense.arrays import column_norms, product
from numkern.hessenberg.batch import U
from numkern.hessenberg.shifted import settle, solve_reduced


def starts(n: int, keys: Sequence[int] | Array) -> Array:
    """A column of scattered numbers in (−1, 1) for each key."""
    return np.stack([fixed(int(key), n) for key in keys], axis=1)


def divided(x: Array, divisors: Array) -> Array:
    """Each column by a real number, in place and part by part."""
    parts = x.view(FLOAT64)
    parts /= np.repeat(divisors, x.itemsize // 8)
    return x


class Iteration:
    """A Hessenberg matrix, scaled by 2^exponent. Residuals are on that scale."""

    def __init__(self, form: tuple[Array, float, int], threads: int | None) -> None:
        self.form, self.threads = form, threads
        self.h, norm, self.exponent = form
        self.n = len(self.h)
        self.rounding = max(U * norm, self.n * 2.0**-969)
        self.small, self.acceptable = 2 * math.sqrt(self.n) * self.rounding, 100 * self.n * self.rounding

    def scaled(self, values: Array) -> Array:
        return np.ldexp(np.ascontiguousarray(values).view(FLOAT64), self.exponent).view(values.dtype)

    def solve(self, values: Array, b: Array) -> tuple[Array, Array]:
        """Unit vectors along (H − value I)⁻¹ b, and their residuals as the solve implies them."""
        x, exponent, _ = solve_reduced(self.form, values, b.astype(values.dtype), self.threads)
        settle(x, exponent, False)
        norms = column_norms(x)
        with np.errstate(over="ignore"):
            residuals = np.ldexp(
                column_norms(b) / norms, (exponent + self.exponent).clip(-4000, 4000).astype(np.intc)
            )
        return divided(x, norms), residuals

    def residuals(self, values: Array, x: Array) -> Array:
        """‖H x − value x‖ for each column, computed."""
        left, mu = product(self.h, x, self.threads), self.scaled(values)
        left.real -= mu.real * x.real - mu.imag * x.imag
        if x.dtype.kind == "c":
            left.imag -= mu.real * x.imag + mu.imag * x.real
        return column_norms(left)
