"""Run kernels on arrays that touch a protected page. Reading or writing past one kills the process."""

import ctypes
import mmap
from functools import partial

import numpy as np

from numkern._runtime.pseudorandom import scattered
from numkern.smallblas import matmul
from tests.catalog import CASES, committed
from tests.routes import route_taken
from tests.smallblas.plain import plain_product
from tests.support import assert_same_bits, finish, start_python

PAGE = mmap.PAGESIZE
#: Products that get a kernel for their shape: the route, the stack, the sizes, and the operands' orders.
PRODUCTS = {
    "tiny": ("lanes", (259,), (3, 3, 3), "CCC"),
    "gathered": ("lanes", (1003,), (7, 3, 5), "FFC"),
    "by rows": ("shaped", (501,), (9, 3, 9), "CCC"),
    "several tiles": ("shaped", (99,), (23, 7, 19), "CCC"),
    "tall": ("long", (), (2051, 3, 3), "CCC"),
    "wide": ("long", (), (4, 2, 2051), "CFC"),
}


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


def check_guard_pages(env=None):
    lines = finish(start_python("-m", "tests.promises.guarded", env=env)).splitlines()
    assert lines == [*CASES, *PRODUCTS]


if __name__ == "__main__":
    for name, case in CASES.items():
        print(name, flush=True)
        for at_end in True, False:
            for order in "CF":
                assert case.digest([guarded(x, at_end, order) for x in case.arguments]) == committed()[name]
    for name, (route, stack, (m, k, n), orders) in PRODUCTS.items():
        print(name, flush=True)
        operands = scattered(1, *stack, m, k), scattered(2, *stack, k, n), scattered(3, *stack, m, n)
        for at_end in True, False:
            a, b, out = (guarded(x, at_end, order) for x, order in zip(operands, orders))
            assert route_taken(partial(matmul, a, b, out, "-=")) == (route, True)
            assert_same_bits(out, plain_product(*operands, "-="))
