"""The backward pass of MARS: drop terms one by one, and keep the set with the best GCV."""

from typing import Any, NamedTuple

import numpy as np

from numkern._dense.cholesky import factor, solve_factored
from numkern._runtime.inputs import Array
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


def prune(
    columns: Array,
    y: Array,
    counts: Array,
    rss: float,
    total: float,
    criterion: Criterion,
    threads: int | None,
) -> tuple[list[int], Array]:
    """The columns to keep beside the constant, and what dropping each in its turn added to the rss."""
    sums = NormalEquations(columns.shape[1], 1)
    sums.accumulate(columns, y, weight=counts, threads=threads)
    gram = sums.gram
    roots = np.sqrt(gram.diagonal())
    # The small ridge keeps a nearly dependent set solvable. Only the ranking comes from here.
    identity = np.eye(len(roots))
    u, inverse = gram / np.outer(roots, roots) + 1e-12 * identity, np.c_[identity, sums.cross[:, 0] / roots]
    if factor(u, np.zeros(len(u)), threads) < len(u):
        raise np.linalg.LinAlgError("the terms are dependent to working precision: lower max_terms")
    solve_factored(u, inverse, threads)
    inverse, coefficients = inverse[:, :-1], inverse[:, -1]
    alive, losses = list(range(1, len(roots))), np.zeros(len(roots))
    best, kept = criterion(rss, len(roots), total), list(alive)
    while alive:
        costs = coefficients[alive] * coefficients[alive] / inverse.diagonal()[alive]
        dropped = alive.pop(len(costs) - 1 - int(costs[::-1].argmin()))
        losses[dropped] = costs.min()
        rss += losses[dropped]
        direction = inverse[:, dropped] / inverse[dropped, dropped]
        coefficients = coefficients - direction * coefficients[dropped]
        inverse = inverse - np.outer(direction, inverse[dropped])
        if (score := criterion(rss, 1 + len(alive), total)) <= best:
            best, kept = score, list(alive)
    return kept, losses[kept]
