import numpy as np

from numkern._compile.decorators import kernel
from numkern._runtime.overlap import overlaps, repeats
from numkern._simd.views import AnyMatrix, AnyStack


@kernel
def _overlaps(a: AnyStack, b: AnyMatrix):
    return overlaps(a, b), repeats(a)


def test_overlap_agrees_with_numpy_on_arbitrary_strides(rng):
    memory, seen = np.zeros(6000, np.uint8), set()

    def view(ndim, dtype):
        strides = rng.integers(-12, 13, ndim) * rng.choice([1, 4, 8, 8])
        return np.ndarray(rng.integers(0, 6, ndim), dtype, memory, rng.integers(2900, 3100), strides)

    for _ in range(5000):
        a, b = view(3, np.float64), view(2, np.float32)
        shared, repeating = _overlaps(a, b)
        assert shared == np.shares_memory(a, b)
        offsets = np.sort((np.indices(a.shape).T * a.strides).sum(axis=-1), axis=None)
        assert repeating or (np.diff(offsets) >= 8).all()
        seen.add((shared, repeating))
    assert len(seen) == 4


def test_blocks_of_one_matrix_are_apart():
    m = np.zeros((1, 1000, 1000))
    assert _overlaps(m[..., :500], m[0, :, 500:]) == (False, False)
    assert _overlaps(m[:, ::2, ::-3], m[0, 1::2].T) == (False, False)
    assert _overlaps(m[..., :501], m[0, :, 500:]) == (True, False)
