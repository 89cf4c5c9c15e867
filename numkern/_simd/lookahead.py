"""Prefetching the next block of an input, a little at a time, while the last one is being multiplied.

Packing a block and multiplying it are separate loops. Without this, memory idles during the second.
"""

from numkern._compile.decorators import kernel
from numkern._simd.memory import prefetch
from numkern._simd.views import CACHE_LINE, AnyMatrix, Integers

#: The state of one input: where the current run of memory starts, the offset in it, its length, the
#: stride between runs, the runs left, and the lines to ask for at each call.
STATE = 6


@kernel(inline=True)
def look_at(state: Integers, block: AnyMatrix, calls: int) -> None:
    """Plan to cover `block` in about as many `calls` of `fetch_more`."""
    runs = block.T if abs(block.strides[0]) < abs(block.strides[1]) or block.shape[1] == 1 else block
    count, length = len(runs), runs.shape[1] * runs.strides[1]
    if runs.strides[0] == length:
        count, length = min(count, 1), count * length
    if not 0 < runs.strides[1] <= CACHE_LINE:
        count = 0
    state[0], state[1], state[2], state[3], state[4] = runs.address, 0, length, runs.strides[0], count
    state[5] = (count * (length + CACHE_LINE - 1) // CACHE_LINE + calls - 1) // calls


@kernel(inline=True)
def fetch_more(state: Integers) -> None:
    lines = state[5]
    while lines > 0 and state[4] > 0:
        start, offset = state[0] - state.address, state[1]
        end = min(state[2], offset + lines * CACHE_LINE)
        while offset < end:
            prefetch(state, start + offset)
            offset, lines = offset + CACHE_LINE, lines - 1
        state[1] = offset
        if offset >= state[2]:
            state[0], state[1], state[4] = state[0] + state[3], 0, state[4] - 1
