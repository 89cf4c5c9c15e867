"""Batches, scans and fixed steps, their failures, and other libraries as callers."""

import pickle
import re

import dask.array
import numba
import numpy as np
import pytest
import xarray
from numba.core.errors import TypingError

import numkern
from numkern import linalg as la
from numkern._simd import traceable
from tests.layouts import LAYOUTS
from tests.support import TUNED_NUMBA, assert_same_bits, run_python
from tests.vectorize.cases import kalman, model


@numkern.vectorize("(n,n),(n)->(n)")
def solved(a, b):
    return np.linalg.solve(a, b)


def test_layouts_dtypes_and_out(rng):
    turn = numkern.vectorize("(n,n),(n),()->(n)")(lambda a, v, t: a @ v * t)
    a, v = rng.normal(size=(2, 19, 2, 2)).astype(np.float32), rng.normal(size=(19, 2)).astype(np.float32)
    expected = la.matvec(a.astype(float), v.astype(float)) * 3
    assert_same_bits(turn(a, v, 3), expected.astype(np.float32))
    for layout in LAYOUTS[:3]:
        out = layout(np.empty(expected.shape))
        assert turn(layout(a), v.tolist(), np.int8(3), out=out, threads=2) is out
        assert_same_bits(out, expected)
    assert turn(a[:0], v, 1).shape == (0, 19, 2)
    with pytest.raises(TypeError, match="v must hold numbers"):
        turn(a, ["one", "two"], 1)


def test_a_failed_solve_follows_errors(rng):
    a, b = rng.normal(size=(30, 2, 2)), rng.normal(size=(30, 2))
    a[17] = 1
    with pytest.raises(
        np.linalg.LinAlgError, match="solved failed at index 17: a matrix is singular"
    ) as refusal:
        solved(a, b)
    assert refusal.value.index == (17,)
    b[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"b must be finite, got nan at index \(4, 1\)"):
        solved(a, b)
    expected = la.solve(a, b[..., None], errors="nan")[..., 0]
    assert_same_bits(solved(a, b, errors="nan"), expected)

    @numkern.vectorize("(n,n),(n)->(n)")
    def masked(a, b):
        return np.where(np.isnan(b).any(), 0, np.linalg.solve(a, b))

    assert not masked(a[:17], b[:17])[4].any()
    with pytest.raises(np.linalg.LinAlgError):
        masked(a[5:], b[5:])
    lenient = numkern.vectorize("(n,n),(n)->(n),()")(lambda a, b: (la.solve(a, b, errors="nan"), a[0, 0]))
    assert_same_bits(lenient(a, b)[0], expected)
    assert_same_bits(lenient(a, b)[1], a[:, 0, 0])


def test_scan_and_fixed_have_the_bits_of_repeated_calls(rng):
    x, p, zs, shared = (
        rng.normal(size=(11, 4)),
        np.tile(np.eye(4), (11, 1, 1)),
        rng.normal(size=(7, 11, 2)),
        model(4, 2),
    )
    state, likelihoods = (x, p), []
    for z in zs:
        *state, likelihood = kalman(*state, z, *shared)
        likelihoods.append(likelihood)
    plain = kalman.__wrapped__(x[3], p[3], zs[0, 3], *shared)
    assert likelihoods[0][3] == pytest.approx(plain[2], rel=1e-13)
    carry, (found,) = kalman.scan((x, p[0]), (zs,), shared)
    for ours, expected in zip((*carry, found), (*state, likelihoods)):
        assert_same_bits(ours, expected)
    kernels = len(traceable._kernels)
    assert_same_bits(kalman.scan((x, p[0]), (zs[:3],), shared, threads=2)[1][0], found[:3])
    assert_same_bits(kalman.scan((x, p[0]), (zs[:0],), shared)[0][1], p)
    assert len(traceable._kernels) == kernels

    step = kalman.fixed((4,), (4, 4), (2,), (4, 4), (4, 4), (2, 4), (2, 2))

    @numba.njit(fastmath=True)
    def run(x, p, zs, f, q, h, r, found):
        for t in range(len(zs)):
            step(x, p, zs[t], f, q, h, r, x, p, found[t : t + 1])

    run(x[5], p[5], zs[:, 5], *shared, alone := np.empty(7))
    assert_same_bits(alone, found[:, 5])
    assert_same_bits(p[5], carry[1][5])
    code = run.inspect_llvm(run.signatures[0]).split("\ndefine ")[1]
    assert "NRT_MemInfo_alloc" not in code
    if TUNED_NUMBA:
        assert not re.search(r"call void @NRT_decref", code)
    with pytest.raises(ValueError, match=r"x must have shape \(4,\), got \(3,\)"):
        run(x[5, :3], p[5], zs[:, 5], *shared, alone)
    with pytest.raises(TypingError, match="output 0 must be a writable array of float64"):
        run(x[5].astype(int), p[5], zs[:, 5], *shared, alone)


