"""Right-hand sides that show how nearly singular a matrix is."""

from numkern._simd.grids import Grid
from numkern._simd.tracing import from_bits, traced


def fill_with_probes(x: Grid) -> None:
    """Numbers in (−1, 1) that depend on their position alone, and that no structure of a matrix shares."""
    for i, j in x.indices():
        bits = (traced(i) * 8 + j + 1) * 0x1E3779B97F4A7C15
        bits = (bits ^ (bits >> 29)) * 0x1E3779B97F4A7C15
        x[i, j] = from_bits((bits >> 12) & ((1 << 52) - 1) | (1024 << 52)) - 3.0
