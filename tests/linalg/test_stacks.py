"""What all of `linalg` shares: one matrix's bits, failures, dtypes and compiled callers."""

import tracemalloc

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from numkern import linalg as la
from numkern import smallblas
from numkern._runtime.stacks.operation import Method
from tests.linalg.matrices import adjoint, gaussian, hard
from tests.routes import variant_taken
from tests.smallblas.plain import plain_product
from tests.support import assert_same_bits


def results(value):
    return value if isinstance(value, tuple) else (value,)


def with_ones(function):
    return lambda a, **options: function(a, np.ones(a.shape[-2]), **options)


FUNCTIONS = {name: getattr(la, name) for name in ("inv", "det", "cholesky", "qr", "eigh", "svd", "pinv")}
FUNCTIONS |= {name: with_ones(getattr(la, name)) for name in ("solve_spd", "lstsq")}


@pytest.mark.parametrize(
    ("name", "dtype", "n"),
    [
        *((name, float, 3) for name in FUNCTIONS),
        *((name, complex, 3) for name in ("inv", "svd")),
        *((name, float, 6) for name in ("eigh", "svd")),
    ],
)
def test_a_matrix_has_the_same_bits_alone_and_beside_any_neighbours(rng, name, dtype, n):
    function, a = FUNCTIONS[name], hard(rng, dtype, n, n)
    not_finite = np.full((n, n), np.nan), np.diag([1, np.inf, *[1] * (n - 2)])
    a = np.array([*a, *(a[:16] @ adjoint(a[:16])), -a[1], *not_finite])
    order = rng.integers(len(a), size=301)
    assert variant_taken(lambda: function(a[order], errors="nan"))[:2] in [
        (Method.LANES, (n,) * k) for k in (1, 2)
    ]
    looped, unrolled = (results(function(x, errors="nan", threads=2)) for x in (a, a[order]))
    alone = zip(*(results(function(x[None], errors="nan")) for x in a))
    for first, second, third in zip(looped, unrolled, alone):
        assert_same_bits(second, first[order])
        assert_same_bits(np.concatenate(third), first)
        assert np.all(np.isnan(first[-2:]) | (first[-2:] == -1))


@pytest.mark.parametrize("n", [3, 20])
def test_the_first_failure_is_named_by_its_own_indices(rng, n):
    a, b = rng.normal(size=(5, 1, n, n)), rng.normal(size=(7, n, 1))
    a[4, 0, 0], b[6, 2] = 0, np.inf
    with pytest.raises(ValueError, match=r"b must be finite, got inf at index \(6, 2, 0\)") as refusal:
        la.solve(a, b, threads=3)
    assert refusal.value.index == (0, 6)
    with pytest.raises(np.linalg.LinAlgError, match=r"at index \(4, 0\) is singular") as refusal:
        la.solve(a, b[:6])
    assert refusal.value.index == (4, 0)
    failed = np.isnan(la.solve(a, b, errors="nan")).all(axis=(2, 3))
    assert (failed == ((np.arange(5) == 4)[:, None] | (np.arange(7) == 6))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(300, 2, 2), (20, 20)])
def test_single_precision_is_computed_in_double_and_rounded_once(rng, dtype, shape):
    a = gaussian(rng, complex if dtype is np.complex64 else float, *shape).astype(dtype)
    wide = a.astype(np.result_type(a, float))
    for found, exact, peer in zip(la.eigh(a), la.eigh(wide), np.linalg.eigh(a)):
        assert_same_bits(found, exact.astype(peer.dtype))
    assert_same_bits(la.matmul(a, a), la.matmul(wide, wide).astype(dtype))
    assert_same_bits(la.matvec(a, a[..., 0]), la.matvec(wide, wide[..., 0]).astype(dtype))
    assert la.matmul(a, wide.real).dtype == wide.dtype


