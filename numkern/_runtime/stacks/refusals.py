"""Naming the item of a stack that failed, and the cause."""

from collections.abc import Sequence

import numpy as np

from numkern._runtime.failures import ItemInputError
from numkern._runtime.inputs import Array
from numkern._runtime.stacks.operation import Operation
from numkern._runtime.stacks.planning import measure, split


def refuse(operation: Operation, inputs: Sequence[Array], failure: int) -> None:
    """Raise the error of the item whose number in C order is `failure`."""
    batch = measure(operation, [array.shape for array in inputs]).batch
    index, items = tuple(map(int, np.unravel_index(failure, batch))), []
    for array, (name, core) in zip(inputs, operation.inputs.items()):
        lengths = split(array.shape, core)[0]
        own = tuple(i % length for i, length in zip(index[len(index) - len(lengths) :], lengths))
        items.append(item := np.asarray(array[own]))
        bad = ~np.isfinite(operation.as_read(name, item))
        if bad.any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            raise ItemInputError("{} must be finite, got {}{:at}", index, name, item[place], own + place)
    operation.refuse(index, *items)
