"""One call of a public name, and inputs that are the same everywhere."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered


class Case(NamedTuple):
    function: Callable
    arguments: tuple
    #: The places of the arguments that are written to.
    written: tuple = ()
    compiles: bool = False
    #: Whether NaN in an input is refused, or else propagates.
    refuses_nan: bool = True
    #: Further public names that the case exercises.
    covers: tuple = ()
    #: The argument and axis of each length that no other argument fixes.
    free_axes: set | tuple = ()
    #: Whether changed values may be refused, as no longer definite, eigenvalues or in range.
    needs_its_values: bool = False
    #: Whether it follows NumPy: complex input is taken, single precision gives single precision, and a
    #: matrix that is not square is a LinAlgError.
    like_numpy: bool = False

    def fresh(self):
        return [x.copy(order="K") if isinstance(x, np.ndarray) else x for x in self.arguments]

    def inputs(self):
        return [
            i for i, x in enumerate(self.arguments) if isinstance(x, np.ndarray) and i not in self.written
        ]

    def digest(self, arguments=None, function=None, **options):
        arguments = self.fresh() if arguments is None else arguments
        result = (function or self.function)(*arguments, **options)
        return digest([result, [arguments[i] for i in self.written]])

    @property
    def threaded(self):
        return "threads" in inspect.signature(self.function).parameters


def paired(key, *shape):
    return scattered(key, *shape, 2).view(complex)[..., 0]


def definite(key, *shape):
    a = scattered(key, *shape, shape[-1])
    return a + a.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])
