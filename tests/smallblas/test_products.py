import itertools
import pickle
import re
import tracemalloc

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from numkern import smallblas
from numkern._simd import traceable
from numkern.smallblas import fixed_matmul, fixed_matvec, matmul, matvec
from tests.layouts import LAYOUTS, sliced
from tests.routes import route_taken
from tests.smallblas.plain import plain_product
from tests.support import TUNED_NUMBA, assert_same_bits

OPS = ["=", "+=", "-="]


@numba.njit
def compiled_matvec(a, x, y):
    return matvec(a, x, y, "-=")


def transposed(x):
    return x.swapaxes(-1, -2).copy().swapaxes(-1, -2)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("k", [0, 1, 3, 4, 11])
def test_the_four_tiles(rng, op, k):
    x, m, c = rng.normal(size=(k, 3))[:, 1], rng.normal(size=(k, 9))[:, 2:6], rng.normal(size=4)
    expected = plain_product(x[None], m, c[None], op)[0]
    assert_same_bits(smallblas.mmm_1x4(x.copy(), m, c.copy(), op), expected)
    assert_same_bits(smallblas.mtm_1x4(x, m, c.copy(), op), expected)
    assert_same_bits(smallblas.mvm_4x1(m.T.copy(), x, c.copy(), op), expected)
    assert_same_bits(smallblas.mtv_4x1(m, x, c.copy(), op), expected)


@given(
    batches=mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=4),
    sizes=st.tuples(*[st.integers(0, 19)] * 3),
    layouts=st.tuples(*[st.sampled_from([*LAYOUTS, transposed])] * 3),
    op=st.sampled_from(OPS),
    threads=st.sampled_from([None, 3]),
)
@settings(max_examples=400)
def test_stacks_broadcast_with_the_plain_bits(batches, sizes, layouts, op, threads):
    rng, (m, k, n), (first, second) = np.random.default_rng(1), sizes, batches.input_shapes
    shapes = (*first, m, k), (*second, k, n), (*batches.result_shape, m, n)
    a, b, out = (layout(rng.normal(size=shape)) for layout, shape in zip(layouts, shapes))
    expected = plain_product(a, b, out, op)
    if n:
        assert_same_bits(matvec(a, b[..., 0], out[..., 0].copy(), op, threads=threads), expected[..., 0])
    assert matmul(a, b, out, op, threads=threads) is out
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    "size",
    [(70, 300, 200), (1030, 260, 45), (3, 600, 70), (1, 40, 2100), (2100, 33, 1), (40, 9, 1300)]
    + [
        (1, 13, 9001),
        (21, 2051, 1),
        (2, 11, 4203),
        (4, 1203, 37),
        (2203, 9, 3),
        (1501, 17, 2),
        (13, 3, 5001),
        (7, 61, 203),
    ],
)
@pytest.mark.parametrize("op", OPS)
def test_large_products_have_the_plain_bits(rng, size, op):
    m, k, n = size
    a, b, c = rng.normal(size=(m, k)), rng.normal(size=(k, n)), rng.normal(size=(m, n))
    expected = plain_product(a, b, c, op)
    for orders in itertools.product("CF", repeat=3):
        assert_same_bits(matmul(*(np.array(x, order=o) for x, o in zip((a, b, c), orders)), op), expected)
    assert_same_bits(matmul(*map(sliced, (a, b, c)), op), expected)


@pytest.mark.parametrize(
    "shapes",
    [
        ((301, 203), (203, 1)),
        ((1, 203), (203, 301)),
        ((1, 20_001), (20_001, 1)),
        ((1500, 7, 9), (1500, 9, 5)),
        ((333, 31, 1), (333, 1, 30)),
        ((333, 5, 31), (333, 31, 1)),
        ((40, 90, 70), (70, 3)),
        ((3, 200, 150), (3, 150, 2)),
    ],
)
def test_large_float32_and_scattered_operands_have_the_plain_bits(rng, shapes):
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    c = rng.normal(size=(a @ b).shape)
    expected = plain_product(a.astype(float), b.astype(float), c, "-=")
    forms = [np.array, np.asfortranarray, transposed, sliced, lambda x: np.asfortranarray(x, float)]
    for left, right in itertools.product(forms, repeat=2):
        assert_same_bits(matmul(left(a), right(b), c.copy(), "-="), expected)


