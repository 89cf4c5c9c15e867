import numpy as np

from numkern import hessenberg, smallblas
from numkern._runtime.pseudorandom import scattered
from tests.case import Case, paired

growing = np.triu(scattered(50, 45, 45), 1) + 2.0**-200 * np.eye(45)
blocks = np.diag([2.0, 2.0, 5.0, 1.0, 1.0]) + 3 * np.diag([0, 0, 0, 1], 1) - 3 * np.diag([0, 0, 0, 1], -1)
mirror = np.eye(5) - np.full((5, 5), 0.4)
index = np.arange(211)
large = np.triu(scattered(67, 55, 55), 1) + np.diag(index[:55] + 6.5)
large[50:, 50:] = blocks
springs = np.eye(8, k=1) + np.eye(8, k=-1) - 2 * np.eye(8)
chain = np.block([[np.zeros((8, 8)), np.eye(8)], [springs, -0.01 * np.eye(8)]])
fading = scattered(68, 40, 40) * 2.0 ** -(4 * abs(index[:40] - index[:40, None]))

CASES = {
    "hessenberg.tile_update": Case(
        hessenberg.tile_update,
        (
            *(
                1e300 * scattered(43, 7, 11),
                -(index[:11] % 3),
                1e9 * scattered(44, 7, 5),
                scattered(45, 7, 11),
            ),
            *(
                scattered(46, 5, 11) * np.tile([1.0, 1e299], 6)[:11],
                -(index[:11] % 4),
                scattered(47, 5, 11),
                scattered(48, 5, 11),
            ),
            *(scattered(49, 11), True),
        ),
        (0, 1),
        True,
        needs_its_values=True,
    ),
    "hessenberg.solve_shifted": Case(
        hessenberg.solve_shifted,
        (growing, np.r_[scattered(51, 18), 0.0, 1e305], scattered(52, 45)),
        compiles=True,
        covers=("hessenberg.ShiftedSolution",),
        free_axes={(1, 0)},
        needs_its_values=True,
    ),
    "hessenberg.solve_shifted complex": Case(
        hessenberg.solve_shifted,
        (scattered(53, 41, 41), paired(54, 19), paired(55, 41, 19)),
        free_axes={(1, 0)},
        needs_its_values=True,
    ),
    "hessenberg.reduce": Case(hessenberg.reduce, (scattered(56, 71, 71),), covers=("hessenberg.Reduction",)),
    "hessenberg.eigenvalues": Case(hessenberg.eigenvalues, (scattered(62, 131, 131),)),
    "hessenberg.eigenvalues small": Case(
        hessenberg.eigenvalues, (np.tril(scattered(63, 13, 13), 1) * 2.0 ** (3 * index[:13, None] - 9),)
    ),
    "hessenberg.eigenvectors": Case(
        hessenberg.eigenvectors,
        (smallblas.matmul(mirror, smallblas.matmul(blocks, mirror)), np.array([2, 1 - 3j, 5, 2, 1 + 3j])),
        free_axes={(1, 0)},
        needs_its_values=True,
    ),
    "hessenberg.eigenvectors large": Case(
        hessenberg.eigenvectors,
        (large, np.array([9.5, 1 + 3j, 40.5, 1 - 3j])),
        free_axes={(1, 0)},
        needs_its_values=True,
    ),
    "hessenberg.frequency_response": Case(
        hessenberg.frequency_response,
        (
            scattered(57, 21, 21) * 2.0 ** (index[:21] - index[:21, None]),
            scattered(58, 21, 3),
            scattered(59, 2, 21),
            scattered(60, 2, 3),
            paired(61, 27),
        ),
        free_axes={(4, 0)},
    ),
    "hessenberg.frequency_response stop band": Case(
        hessenberg.frequency_response,
        (chain, np.eye(16)[:, 8:10], np.eye(16)[6:8], np.zeros((2, 2)), 0.375j * index[:19] ** 2),
        free_axes={(4, 0)},
        needs_its_values=True,
    ),
    "hessenberg.frequency_response stop band, full": Case(
        hessenberg.frequency_response,
        (fading, np.eye(40)[:, :1], np.eye(40)[9::15], np.zeros((3, 1)), 3 * paired(69, 11)),
        free_axes={(4, 0)},
    ),
}
