"""The Schur form of a small Hessenberg matrix, one bulge at a time."""

from numkern._compile.decorators import kernel
from numkern._simd.views import Matrix, dense
from numkern.hessenberg.qr.blocks import corner_shifts, exceptional_shifts, split_off, standardise
from numkern.hessenberg.qr.bulges import chase

#: Counts of steps without a deflation: between exceptional shifts, until a block has stalled, and the most.
_EXCEPTIONAL, _STALLED, _MOST_STEPS = 10, 40, 3000


@kernel
def small_schur(hessenberg: Matrix, vectors: Matrix) -> bool:
    """False if the iteration does not converge."""
    h, zt, high, steps = dense(hessenberg), dense(vectors), len(hessenberg), 0
    while high > 0 and steps < _MOST_STEPS:
        low = split_off(h, high, steps > _STALLED)
        if high - low <= 2:
            if high - low == 2:
                standardise(h, zt, low)
            high, steps = low, 0
            continue
        steps += 1
        shifts = corner_shifts(h, high)
        if steps % _EXCEPTIONAL == 0:
            shifts = exceptional_shifts(h, high - 1 if steps // _EXCEPTIONAL % 2 else low + 2)
        chase(h, zt, low, high, shifts)
    return high == 0
