import numpy as np

from numkern import schur
from numkern._runtime.pseudorandom import scattered
from tests.case import Case

WEIGHT = abs(scattered(70, 211))


def eliminated(e_index, f_index, e, f, b, damping_e, damping_f, *, threads=None):
    eliminator = schur.SchurEliminator(e_index, f_index)
    y, z = eliminator.solve(e, f, b, damping_e, damping_f, threads=threads)
    reduced = eliminator.eliminate(e, f, b, damping_e, damping_f, threads=threads)
    return y, z, reduced, eliminator.back_substitute(e, f, b, z, damping_e, threads=threads)


def along_a_path(e_index, f_index, e, f, b, *, threads=None):
    eliminator, options = schur.SchurEliminator(e_index, f_index), {"weight": WEIGHT, "threads": threads}
    return (
        eliminator.solve(e, f, b, 0.25, 0.5, **options),
        eliminator.eliminate(e, f, b, 0.25, 0.5, sparse=True, **options),
        eliminator.column_norms(e, f, **options),
        eliminator.covariance(e, f, 0.25, 0.5, **options),
    )


index = np.arange(211)

CASES = {
    "schur.SchurEliminator": Case(
        eliminated,
        (
            index * 7 % 41 - 1,
            index * 3 % 13 - 1,
            scattered(62, 211, 2, 3),
            scattered(63, 211, 2, 9),
            scattered(64, 211, 2),
            scattered(65, 40, 3),
            scattered(66, 12, 9),
        ),
        covers=("schur.BlockSolution", "schur.ReducedSystem"),
    ),
    "schur.SchurEliminator sparse": Case(
        along_a_path,
        (
            index // 3,
            (index // 3 + index % 3) * 31 % 71,
            scattered(67, 211, 2, 3),
            scattered(68, 211, 2, 9),
            scattered(69, 211, 2),
        ),
        covers=("schur.SparseBlocks",),
        free_axes={(2, 2), (3, 2)},
    ),
}
