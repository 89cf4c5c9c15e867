import math
import tracemalloc

import numba
import numpy as np
import pytest

from numkern._runtime.digest import digest
from numkern.ortho import dot_widen, orthonormalize, orthonormalize_col, workspace
from tests.support import assert_same_bits


def orthonormal(rng, n, m):
    return np.ascontiguousarray(np.linalg.qr(rng.normal(size=(n, m)))[0], np.float32)


def plain_batch(basis, x, mask, q):
    q, results = q.astype(float), []
    for column in (basis[:, mask] * x[:, None]).T.astype(float):
        t = q.T @ column
        stored = (column - q @ t).astype(np.float32).astype(float)
        if retried := stored @ stored < t @ t:
            again = q.T @ stored
            t, stored = t + again, (stored - q @ again).astype(np.float32).astype(float)
        results.append((stored / np.linalg.norm(stored), t, stored @ stored, retried))
    return [np.array(part).T for part in zip(*results)]


def plain_column(v, q):
    for passes in range(2):
        projected = 0.0
        for column in q.T.astype(float):
            projected += (coefficient := column @ v) ** 2
            v = v - coefficient * column
        if passes or v @ v >= projected:
            return v / np.linalg.norm(v), np.linalg.norm(v), passes


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 4096, 200_001])
def test_dot_widen_is_accurate_to_float64(rng, n):
    a, b = rng.random((2, n), np.float32)
    assert dot_widen(a, b) == pytest.approx(math.fsum(a.astype(float) * b), rel=1e-15)
    wide = rng.random(n)
    assert dot_widen(wide, b) == dot_widen(wide.astype(np.float32), b)


@pytest.mark.parametrize(("n", "m", "p"), [(5, 1, 1), (129, 8, 8), (300, 70, 3), (1000, 19, 70)])
def test_the_batch_agrees_with_the_plain_steps(rng, n, m, p):
    q, x, mask = orthonormal(rng, n, m), rng.uniform(0.99, 1, n).astype(np.float32), rng.integers(0, 6, p)
    basis = np.c_[rng.normal(size=(n, 3)), q @ rng.normal(size=(m, 3))].astype(np.float32, order="F")
    found, (columns, t, energy, retried) = orthonormalize(basis, x, mask, q), plain_batch(basis, x, mask, q)
    np.testing.assert_allclose(found.columns, columns, atol=2e-7)
    np.testing.assert_allclose(found.coefficients, t, atol=1e-13)
    np.testing.assert_allclose(found.energy, energy, rtol=1e-7)
    assert found.retries == retried.sum()
    alone = orthonormalize(basis, x, mask[-1:], q)
    assert digest([part[..., 0] for part in alone[:3]]) == digest([part[..., -1] for part in found[:3]])


@pytest.mark.parametrize("scale", [1e-15, 1e-7, 1.0, 100.0, 1e15])
def test_survival_depends_on_the_columns_own_norm(rng, scale):
    q, gaps = orthonormal(rng, 2000, 30), np.array([1, 1e-2, 1e-4, 3e-6, 0])
    inside, outside = q @ rng.normal(size=(30, 5)), rng.normal(size=(2000, 5))
    basis = inside / np.linalg.norm(inside, axis=0) + gaps * outside / np.linalg.norm(outside, axis=0)
    columns = orthonormalize(scale * basis, np.full(2000, scale), range(5), q).columns.astype(float)
    assert np.abs(q.T @ columns).max() < 1e-6
    np.testing.assert_allclose(np.linalg.norm(columns, axis=0), [1, 1, 1, 1, 0], atol=1e-7)
    assert [orthonormalize_col(v * scale**12, q).accepted for v in basis.T] == [True] * 4 + [False]


def test_a_number_for_tol_is_absolute():
    found = orthonormalize(np.diag([1.0, 2.0, 4.0]), np.ones(3), [0, 1, 2], np.empty((3, 0)), tol=3.0)
    np.testing.assert_allclose(found.columns.diagonal(), [0, 2 / 7**0.5, 4 / 19**0.5], rtol=1e-7)
    v = np.array([5.0, 1.0])
    assert orthonormalize_col(v, [[1], [0]], tol=2.0) == (1.0, False, 1)
    assert_same_bits(v, [0.0, 1.0])


@pytest.mark.parametrize("tol", [None, 1e-12])
@pytest.mark.parametrize(
    ("along", "options", "retries"),
    [
        (0.99, {}, 0),
        (1.01, {}, 1),
        (2.99, {"retry": 1 / 9}, 0),
        (3.01, {"retry": 1 / 9}, 1),
        (99, {"retry": 0}, 0),
    ],
)
def test_retry_alone_sets_the_gate(tol, along, options, retries):
    v, q = np.array([along, 1.0]), np.eye(2, 1)
    assert orthonormalize(v[:, None], [1, 1], [0], q, tol, **options).retries == retries
    assert orthonormalize_col(v, q, tol, **options).retries == retries


def by_batch(v, q, tol):
    return orthonormalize(v[:, None], np.ones(len(v)), [0], q, tol).columns[:, 0]


def by_column(v, q, tol):
    orthonormalize_col(v, q, tol)
    return v


@pytest.mark.parametrize("next_column", [by_batch, by_column])
@pytest.mark.parametrize("tol", [None, 1e-12])
@pytest.mark.parametrize("shift", [0.5, 0.9, 2.0])
def test_an_arnoldi_run_stays_orthogonal(rng, next_column, tol, shift):
    a = shift * np.eye(1000) + rng.normal(size=(1000, 1000)) / 1000**0.5
    q, v = np.zeros((1000, 60), np.float32), rng.normal(size=1000)
    for j in range(60):
        q[:, j] = next_column(v, q[:, :j], tol)
        v = a @ q[:, j]
    assert np.abs(q.T.astype(float) @ q - np.eye(60)).max() < 1e-6


