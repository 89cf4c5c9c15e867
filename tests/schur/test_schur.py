import functools
import tracemalloc

import numpy as np
import pytest

from numkern.schur import SchurEliminator
from tests.schur.cases import CASES
from tests.schur.oracles import dense
from tests.support import assert_same_bits


def problem(rng, rows, e_size, f_size, count=150, e_blocks=37, f_blocks=5):
    e_index, f_index = rng.integers(-1, e_blocks, count), rng.integers(-1, f_blocks, count)
    e, f, b = (rng.normal(size=(count, rows, *size)) for size in ([e_size], [f_size], []))
    dampings = rng.uniform(0.1, 1, (e_blocks + 1, e_size)), rng.uniform(0.1, 1, (f_blocks + 1, f_size))
    return e_index, f_index, e, f, b, *dampings


@pytest.mark.parametrize("sizes", [(2, 3, 9), (3, 1, 6), (1, 34, 33)])
def test_agreement_with_dense_least_squares(rng, sizes):
    e_index, f_index, e, f, b, damping_e, damping_f = problem(rng, *sizes)
    jacobian = np.c_[dense(e_index, e, len(damping_e)), dense(f_index, f, len(damping_f))]
    stacked = np.r_[jacobian, np.diag(np.r_[damping_e.ravel(), damping_f.ravel()])]
    expected = np.linalg.lstsq(stacked, np.r_[b.ravel(), np.zeros(jacobian.shape[1])], rcond=None)[0]
    e[e_index < 0], f[f_index < 0] = np.nan, np.nan  # absent blocks are never read
    eliminator = SchurEliminator(e_index, f_index)
    y, z = eliminator.solve(e, f, b, damping_e, damping_f)
    assert (y.shape, z.shape) == (damping_e.shape, damping_f.shape)
    np.testing.assert_allclose(np.r_[y.ravel(), z.ravel()], expected, atol=1e-9)

    s, rhs = eliminator.eliminate(e, f, b, damping_e, damping_f)
    normal, k = stacked.T @ stacked, y.size
    np.testing.assert_allclose(
        s, normal[k:, k:] - normal[k:, :k] @ np.linalg.solve(normal[:k, :k], normal[:k, k:]), atol=1e-9
    )
    np.testing.assert_allclose(
        eliminator.back_substitute(e, f, b, np.linalg.solve(s, rhs), damping_e), y, atol=1e-9
    )


@pytest.mark.parametrize("count", [0, 30])
def test_either_kind_of_block_may_be_absent(rng, count):
    _, _, e, f, b, *_ = problem(rng, 2, 3, 9, count)
    none, one = np.full(count, -1), np.zeros(count, int)
    for (y, z), blocks in (
        (SchurEliminator(one, none).solve(e, f, b), e),
        (SchurEliminator(none, one).solve(e, f, b), f),
    ):
        expected = (
            np.linalg.lstsq(blocks.reshape(-1, blocks.shape[2]), b.ravel(), rcond=None)[0] if count else []
        )
        np.testing.assert_allclose(np.r_[y.ravel(), z.ravel()], expected, atol=1e-12)


def test_singular_blocks_are_named(rng):
    e_index, f_index = np.arange(400) // 10, np.arange(400) % 3
    for _ in range(30):
        _, _, e, f, b, *_ = problem(rng, 2, 3, 9, 400)
        seen_once = np.where((e_index == 33) & (np.arange(400) > 330), -1, e_index)
        with pytest.raises(np.linalg.LinAlgError, match="e block 33 is singular"):
            SchurEliminator(seen_once, f_index).solve(e, f, b)
        f[f_index == 1, :, 4] = 0.3 * f[f_index == 1, :, 0] + f[f_index == 1, :, 2]
        with pytest.raises(np.linalg.LinAlgError, match="singular at f block 1"):
            SchurEliminator(e_index, f_index).solve(e, f, b)


def test_limits_and_indices():
    with pytest.raises(ValueError, match=r"e_index must be between -1 and .* got -2 at index 1"):
        SchurEliminator([0, -2], [0, 0])
    with pytest.raises(TypeError, match="f_index must hold integers"):
        SchurEliminator([0], [0.5])
    with pytest.raises(ValueError, match="order of up to 20,000, got 27,000: pass sparse=True"):
        SchurEliminator([0], [2999]).eliminate(np.ones((1, 2, 3)), np.ones((1, 2, 9)), np.ones((1, 2)))


