"""The backward pass of MARS: drop terms one by one, and keep the set with the best GCV."""

from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._dense.cholesky import factor, solve_factored
from numkern._runtime.inputs import Array
from numkern._simd.views import AnyVector, Integers, Matrix, Vector
from numkern.leastsq import NormalEquations

#: Sums of squares below this share of the total are beyond a float32 basis, and count as equal.
RESOLUTION = 1e-11


class Criterion(NamedTuple):
    """Generalised cross-validation (Craven and Wahba), with `penalty` degrees of freedom for each knot."""

    rows: float
    penalty: float

    def __call__(self, rss: Any, terms: Any, total: float) -> Any:
        """For numbers or arrays. It is infinite where the terms use up the rows."""
        left = np.maximum(1 - (terms + self.penalty * (terms - 1) / 2) / self.rows, 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(left > 0, np.maximum(rss, RESOLUTION * total) / (self.rows * left * left), np.inf)


@kernel
def _drop_in_turn(inverse: Matrix, alive: AnyVector, dropped: Integers, losses: Vector) -> None:
    """Drop the cheapest term until only the constant is left, and note what each adds to the rss.

    `inverse` is that of the Gram matrix, with the coefficients as a last column.
    """
    last = len(inverse)
    for turn in range(len(dropped)):
        cheapest, least = 0, np.inf
        for j in range(1, last):
            cost = inverse[j, last] * inverse[j, last] / inverse[j, j]
            if alive[j] and not cost > least:
                cheapest, least = j, cost
        dropped[turn], losses[cheapest], alive[cheapest] = cheapest, least, False
        for i in range(last):
            if alive[i]:
                share = inverse[i, cheapest] / inverse[cheapest, cheapest]
                for j in range(last + 1):
                    inverse[i, j] -= share * inverse[cheapest, j]


def prune(
    columns: Array,
    y: Array,
    weight: Array,
    rss: float,
    total: float,
    criterion: Criterion,
    threads: int | None,
) -> tuple[list[int], Array]:
    """The columns to keep beside the constant, and what dropping each in its turn added to the rss."""
    sums = NormalEquations(columns.shape[1], 1, summation="pairwise")
    sums.accumulate(columns, y, weight=weight, threads=threads)
    gram = sums.gram
    roots = np.sqrt(gram.diagonal())
    # The small ridge keeps a nearly dependent set solvable. Only the ranking comes from here.
    identity = np.eye(len(roots))
    u, inverse = gram / np.outer(roots, roots) + 1e-12 * identity, np.c_[identity, sums.cross[:, 0] / roots]
    if factor(u, np.zeros(len(u)), threads) < len(u):
        raise np.linalg.LinAlgError("the terms are dependent to working precision: lower max_terms")
    solve_factored(u, inverse, threads)
    dropped, losses = np.empty(len(roots) - 1, np.int64), np.zeros(len(roots))
    _drop_in_turn(inverse, np.ones(len(roots), bool), dropped, losses)
    scores = criterion(np.cumsum(np.append(rss, losses[dropped])), np.arange(len(roots), 0, -1), total)
    kept = np.sort(dropped[np.flatnonzero(scores == scores.min())[-1] :])
    return kept.tolist(), losses[kept]
