"""Run every case on arrays that touch a protected page. Reading or writing past one kills the process."""

import ctypes
import mmap

import numpy as np

from tests.catalog import CASES, committed

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(x, at_end, order):
    if not isinstance(x, np.ndarray):
        return x
    inner = -(-x.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE), np.uint8)
    for page in 0, PAGE + inner:
        assert _protect(memory.ctypes.data + page, PAGE, 0) == 0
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