@pytest.mark.parametrize(
    "shapes",
    [
        ((7, 3, 40), (40, 33)),
        ((7, 1, 40), (40, 33)),
        ((33, 40), (7, 40, 1)),
        ((33, 40), (7, 40, 3)),
        ((1, 40), (7, 40, 19)),
        ((5, 1, 2, 40), (3, 40, 19)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_shared_operand_joins_the_stack_into_one_product(rng, shapes, dtype):
    a, b = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    c = rng.normal(size=(a @ b).shape)
    expected = plain_product(a.astype(float), b.astype(float), c, "+=")
    for form, out in itertools.product((np.array, transposed, sliced), repeat=2):
        assert_same_bits(matmul(form(a), form(b), out(c), "+="), expected)
    if b.shape[-1] == 1:
        assert_same_bits(matvec(a, b[..., 0], c[..., 0], "+="), expected[..., 0])


@pytest.mark.parametrize(
    ("size", "orders", "op", "route"),
    [
        ((2053, 3, 3), "CCC", "=", "long"),
        ((2051, 4, 1), "FCC", "+=", "long"),
        ((2, 3, 2050), "CFC", "-=", "long"),
        ((5, 1031, 2), "CCC", "=", "shaped"),
        ((1, 1024, 7), "CFC", "+=", "shaped"),
        ((13, 1100, 3), "FFF", "-=", "shaped"),
    ],
)
def test_a_product_with_one_long_size_gets_its_own_kernel_with_the_same_bits(rng, size, orders, op, route):
    m, k, n = size
    a, b, c = (np.array(rng.normal(size=s), order=o) for s, o in zip(((m, k), (k, n), (m, n)), orders))
    expected = plain_product(a, b, c, op)
    assert route_taken(lambda: matmul(a, b, c, op)) == (route, True)
    assert_same_bits(c, expected)


@pytest.mark.parametrize(("size", "turned"), [((4, 3, 5), False), ((11, 9, 4), True)])
def test_a_busy_float32_shape_is_summed_in_float64(rng, size, turned):
    m, k, n = size
    a, b = (rng.normal(size=(2003, *shape)).astype(np.float32) for shape in ((m, k), (k, n)))
    a, out = transposed(a) if turned else a, np.empty((2003, m, n))
    assert route_taken(lambda: matmul(a, b, out)) == ("shaped", True)
    assert_same_bits(out, plain_product(a.astype(float), b.astype(float), out, "="))


@pytest.mark.parametrize(
    ("size", "layouts", "op", "route"),
    [
        ((2, 3, 3), "CCC", "+=", "lanes"),
        ((4, 4, 2), "TTC", "=", "lanes"),
        ((3, 4, 3), "CCC", "=", "shaped"),
        ((3, 3, 3), "CTT", "-=", "lanes"),
        ((9, 5, 1), "TCC", "=", "lanes"),
        ((1, 3, 1), "SCS", "=", "lanes"),
        ((9, 3, 9), "TCC", "-=", "shaped"),
        ((5, 7, 3), "CTT", "=", "shaped"),
        ((31, 2, 17), "SSS", "+=", "shaped"),
        ((19, 11, 1), "TSS", "-=", "shaped"),
        ((13, 6, 31), "CTC", "+=", "shaped"),
    ],
)
def test_a_busy_shape_gets_its_own_kernel_with_the_same_bits(rng, size, layouts, op, route):
    (m, k, n), laid = size, {"C": np.array, "T": transposed, "S": sliced}
    shapes = ((2003, *shape) for shape in ((m, k), (k, n), (m, n)))
    a, b, out = (laid[layout](rng.normal(size=shape)) for layout, shape in zip(layouts, shapes))
    expected = plain_product(a, b, out, op)
    assert route_taken(lambda: matmul(a, b, out, op)) == (route, True)
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    "shapes",
    [
        ((700, 1, 3, 3), (2, 3, 3)),
        ((1001, 6, 5), (5, 7)),
        ((3, 3), (2, 1, 301, 3, 2)),
        ((9, 1, 1, 4), (40, 4, 3)),
    ],
)
def test_busy_broadcasts_have_the_plain_bits(rng, shapes):
    a, b = (rng.normal(size=shape) for shape in shapes)
    assert_same_bits(matmul(a, transposed(b), threads=3), plain_product(a, b, a @ b, "="))


def test_many_shapes_met_once_share_a_few_kernels():
    before = len(traceable._kernels)
    for m, k, n in np.ndindex(8, 8, 8):
        assert matmul(np.ones((100, m + 1, k + 1)), np.ones((100, k + 1, n + 1)))[-1, -1, -1] == k + 1
    assert len(traceable._kernels) - before <= 4


def test_a_repeated_call_never_compiles():
    a = np.ones((40, 5, 5))
    matmul(a, a)
    with numba.core.event.install_recorder("numba:compiler_lock") as recorder:
        for _ in range(20_000):
            matmul(a, a)
    assert not recorder.buffer


def test_assignment_never_reads_out_and_sums_start_at_positive_zero():
    assert_same_bits(matmul([[-1.0]], [[0.0]], np.full((1, 1), np.nan)), [[0.0]])
    a = np.eye(3)
    a[1, 1] = np.inf
    assert np.isfinite(matmul(a, np.ones((3, 3)))).all(axis=1).tolist() == [True, False, True]
    with pytest.raises(ValueError, match="needs out"):
        matmul(a, a, op="+=")


def test_blocks_of_one_matrix_may_interleave(rng):
    s = rng.normal(size=(6, 9))
    expected = plain_product(s[:3, :4], s[2:, 6:], s[:3, 4:6].repeat([1, 2], axis=1), "=")
    assert_same_bits(matmul(s[:3, :4], s[2:, 6:8], s[:3, 4:6]), expected[:, :2])


def test_vectors_are_promoted_as_in_numpy(rng):
    a, x = rng.integers(9, size=(2, 3, 3)), rng.integers(9, size=3)
    for left, right in (a, x), (x, a), (x, x):
        assert_same_bits(matmul(left, right), (left @ right).astype(float))


@pytest.mark.parametrize("shape", [(100_000, 4, 4), (1500, 1500)])
def test_other_dtypes_are_converted_in_blocks(shape):
    a, out = np.ones(shape, np.float32), np.empty(shape)
    matmul(a, a, out)
    tracemalloc.start()
    matmul(a, a, out, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes
    assert (out == shape[-1]).all()


@pytest.mark.parametrize(
    ("m", "k", "n", "op", "turn"), [(3, 3, 3, "=", False), (9, 2, 9, "-=", True), (13, 5, 32, "+=", False)]
)
def test_fixed_products_in_a_loop_count_no_references(rng, m, k, n, op, turn):
    product, times_vector = fixed_matmul(m, k, n, op, turn), fixed_matvec(m, k, op, turn)

    @numba.njit
    def loop(a, b, c):
        for i in range(len(a)):
            product(a[i], b[i], c[i])

    a, b, c = rng.normal(size=(5, m, k)), rng.normal(size=(5, k, n)), rng.normal(size=(5, m, n))
    given, expected, y = a.swapaxes(1, 2).copy() if turn else a, plain_product(a, b, c, op), c[0, :, 0].copy()
    for layout in np.array, transposed:
        loop(given, layout(b), out := layout(c))
        assert_same_bits(out, expected)
    numba.njit(lambda a, x, y: times_vector(a, x, y))(given[0], b[0, :, 0], y)
    assert_same_bits(y, expected[0, :, 0])
    body = loop.inspect_llvm(loop.signatures[0]).split("\ndefine ")[1]
    if TUNED_NUMBA:
        assert not re.search(r"call void @NRT_decref", body)
    with pytest.raises(ValueError, match="must have shapes"):
        loop(given, b, c[:, 1:].copy())


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 5), (5, 1), (37, 53)])
def test_float32_matrices_inside_njit(rng, shape):
    a, x, y = rng.random(shape, np.float32), rng.random(shape[1]), rng.random(shape[0])
    expected = plain_product(a.astype(float), x[:, None], y[:, None], "-=")
    for layout in np.array, np.asfortranarray, sliced:
        assert_same_bits(compiled_matvec(layout(a), x, y.copy()), expected[:, 0])
    with pytest.raises(ValueError, match="must have shapes"):
        compiled_matvec(a, np.r_[x, 1], y)


def test_fixed_sizes_have_a_limit():
    with pytest.raises(ValueError, match="k must be between 1 and 32"):
        fixed_matmul(3, 33, 3)


def test_a_fixed_product_pickles_as_itself():
    product = fixed_matvec(2, 3, "-=", True)
    assert pickle.loads(pickle.dumps(product)) is product