@pytest.mark.parametrize(
    "shapes",
    [
        ((300, 2, 3), (300, 3, 4)),
        ((9, 7, 5), (5, 6)),
        ((3, 3), (3, 3)),
        ((1500, 3), (3, 2)),
        ((40, 600), (600, 530)),
        ((3, 43, 19), (19, 5)),
        ((2, 21), (21, 77)),
        ((45, 33), (33, 1)),
        ((1, 33), (33, 45)),
    ],
)
def test_a_complex_product_is_four_real_ones(rng, shapes):
    a, b = (gaussian(rng, complex, *shape) for shape in shapes)
    (rr, ri), (ir, ii) = (
        [plain_product(x, y, (a @ b).real, "=") for y in (b.real, b.imag)] for x in (a.real, a.imag)
    )
    assert_same_bits(la.matmul(a, b), (rr - ii) + 1j * (ri + ir))
    assert_same_bits(la.matmul(a.real, b), rr + 1j * ri)


def test_smallblas_has_the_same_bits(rng):
    for shape in (9, 4), (50,):
        a, b = rng.normal(size=(*shape, 2 * shape[-1])), rng.normal(size=(*shape, 3))
        a = a @ adjoint(a)
        assert_same_bits(la.matmul(a, b), smallblas.matmul(a, b))
        assert_same_bits(la.cholesky(a), smallblas.cholesky(a))
        assert_same_bits(la.solve_spd(a, b), smallblas.solve_spd(a, b))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (4, 0, 0)])
@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "eigh", "pinv"])
def test_empty_input_gives_what_numpy_gives(name, shape):
    for found, expected in zip(
        *(results(getattr(module, name)(np.ones(shape))) for module in (la, np.linalg))
    ):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_shapes_are_refused_as_in_numpy():
    for a in np.ones(3), np.ones((2, 3)):
        with pytest.raises(np.linalg.LinAlgError, match="a must be square"):
            la.inv(a)
    with pytest.raises(
        ValueError, match=r"shapes \(..., n, n\) and \(..., n, k\), got \(5, 3, 3\) and \(5, 3\)"
    ):
        la.solve(np.ones((5, 3, 3)), np.ones((5, 3)))
    with pytest.raises(ValueError, match="only where there is one result"):
        la.qr(np.eye(2), out=np.eye(2))


def test_out_and_memory(rng):
    a, frame = rng.normal(size=(50_000, 3, 3)).astype(">f8"), np.zeros((50_000, 4, 4))
    assert la.inv(a, out=frame[:, 1:, 1:]).base is frame
    assert_same_bits(frame[:, 1:, 1:], la.inv(a.astype(float)))
    assert not frame[:, 0].any()
    la.inv(frame[:, 1:, 1:])
    tracemalloc.start()
    la.inv(frame[:, 1:, 1:], out=np.empty(a.shape))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.05 * a.nbytes
    with pytest.raises(ValueError, match="out must not overlap a"):
        la.inv(frame, out=frame)


def test_one_matrix_in_a_compiled_loop(rng):
    @numba.njit(fastmath=True)
    def each(a, inverses, values):
        for i in range(len(a)):
            la.inv(a[i], out=inverses[i])
            values[i, 0], values[i, 1] = la.det(a[i].T), la.eigh(a[i], "U").eigenvalues[0]

    a = hard(rng, float, 3, 3)
    each(a, inverses := np.empty_like(a), values := np.empty((len(a), 2)))
    assert_same_bits(inverses, la.inv(a, errors="nan"))
    assert_same_bits(values, np.c_[la.det(adjoint(a)), la.eigh(a, "U").eigenvalues[:, 0]])


def test_broadcasts_and_refusals_in_compiled_code(rng):
    solve = numba.njit(lambda a, b, errors: la.solve(a, b, errors=errors))
    a, b = rng.normal(size=(5, 1, 3, 3)), rng.normal(size=(7, 3, 1))
    assert_same_bits(solve(a, b, "raise"), la.solve(a, b))
    a[3] = 1
    assert_same_bits(solve(a, b, "nan"), la.solve(a, b, errors="nan"))
    with pytest.raises(np.linalg.LinAlgError, match=r"at index \(3, 0\) is singular") as refusal:
        solve(a, b, "raise")
    assert refusal.value.index == (3, 0)
    with pytest.raises(ValueError, match="do not broadcast"):
        solve(np.ones((5, 2, 3, 3)), b, "nan")
    assert_same_bits(numba.njit(lambda a: la.pinv(a, rtol=None))(a[0, 0]), la.pinv(a[0, 0], rtol=None))
    with pytest.raises(TypingError, match="mode must be a constant"):
        numba.njit(lambda a, mode: la.qr(a, mode))(a, "r")