def test_a_scan_fails_from_the_step_that_fails_and_may_turn_complex():
    divide = numkern.vectorize("(1),(1,1)->(1),()")(lambda x, a: (np.linalg.solve(a, x) * 1j, x[0].real))
    a = np.full((4, 3, 1, 1), 0.5)
    a[2, 1] = 0
    with pytest.raises(np.linalg.LinAlgError) as refusal:
        divide.scan(([1.0],), (a,))
    assert refusal.value.index == (1,)
    (x,), (seen,) = divide.scan(([1.0],), (a,), errors="nan")
    np.testing.assert_array_equal(x[:, 0], [16, complex(np.nan, np.nan), 16])
    np.testing.assert_array_equal(seen.T, [[1, 0, -4, 0], [1, 0, np.nan, np.nan], [1, 0, -4, 0]])
    a[3, 1] = np.nan
    with pytest.raises(
        np.linalg.LinAlgError, match=r"is singular.*; or it met the NaN .* a first has at step 3"
    ):
        divide.scan(([1.0],), (a,))
    with pytest.raises(TypeError, match="xs must be a tuple"):
        divide.scan(([1.0],), a)
    with pytest.raises(ValueError, match=r"carry has shapes \[\(1,\), \(1, 1\)\], and comes back"):
        numkern.vectorize("(n),(n,n),()->(n),()")(lambda x, a, t: (x, t)).scan(([1], [[1]]), ([1],))


def test_a_single_precision_scan_has_the_same_bits_in_pieces(rng):
    smooth, xs = (
        numkern.vectorize("(),()->()")(lambda s, x: 0.9 * s + x),
        rng.normal(size=(20, 30)).astype("f4"),
    )
    start = np.zeros(30, np.float32)
    pieces = smooth.scan(smooth.scan((start,), (xs[:17],))[0], (xs[17:],))
    assert_same_bits(pieces[0][0], smooth.scan((start,), (xs,))[0][0])


def test_a_carry_may_start_wider_than_it_comes_back():
    size = numkern.vectorize("(),()->()")(lambda z, x: abs(z) + x)
    assert size.scan((3 + 4j,), ([1.0, 2.0],))[0] == (8,)


def test_pickles_dask_and_xarray(rng):
    a, b = rng.normal(size=(40, 2, 2)), rng.normal(size=(40, 2))
    expected, step = solved(a, b), pickle.loads(pickle.dumps(solved.fixed((2, 2), (2,))))
    assert_same_bits(pickle.loads(pickle.dumps(solved))(a, b), expected)
    step(a[0], b[0], out := np.empty(2))
    assert_same_bits(out, expected[0])
    chunked = [dask.array.from_array(x, (16, *x.shape[1:])) for x in (a, b)]
    assert_same_bits(
        dask.array.apply_gufunc(solved, solved.signature, *chunked, output_dtypes=float).compute(), expected
    )
    labelled = (
        xarray.DataArray(a, dims=["item", "i", "j"]),
        xarray.DataArray(b.T.copy().T, dims=["item", "i"]),
    )
    found = xarray.apply_ufunc(
        solved, *labelled, input_core_dims=[["i", "j"], ["i"]], output_core_dims=[["j"]]
    )
    assert_same_bits(found.values, expected)


def test_a_function_of_a_script_reaches_other_processes_and_is_cached_by_its_trace():
    code = """
        import cloudpickle, pickle, numkern, numpy as np
        @numkern.vectorize("()->()")
        def f(x):
            return x * {}
        assert pickle.loads(pickle.dumps(f))(1.0) == f(1.0)
        print(f(1.0), cloudpickle.dumps(f).hex())
    """
    first, second = (run_python(code.format(k)).split() for k in (2, 3))
    assert (first[0], second[0]) == ("2.0", "3.0")
    with numba.core.event.install_recorder("numba:run_pass") as passes:
        assert pickle.loads(bytes.fromhex(second[1]))(2.0) == 6
    assert not passes.buffer
