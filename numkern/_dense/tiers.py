"""A fast way for nearly every matrix, and a careful one for the rest."""

from collections.abc import Callable, Sequence
from typing import Any

from numkern._simd.complexes import select
from numkern._simd.flow import when
from numkern._simd.grids import Grid, entries
from numkern._simd.traceable import separately
from numkern._simd.tracing import any_lane, from_bits, negated, traced


def redo_unless(
    sure: Any, careful: Callable[..., None], inputs: Sequence[Grid], outputs: Sequence[Grid]
) -> None:
    """Where `sure` does not hold, replace the outputs by those of ``careful(*inputs, *outputs)``.

    That is one kernel for all sizes, and is compiled when it is first needed. It may overwrite its inputs.
    Each matrix keeps the result of its own way, whatever its neighbours need.
    """
    with when(any_lane(negated(sure)), likely=False):
        found = [x.in_memory(filled=False) for x in outputs]
        separately(careful, *(x.in_memory() for x in inputs), *found)
        for output, redone in zip(outputs, found):
            for old, new in entries(output, redone):
                old[()] = select(sure, old[()], new[()])


def fill_with_probes(x: Grid) -> None:
    """Numbers in (−1, 1) that depend on their position alone, and that no structure of a matrix shares."""
    for i, j in x.indices():
        bits = (traced(i) * 8 + j + 1) * 0x1E3779B97F4A7C15
        bits = (bits ^ (bits >> 29)) * 0x1E3779B97F4A7C15
        x[i, j] = from_bits((bits >> 12) & ((1 << 52) - 1) | (1024 << 52)) - 3.0
