"""One table of every public name, over which the promises are tested.

    python -m tests.catalog           check the committed digests on this CPU
    python -m tests.catalog --write   commit new ones, which is a breaking change

It needs only NumPy and Numba, so that it also runs under emulation. The estimators join in where
scikit-learn is installed.
"""

import copy
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from numkern import hessenberg, leastsq, ortho, schur, smallblas, spectral
from numkern._compile import target
from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered

DIGESTS = Path(__file__).with_name("digests.json")


class Case(NamedTuple):
    function: Callable
    arguments: tuple
    #: The places of the arguments that are written to.
    written: tuple = ()
    compiles: bool = False
    #: Whether NaN in an input is refused, or else propagates.
    refuses_nan: bool = True
    #: Further public names that the case exercises.
    covers: tuple = ()

    def fresh(self):
        return [x.copy(order="K") if isinstance(x, np.ndarray) else x for x in self.arguments]

    def inputs(self):
        return [
            i for i, x in enumerate(self.arguments) if isinstance(x, np.ndarray) and i not in self.written
        ]

    def digest(self, arguments=None, function=None, **options):
        arguments = self.fresh() if arguments is None else arguments
        result = (function or self.function)(*arguments, **options)
        return digest([result, [arguments[i] for i in self.written]])

    @property
    def threaded(self):
        return "threads" in inspect.signature(self.function).parameters


def paired(key, *shape):
    return scattered(key, *shape, 2).view(complex)[..., 0]


def definite(key, *shape):
    a = scattered(key, *shape, shape[-1])
    return a + a.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])


def walsh(m):
    """301 rows of m orthonormal columns that are not exact in float32."""
    bits = (np.arange(301)[:, None, None] & np.arange(m)[:, None]) >> np.arange(7) & 1
    return ((1 - 2 * (bits.sum(axis=2) % 2)) * (np.arange(301) < 128)[:, None] / np.sqrt(128)).astype(
        np.float32
    )


def made_run(amps, mirror, t):
    return spectral.each(spectral.Run(-3.7, 0.61, amps, -5, mirror), t)


def streamed(summation, intercept):
    def run(design, target, factors, *, threads=None):
        extra = {"weight" if intercept else "gate": factors}
        total = leastsq.NormalEquations(design_columns, 2, summation, intercept)
        total.accumulate(design, target, **extra, threads=threads)
        total.accumulate(design, target, threads=threads)
        return total.gram, total.cross, total.rows, total.solve(0.125, threads=threads)

    design_columns = 19
    return Case(
        run,
        (scattered(30, 1300, 19), scattered(31, 1300, 2), scattered(32, 1300).clip(0)),
        covers=("leastsq.Solution",),
    )


def eliminated(e_index, f_index, e, f, b, damping_e, damping_f, *, threads=None):
    eliminator = schur.SchurEliminator(e_index, f_index)
    y, z = eliminator.solve(e, f, b, damping_e, damping_f, threads=threads)
    reduced = eliminator.eliminate(e, f, b, damping_e, damping_f, threads=threads)
    return y, z, reduced, eliminator.back_substitute(e, f, b, z, damping_e, threads=threads)


