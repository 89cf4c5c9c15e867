import numpy as np

from examples import align_scans, stiffness
from numkern import linalg as la
from numkern._runtime.pseudorandom import scattered
from tests.case import Case, definite, paired

WITHOUT_RESULT = {f"linalg.{name}" for name in la.__all__ if name[0].isupper()}


def case(function, *arguments, free=(), **options):
    """`free` lists the axes of the first argument that nothing else fixes."""
    free_axes = {(0, axis) for axis in free} | options.pop("free_axes", set())
    options = {"compiles": True, "needs_its_values": True} | options
    return Case(function, arguments, free_axes=free_axes, like_numpy=True, **options)


def badly_scaled(a):
    """With one matrix that takes the careful way."""
    a[1] *= 2.0 ** (40 * np.arange(a.shape[-1]) - 80)[:, None]
    return a


CASES = {
    "linalg.eigh in the scan example": Case(lambda: align_scans.align(*align_scans.make_scans(48, 64)), ()),
    "linalg.inv in the stiffness example": Case(lambda: stiffness.stiffness(*stiffness.make_mesh(5)), ()),
    "linalg.matmul": case(
        la.matmul, paired(30, 9, 2, 3), paired(31, 9, 3, 4), free=[1], free_axes={(1, 2)}, refuses_nan=False
    ),
    "linalg.matvec": case(la.matvec, scattered(32, 5, 3), paired(33, 3), free=[0], refuses_nan=False),
    "linalg.solve": case(la.solve, badly_scaled(scattered(34, 259, 3, 3)), scattered(35, 3), free=[0]),
    "linalg.inv": case(la.inv, scattered(36, 41, 41)),
    "linalg.det": case(la.det, badly_scaled(scattered(37, 9, 5, 5)), free=[0]),
    "linalg.slogdet": case(la.slogdet, paired(38, 4, 4)),
    "linalg.cholesky": case(la.cholesky, definite(39, 7, 4), free=[0]),
    "linalg.solve_spd": case(la.solve_spd, definite(40, 5), paired(41, 5)),
    "linalg.solve_triangular": case(la.solve_triangular, definite(42, 6), scattered(43, 6)),
    "linalg.qr": case(la.qr, scattered(44, 45, 37), free=[0, 1]),
    "linalg.eig": case(la.eig, scattered(52, 2, 101, 101), free=[0], compiles=False),
    "linalg.eigvals": case(la.eigvals, badly_scaled(scattered(53, 9, 5, 5)), free=[0], compiles=False),
    "linalg.eigh": case(la.eigh, scattered(45, 261, 3, 3), free=[0]),
    "linalg.eigvalsh": case(la.eigvalsh, scattered(46, 35, 35)),
    "linalg.svd": case(la.svd, paired(47, 11, 3, 4), free=[0, 1, 2]),
    "linalg.svdvals": case(la.svdvals, scattered(48, 40, 19), free=[0, 1]),
    "linalg.lstsq": case(la.lstsq, scattered(49, 6, 9, 3), scattered(50, 9), free=[0, 2]),
    "linalg.lstsq wide": case(la.lstsq, scattered(54, 2, 19, 75), scattered(55, 19), free=[0, 2]),
    "linalg.pinv": case(la.pinv, scattered(51, 4, 3), free=[0, 1]),
}
