"""The forward pass of MARS: add the best pair of hinges, or linear term, until none is worth its price."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.inputs import FLOAT32, Array
from numkern._simd.across import largest, total
from numkern._simd.lanes import Shape, fma, full, larger, select, sqrt
from numkern._simd.memory import load, store
from numkern._simd.views import AnyMatrix, DenseVector, Matrix, Stack
from numkern.estimators.pruning import RESOLUTION, Criterion
from numkern.estimators.rows import Rows
from numkern.estimators.search import Search
from numkern.estimators.terms import Term, multiply_by
from numkern.ortho import orthonormalize_col

#: The best of many knots or parents overrates its gain. So only these shares of such a gain count ...
_KNOT_SHARE, _INTERACTION_SHARE = 0.9, 0.7
#: ... and a step has a price, in units of the penalty times the variance of the residual.
_STEP_PRICE, _KNOT_PRICE, _INTERACTION_PRICE = 0.5, 4.0, 3.0
#: An interaction that rests on fewer rows than this must cut the leave-one-out error to this share.
_LEAST_BREADTH, _NARROW_PRESS = 5, 0.7
_MOST_REJECTIONS = 64
#: How many features are tried as parents without being terms.
_TRIAL_PARENTS = 16
#: One minus a leverage is taken to be at least this, far above the rounding of a float32 basis.
_LEAST_SLACK = 2.0**-10
_PARTIALS = Shape(1, 8)


class Settings(NamedTuple):
    max_terms: int
    max_degree: int
    threshold: float
    min_span: int | None
    end_span: int | None
    threads: int | None


class _Fit(NamedTuple):
    residual: Array
    leverage: Array
    rss: float
    #: The sum of the squared leave-one-out errors (Allen's PRESS).
    press: float


@kernel
def _project_out(
    column: DenseVector, counts: DenseVector, residual: DenseVector, leverage: DenseVector
) -> tuple[float, float]:
    """Add a unit `column`, orthogonal to the earlier ones, to a fit. Returns its rss and PRESS."""
    products = rss = press = full(_PARTIALS, 0.0)
    for i in range(0, len(column), _PARTIALS.width):
        products = fma(load(column[i:], _PARTIALS), load(residual[i:], _PARTIALS), products)
    coefficient = total(products)
    for i in range(0, len(column), _PARTIALS.width):
        q = load(column[i:], _PARTIALS)
        r = fma(q, -coefficient, load(residual[i:], _PARTIALS))
        h = fma(q, q / larger(load(counts[i:], _PARTIALS), 1.0), load(leverage[i:], _PARTIALS))
        store(residual[i:], r)
        store(leverage[i:], h)
        left_out = r / larger(1.0 - h, _LEAST_SLACK)
        rss, press = fma(r, r, rss), fma(left_out, left_out, press)
    return total(rss), total(press)


@kernel
def _measure(values: DenseVector, counts: DenseVector) -> tuple[float, float]:
    """On how many rows a term is nonzero, and how many rows at its peak would hold its energy.

    The second is NaN if the term overflowed.
    """
    peak = support = energy = full(_PARTIALS, 0.0)
    for i in range(0, len(values), _PARTIALS.width):
        size, count = abs(load(values[i:], _PARTIALS)), load(counts[i:], _PARTIALS)
        peak = larger(size / sqrt(larger(count, 1.0)), peak)
        support += select(size > 0.0, count, 0.0)
    scale = 1.0 / max(largest(peak), 2.0**-1000)
    for i in range(0, len(values), _PARTIALS.width):
        scaled = load(values[i:], _PARTIALS) * scale
        energy = fma(scaled, scaled, energy)
    return total(support), total(energy)


@kernel
def _appraise(
    line: Matrix, hinge: Matrix, allowed: AnyMatrix, rss: float, unit_price: float, worth: Stack
) -> None:
    """What the linear term, and the pair of hinges, are worth above their price, by parent and feature.

    `unit_price` is for each unit of the rss that is left. The first parent is the constant.
    """
    for parent in range(len(line)):
        share = _INTERACTION_SHARE if parent else 1.0
        price = _STEP_PRICE + _INTERACTION_PRICE if parent else _STEP_PRICE
        for j in range(line.shape[1]):
            gain, further = line[parent, j], hinge[parent, j]
            if allowed[parent, j]:
                worth[0, parent, j] = share * gain - price * unit_price * max(rss - gain, 0.0)
            if allowed[parent, j] and further > 0.0:
                cost = (price + _KNOT_PRICE) * unit_price * max(rss - gain - further, 0.0)
                worth[1, parent, j] = share * (gain + _KNOT_SHARE * further) - cost


class ForwardPass:
    """The terms so far, their orthonormal basis, and their fit. Rows carry the roots of their weights."""

    def __init__(self, rows: Rows, y: Array, criterion: Criterion, settings: Settings) -> None:
        self._rows, self._criterion, self._settings = rows, criterion, settings
        self._roots = np.sqrt(rows.weight)
        self._most = min(settings.max_terms, len(y))
        self._basis = np.zeros((len(y), self._most), FLOAT32, order="F")
        most_parents = self._most + _TRIAL_PARENTS if settings.max_degree > 1 else 1
        spans = settings.min_span, settings.end_span
        self._search = Search(rows.X, rows.counts, most_parents, *spans, settings.threads)
        self._lines = self._search.lines
        self._features = np.array([line.feature for line in self._lines], np.int64)
        self._parents: list[Term] = []
        #: By parent and linear factor, whether they have no feature in common.
        self._allowed = np.ones((most_parents, len(self._lines)), bool)
        self._fit = _Fit(y * self._roots, np.zeros(len(y)), np.inf, np.inf)
        self.terms: list[Term] = []
        self._add([()])
        self.total = self.rss

    @property
    def rss(self) -> float:
        return self._fit.rss

    def _values(self, term: Term) -> Array:
        return multiply_by(term, self._rows.X, self._roots.copy())

    def _add_parent(self, term: Term, values: Array) -> None:
        if len(term) < self._settings.max_degree and term not in self._parents:
            for factor in term:
                self._allowed[len(self._parents), self._features == factor.feature] = False
            self._parents.append(term)
            self._search.add_parent(values, _measure(values, self._rows.counts)[0], len(term))

    def _add(self, terms: list[Term]) -> bool:
        """Add those of `terms` that are new, if together they lower the leave-one-out error."""
        residual, leverage = self._fit.residual.copy(), self._fit.leverage.copy()
        least_breadth = min(_LEAST_BREADTH, self._criterion.rows / 16)
        size, new, rss, press = len(self.terms), [], np.inf, np.inf
        allowed_press = self._fit.press
        for term in terms:
            values = self._values(term)
            breadth = _measure(values, self._rows.counts)[1]
            if math.isnan(breadth):
                if len(term) == 1:  # a distance between values near ±1e308: knots between them still serve
                    return False
                features = [factor.feature for factor in term]
                raise ValueError(f"the product of features {features} overflows: rescale them")
            column = values.copy()
            if size < self._most and orthonormalize_col(column, self._basis[:, :size]).accepted:
                self._basis[:, size] = column
                size += 1
                rss, press = _project_out(column, self._rows.counts, residual, leverage)
                new.append((term, values))
                if len(term) > 1 and breadth < least_breadth:
                    allowed_press = _NARROW_PRESS * self._fit.press
        if press >= allowed_press:
            return False
        self._fit = _Fit(residual, leverage, rss, press)
        for term, values in new:
            self.terms.append(term)
            self._add_parent(term, values)
        return True

    def _candidates(self) -> Iterator[list[Term]]:
        """The additions that are worth their price, the best first, until one gains too little."""
        size = len(self.terms)
        line, is_new, hinge, row = self._search.gains(self._basis[:, :size], self._fit.residual)
        worth = np.zeros((2, *line.shape))
        unit_price = (
            self._search.caution * self._criterion.penalty / max(self._criterion.rows - size - 1, 1.0)
        )
        _appraise(line, hinge, self._allowed, self.rss, unit_price, worth)
        if size + 1 == self._most:
            worth[1, is_new] = 0.0  # no room for both hinges
        for _ in range(_MOST_REJECTIONS):
            best = paired, parent, j = np.unravel_index(worth.argmax(), worth.shape)
            gain = line[parent, j] + hinge[parent, j] if paired else line[parent, j]
            if worth[best] <= 0 or gain <= max(self._settings.threshold, RESOLUTION) * self.total:
                return
            worth[best] = 0.0
            factors = [self._lines[j]]
            if paired:
                knot = float(factors[0].inputs(self._rows.X[int(row[parent, j])])) + 0.0
                factors = [factors[0]._replace(knot=knot, sign=sign) for sign in (1, -1)]
            yield [(*self._parents[parent], factor) for factor in factors]

    def _grow(self, advance: Callable[[int], Any]) -> bool:
        """Add terms while that pays. Returns whether there is room and need for more."""
        while len(self.terms) < self._most and self.rss > RESOLUTION * self.total:
            before = len(self.terms)
            if not any(self._add(terms) for terms in self._candidates()):
                return True
            advance(len(self.terms) - before)
        return False

    def run(self, advance: Callable[[int], Any]) -> None:
        advance(1)
        if self._grow(advance) and self._settings.max_degree > 1:
            # Features may matter together and not alone. Then neither has become a parent.
            used = {term[0].feature for term in self.terms if len(term) == 1}
            idle = [j for j, line in enumerate(self._lines) if line.feature not in used]
            alone = self._search.main_gains()
            for j in sorted(idle, key=lambda j: -alone[j])[:_TRIAL_PARENTS]:
                self._add_parent((self._lines[j],), self._values((self._lines[j],)))
            if idle:
                self._grow(advance)
