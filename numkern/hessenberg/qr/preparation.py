"""The exact similarity that comes before the QR algorithm: a permutation, balancing, and one scale.

The permutation brings the matrix to block triangular form, with triangular blocks before and after a core.
The values outside the core are then exact (Parlett and Reinsch).
"""

from typing import Any

import numpy as np

from numkern._compile.decorators import jittable, kernel
from numkern._simd.copying import copy
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.lanes import from_bits, to_bits
from numkern._simd.views import Integers, Matrix, dense, restride
from numkern.hessenberg.balancing import balance
from numkern.hessenberg.solver.guards import rescale

#: The largest entry is scaled up to 1 from below 2^-this, and down to 2^this from above it.
_RANGE = 400
_SET_ASIDE = -1


@kernel(inner=True)
def _set_aside(a: Matrix, order: Integers, cursors: Integers) -> int:
    """Move to the end of `order` each row that is zero off the diagonal, in the columns that remain.

    A row's cursor is the first column that may still hold it back. Returns the count of other rows.
    """
    count, before = len(order), -1
    while count != before:
        before = count
        for place in range(before - 1, -1, -1):
            row = order[place]
            j = cursors[row]
            while j < len(a) and (j == row or a[row, j] == 0.0 or cursors[j] == _SET_ASIDE):
                j += 1
            cursors[row] = j
            if j == len(a):
                count -= 1
                order[place], order[count], cursors[row] = order[count], row, _SET_ASIDE
    return count


@kernel(inline=True)
def _isolate(a: Matrix, order: Integers, cursors: Integers) -> tuple[int, int]:
    """Fill `order`, and return where the core starts and ends in it."""
    for i in range(len(a)):
        order[i], cursors[i] = i, 0
    high = _set_aside(a, order, cursors)
    for place in range(high):
        cursors[order[place]] = 0
    backwards = restride(order[max(0, high - 1) :], (high,), (-order.strides[0],))
    return high - _set_aside(a.T, backwards, cursors), high


@kernel(lazy=True)
def _permute(h: Matrix, a: Matrix, order: Integers) -> None:
    for i in range(len(a)):
        for j in range(len(a)):
            h[i, j] = a[order[i], order[j]]


@kernel(lazy=True)
def _follow_core(h: Matrix, low: int, high: int, exponents: Integers) -> None:
    """Scale the rest of `h` to match its balanced core, by exponents under which no entry grows."""
    most = least = 0
    for i in range(low, high):
        most, least = max(most, exponents[i]), min(least, exponents[i])
    for i in range(len(h)):
        exponents[i] = most if i < low else least if i >= high else exponents[i]
    for i in range(high):
        for j in range(low if i < low else high, len(h)):
            h[i, j] = scaled(h[i, j], exponents[j] - exponents[i])


@kernel(inline=True)
def _largest(h: Matrix) -> float:
    """The largest magnitude, or infinity if an entry is not finite."""
    bits = 0
    for i in range(len(h)):
        for j in range(len(h)):
            bits = max(bits, to_bits(abs(dense(h)[i, j])))
    return from_bits(min(bits, to_bits(np.inf)))


@kernel(inline=True)
def _is_hessenberg(h: Matrix) -> bool:
    for i in range(2, len(h)):
        for j in range(i - 1):
            if h[i, j] != 0.0:
                return False
    return True


@kernel
def _arrange(a: Matrix, h: Matrix, order: Integers, exponents: Integers) -> tuple[float, int, int]:
    """Permute `a` into `h`. Returns its largest magnitude, and where the core starts and ends."""
    copy(h, a)
    size, (low, high) = _largest(h), _isolate(h, order, exponents)
    if high - low < len(a):
        _permute(h, a, order)
    for i in range(len(a)):
        exponents[i] = 0
    return size, low, high


@kernel
def _moderate(h: Matrix, size: float) -> tuple[bool, int]:
    """`size` is the largest magnitude, or NaN if that has changed."""
    size = _largest(h) if np.isnan(size) else size
    top = floor_log2(size) if size else 0
    scale = -top if top < -_RANGE else min(0, _RANGE - top)
    if scale:
        rescale(h, scale)
    return _is_hessenberg(h), scale


@jittable()
def prepare(a: Any, h: Any, order: Any, exponents: Any, balancing: bool) -> tuple[bool, bool, int]:
    """Set ``h = 2^scale D⁻¹ a[order][:, order] D`` with ``D = 2^exponents``. `h` is dense.

    Returns whether `a` is finite, whether `h` is upper Hessenberg, and the scale.
    """
    size, low, high = _arrange(a, h, order, exponents)
    if size == np.inf:
        return False, False, 0
    if balancing and balance(h[low:high, low:high], exponents[low:high], True):
        size = np.nan
        if high - low < len(a):
            _follow_core(h, low, high, exponents)
    is_hessenberg, scale = _moderate(h, size)
    return True, is_hessenberg, scale
