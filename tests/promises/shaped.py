"""Run each kind of kernel that is specialised for a shape, between protected pages, beside the plain loop."""

from functools import partial

from numkern._runtime.pseudorandom import scattered
from numkern.smallblas import matmul
from tests.promises.guarded import guarded
from tests.routes import route_taken
from tests.smallblas.plain import plain_product
from tests.support import assert_same_bits

#: The route, the stack, the sizes, and the orders of a, b and the output.
PRODUCTS = {
    "tiny": ("lanes", (259,), (3, 3, 3), "CCC"),
    "gathered": ("lanes", (1003,), (7, 3, 5), "FFC"),
    "by rows": ("shaped", (501,), (9, 3, 9), "CCC"),
    "several tiles": ("shaped", (99,), (23, 7, 19), "CCC"),
    "tall": ("long", (), (2051, 3, 3), "CCC"),
    "wide": ("long", (), (4, 2, 2051), "CFC"),
}

if __name__ == "__main__":
    for name, (route, stack, (m, k, n), orders) in PRODUCTS.items():
        print(name, flush=True)
        operands = scattered(1, *stack, m, k), scattered(2, *stack, k, n), scattered(3, *stack, m, n)
        for at_end in True, False:
            a, b, out = (guarded(x, at_end, order) for x, order in zip(operands, orders))
            assert route_taken(partial(matmul, a, b, out, "-=")) == (route, True)
            assert_same_bits(out, plain_product(*operands, "-="))
