"""Finding a singular system whose pivots all looked sound, as they can after earlier small ones."""

import numpy as np

from numkern._dense.arrays import inner
from numkern._runtime.inputs import Array
from numkern.schur.kernels import SINGULAR


def is_damped_enough(damping: Array, diagonal: Array) -> bool:
    """Whether the damping alone keeps the scaled normal matrix's eigenvalues clear of rounding."""
    return bool((damping * damping * (SINGULAR / 16) >= diagonal).all())


def undetermined_block(probe: Array, z: Array, z_diagonal: Array, y: Array, y_diagonal: Array) -> int | None:
    """The kept block that moves most along a null vector, if one step of inverse iteration found one.

    S z = `probe`, and y goes with z. Their Rayleigh quotient is at least the least scaled eigenvalue.
    """
    scaled_y, scaled_z = (y * np.sqrt(y_diagonal)).ravel(), (z * np.sqrt(z_diagonal)).ravel()
    length = inner(scaled_y, scaled_y) + inner(scaled_z, scaled_z)
    if SINGULAR * inner(probe.ravel(), z.ravel()) > length:
        return None
    return int(np.abs(scaled_z).argmax()) // z.shape[1]
