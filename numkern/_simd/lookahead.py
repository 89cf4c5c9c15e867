"""Prefetching the next block of an input, a little at a time, while the last one is being multiplied.

Packing a block and multiplying it are separate loops. Without this, memory idles during the second.
"""

from numkern._compile.decorators import kernel
from numkern._simd.memory import prefetch
from numkern._simd.views import CACHE_LINE, AnyMatrix, Integers

#: The length of a cursor, which walks over the runs of adjacent memory in one input.
STATE = 6
#: Its entries: the current run's address and the bytes done in it, a run's length and the stride between
#: runs in bytes, the runs left, and the cache lines to ask for at each call.
_START, _OFFSET, _LENGTH, _STRIDE, _RUNS_LEFT, _LINES = range(STATE)


@kernel(inline=True)
def look_at(cursor: Integers, block: AnyMatrix, calls: int) -> None:
    """Plan to cover `block` in about as many `calls` of `fetch_more`."""
    runs = block.T if abs(block.strides[0]) < abs(block.strides[1]) or block.shape[1] == 1 else block
    count, length = len(runs), runs.shape[1] * runs.strides[1]
    if runs.strides[0] == length:
        count, length = min(count, 1), count * length
    if not 0 < runs.strides[1] <= CACHE_LINE:
        count = 0
    cursor[_START] = runs.address
    cursor[_OFFSET] = 0
    cursor[_LENGTH] = length
    cursor[_STRIDE] = runs.strides[0]
    cursor[_RUNS_LEFT] = count
    cursor[_LINES] = (count * (length + CACHE_LINE - 1) // CACHE_LINE + calls - 1) // calls


@kernel(inline=True)
def fetch_more(cursor: Integers) -> None:
    lines = cursor[_LINES]
    while lines > 0 and cursor[_RUNS_LEFT] > 0:
        start, offset = cursor[_START] - cursor.address, cursor[_OFFSET]
        end = min(cursor[_LENGTH], offset + lines * CACHE_LINE)
        while offset < end:
            prefetch(cursor, start + offset)
            offset, lines = offset + CACHE_LINE, lines - 1
        cursor[_OFFSET] = offset
        if offset >= cursor[_LENGTH]:
            cursor[_START] += cursor[_STRIDE]
            cursor[_OFFSET] = 0
            cursor[_RUNS_LEFT] -= 1
