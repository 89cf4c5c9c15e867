"""Scaling one shift's numbers by a power of two, before a step that could overflow.

Whole vectors are tested against cheap upper bounds. Only a lane that fails comes here, where its own
exact sizes decide, so no shift's bits depend on its neighbours. A lane is a matrix of one row for each
entry and one column for each part.
"""

from numkern._compile.decorators import kernel
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.views import Matrix

#: Numbers stay below this, but for factors of order √n, which the gap to overflow absorbs.
OMEGA = 2.0**1000
#: A lane that must shrink goes down to about this exponent, so that it is not back at the next step.
_SHRUNK = 744


@kernel(inner=True)
def lane_size(lane: Matrix) -> float:
    """The largest |re| + |im|."""
    size = 0.0
    for i in range(len(lane)):
        size = max(size, abs(lane[i, 0]) + (abs(lane[i, 1]) if lane.shape[1] > 1 else 0.0))
    return size


@kernel(lazy=True)
def rescale(lane: Matrix, exponent: int) -> int:
    if exponent:
        for i in range(len(lane)):
            for part in range(lane.shape[1]):
                lane[i, part] = scaled(lane[i, part], exponent)
    return exponent


@kernel(inline=True)
def headroom(y: float, t: float, x: float) -> int:
    """An exponent d ≤ 0 with 2^d (y + t x) ≤ Ω."""
    if y + (t * x if x > 0.0 else 0.0) <= OMEGA:
        return 0
    return _SHRUNK - max(floor_log2(y), floor_log2(t) + floor_log2(x))


@kernel(inline=True)
def moderating(size: float) -> int:
    """The exponent that brings an extreme size to 1, and 0 for all other sizes."""
    return 0 if size == 0.0 or 2.0**-300 <= size <= 2.0**300 else -floor_log2(size)