def test_a_dependence_that_no_pivot_shows(rng):
    for _ in range(40):
        e, f = (rng.integers(-999, 999, (30, 2, size)).astype(float) for size in (3, 9))
        e[..., 2] = e[..., 1] + rng.integers(-9, 10, (30, 2))
        f[..., 0] = e[..., 2] - e[..., 1]
        with pytest.raises(np.linalg.LinAlgError, match="singular at f block 0"):
            SchurEliminator(np.arange(30) // 10, np.zeros(30, int)).solve(e, f, rng.normal(size=(30, 2)))


@pytest.mark.parametrize("scales", [(1e-160, 1, 1), (1, 1e-160, 1), (1e-140, 1e-140, 1e-190)])
def test_underflow_is_refused(rng, scales):
    arrays = (scale * x for scale, x in zip(scales, problem(rng, 2, 3, 9, 30)[2:]))
    with pytest.raises(np.linalg.LinAlgError, match="rescale"):
        SchurEliminator(np.arange(30) // 10, np.zeros(30, int)).solve(*arrays)


@pytest.mark.parametrize("name", CASES)
def test_where_numpys_default_integer_has_32_bits(monkeypatch, name):
    expected = CASES[name].digest()
    for function in "arange", "cumsum":
        monkeypatch.setattr(np, function, functools.partial(getattr(np, function), dtype=np.int32))
    assert CASES[name].digest() == expected


def test_large_block_numbers_take_no_memory():
    e, f, b = np.eye(3).reshape(3, 1, 3).repeat(2, 1), np.ones((3, 2, 9)), np.ones((3, 2))
    tracemalloc.start()
    eliminator = SchurEliminator([90_000_000] * 3, [80_000_000] * 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    with pytest.raises(np.linalg.LinAlgError, match="e block 0 is singular"):
        eliminator.solve(e, f, b)
    far, near = (SchurEliminator([n] * 3, [n] * 3).solve(e, f, b, 1.0, 0.5) for n in (10**6, 0))
    for found, expected in zip(far, near):
        assert_same_bits(found[-1:], expected)
        assert len(found) == 10**6 + 1
        assert not found[:-1].any()


def test_one_number_damps_like_an_array_of_it(rng):
    e_index, f_index, e, f, b, *_ = problem(rng, 2, 3, 9)
    eliminator = SchurEliminator(e_index, tuple(f_index))  # a tuple of numbers is one kind
    y, z = eliminator.solve(e, f, b, 0.5, 2)
    expected = eliminator.solve(e, f, b, np.full_like(y, 0.5), np.full_like(z, 2))
    assert_same_bits(y, expected.y)
    assert_same_bits(z, expected.z)


def test_an_untouched_block_needs_damping(rng):
    _, _, e, f, b, *_ = problem(rng, 2, 3, 9, 30)
    with pytest.raises(np.linalg.LinAlgError, match="singular at f block 1,"):
        SchurEliminator(np.full(30, -1), np.arange(30) % 2 * 2).solve(e, f, b)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_column_norms_at_any_scale(rng, scale):
    e_index, f_index, e, f, *_ = problem(rng, 2, 3, 9)
    norms = SchurEliminator(e_index, f_index).column_norms(scale * e, scale * f)
    for found, index, blocks in zip(norms, (e_index, f_index), (e, f)):
        expected = np.linalg.norm(dense(index, blocks, len(found)), axis=0)
        np.testing.assert_allclose(found.ravel(), scale * expected, rtol=1e-14)


def test_arguments_that_do_not_fit_are_refused(rng):
    e_index, f_index, e, f, b, *_ = problem(rng, 2, 3, 9)
    two = SchurEliminator(e_index, (f_index, f_index))
    for call, kind, message in [
        (lambda: SchurEliminator(e_index, (f_index, f_index[1:])), ValueError, r"f_index\[1\] must have"),
        (lambda: two.solve(e, f, b), TypeError, "f must be a tuple"),
        (lambda: two.solve(e, (f,), b), ValueError, "f must have 2 entries"),
        (lambda: two.solve(e, (f, f[1:]), b), ValueError, r"shape of f\[1\]"),
        (lambda: two.solve(e, (f, f), b, 1, (1, np.ones((5, 8)))), ValueError, r"damping_f\[1\] must have"),
        (lambda: two.solve(e, (f, f), b, np.nan), ValueError, "damping_e must be finite"),
        (lambda: two.solve(e, (f, f), b, weight=b[:, 0]), ValueError, "weight must not be negative"),
        (lambda: two.solve(e, (f, f), b, weight=[1.0]), ValueError, "weight must have shape"),
        (lambda: two.column_norms(e, (f, f * np.nan)), ValueError, r"f\[1\] must be finite"),
        (lambda: two.back_substitute(e, (f, f), b, np.ones(45)), ValueError, "flat with 90 entries"),
        (lambda: two.covariance(e, (f, f), z_blocks=([5], [])), ValueError, r"z_blocks\[0\] must be between"),
    ]:
        with pytest.raises(kind, match=message):
            call()
