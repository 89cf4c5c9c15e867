"""A fast way for nearly every lane, and a careful one for the rest."""

from collections.abc import Callable, Sequence
from typing import Any

from numkern._simd.complexes import select
from numkern._simd.flow import when
from numkern._simd.grids import Grid, entries
from numkern._simd.traceable import separately
from numkern._simd.tracing import any_lane, negated


def redo_unless(
    sure: Any, careful: Callable[..., None], inputs: Sequence[Grid], outputs: Sequence[Grid]
) -> None:
    """Where `sure` does not hold, replace the outputs by those of ``careful(*inputs, *outputs)``.

    That is one kernel for all sizes, and is compiled when it is first needed. It may overwrite its inputs.
    Each lane keeps the result of its own way, whatever its neighbours need.
    """
    with when(any_lane(negated(sure)), likely=False):
        found = [x.in_memory(filled=False) for x in outputs]
        separately(careful, *(x.in_memory() for x in inputs), *found)
        for output, redone in zip(outputs, found):
            for old, new in entries(output, redone):
                old[()] = select(sure, old[()], new[()])
