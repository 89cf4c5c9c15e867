"""Eigenvalues of Hermitian matrices, and singular values: scaling, order and signs."""

from typing import Any, NamedTuple

from numkern._dense import bidiagonal, qr, tridiagonal
from numkern._dense.ordering import reverse, sort
from numkern._dense.reflectors import reflect_all
from numkern._dense.rotations import Rotations
from numkern._dense.scaling import normalise, scale
from numkern._simd.complexes import conj, each_part, is_complex, select, square
from numkern._simd.flow import Variable, first_of, span
from numkern._simd.grids import Grid, either, strips
from numkern._simd.tracing import all_of, copysign, sqrt


def _fix_signs(vectors: Grid, *partners: Grid) -> None:
    """Make the largest entry of each column real and positive, and turn the partners' columns alike."""
    for columns in strips(vectors, vectors, *partners):
        column = columns[0]
        peak = Variable(column[0])
        for i in span(1, column.shape[0]):
            peak.value = select(square(column[i]) > square(peak.value), column[i], peak.value)
        top = peak.value
        length = sqrt(square(top)) if is_complex(top) else None
        for turned in columns[1:]:
            for i in span(turned.shape[0]):
                if length is None:
                    turned[i] = turned[i] * copysign(1.0, top) + 0.0
                else:  # in this order the peak's imaginary part cancels exactly
                    turned[i] = each_part(lambda part: part + 0.0, turned[i] * conj(top) * (1.0 / length))


def _columns(like: Grid, rows: Grid) -> Grid:
    """The transpose of `rows`, with the parts of `like`."""
    columns = like.new(*rows.shape)
    columns[()] = rows.T
    return columns


def _grows(a: Grid) -> Any:
    """Whether the diagonal is graded upwards. Small values survive the reduction only if it falls."""
    n, early, late = a.shape[0], Variable(0.0, a.like.real), Variable(0.0, a.like.real)
    for i in span(n // 2):
        early.value, late.value = (
            early.value + abs(a[i, i].real),
            late.value + abs(a[n - 1 - i, n - 1 - i].real),
        )
    return late.value > 2.0**10 * early.value


def hermitian(a: Grid, with_vectors: bool) -> tuple[list[Grid], Any]:
    """The ascending eigenvalues of a lower triangle's matrix, any vectors, and which matrices are sound."""
    n = a.shape[0]
    for i in span(n):
        a[i, i] = a[i, i].real
        a[:i, i] = a[i, :i].conj
    (undo, finite), backward = normalise(a), _grows(a)
    reverse([a, a.T], backward)
    values, beside, rotations = a.new(n, real=True), a.new(n, real=True), Rotations(a, with_vectors)
    taus = tridiagonal.reduce(a, values, beside)
    converged = tridiagonal.diagonalise(values, beside, rotations)
    sort(values, rows := rotations.finished(), descending=False)
    scale(values, undo)
    vectors = [_columns(a, found) for found in rows]
    for found in vectors:
        reflect_all(a[1:], taus, found[1:])
        reverse([found], backward)
        _fix_signs(found)
    return [values, *vectors], all_of([finite, converged])


class Singular(NamedTuple):
    """A = U diag(values) Vᴴ. Without vectors, `u` and `vh` are None."""

    u: Any
    values: Grid
    vh: Any
    sound: Any


def _by_bidiagonal(a: Grid, values: Grid, with_vectors: bool) -> tuple[list[Grid], Any]:
    beside, left, right = a.new(a.shape[0], real=True), Rotations(a, with_vectors), Rotations(a, with_vectors)
    left_taus, right_taus = bidiagonal.reduce(a, values, beside)
    converged = bidiagonal.diagonalise(values, beside, left, right)
    rows = [*left.finished(), *right.finished()]
    for i in span(a.shape[0]):
        for found in rows[:1]:
            scale(found[i], copysign(1.0, values[i]))
        values[i] = abs(values[i])
    sort(values, rows, descending=True)
    if not with_vectors:
        return [], converged
    u, v = (_columns(a, found) for found in rows)
    reflect_all(a, left_taus, u)
    reflect_all(a.T[1:], right_taus, v[1:])
    return [u, v.conj], converged


def singular(given: Grid, with_vectors: bool, full: bool = False) -> Singular:
    """A wide matrix is transposed, and a tall one is first reduced to its triangular factor."""
    wide = given.shape[0] < given.shape[1]
    a = either(wide, given.T, given).copy()
    (m, n), (undo, finite) = a.shape, normalise(a)
    core, taus, values = a.new(n, n), a.new(n), a.new(n, real=True)

    def triangular() -> None:
        taus[()] = qr.factor_scaled(a)
        core[()] = a[:n]
        core.clear_below_diagonal()

    def as_it_is() -> None:
        core[()] = a

    first_of((m > n, triangular), (True, as_it_is))
    vectors, converged = _by_bidiagonal(core, values, with_vectors)
    scale(values, undo)
    sound = all_of([finite, converged])
    if not with_vectors:
        return Singular(None, values, None, sound)
    _fix_signs(vectors[1], vectors[0])
    u, vh = a.identity(m, m if full else n), vectors[1].H.copy()
    u[:n, :n] = vectors[0]
    first_of((m > n, lambda: reflect_all(a, taus, u)))
    return Singular(either(wide, vh.T, u), values, either(wide, u.T, vh), sound)
