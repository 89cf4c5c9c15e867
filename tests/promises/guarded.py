"""Run every case on arrays that touch a protected page. Reading or writing past one kills the process."""

import ctypes
import mmap

import numpy as np

from tests.catalog import CASES, committed

PAGE = mmap.PAGESIZE


def guarded(x, at_end, order):
    if not isinstance(x, np.ndarray):
        return x
    inner = -(-x.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE), np.uint8)
    for page in 0, PAGE + inner:
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), ctypes.c_size_t(PAGE), 0)
            == 0
        )
    start = PAGE + (inner - x.nbytes) * at_end
    placed = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape, order=order)
    placed[...] = x
    return placed


if __name__ == "__main__":
    for name, case in CASES.items():
        print(name, flush=True)
        for at_end in True, False:
            for order in "CF":
                assert case.digest([guarded(x, at_end, order) for x in case.arguments]) == committed()[name]
