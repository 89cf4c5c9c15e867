"""Positive definite matrices as operations of the stack driver, with the checks that may refuse one."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from numkern._dense.cholesky import factor_upper, solve_with
from numkern._dense.probes import fill_with_probes
from numkern._dense.scaling import is_finite, largest, scale, squared_length
from numkern._dense.triangular import forward, of_diagonal
from numkern._runtime.failures import ItemInputError
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_python import run
from numkern._runtime.stacks.operation import Call, Operation, System
from numkern._simd.complexes import magnitude
from numkern._simd.flow import Variable, span, when
from numkern._simd.grids import Grid, strips
from numkern._simd.tiers import redo_unless
from numkern._simd.tracing import all_of, any_lane, any_of, negated, opaque, sqrt

#: How far a[i, j] and a[j, i] may differ, relative to sqrt(a[i, i] a[j, j]).
ASYMMETRY = 0.01
SINGULAR = "is singular to working precision, or its solution overflows"


def _noise(n: Any) -> Any:
    """A squared pivot this small, relative to its diagonal entry, is rounding noise."""
    return (4.0 + sqrt(n)) * 2.0**-52


def _holds_above(u: Grid, mirror: Grid, condition: Any, *vectors: Grid) -> Any:
    """Whether ``condition(i, entry, its mirror image, the vectors' entries)`` holds above the diagonal."""
    holds = Variable(True, u.like.real)
    for i in span(u.shape[0]):
        for x, y, *others in strips(*(row[i + 1 :] for row in (u[i], mirror[i], *vectors))):
            found = condition(i, x[()], y[()].conjugate(), *(other[()] for other in others))
            holds.value = holds.value & u.holds_throughout(found)
    return holds.value


def _is_symmetric(u: Grid) -> Any:
    """Within `ASYMMETRY`, or with zeros in the triangle of `u` that is not used."""
    mirror = u.T.copy() if u.blocked else u.T
    symmetric = Variable(_holds_above(u, mirror, lambda i, x, y: magnitude(x - y) == 0.0))
    with when(any_lane(~symmetric.value)):
        roots = u.new(u.shape[0], real=True)
        for i in span(u.shape[0]):
            roots[i] = sqrt(abs(u[i, i].real))
        close = _holds_above(
            u, mirror, lambda i, x, y, r: magnitude(x - y) <= ASYMMETRY * roots[i] * r, roots
        )
        symmetric.value = (
            symmetric.value | close | _holds_above(u, mirror, lambda i, x, y: magnitude(y) == 0.0)
        )
    return symmetric.value


def _diagonal(u: Grid) -> Grid:
    kept = u.new(u.shape[0], real=True)
    for i in span(u.shape[0]):
        kept[i] = u[i, i].real
    return kept


def _factor(u: Grid, diagonal: Grid) -> Any:
    """Says which matrices are positive definite."""
    noise, definite = _noise(u.shape[0]), Variable(True, u.like.real)
    factor_upper(u, lambda i: noise * abs(diagonal[i]))
    for i in span(u.shape[0]):
        definite.value = definite.value & (u[i, i].real > 0.0)
    return definite.value


def _scale_rows(x: Grid, diagonal: Grid) -> None:
    for i in span(x.shape[0]):
        scale(x[i], sqrt(diagonal[i]))


def _inverse_norm(u: Grid, diagonal: Grid, norm: Grid) -> None:
    """The norm of the inverse with the diagonal scaled to one, by three steps of inverse iteration."""
    x = u.new(u.shape[0], 1)
    fill_with_probes(x)
    length = Variable(1.0, u.like.real)
    for _ in span(opaque(3)):
        scale(x, 1.0 / length.value)
        _scale_rows(x, diagonal)
        solve_with(u, x)
        _scale_rows(x, diagonal)
        length.value = sqrt(squared_length(x[:, 0]))
    norm[0] = length.value


def _is_surely_regular(u: Grid, diagonal: Grid) -> Any:
    """A cheap test that nearly all matrices pass, and no singular one.

    With the diagonal scaled to one, the least eigenvalue is at least the determinant over e. That says
    little of a large matrix, which is probed instead: all eight probes would have to miss the null vector.
    """
    reciprocals = of_diagonal(u, real=True)
    if u.blocked:
        probes = u.new(u.shape[0], 8)
        fill_with_probes(probes)
        _scale_rows(probes, diagonal)
        forward(u.H, probes, reciprocals)
        return largest(probes) < 2.0**15
    inverse_determinant = Variable(1.0, u.like.real)
    for i in span(u.shape[0]):
        inverse_determinant.value = inverse_determinant.value * (
            diagonal[i] * reciprocals(i) * reciprocals(i)
        )
    return inverse_determinant.value < 2.0**40


def _refuse_asymmetry(index: tuple[int, ...], a: Array) -> None:
    a = a.astype(np.result_type(a, np.float64))
    with np.errstate(all="ignore"):
        gap, roots = a - a.conj().T, np.sqrt(abs(a.diagonal().real))
        beyond = np.tril(abs(gap.real) + abs(gap.imag) > ASYMMETRY * roots[:, None] * roots, -1)
    if beyond.any() and np.triu(a, 1).any():
        i, j = np.unravel_index(beyond.argmax(), a.shape)
        remedy = "pass (a + a.T) / 2, or np.tril(a) to use the lower triangle alone"
        remedy = (
            remedy if np.tril(a, -1).any() else "pass a.T, since the lower triangle is the one that is read"
        )
        message = "a must be symmetric, got {}{:at} opposite {}: " + remedy
        raise ItemInputError(message, index, a[i, j], (*index, i, j), a[j, i])


@dataclass(frozen=True, eq=False)
class _Definite(Operation):
    widens: bool = False
    limit, effort = 32, 0.03

    @property
    def by_columns(self) -> bool:
        return True

    def is_blocked(self, call: Call) -> Any:
        """For real numbers all methods have the same bits, so a short stack need not wait for lanes."""
        real = all(operand.dtype.kind != "c" for operand in call.operands)
        few = all_of([real, call.sizes["n"] > 10, 3 * call.count < call.sizes["n"]])
        return any_of([negated(call.fits(self.limit)), few])


@dataclass(frozen=True, eq=False)
class Cholesky(_Definite):
    #: Whether it reads and gives the upper triangle, and whether it looks at the other one.
    upper: bool = False
    checks_symmetry: bool = False
    signature = "a(n,n) -> (n,n)"
    failure = "is not positive definite"

    @property
    def by_columns(self) -> bool:
        return not self.upper

    def compute(self, a: Grid) -> tuple[list[Grid], Any]:
        u = a if self.upper else a.T
        symmetric = _is_symmetric(u) if self.checks_symmetry else True
        definite = _factor(u, _diagonal(u))
        u.clear_below_diagonal()
        return [a], all_of([symmetric, definite])

    def as_read(self, name: str, item: Array) -> Array:
        return item if self.checks_symmetry else np.triu(item) if self.upper else np.tril(item)

    def refuse(self, index: tuple[int, ...], *items: Array) -> None:
        if self.checks_symmetry:
            _refuse_asymmetry(index, items[0])
        super().refuse(index)


@dataclass(frozen=True, eq=False)
class SolveDefinite(_Definite, System):
    spares_first = True
    failure = SINGULAR

    def prepare(self, a: Grid) -> Any:
        u, diagonal, norm = a.T, _diagonal(a), a.new(1, real=True)
        sound = _is_symmetric(u) & _factor(u, diagonal)
        norm[0] = 0.0
        redo_unless(~sound | _is_surely_regular(u, diagonal), _inverse_norm, [u, diagonal], [norm])
        return sound & (norm[0] * _noise(u.shape[0]) < 0.5)

    def solve(self, a: Grid, b: Grid) -> tuple[Grid, Any]:
        solve_with(a.H, b)
        return b, is_finite(b)

    def refuse(self, index: tuple[int, ...], *items: Array) -> None:
        _refuse_asymmetry(index, items[0])
        definite = not np.isnan(run(cholesky_of(), items[:1], errors="nan")[0]).any()
        Operation.refuse(self if definite else cholesky_of(), index)


cholesky_of, solve_definite_of = functools.cache(Cholesky), functools.cache(SolveDefinite)
