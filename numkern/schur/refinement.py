"""Finding out how many digits the normal equations have lost, and winning them back from E and F.

Conditions are those of the normal matrix with its diagonal scaled to one.
"""

import numpy as np

from numkern._runtime.errors import FactorError
from numkern._runtime.inputs import Array
from numkern._runtime.pseudorandom import scattered
from numkern.schur.elimination import Elimination, Factorisation
from numkern.schur.passes.blocks import SINGULAR
from numkern.schur.passes.jacobian import subtract_fit, transposed_product

#: Up to this condition a solution has six digits, though its error is a hundred times the usual.
_TRUSTED = 2.0**23
#: A solution whose first correction is below this share of it stays as it is.
_ACCURATE = 2.0**-22
#: Refinement aims at this, and stops short only after so many steps that bring it no closer.
_AIM, _PATIENCE = 2.0**-28, 6


def inner(a: Array, b: Array) -> float:
    """Summed in order, which `np.dot` does not promise."""
    with np.errstate(all="ignore"):
        return float((a * b).cumsum()[-1])


def probe(system: Factorisation) -> Array:
    """A right-hand side with a part along every direction of z."""
    rhs, diagonal = np.zeros_like(system.diagonal), system.kept(system.diagonal)
    system.kept(rhs)[:] = np.sqrt(diagonal) * scattered(1, len(diagonal))
    return rhs


def _estimate(system: Factorisation) -> float:
    """A lower bound on the condition, by one step of inverse iteration.

    It refuses a singular system whose pivots all looked sound, as they can after earlier small ones.
    """
    rhs = probe(system)
    x = system.finish(np.zeros_like(system.known.h), rhs.copy())
    scaled = x * np.sqrt(system.diagonal)
    length, energy = inner(scaled, scaled), inner(system.kept(rhs), system.kept(x))
    if not SINGULAR * energy > length:
        system.refuse_singular(int(np.abs(system.kept(scaled)).argmax()))
    return length / energy


def is_trusted(system: Elimination) -> bool:
    """Whether solutions need no check."""
    condition = system.known.condition.max(initial=1.0)
    if isinstance(system, Factorisation) and len(system.kept(system.diagonal)):
        pairs = zip(system.dampings, system.parts(system.diagonal))
        if not all((damping * damping >= diagonal * (1 / _TRUSTED)).all() for damping, diagonal in pairs):
            condition = max(condition, _estimate(system))
    return condition <= _TRUSTED


class _Normal:
    """Products with the normal matrix that go through E and F, and so do not square their condition."""

    def __init__(self, system: Elimination) -> None:
        self.system, self.weight = system, system.problem.weight
        self.damping = np.concatenate(system.dampings, axis=None)
        self.scales = np.sqrt(system.diagonal)

    def _residuals(self, b: Array, x: Array) -> tuple[Array, Array]:
        """Plain, and weighed."""
        system = self.system
        subtract_fit(
            residual := b.copy(), system.problem, system.analysis.numberings, system.parts(x), system.threads
        )
        return residual, residual * self.weight if len(self.weight) else residual

    def descent(self, b: Array, x: Array) -> Array:
        """What `x` leaves of the right-hand side of the normal equations for `b`."""
        system = self.system
        sums = transposed_product(
            self._residuals(b, x)[1], system.problem, system.analysis.numberings, system.threads
        )
        return sums - self.damping * (self.damping * x)

    def energy(self, x: Array) -> float:
        plain, weighed = self._residuals(np.zeros_like(self.system.problem.b), x)
        return inner(plain.ravel(), weighed.ravel()) + inner(self.damping * x, self.damping * x)

    def share(self, step: Array, x: Array) -> float:
        """The largest ratio of `step` to `x`, over the kinds, in the caller's units and in scaled ones."""
        views = (self.system.parts(np.abs(v)) for v in (step, x, step * self.scales, x * self.scales))
        sizes = np.array([[part.max(initial=0.0) for part in parts] for parts in views])
        return float(np.where(sizes[::2] == 0, 0.0, sizes[::2] / sizes[1::2]).max())


def _conjugate_gradients(normal: _Normal, x: Array, b: Array, rhs: Array | float) -> Array:
    system = normal.system
    step = system.solve(descent := rhs + normal.descent(b, x))
    if (least := normal.share(step, x)) <= _ACCURATE:
        return x
    best, best_step, direction, idle = x, step, step, 0
    while least > _AIM and idle < _PATIENCE:
        # Scaled to one, the direction keeps the products below from underflow.
        direction = direction / np.abs(direction * normal.scales).max()
        energy, before = normal.energy(direction), descent
        length = inner(descent, direction) / np.float64(energy)
        x = x + length * direction
        step = system.solve(descent := rhs + normal.descent(b, x))
        direction = step + inner(step, (descent - before) / length) / np.float64(energy) * direction
        share = normal.share(step, x)
        idle = 0 if share < 0.9 * least else idle + 1
        if share < least:
            best, best_step, least = x, step, share
    # A part of the solution that should be zero has no digits to win, so the verdict is on the whole.
    weighed = b * np.sqrt(normal.weight) if len(normal.weight) else b
    whole = max(np.abs(best * normal.scales).max(), np.abs(weighed[np.isfinite(weighed)]).max(initial=0.0))
    if np.abs(best_step * normal.scales).max() > 4 * _ACCURATE * whole:
        raise FactorError("the system is too ill-conditioned to solve to six digits: damp it")
    return best


def refined(system: Elimination, x: Array, b: Array, rhs: Array | float = 0.0) -> Array:
    """`x` itself if it has six digits, or else a better one by conjugate gradients on the factorisation.

    The normal equations are those for `b`, with `rhs` added to their right-hand side.
    """
    with np.errstate(all="ignore"):  # rows that are never read may hold anything
        return _conjugate_gradients(_Normal(system), x, b, rhs)


def assured(system: Elimination, x: Array) -> Array:
    """The problem's own solution `x`, refined if it needs that. One that overflowed is left to be refused."""
    return x if is_trusted(system) or not np.isfinite(x).all() else refined(system, x, system.problem.b)
