"""A run of lines, as users describe it and as kernels take it."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy.typing import ArrayLike

from numkern._compile.decorators import by_type, jittable
from numkern._runtime.inputs import COMPLEX128, Array, converted, finite, integer, ranked, real

#: Beyond this, ``first`` times a rounded phase no longer says anything.
FIRST_LIMIT = 2**48

NO_MIRROR, CONJUGATE, HELD = range(3)
_NO_LINES = np.empty(0, COMPLEX128)


class _Fields(NamedTuple):
    offset: float
    step: float
    amps: Array
    first: int = 0
    mirror: str | Array | None = None


def _frozen(amps: ArrayLike, name: str) -> Array:
    lines = finite(ranked(converted(amps, COMPLEX128, name), name, 1), name).copy()
    lines.flags.writeable = False
    return lines


class Run(_Fields):
    """Lines at ``offset + step * k`` Hz, for k counting up from `first`.

    A run is immutable, holds its own copy of the amplitudes, and can be passed into ``@njit`` code.

    Parameters
    ----------
    offset, step : float
        In Hz, of either sign.
    amps : array_like
        One complex amplitude for each line. It may be empty.
    first : int
        The k of ``amps[0]``, within ±2⁴⁸.
    mirror : None, "conjugate" or array_like
        The lines at the negated frequencies: none, the conjugates of `amps` (which makes the sum
        real), or any number of amplitudes of their own.

    Examples
    --------
    >>> Run(0.0, 220.0, [1, 0.5, 0.25], first=1, mirror="conjugate")
    <Run: 3 lines from 220 Hz in steps of 220 Hz, conjugate mirror>
    """

    __slots__ = ()

    def __new__(
        cls, offset: float, step: float, amps: ArrayLike, first: int = 0, mirror: ArrayLike | None = None
    ) -> Self:
        if isinstance(mirror, str) and mirror != "conjugate":
            raise ValueError(f"mirror must be None, 'conjugate' or an array of amplitudes, got {mirror!r}")
        kept = mirror if mirror is None or isinstance(mirror, str) else _frozen(mirror, "mirror")
        first = integer(first, "first", -FIRST_LIMIT, FIRST_LIMIT)
        return super().__new__(
            cls, real(offset, "offset"), real(step, "step"), _frozen(amps, "amps"), first, kept
        )

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> Self:  # type: ignore[override]
        """Send `_replace` through the checks too."""
        return cls(*iterable)

    def _key(self) -> tuple[Any, ...]:
        kind, held = mirror_of(self)
        return self.offset, self.step, self.first, kind, tuple(self.amps.tolist()), tuple(held.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and self._key() == other._key()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        kind, held = mirror_of(self)
        mirror = ("no mirror", "conjugate mirror", f"mirror of {len(held)}")[kind]
        lines = f"{len(self.amps)} line{'s' * (len(self.amps) != 1)}"
        start = self.offset + self.step * self.first
        return f"<Run: {lines} from {start:g} Hz in steps of {self.step:g} Hz, {mirror}>"


def mirror_of(run: Run) -> tuple[int, Array]:
    """The kind of a run's mirror, and the amplitudes it holds."""
    if not isinstance(run, Run):
        raise TypeError(f"run must be a Run, got {type(run).__name__}")
    if isinstance(run.mirror, np.ndarray):
        return HELD, run.mirror
    return NO_MIRROR if run.mirror is None else CONJUGATE, _NO_LINES


def _compiled_mirror_of(run: Any) -> Any:
    if getattr(run, "instance_class", None) is not Run:
        raise TypingError(f"run must be a Run, got {run}")
    if getattr(run[2], "mutable", True):  # its own amplitudes are read-only
        raise TypingError("make the Run in Python, where it is checked, and pass it in")
    if isinstance(run[4], types.Array):
        return lambda run: (HELD, run.mirror)
    kind = NO_MIRROR if run[4] == types.none else CONJUGATE
    return lambda run: (kind, run.amps[:0])


by_type(_compiled_mirror_of, mirror_of)


@jittable()
def steps(run: Run) -> int:
    """The number of ladder steps for one instant. A conjugate mirror takes none.

    Examples
    --------
    >>> steps(Run(0.0, 1.0, [1, 2, 3], mirror=[4, 5]))
    5
    """
    held = mirror_of(run)[1]
    return len(run.amps) + len(held)
