"""Independent eigenvectors for values that inverse iteration cannot tell apart."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import column_norms, product
from numkern._dense.product.matrices import shared_product
from numkern._dense.product.tiled import DEDUCT
from numkern._runtime.inputs import COMPLEX128, FLOAT64, Array
from numkern._simd.views import AnyVector, Complexes, Integers
from numkern.hessenberg.eigen.iteration import Iteration, starts

#: Values within this many roundings of ‖H‖ form a cluster.
_CLUSTER = 2.0**17
#: Of a unit vector, this much outside the span of the others is independent, and this little a copy.
_INDEPENDENT, _COPY = 0.1, 1e-6


@kernel
def _label(keys: Complexes, order: Integers, gap: float) -> int:
    """Number the runs of close real parts along `order`, and count them.

    Each key becomes its run's number plus i times its imaginary part, ready to be sorted again.
    """
    runs, previous = 0, -np.inf
    for place in range(len(order)):
        key = keys[order[place]]
        runs, previous = runs + (key.real - previous > gap), key.real
        keys[order[place]] = complex(runs, key.imag)
    return runs


@kernel
def _join(keys: Complexes, order: Integers, gap: float, joined: AnyVector) -> bool:
    found = False
    for place in range(len(joined)):
        step = keys[order[place + 1]] - keys[order[place]]
        joined[place] = step.real == 0.0 and step.imag <= gap
        found |= joined[place]
    return found


def _clusters(values: Array, gap: float) -> list[Array]:
    """Split at each wide gap between real parts, and then between imaginary parts."""
    keys = values.astype(COMPLEX128)
    if _label(keys, keys.argsort(), gap) == len(keys):
        return []
    order, joined = keys.argsort(), np.empty(len(keys) - 1, bool)
    runs = np.split(order, 1 + np.flatnonzero(~joined)) if _join(keys, order, gap, joined) else []
    return [np.sort(members) for members in runs if len(members) > 1]


class _Basis:
    """Orthonormal vectors as real rows. A complex vector brings itself and i times itself."""

    def __init__(self, n: int, most: int, dtype: np.dtype) -> None:
        self._words, self._count = dtype.itemsize // 8, 0
        self._rows = np.empty((self._words * most, self._words * n))

    def outside(self, vector: Array) -> tuple[Array, float]:
        """The unit vector along the part outside the span, and that part's length."""
        row, rows = np.array(vector).view(FLOAT64)[None], self._rows[: self._count]
        for _ in range(2):
            shared_product(row, product(rows, row.T, 1).T, rows, DEDUCT, 1)
        length = float(column_norms(row.T)[0])
        return (row[0] / (length or 1.0)).view(vector.dtype), length

    def add(self, unit: Array) -> None:
        rows = self._rows[self._count :]
        rows[0], self._count = unit.view(FLOAT64), self._count + self._words
        if self._words == 2:
            rows[1, ::2], rows[1, 1::2] = -unit.imag, unit.real


def _orthogonalised(x: Array, least: float = 1e-14) -> tuple[Array, Array]:
    basis, out, lengths = _Basis(len(x), x.shape[1], x.dtype), np.empty_like(x), np.empty(x.shape[1])
    for j in range(x.shape[1]):
        unit, lengths[j] = basis.outside(x[:, j])
        out[:, j] = unit if lengths[j] > least else x[:, j]
        if lengths[j] > least:
            basis.add(unit)
    return out, lengths


def _keep_good(
    problem: Iteration, values: Array, vectors: Array, places: Array, new: Array, limit: float
) -> bool:
    good = problem.residuals(values[places], new) <= limit
    vectors[:, places[good]] = new[:, good]
    return bool(good.all())


def _replace_copies(problem: Iteration, values: Array, vectors: Array, members: Array) -> None:
    """Beside a long Jordan chain, iteration cannot see the vectors of shorter ones. The Schur form can."""
    copies = members[_orthogonalised(vectors[:, members], _COPY)[1] <= _COPY]
    if not len(copies):
        return
    all_values, all_vectors = problem.eigenpairs
    distance = all_values - problem.scaled(values[copies[:1]])
    near = all_vectors[:, np.abs(distance.real) + np.abs(distance.imag) <= problem.acceptable]
    near = near.real / column_norms(near.real) if vectors.dtype.kind == "f" else near
    lengths = _orthogonalised(np.c_[vectors[:, members], near], _COPY)[1][len(members) :]
    new = near[:, lengths > _COPY][:, : len(copies)]
    _keep_good(problem, values, vectors, copies[: new.shape[1]], new, problem.acceptable)


def separate(problem: Iteration, values: Array, vectors: Array) -> None:
    """Replace nearly dependent vectors of each cluster, by two steps of block inverse iteration.

    Those of a symmetric matrix become orthogonal. A defective value keeps copies of the vectors that it has.
    """
    clusters = _clusters(problem.scaled(values), max(_CLUSTER * problem.rounding, problem.acceptable))
    is_symmetric = bool(clusters) and np.abs(problem.h - problem.h.T).max() <= problem.acceptable
    limit = problem.acceptable / (1 if is_symmetric else 8)
    for members in clusters:
        block, lengths = _orthogonalised(vectors[:, members])
        if lengths.min() < _INDEPENDENT:
            # Slightly off the eigenvalue, all its directions grow alike. The step stays exact when unscaled.
            aside = values[members] + max(np.ldexp(problem.small * 4, -problem.exponent), 2.0**-1070)
            block = starts(problem.n, 1 + members)
            for _ in range(2):
                block, lengths = _orthogonalised(problem.solve(aside, block)[0])
        elif not is_symmetric:
            continue
        if not _keep_good(problem, values, vectors, members, block, limit) or lengths.min() <= _COPY:
            _replace_copies(problem, values, vectors, members)
