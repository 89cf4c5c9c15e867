"""Independent eigenvectors for values that inverse iteration cannot tell apart."""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.arrays import column_norms, product
from numkern._dense.product.matrices import shared_product
from numkern._dense.product.tiled import DEDUCT
from numkern._runtime.errors import FactorError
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


def _orthogonalised(x: Array) -> tuple[Array, Array]:
    basis, out, lengths = _Basis(len(x), x.shape[1], x.dtype), np.empty_like(x), np.empty(x.shape[1])
    for j in range(x.shape[1]):
        unit, lengths[j] = basis.outside(x[:, j])
        out[:, j] = unit if lengths[j] > 1e-14 else x[:, j]
        if lengths[j] > 1e-14:
            basis.add(unit)
    return out, lengths


def _has_one_vector_each(problem: Iteration) -> bool:
    """An unreduced Hessenberg matrix, upper or lower, has one eigenvector for each eigenvalue."""
    h, negligible = problem.h, problem.acceptable
    if (np.abs(h.diagonal(-1)) > negligible).all():
        return True
    return bool((np.abs(h.diagonal(1)) > negligible).all()) and not any(
        h[i, i + 2 :].any() for i in range(len(h))
    )


def separate(problem: Iteration, values: Array, vectors: Array) -> None:
    """Replace nearly dependent vectors of each cluster, by two steps of block inverse iteration."""
    scaled = problem.scaled(values)
    for members in _clusters(scaled, _CLUSTER * problem.rounding):
        if _orthogonalised(vectors[:, members])[1].min() >= _INDEPENDENT:
            continue
        # Slightly off the eigenvalue, all its directions grow alike. The step stays exact when unscaled.
        aside = values[members] + max(np.ldexp(problem.small * 4, -problem.exponent), 2.0**-1070)
        block = starts(problem.n, 1 + members)
        for _ in range(2):
            block = _orthogonalised(problem.solve(aside, block))[0]
        good = problem.residuals(values[members], block) <= problem.acceptable
        vectors[:, members[good]] = block[:, good]
        lengths = _orthogonalised(vectors[:, members])[1]
        for copy in members[lengths < _COPY]:
            distance = scaled[members] - scaled[copy]
            twins = np.abs(distance.real) + np.abs(distance.imag) <= problem.acceptable
            if twins.sum() > 1 and not _has_one_vector_each(problem):
                found = max(1, int((lengths[twins] >= _COPY).sum()))
                message = "the eigenvalue {}{:at} is listed {} times, and has only {} independent vectors"
                raise FactorError(
                    message + " that can be found: it may be defective, so list it less often",
                    values[copy],
                    (copy,),
                    twins.sum(),
                    found,
                )