def _cases():
    held = spectral.Run(440.1, 0.37, paired(1, 37), -11, paired(2, 5))
    real = spectral.Run(0.0, 55.0, paired(3, 9), 1, "conjugate")
    tile = {"written": (2,), "compiles": True, "refuses_nan": False}
    loose = {"compiles": True, "refuses_nan": False}
    x, y = scattered(33, 700, 7), scattered(34, 700)
    q = walsh(11)
    basis = np.c_[scattered(40, 301, 9), q[:, 0] + 1e-4 * scattered(41, 301), q[:, 1]].astype(
        np.float32, order="F"
    )
    growing = np.triu(scattered(50, 45, 45), 1) + 2.0**-200 * np.eye(45)
    blocks = np.diag([2.0, 2.0, 5.0, 1.0, 1.0]) + 3 * np.diag([0, 0, 0, 1], 1) - 3 * np.diag([0, 0, 0, 1], -1)
    mirror = np.eye(5) - np.full((5, 5), 0.4)
    index = np.arange(211)
    large = np.triu(scattered(67, 55, 55), 1) + np.diag(index[:55] + 6.5)
    large[50:, 50:] = blocks
    return {
        "spectral.Run": Case(made_run, (paired(4, 6), paired(5, 8), scattered(6, 9))),
        "spectral.at": Case(spectral.at, (held, 1e9 / 7), compiles=True),
        "spectral.each": Case(
            spectral.each, (held, 1e6 * scattered(7, 3, 67), np.zeros((3, 67), complex)), (2,), True
        ),
        "spectral.bound": Case(spectral.bound, (held,), compiles=True),
        "spectral.reach": Case(spectral.reach, (real,), compiles=True),
        "spectral.steps": Case(spectral.steps, (held,), compiles=True),
        "spectral.horner": Case(
            spectral.horner, (paired(8, 23), paired(9, 131), np.zeros(131, complex)), (2,), **loose
        ),
        "spectral.cis": Case(spectral.cis, (9 * scattered(10, 131), np.zeros(131, complex)), (1,), **loose),
        "spectral.render": Case(spectral.render, ([held, real], 44100.0, 1111, 10**12)),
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
        "smallblas.cholesky": Case(smallblas.cholesky, (definite(23, 37, 5),), compiles=True),
        "smallblas.solve_spd": Case(
            smallblas.solve_spd, (definite(24, 101), scattered(25, 101, 3)), compiles=True
        ),
        "leastsq.accumulate": Case(
            leastsq.accumulate,
            (scattered(26, 19, 19), scattered(27, 19, 3), scattered(28, 301, 19), scattered(29, 301, 3)),
            (0, 1),
            **loose,
        ),
        "leastsq.NormalEquations": streamed("pairwise", True),
        "leastsq.NormalEquations row": streamed("row", False),
        "leastsq.NormalEquations double-double": streamed("double-double", True),
        "leastsq.lstsq": Case(leastsq.lstsq, (x, 3 * x[:, 0] + 1e-9 * y, True, 0.0, 1 + y)),
        "leastsq.lstsq deficient": Case(leastsq.lstsq, (np.c_[x, 3 * x[:, 1], x[:, 2] + x[:, 3]], y)),
        "leastsq.lstsq wide": Case(leastsq.lstsq, (scattered(36, 11, 300), scattered(37, 11))),
        "ortho.dot_widen": Case(
            ortho.dot_widen, tuple(scattered(35, 2, 140_003).astype(np.float32)), **loose
        ),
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
        ),
        "ortho.orthonormalize_col": Case(
            ortho.orthonormalize_col,
            (q[:, 9] + 0.01 * scattered(42, 301), q),
            (0,),
            True,
            covers=("ortho.ColumnResult",),
        ),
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
        ),
        "hessenberg.solve_shifted": Case(
            hessenberg.solve_shifted,
            (growing, np.r_[scattered(51, 18), 0.0, 1e305], scattered(52, 45)),
            compiles=True,
            covers=("hessenberg.ShiftedSolution",),
        ),
        "hessenberg.solve_shifted complex": Case(
            hessenberg.solve_shifted, (scattered(53, 41, 41), paired(54, 19), paired(55, 41, 19))
        ),
        "hessenberg.reduce": Case(
            hessenberg.reduce, (scattered(56, 71, 71),), covers=("hessenberg.Reduction",)
        ),
        "hessenberg.eigenvectors": Case(
            hessenberg.eigenvectors,
            (smallblas.matmul(mirror, smallblas.matmul(blocks, mirror)), np.array([2, 1 - 3j, 5, 2, 1 + 3j])),
        ),
        "hessenberg.eigenvectors large": Case(
            hessenberg.eigenvectors,
            (large, np.array([9.5, 1 + 3j, 40.5, 1 - 3j])),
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
        ),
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


def _estimator_cases():
    from numkern import estimators

    def mars(X, y, weight, *, threads=None):
        model = estimators.MARS(31, 2, threads=threads).fit(X, y, weight)
        factors = [[tuple(factor) for factor in term] for term in model.terms_]
        return (
            factors,
            model.coef_,
            model.feature_importances_,
            model.gcv_,
            model.transform(X),
            model.predict(X),
        )

    def ridge(X, y, weight, *, threads=None):
        model = estimators.StreamingRidge(0.5, threads=threads).partial_fit(X, y, weight)
        return model.coef_, model.intercept_, copy.deepcopy(model).partial_fit(X, y).predict(X)

    x = np.c_[scattered(70, 601, 4), np.rint(3 * scattered(71, 601))]
    y = abs(x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 2] + abs(x[:, 3]) + abs(x[:, 4]) + 0.1 * scattered(72, 601)
    data = x, y, 1.5 + scattered(73, 601)
    return {"estimators.MARS": Case(mars, data), "estimators.StreamingRidge": Case(ridge, data)}


CASES = _cases() | (_estimator_cases() if importlib.util.find_spec("sklearn") else {})
#: Public names without a result that could be the same everywhere.
WITHOUT_RESULT = {"spectral.widths", "ortho.workspace"}


def committed():
    return json.loads(DIGESTS.read_text())


def mismatches(name):
    """The thread counts at which a case does not give its committed digest."""
    case, expected = CASES[name], committed()[name]
    if not case.threaded:
        return [None] * (case.digest() != expected)
    return [threads for threads in (None, 1, 2, 7) if case.digest(threads=threads) != expected]


if __name__ == "__main__":
    if "--write" in sys.argv:
        DIGESTS.write_text(json.dumps({name: case.digest() for name, case in CASES.items()}, indent=1) + "\n")
    failures = {name: threads for name in CASES if (threads := mismatches(name))}
    print(f"{target.ISA}: {len(CASES) - len(failures)} of {len(CASES)} digests match", failures or "")
    sys.exit(bool(failures))
