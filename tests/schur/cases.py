import numpy as np

from numkern import schur
from numkern._runtime.pseudorandom import scattered
from tests.case import Case


def eliminated(e_index, f_index, e, f, b, damping_e, damping_f, *, threads=None):
    eliminator = schur.SchurEliminator(e_index, f_index)
    y, z = eliminator.solve(e, f, b, damping_e, damping_f, threads=threads)
    reduced = eliminator.eliminate(e, f, b, damping_e, damping_f, threads=threads)
    return y, z, reduced, eliminator.back_substitute(e, f, b, z, damping_e, threads=threads)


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
}