@pytest.mark.parametrize("threads", [1, 3])
def test_one_bad_column_does_not_lose_the_others(rng, threads):
    q, basis, x = orthonormal(rng, 200, 5), rng.normal(size=(200, 90)), np.ones(200)
    basis[:, ::2] += 30 * q[:, :1]
    expected, bad = orthonormalize(basis, x, range(90), q), [70, 71, 89]
    basis[7, 70], basis[:, 71], basis[199, 89] = np.nan, 1e-60, 1e60
    found = orthonormalize(basis, x, range(90), q, errors="nan", threads=threads)
    for part, clean in zip(found[:3], expected):
        clean[..., bad] = np.nan
        assert_same_bits(part, clean)
    assert found.retries == 44
    with pytest.raises(ValueError, match=r"basis must be finite, got nan at index \(7, 70\)") as refusal:
        orthonormalize(basis, x, range(10, 90), q, threads=threads)
    assert refusal.value.index == 60


def test_compiled_callers_get_nan(rng):
    @numba.njit(parallel=True)
    def both(v, q, tol):
        columns, norms = np.zeros(v.shape), np.zeros((len(v), 2))
        for i in numba.prange(len(v)):
            found = orthonormalize(v[i : i + 1].T, np.ones(9), np.arange(1), q[i], tol[i])
            columns[i], norms[i, 0] = found.columns[:, 0], found.energy[0]
            norms[i, 1] = orthonormalize_col(v[i], q[i], tol[i]).norm
        return columns, norms, v

    v, q, tol = rng.normal(size=(8, 9)), np.array([np.eye(9, 2)] * 8), np.zeros(8)
    v[1, 3], q[2, 4, 1], tol[5], v[6] = np.inf, np.nan, np.nan, 1e308
    for result in both(v, q, tol):
        assert np.isnan(result[[1, 2, 5, 6]]).all()
        assert np.isfinite(result[[0, 3, 4, 7]]).all()


@pytest.mark.parametrize(("n", "m", "p"), [(0, 0, 0), (0, 2, 3), (4, 0, 2), (4, 2, 0)])
def test_sizes_of_zero(n, m, p):
    found = orthonormalize(np.ones((n, 1)), np.ones(n), [0] * p, np.eye(n, m))
    assert (found.columns.shape, found.coefficients.shape, found.energy.tolist()) == ((n, p), (m, p), [n] * p)
    assert orthonormalize_col(np.ones(n), np.eye(n, m)).accepted == (n > m)


@pytest.mark.parametrize(
    ("basis", "x", "dtype", "message"),
    [
        (1e20, 1e20, "f4", "overflows"),
        (1e-25, 1e-25, "f4", "underflows"),
        (1e-20, 1e-21, "f4", "underflows"),
        (1e-50, 1e30, "f8", "underflows"),
        (1e-200, 1e-200, "f8", "underflows"),
        (1e50, 1e-30, "f8", "overflows"),
    ],
)
def test_a_fill_out_of_range_is_refused(basis, x, dtype, message):
    with pytest.raises(ValueError, match=message):
        orthonormalize(np.full((9, 1), basis, dtype), np.full(9, x, dtype), [0], np.eye(9, 1))


def test_negligible_entries_may_underflow():
    bump = np.exp(-(np.arange(30.0) ** 2))
    assert orthonormalize(bump[:, None], bump, [0], np.eye(30, 1)).columns[1, 0] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("mask", [[0, 2], [-1]])
def test_a_mask_out_of_range_is_refused(mask):
    with pytest.raises(ValueError, match="from 0 to 1"):
        orthonormalize(np.eye(2), [1, 1], mask, np.eye(2, 1))


def test_out_and_work_need_no_allocation(rng):
    arguments = rng.random((50_000, 9)), rng.random(50_000), np.arange(9), orthonormal(rng, 50_000, 5), None
    out, work = np.empty((50_000, 9), np.float32), workspace(5, 9)
    expected = digest(orthonormalize(*arguments))
    orthonormalize(*arguments, out, work, threads=1)
    tracemalloc.start()
    found = orthonormalize(*arguments, out, work, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000
    assert digest(found) == expected


@pytest.mark.parametrize(("n", "m"), [(3, 1), (70, 8), (333, 21), (1101, 38)])
@pytest.mark.parametrize("inside", [0, 30])
def test_one_column_is_modified_gram_schmidt_even_on_a_skewed_basis(rng, n, m, inside):
    q = rng.normal(0.4, 1, (n, m))
    q = (q / np.linalg.norm(q, axis=0)).astype(np.float32)
    v = rng.normal(size=n) + inside * q[:, 0]
    expected, norm, retries = plain_column(v, q)
    orthonormalize_col(by_columns := v.copy(), np.asfortranarray(q))
    assert orthonormalize_col(v, q) == (pytest.approx(norm, rel=1e-12), True, retries)
    assert_same_bits(v, by_columns)
    np.testing.assert_allclose(v, expected, atol=1e-13)


@pytest.mark.parametrize("new", [1.0, 0.72, 0.4, 1e-3])
def test_two_hundred_appends_stay_orthogonal(rng, new):
    q = np.zeros((1000, 200), np.float32)
    for j in range(200):
        mix, fresh = q[:, :j] @ rng.normal(1, 0.3, j), rng.normal(size=1000)
        v = (1 - new**2) ** 0.5 * mix / (np.linalg.norm(mix) or 1) + new * fresh / np.linalg.norm(fresh)
        assert orthonormalize_col(v, q[:, :j]).accepted
        q[:, j] = v
    assert np.abs(q.T.astype(float) @ q - np.eye(200)).max() < 1e-6
