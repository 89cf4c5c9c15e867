"""The limits that other rows are measured against."""

import numpy as np

from bench.table import add
from numkern._compile.decorators import Constant, kernel
from numkern._compile.target import REGISTERS, WIDTH
from numkern._simd.across import total
from numkern._simd.lanes import Shape, fma, full
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.views import DenseVector

CHAINS, STREAM = Shape(1, REGISTERS * 7 // 8 * WIDTH), Shape(1, 32)
ROUNDS, DOUBLES = 100_000, 16_000_000


@kernel(inline=True)
def _spin(x: DenseVector, fused: Constant):
    sums = load_whole(x, CHAINS)
    for _ in range(ROUNDS):
        sums = fma(sums, x[0], x[0]) if fused else sums * x[0] + x[0]
    store_whole(x, sums)


@kernel
def _fused(x: DenseVector):
    _spin(x, True)


@kernel
def _unfused(x: DenseVector):
    _spin(x, False)


@kernel
def _read(a: DenseVector, b: DenseVector):
    sums = full(STREAM, 0.0)
    for i in range(0, len(a), STREAM.width):
        sums = fma(load_whole(a[i:], STREAM), load_whole(b[i:], STREAM), sums)
    return total(sums)


def _peak(rng, spin):
    x = rng.random(CHAINS.width)
    return [lambda: spin(x.copy())]


def _bandwidth(rng):
    a, b = np.ones((2, DOUBLES))
    return [lambda: _read(a, b)]


add("machine", "fused", _peak, _fused, targets={}, flops=2 * CHAINS.width * ROUNDS)
add("machine", "unfused", _peak, _unfused, targets={}, flops=2 * CHAINS.width * ROUNDS)
add("machine", "memory", _bandwidth, targets={}, traffic=16 * DOUBLES)
