"""The eigenvectors of a real Schur form, by back substitution for a panel of values at a time.

A conjugate pair has one vector, with its real and imaginary parts in the pair's two columns.
"""

from numkern._compile.decorators import kernel
from numkern._dense.product.matrices import multiply_fused
from numkern._dense.product.tiled import DEDUCT
from numkern._simd.copying import fill
from numkern._simd.exponents import floor_log2, scaled
from numkern._simd.numbers import conj, fma, magnitude, quotient
from numkern._simd.views import AnyMatrix, Integers, Matrix
from numkern.hessenberg.qr.blocks import EPSILON, TINY, block_start, block_value
from numkern.hessenberg.solver.guards import rescale

#: The columns in a panel, and the rows solved between two large products. Results depend on both.
PANEL, _ROWS = 96, 24
#: A vector shrinks before an entry would pass about this size.
_LARGE = 2.0**100


@kernel
def cut_before(t: Matrix, end: int, size: int) -> int:
    """The start of about `size` rows that end at `end`, with no pair cut in two."""
    start = max(0, end - size)
    return block_start(t, start + 1)


@kernel(inline=True)
def _entry(vector: Matrix, i: int) -> complex:
    return complex(vector[i, 0], vector[i, 1] if vector.shape[1] == 2 else 0.0)


@kernel(inline=True)
def _set_entry(vector: Matrix, i: int, value: complex) -> None:
    vector[i, vector.shape[1] - 1], vector[i, 0] = value.imag, value.real


@kernel(inline=True)
def _divide(vector: Matrix, i: int, numerator: complex, pivot: complex, least: float) -> None:
    """Set entry `i` to the quotient by a pivot of at least `least`, at the scale that the vector then has."""
    pivot = pivot if magnitude(pivot) >= least else complex(least, 0.0)
    if magnitude(numerator) > _LARGE * magnitude(pivot):
        down = rescale(vector, floor_log2(magnitude(pivot)) - floor_log2(magnitude(numerator)))
        numerator = complex(scaled(numerator.real, down), scaled(numerator.imag, down))
    _set_entry(vector, i, quotient(numerator, pivot))


@kernel(inline=True)
def _solve_block(t: Matrix, start: int, end: int, value: complex, vector: Matrix) -> None:
    """Apply (T − value I)⁻¹ of one diagonal block to those rows of `vector`."""
    least = max(EPSILON * magnitude(value), TINY)
    pivot = diagonal = complex(t[start, start] - value.real, -value.imag)
    numerator = _entry(vector, start)
    if end - start == 2:
        beside, below, corner = complex(t[start, end - 1], 0.0), complex(t[end - 1, start], 0.0), diagonal
        other = _entry(vector, end - 1)
        if magnitude(below) > magnitude(pivot):
            pivot, below, beside, corner, numerator, other = below, pivot, corner, beside, other, numerator
        factor = -quotient(below, pivot)
        _set_entry(vector, start, numerator)
        _divide(vector, end - 1, fma(factor, numerator, other), fma(factor, beside, corner), least)
        numerator, least = fma(-beside, _entry(vector, end - 1), _entry(vector, start)), 0.0
    _divide(vector, start, numerator, pivot, least)


@kernel(inline=True)
def _start_vector(t: Matrix, start: int, end: int, vector: Matrix) -> None:
    """The block's own eigenvector, with a largest entry of 1."""
    imaginary = block_value(t, start, end).imag
    if end - start == 1:
        vector[start, 0] = 1.0
    elif abs(t[start, end - 1]) >= abs(t[end - 1, start]):
        vector[start, 0], vector[end - 1, 1] = 1.0, imaginary / t[start, end - 1]
    else:
        vector[start, 0], vector[end - 1, 1] = -imaginary / t[end - 1, start], 1.0


@kernel
def substitute(t: Matrix, first: int, x: Matrix) -> None:
    """Fill `x` with the vectors of the values from `first` to the end of `t`."""
    fill(x, 0.0)
    end = bottom = top = len(t)
    while end:
        if end == top:
            top, bottom = cut_before(t, end, _ROWS), end
            if bottom < len(t):
                multiply_fused(x[top:bottom], t[top:bottom, bottom:], x[bottom:], DEDUCT)
        start, last = block_start(t, end), len(t)
        if end < bottom:
            multiply_fused(x[start:end], t[start:end, end:bottom], x[end:bottom], DEDUCT)
        while last > max(first, end):
            own = block_start(t, last)
            _solve_block(t, start, end, block_value(t, own, last), x[:last, own - first : last - first])
            last = own
        if start >= first:
            _start_vector(t, start, end, x[:, start - first :])
        end = start


@kernel(lazy=True)
def _unbalance(vector: Matrix, exponents: Integers) -> None:
    """Multiply by 2^exponents, and by the power of two that leaves a largest entry near 1."""
    top = -(1 << 62)
    for i in range(len(vector)):
        size = magnitude(_entry(vector, i))
        if size != 0.0:
            top = max(top, floor_log2(size) + exponents[i])
    for i in range(len(vector)):
        rescale(vector[i : i + 1], exponents[i] - top)


@kernel
def unpack(t: Matrix, packed: Matrix, order: Integers, exponents: Integers, out: AnyMatrix) -> None:
    """The complex vectors for the diagonal blocks of `t`, with the balancing and the permutation undone."""
    end, is_balanced = len(t), False
    for i in range(len(exponents)):
        is_balanced |= exponents[i] != 0
    while end:
        start = block_start(t, end)
        if is_balanced:
            _unbalance(packed[:, start:end], exponents)
        for i in range(len(packed)):
            entry = _entry(packed[:, start:end], i)
            out[order[i], end - 1], out[order[i], start] = conj(entry), entry
        end = start
