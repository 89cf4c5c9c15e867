from numkern import smallblas
from numkern._runtime.pseudorandom import scattered
from tests.case import Case, definite

tile = {"written": (2,), "compiles": True, "refuses_nan": False}

CASES = {
    "smallblas.mmm_1x4": Case(
        smallblas.mmm_1x4, (scattered(11, 7), scattered(12, 7, 4), scattered(13, 4), "+="), **tile
    ),
    "smallblas.mtm_1x4": Case(
        smallblas.mtm_1x4, (scattered(11, 5), scattered(12, 5, 4), scattered(13, 4), "-="), **tile
    ),
    "smallblas.mvm_4x1": Case(
        smallblas.mvm_4x1, (scattered(11, 4, 9), scattered(12, 9), scattered(13, 4), "="), **tile
    ),
    "smallblas.mtv_4x1": Case(
        smallblas.mtv_4x1, (scattered(11, 6, 4), scattered(12, 6), scattered(13, 4), "+="), **tile
    ),
    "smallblas.matmul": Case(
        smallblas.matmul,
        (scattered(14, 19, 5, 7), scattered(15, 19, 7, 3), scattered(16, 19, 5, 3), "-="),
        **tile,
    ),
    "smallblas.matmul blocked": Case(
        smallblas.matmul,
        (scattered(14, 35, 270), scattered(15, 270, 43), scattered(16, 35, 43), "+="),
        **tile,
    ),
    "smallblas.matmul skinny": Case(
        smallblas.matmul,
        (scattered(14, 523, 21), scattered(15, 21, 2), scattered(16, 523, 2), "-="),
        **tile,
    ),
    "smallblas.matvec large": Case(
        smallblas.matvec, (scattered(17, 131, 141), scattered(18, 141), scattered(19, 131), "+="), **tile
    ),
    "smallblas.matvec": Case(
        smallblas.matvec,
        (scattered(17, 11, 13, 9), scattered(18, 11, 9), scattered(19, 11, 13), "+="),
        **tile,
    ),
    "smallblas.fixed_matmul": Case(
        smallblas.fixed_matmul(9, 3, 9, "-=", True),
        (scattered(20, 3, 9), scattered(21, 3, 9), scattered(22, 9, 9)),
        **tile,
    ),
    "smallblas.fixed_matvec": Case(
        smallblas.fixed_matvec(5, 3), (scattered(20, 5, 3), scattered(21, 3), scattered(22, 5)), **tile
    ),
    "smallblas.cholesky": Case(
        smallblas.cholesky, (definite(23, 37, 5),), compiles=True, free_axes={(0, 0)}, needs_its_values=True
    ),
    "smallblas.solve_spd": Case(
        smallblas.solve_spd,
        (definite(24, 101), scattered(25, 101, 3)),
        compiles=True,
        free_axes={(1, 1)},
        needs_its_values=True,
    ),
}
