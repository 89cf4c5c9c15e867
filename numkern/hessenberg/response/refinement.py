"""Iterative refinement against A, for a point in each lane, with the residual and the response in two words.

The states themselves are never summed: each step's correction leaves the residual and enters the response.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numkern._dense.scaling import column_size
from numkern._simd.complexes import Complex, Number, magnitude, parts, select
from numkern._simd.flow import Variable, span, when, while_
from numkern._simd.grids import Grid
from numkern._simd.powers import exponent_of, times_power_of_two
from numkern._simd.tracing import any_lane, fma, traced
from numkern._simd.twoword import TwoWord, exact_sum, subtract_product
from numkern.hessenberg.response.banded import Band

#: A response has settled when a step changes it by this share.
_SETTLED = 2.0**-34
#: Refinement also ends when its corrections have shrunk by this factor, as they do at a true zero.
_VANISHED = 2.0**-200


class System(NamedTuple):
    """A `Model` as grids. B is transposed, and the exponents and D have a row for each input."""

    band: Band
    b: Grid
    c: Grid
    exponents: Grid
    direct: Grid


def _dot(row: Grid, scale: Any, x: Grid, sizes: Grid) -> list[TwoWord]:
    """The parts of ``scale * row @ x``, where `sizes` are the magnitudes of `x`.

    Beside an offset that outweighs all terms, each rounding error of the sum is found by one subtraction and
    one fused product. That is Rump, Ogita and Oishi's extraction, in half the steps of `subtract_product`.
    """
    bound = Variable(0.0, scale)
    for k in span(row.shape[0]):
        bound.value = fma(abs(row[k]) * scale, sizes[k], bound.value)
    offset = 4.0 * bound.value
    sums = [(Variable(offset), Variable(0.0, scale)) for _ in parts(x.like)]
    for k in span(row.shape[0]):
        weight = row[k] * scale
        for (high, low), part in zip(sums, parts(x[k])):
            before, high.value = high.value, fma(weight, part, high.value)
            low.value = low.value + fma(weight, part, before - high.value)
    return [TwoWord(high.value - offset, low.value) for high, low in sums]


class _Sums:
    """A vector of complex numbers in two words."""

    def __init__(self, like: Grid, length: Any) -> None:
        self.high, self.low = like.new(length), like.new(length)

    def __getitem__(self, i: Any) -> list[TwoWord]:
        return list(map(TwoWord, parts(self.high[i]), parts(self.low[i])))

    def __setitem__(self, i: Any, value: list[TwoWord]) -> None:
        self.high[i], self.low[i] = Complex(*(x.high for x in value)), Complex(*(x.low for x in value))

    def start(self, first: Any) -> None:
        self.high[:], self.low[:] = first, 0.0


class Refinement:
    """Finds the responses to one input at a time. `x` takes the right-hand sides and their solutions."""

    def __init__(self, system: System, x: Grid) -> None:
        n, outputs = x.shape[0], system.c.shape[0]
        self._system, self._x, self._sizes = system, x, x.new(n, real=True)
        self._residual, self._response = _Sums(x, n), _Sums(x, outputs)
        #: The responses, and the size of the first solution.
        self.found, self.size = x.new(outputs), Variable(0.0, x.like.real)

    def _respond(self, j: Any, scale: Any, going: Any) -> Any:
        """Take in a correction, and say in which lanes the responses have settled."""
        system, x, settled = self._system, self._x, Variable(True, scale)
        for k in span(x.shape[0]):
            self._sizes[k] = magnitude(x[k])
        for o in span(self.found.shape[0]):
            added = _dot(system.c[o], traced(1.0, scale.width), x, self._sizes)
            real, imaginary = self._response[o] = [a + b for a, b in zip(self._response[o], added)]
            high, low, across = (
                times_power_of_two(word, system.exponents[j, o] + exponent_of(scale))
                for word in (real.high, real.low, imaginary.high)
            )
            new, old = Complex((high + system.direct[j, o]) + low, across), self.found[o]
            settled.value = settled.value & ~(magnitude(new - old) > _SETTLED * magnitude(new))
            self.found[o] = select(going, new, old)
        return settled.value

    def _update_residual(self, s: Number, scale: Any, going: Any) -> None:
        band, x = self._system.band, self._x
        for i in span(x.shape[0]):
            start, stop = band.columns(i)
            added = _dot(band.m[i, start:stop], scale, x[start:stop], self._sizes[start:])
            real, imaginary = (a + b for a, b in zip(self._residual[i], added))
            real = subtract_product(subtract_product(real, x[i].real, s.real), x[i].imag, -s.imag)
            imaginary = subtract_product(subtract_product(imaginary, x[i].real, s.imag), x[i].imag, s.real)
            # The rounded sum becomes the high word, so that the low one has room for smaller terms again.
            self._residual[i] = [exact_sum(total.high, total.low) for total in (real, imaginary)]
        for i in span(x.shape[0]):
            x[i] = select(going, self._residual.high[i], 0.0)

    def run(
        self,
        j: Any,
        s: Number,
        scale: Any,
        solve: Callable[[Grid], None],
        most: int,
        wanted: Callable[[], Any],
    ) -> Any:
        """Up to `most` steps for ``s I − scale A``, in the lanes still `wanted`. Says which settled."""
        x, steps, going, settled = self._x, Variable(0), Variable(True, scale), Variable(False, scale)
        self.found[:], self.size.value = math.inf, 0.0
        going.value = wanted()
        with when(any_lane(going.value)):
            x[:] = self._system.b[j]
            self._residual.start(x)
            self._response.start(0.0)
        with while_(lambda: any_lane(going.value)):
            solve(x)
            size = column_size(x)
            self.size.value, steps.value = select(steps.value == 0, size, self.size.value), steps.value + 1
            ends = self._respond(j, scale, going.value) | (size <= _VANISHED * self.size.value)
            settled.value = settled.value | (going.value & ends)
            going.value = going.value & ~ends & wanted() & (steps.value < most)
            with when(any_lane(going.value)):
                self._update_residual(s, scale, going.value)
        return settled.value
