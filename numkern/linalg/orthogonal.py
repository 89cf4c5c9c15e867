"""`qr`."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from numkern._dense.qr import factor, first_columns
from numkern._runtime.failures import Errors
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.from_compiled import Form, compiles_to, constant
from numkern._runtime.stacks.from_python import run
from numkern._runtime.stacks.operation import Rectangular
from numkern._simd.grids import Grid


class QRResult(NamedTuple):
    Q: Array
    R: Array


#: The outputs of each mode, and what holds them.
_MODES: dict[str, tuple[str, Any]] = {
    "reduced": ("(m,p), (p,n)", QRResult),
    "complete": ("(m,m), (m,n)", QRResult),
    "r": ("(p,n)", None),
    "raw": ("(n,m), (p)", tuple),
}


@dataclass(frozen=True, eq=False)
class _QR(Rectangular):
    mode: str
    effort = 0.15

    @property
    def signature(self) -> str:
        return f"a(m,n) -> {_MODES[self.mode][0]}"

    @property
    def longest(self) -> int:
        return 4 * self.limit if self.mode == "complete" else super().longest

    def compute(self, a: Grid) -> tuple[list[Grid], Any]:
        taus, finite = factor(a)
        if self.mode == "raw":
            return [a.T, taus], finite
        r = a if self.mode == "complete" else a[: taus.shape[0]]
        q = [] if self.mode == "r" else [first_columns(a, taus, r.shape[0])]
        r.clear_below_diagonal()
        return [*q, r], finite


@functools.cache
def _form(mode: str) -> Form:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}")
    return Form(_QR(mode), _MODES[mode][1])


@compiles_to(lambda mode: _form(constant(mode, "mode")))
def qr(
    a: ArrayLike,
    mode: str = "reduced",
    *,
    out: Array | None = None,
    errors: Errors = "raise",
    threads: int | None = None,
) -> Any:
    """Factor each matrix into an orthonormal Q and an upper triangular R, with LAPACK's signs.

    Parameters
    ----------
    a : array_like
        Of shape (..., m, n). Below, p is the smaller of m and n.
    mode : {"reduced", "complete", "r", "raw"}
        Q is (..., m, p) if reduced and (..., m, m) if complete. "r" gives R alone, and may take `out`.
        "raw" gives the reflectors and their factors, as NumPy does.

    Examples
    --------
    >>> qr([[3, 0], [4, 5]]).R
    array([[-5., -4.],
           [ 0.,  3.]])
    """
    form = _form(mode)
    return form.packed(run(form.operation, (a,), out, errors, threads))
