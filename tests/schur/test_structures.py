"""Sparse and dense systems with one or two kinds of kept block, against the whole normal matrix."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from numkern._runtime.digest import digest
from numkern.schur import SchurEliminator, plan
from numkern.schur.sparse import cholesky
from tests.schur.oracles import dense, flat
from tests.support import assert_same_bits


def views(rng, shape, cameras, points):
    """Which cameras see each point, with both numbered at random."""
    side = int(cameras**0.5)
    start, near = rng.integers(0, cameras, (points, 1)), rng.integers(0, 3, (2, points, 3))
    seen = {
        "path": np.minimum(start + near[0], cameras - 1),
        "loop": (start + near[0]) % cameras,
        "grid": np.minimum(start // side + near[0], side - 1) * side
        + np.minimum(start % side + near[1], side - 1),
        "islands": start // 7 * 7 + 2 * near[0] + near[1],
        "random": rng.integers(0, cameras, (points, 3)),
    }[shape]
    order = rng.permutation(seen.size)
    return np.arange(points).repeat(3)[order], rng.permutation(cameras)[seen.ravel()[order]]


def is_sparse(eliminator):
    (chosen,) = eliminator._plans.values()
    return chosen.schedule is not None


def diagonal_blocks(matrix, start, shape):
    places = start + np.arange(np.prod(shape)).reshape(shape)
    return matrix[places[:, :, None], places[:, None]]


@pytest.mark.parametrize(
    ("shape", "cameras", "sizes", "lenses"),
    [
        ("path", 90, (9,), 0),
        ("grid", 100, (9,), 0),
        ("random", 12, (9,), 0),
        ("random", 68, (9,), 0),
        ("random", 12, (6, 3), 2),
        ("loop", 140, (6, 3), 1),
        ("islands", 140, (3, 6), 9),
        ("grid", 144, (6, 3), 30),
    ],
)
def test_every_method_against_the_normal_matrix(rng, shape, cameras, sizes, lenses):
    point, camera = views(rng, shape, cameras, 200)
    if shape == "random":
        point %= 20  # so that most cameras meet
    indices = [point, *(camera if size > 3 else camera % lenses for size in sizes)]
    indices = [np.where(rng.random(600) < 0.05, -1, index) for index in indices]
    e, *f = blocks = [rng.normal(size=(600, 2, size)) for size in (3, *sizes)]
    dampings = [rng.uniform(0.3, 1, (index.max() + 2, size)) for index, size in zip(indices, (3, *sizes))]
    b, weight = rng.normal(size=(600, 2)), rng.uniform(0, 2, (600, 2) if lenses else 600)
    roots = np.sqrt(weight).repeat(b.size // weight.size)
    jacobian = roots[:, None] * np.hstack(
        [dense(*kind, len(d)) for *kind, d in zip(indices, blocks, dampings)]
    )
    normal = jacobian.T @ jacobian + np.diag(np.concatenate(dampings, axis=None) ** 2)
    inverse, rhs, k = np.linalg.inv(normal), jacobian.T @ (roots * b.ravel()), dampings[0].size
    for index, part in zip(indices, blocks):
        part[index < 0] = np.nan

    def kept(parts):
        return tuple(parts) if lenses else parts[0]

    eliminator = SchurEliminator(indices[0], kept(indices[1:]))
    given = e, kept(f), b, dampings[0], kept(dampings[1:])
    y, z = eliminator.solve(*given, weight=weight)
    assert is_sparse(eliminator) == (shape != "random")
    np.testing.assert_allclose(flat(y, z), inverse @ rhs, atol=1e-10)

    s, reduced = eliminator.eliminate(*given, weight=weight)
    np.testing.assert_allclose(s @ inverse[k:, k:], np.eye(len(s)), atol=1e-10)
    np.testing.assert_allclose(s @ flat([], z), reduced, atol=1e-10)
    sparse = eliminator.eliminate(*given, weight=weight, sparse=True)
    matrix = scipy.sparse.bsr_array(sparse.s)
    assert matrix.has_canonical_format
    np.testing.assert_array_equal(matrix.toarray(), s)
    assert_same_bits(sparse.rhs, reduced)
    np.testing.assert_allclose(
        eliminator.back_substitute(*given[:3], z, dampings[0], weight=weight), y, atol=1e-10
    )

    norms = eliminator.column_norms(e, kept(f), weight=weight)
    with_rows = np.concatenate([np.arange(d.size) < d[:-1].size for d in dampings])
    np.testing.assert_allclose(flat(*norms), np.linalg.norm(jacobian, axis=0)[with_rows])

    starts = np.cumsum([0, *(d.size for d in dampings)])
    expected = [diagonal_blocks(inverse, start, d.shape) for start, d in zip(starts, dampings)]
    covariances = eliminator.covariance(e, kept(f), *given[3:], weight=weight)
    np.testing.assert_allclose(flat(*covariances), np.concatenate(expected, axis=None), atol=1e-10)
    chosen = [7, len(y) - 1, 7, 0]
    some = eliminator.covariance(
        e, kept(f), *given[3:], weight=weight, y_blocks=chosen, z_blocks=kept([[], []])
    )
    assert_same_bits(flat(*some), covariances.y[chosen].ravel())


@pytest.mark.parametrize(("shape", "cameras"), [("loop", 3000), ("grid", 900), ("random", 300)])
def test_threads_change_no_bit_of_a_large_sparse_solve(rng, shape, cameras, monkeypatch):
    point, camera = views(rng, shape, cameras, points := (2 if shape == "random" else 5) * cameras)
    e, f, b = (rng.normal(size=(3 * points, 2, *size)) for size in ([3], [9], []))
    eliminator = SchurEliminator(point, camera)
    y, z = eliminator.solve(e, f, b, 0.5, 0.5, threads=1)
    assert is_sparse(eliminator)
    residual = b - (e @ y[point, :, None] + f @ z[camera, :, None])[..., 0]
    for index, blocks, x in (point, e, y), (camera, f, z):
        np.add.at(gradient := -0.25 * x, index, np.einsum("rij,ri->rj", blocks, residual))
        assert np.abs(gradient).max() < 1e-11
    assert digest(eliminator.solve(e, f, b, 0.5, 0.5, threads=3)) == digest((y, z))
    monkeypatch.setattr(cholesky, "_SHARED", 0)
    assert digest(SchurEliminator(point, camera).solve(e, f, b, 0.5, 0.5, threads=2)) == digest((y, z))


def test_the_order_is_as_good_as_superlus_minimum_degree(rng):
    point, camera = views(rng, "grid", 1600, 16000)
    eliminator = SchurEliminator(point, camera)
    layout = plan.planned(eliminator._analysis, [9]).layout
    sees = scipy.sparse.csr_array((np.ones(len(point)), (point, camera)))
    pattern = (sees.T @ sees + 1000 * scipy.sparse.eye(1600)).tocsc()
    factors = scipy.sparse.linalg.splu(
        pattern, "MMD_AT_PLUS_A", 0.0, relax=1, options={"SymmetricMode": True}
    )
    assert layout.offsets[-1] < 1.4 * 81 * factors.U.nnz  # ours stores whole squares, and some zeros


@pytest.mark.parametrize("threads", [1, 3])
def test_a_singular_block_of_a_sparse_system_is_named(rng, threads):
    point, camera = views(rng, "grid", 400, 8000)
    e, f, b = (rng.normal(size=(24000, 2, *size)) for size in ([3], [9], []))
    eliminator = SchurEliminator(point, camera)
    for block in rng.integers(0, 400, 3):
        spoilt, damping = f.copy(), np.ones((400, 9))
        spoilt[camera == block, :, 4], damping[block] = f[camera == block, :, 0], 0.0
        with pytest.raises(np.linalg.LinAlgError, match=f"singular at f block {block},"):
            eliminator.solve(e, spoilt, b, 1.0, damping, threads=threads)


def test_a_factor_past_the_limit_is_refused_before_it_is_made(rng):
    for point, camera in views(rng, "random", 20000, 40000), (np.zeros(10**5, int), np.arange(10**5)):
        e, f, b = (np.zeros((len(point), 2, *size)) for size in ([3], [9], []))
        with pytest.raises(ValueError, match="would hold more than 1,000,000,000 numbers"):
            SchurEliminator(point, camera).solve(e, f, b, 1.0, 1.0)
    with pytest.raises(ValueError, match="would hold more than 1,000,000,000 numbers"):
        SchurEliminator(point, camera).eliminate(e, f, b, 1.0, 1.0, sparse=True)


@pytest.mark.parametrize(("count", "absent"), [(0, []), (900, [0]), (900, [2]), (900, [1, 2])])
def test_kinds_that_no_row_has(rng, count, absent):
    indices = [index[:count] for index in (*views(rng, "path", 200, 300), np.zeros(900, int))]
    for kind in absent:
        indices[kind] = np.full(count, -1)
    e, *f, b = (rng.normal(size=(count, 2, *size)) for size in ([3], [6], [3], []))
    eliminator = SchurEliminator(indices[0], tuple(indices[1:]))
    y, z = eliminator.solve(e, f, b, 1, 1)
    jacobian = np.hstack([dense(*kind, len(x)) for *kind, x in zip(indices, (e, *f), (y, *z))])
    normal = jacobian.T @ jacobian + np.eye(jacobian.shape[1])
    np.testing.assert_allclose(normal @ flat(y, z), jacobian.T @ b.ravel(), atol=1e-10)
    np.testing.assert_allclose(eliminator.back_substitute(e, f, b, flat([], z), 1), y, atol=1e-10)
    variances = eliminator.covariance(e, f, 1, 1)
    found = np.concatenate([np.einsum("pii->pi", x) for x in (variances.y, *variances.z)], axis=None)
    np.testing.assert_allclose(found, np.linalg.inv(normal).diagonal())
    for sparse in False, True:
        assert len(eliminator.eliminate(e, f, b, 1, 1, sparse=sparse).rhs) == len(normal) - y.size
