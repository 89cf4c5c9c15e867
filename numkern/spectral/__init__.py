"""Sums of evenly spaced spectral lines, with a bound on their error at every instant.

A run is S(t) = Σⱼ aⱼ exp(2πi (offset + step (first + j)) t), plus its mirror at the negated frequencies.
It costs two phases and one Horner ladder per instant. Phases are reduced from exact products, so the
error does not grow with t. For a long run, `tabulate` makes the cost of an instant independent of its
length. `analyze` goes the other way, from values at any instants to lines.

>>> from numkern import spectral
>>> square = spectral.Run(110.0, 220.0, [-0.5j / k for k in (1, 3, 5)], mirror="conjugate")
>>> print(f"{spectral.at(square, 1 / 440).real:.6f}")
0.866667
>>> spectral.bound(square) < 1e-14
True
"""

from numkern.spectral.analysis import analyze
from numkern.spectral.bounds import bound, reach
from numkern.spectral.evaluate import at, cis, each, horner
from numkern.spectral.ladder import widths
from numkern.spectral.run import Run, steps
from numkern.spectral.sampling import render
from numkern.spectral.table import Table
from numkern.spectral.tabulation import tabulate

__all__ = [
    "Run",
    "Table",
    "analyze",
    "at",
    "bound",
    "cis",
    "each",
    "horner",
    "reach",
    "render",
    "steps",
    "tabulate",
    "widths",
]
