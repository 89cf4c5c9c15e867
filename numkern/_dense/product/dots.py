"""The product as plain sums, for small grids of any kind."""

import itertools

from numkern._dense.product.tiled import ADD, ASSIGN, CONTINUE
from numkern._simd.complexes import Complex, parts
from numkern._simd.flow import Variable, span
from numkern._simd.grids import Grid


def dots(c: Grid, a: Grid, b: Grid, mode: int) -> None:
    """Each sum starts from +0.0 and is unfused. A complex one is put together from real sums at the end."""
    pairs = list(itertools.product(range(1 + a.paired), range(1 + b.paired)))
    for i, j in c.indices():
        sums = [Variable(0.0, c.like.real) for _ in pairs]
        for k in span(b.shape[0]):
            x, y = parts(a[i, k]), parts(b[k, j])
            for running, (p, q) in zip(sums, pairs):
                running.value = running.value + x[p] * y[q]
        total, *others = (running.value for running in sums)
        if others:
            total = (
                Complex(total - others[2], others[0] + others[1]) if others[1:] else Complex(total, *others)
            )
        c[i, j] = total if mode == ASSIGN else c[i, j] + total if mode in (ADD, CONTINUE) else c[i, j] - total
