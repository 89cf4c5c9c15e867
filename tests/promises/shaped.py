"""Run each kind of kernel that a busy shape earns, between protected pages, beside the plain loop."""

from numkern._runtime.pseudorandom import scattered
from numkern.smallblas import matmul, stacks
from tests.promises.guarded import guarded
from tests.smallblas.plain import plain_product
from tests.support import assert_same_bits

#: The stack, the sizes, and the orders of a, b and the output.
PRODUCTS = {
    "across rows": ((5,), (3, 3, 3), "CCC"),
    "by rows": ((5,), (9, 3, 9), "CCC"),
    "turned": ((5,), (19, 13, 1), "CCC"),
    "streamed in strips": ((3,), (13, 7, 45), "CCC"),
    "gathered": ((19,), (7, 5, 11), "FFC"),
    "tall": ((), (2051, 3, 3), "CCC"),
    "wide and restacked": ((), (14, 5, 2051), "CFC"),
}

if __name__ == "__main__":
    stacks._REPAYS_COMPILING = stacks._REPAYS_LOADING = 0.0
    for name, (stack, (m, k, n), orders) in PRODUCTS.items():
        print(name, flush=True)
        operands = scattered(1, *stack, m, k), scattered(2, *stack, k, n), scattered(3, *stack, m, n)
        for at_end in True, False:
            a, b, out = (guarded(x, at_end, order) for x, order in zip(operands, orders))
            assert_same_bits(matmul(a, b, out, "-="), plain_product(*operands, "-="))
