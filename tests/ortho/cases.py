import numpy as np

from numkern import ortho
from numkern._runtime.pseudorandom import scattered
from tests.case import Case


def walsh(m):
    """301 rows of m orthonormal columns that are not exact in float32."""
    bits = (np.arange(301)[:, None, None] & np.arange(m)[:, None]) >> np.arange(7) & 1
    return ((1 - 2 * (bits.sum(axis=2) % 2)) * (np.arange(301) < 128)[:, None] / np.sqrt(128)).astype(
        np.float32
    )


loose = {"compiles": True, "refuses_nan": False}
q = walsh(11)
basis = np.c_[scattered(40, 301, 9), q[:, 0] + 1e-4 * scattered(41, 301), q[:, 1]].astype(
    np.float32, order="F"
)

CASES = {
    "ortho.dot_widen": Case(ortho.dot_widen, tuple(scattered(35, 2, 140_003).astype(np.float32)), **loose),
    "ortho.orthonormalize": Case(
        ortho.orthonormalize,
        (
            basis,
            np.full(301, 0.7, np.float32),
            np.arange(19) % 11,
            q,
            None,
            np.zeros((301, 19), np.float32, "F"),
        ),
        (5,),
        True,
        covers=("ortho.Orthonormalized",),
        free_axes={(3, 1)},
    ),
    "ortho.orthonormalize mildly dependent": Case(
        ortho.orthonormalize,
        (q[:, :3] + np.float32(0.05) * basis[:, :3], np.ones(301, np.float32), np.array([0, 1, 0]), q),
        free_axes={(0, 1), (2, 0), (3, 1)},
    ),
    "ortho.orthonormalize_col": Case(
        ortho.orthonormalize_col,
        (q[:, 9] + 0.01 * scattered(42, 301), q),
        (0,),
        True,
        covers=("ortho.ColumnResult",),
        free_axes={(1, 1)},
    ),
}

WITHOUT_RESULT = {"ortho.workspace"}
