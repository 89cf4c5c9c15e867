"""Covering a batch with runs along its longest axis."""

from collections.abc import Sequence
from typing import Any

from numkern._runtime.stacks.planning import Axis
from numkern._simd.bridge import call_at
from numkern._simd.flow import Variable, panels
from numkern._simd.grids import all_indices
from numkern._simd.storage import stored_words
from numkern._simd.tracing import Traced, current, select, smaller

#: What a walk returns when no matrix failed.
NO_FAILURE = 1 << 62
#: With further axes a run is this long, so that a matrix is still in cache when it is used again.
_RUN = 256


def walk(body: Traced, axes: Sequence[Axis], addresses: Sequence[Any], geometry: Any, stretch: Any) -> Any:
    """Do a `stretch` (start, stop) of the first axis, and all of the others. Returns the first failure."""
    (along, *others), (start, stop), failure = axes, stretch, Variable(NO_FAILURE)

    def run(position: Sequence[Any], count: Any) -> None:
        *firsts, number = (
            sum((index * axis.steps[i] for index, axis in zip(position, axes)), origin)
            for i, origin in enumerate([*addresses, 0])
        )
        failed = call_at(body, current().threads, stored_words(firsts), geometry, count, 0)
        failure.value = select(
            failed < 0, failure.value, smaller(number + failed * along.steps[-1], failure.value)
        )

    if not others:
        run([start], stop - start)
        return failure.value
    for first, last in panels(stop - start, _RUN):
        for position in all_indices([axis.length for axis in others]):
            run([start + first, *position], last - first)
    return failure.value
