import numpy as np
import pytest
import scipy.signal

from numkern.hessenberg import frequency_response, reduce
from tests.support import assert_same_bits

S = 1j * np.logspace(-3, 3, 77)


def by_solving(a, b, c, d, s=S):
    return c @ np.linalg.solve(s[:, None, None] * np.eye(len(a)) - a, b[None]) + d


def model(rng, n, inputs, outputs):
    return [rng.normal(size=shape) for shape in ((n, n), (n, inputs), (outputs, n), (outputs, inputs))]


@pytest.mark.parametrize("sizes", [(0, 2, 1), (1, 1, 1), (2, 0, 3), (17, 1, 4), (50, 5, 2), (33, 20, 20)])
def test_agreement_with_dense_solves(rng, sizes):
    a, b, c, d = model(rng, *sizes)
    found = frequency_response(a, b, c, d, S)
    expected = by_solving(a, b, c, d)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=1e-10)
    np.testing.assert_allclose(frequency_response(reduce(a), b, c, d, S), found, atol=1e-10)
    assert_same_bits(frequency_response(a, b, c, d, S[40:41]), found[40:41])


@pytest.mark.parametrize(
    "shape",
    [np.array, np.triu, np.tril, lambda a: np.triu(np.tril(a, 1), -1)],
    ids=["full", "upper", "lower", "chain"],
)
@pytest.mark.parametrize("graded", [False, True])
def test_badly_scaled_states(rng, shape, graded):
    a, b, c, d = model(rng, 12, 2, 2)
    a = shape(a) - 4 * np.eye(12)
    units = 10.0 ** (np.linspace(-12, 12, 12) if graded else rng.uniform(-12, 12, 12))
    found = frequency_response(a * units / units[:, None], b / units[:, None], c * units, d, S)
    np.testing.assert_allclose(found, by_solving(a, b, c, d), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(rng, scale):
    a, b, c, d = model(rng, 9, 2, 2)
    np.testing.assert_allclose(
        frequency_response(a * scale, b * scale, c, d, S * scale), by_solving(a, b, c, d), atol=1e-11
    )


@pytest.mark.parametrize("cutoff", [1e-3, 1.0, 1e5])
@pytest.mark.parametrize("form", range(4))
def test_companion_forms_keep_their_digits_far_into_the_stop_band(cutoff, form):
    _, poles, gain = scipy.signal.butter(10, cutoff, analog=True, output="zpk")
    a, b, c = scipy.linalg.companion(np.poly(poles).real), np.eye(10)[0], gain * np.eye(10)[-1]
    a, b, c = (a.T, c, b) if form & 1 else (a, b, c)
    a, b, c = (a[::-1, ::-1], b[::-1], c[::-1]) if form & 2 else (a, b, c)
    expected = gain / (cutoff * S[:, None] - poles).prod(axis=1)
    np.testing.assert_allclose(frequency_response(a, b, c, None, cutoff * S).ravel(), expected, rtol=1e-10)


def test_integrators_in_odd_units():
    np.testing.assert_allclose(
        frequency_response([[0, 1e14], [0, 0]], [0, 1], [1, 0], 0, S).ravel(), 1e14 / S**2, rtol=1e-14
    )


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("density", [0.0, 0.2, 1.0])
def test_a_graph_laplacian_has_a_pole_at_zero(rng, directed, density):
    for n in [*rng.integers(2, 9, 150), *rng.integers(9, 80, 50)]:
        edges = rng.random((n, n)) * (
            (rng.random((n, n)) < density) | np.eye(n, k=1, dtype=bool) | np.eye(n, k=1 - n, dtype=bool)
        )
        edges = edges if directed else edges + edges.T
        order = rng.permutation(n)
        laplacian = (edges - np.diag(edges.sum(axis=1)))[order][:, order]
        with pytest.raises(np.linalg.LinAlgError, match="s = 0j at index 1 is a pole"):
            frequency_response(laplacian, *rng.normal(size=(2, n)), 0, [1e-9j, 0j])


def test_real_points_and_overflow_are_refused():
    with pytest.raises(TypeError, match=r"pass 1j \* omega"):
        frequency_response([[-1]], [1], [1], 0, [1.0])
    with pytest.raises(np.linalg.LinAlgError, match="overflows"):
        frequency_response([[-1]], [1e200], [1e200], 0, [1j])


def test_poles_that_no_pivot_shows(rng):
    for n in rng.integers(3, 12, 300):
        rates = np.rint(10 ** rng.uniform(0, 3, (n, n))) * (abs(np.subtract(*np.indices((n, n)))) == 1)
        generator, balanced_flow = rates - np.diag(rates.sum(axis=1)), np.eye(n)[0] - np.eye(n)[1]
        for a, b in (generator, rng.normal(size=n)), (generator.T, balanced_flow):
            with pytest.raises(np.linalg.LinAlgError, match="is a pole"):
                frequency_response(a, b, b, 0, 0j)


@pytest.mark.parametrize(
    "system",
    [
        ([1], [1] + [0] * 4),
        ([1], [1] + [0] * 8),
        ([1, 1], [1, 1e6, 0, 0, 0]),
        scipy.signal.butter(4, [10, 1000], "band", analog=True),
    ],
)
@pytest.mark.parametrize("dual", [False, True])
def test_transfer_functions_at_very_low_frequencies(system, dual):
    (a, b, c, _), s = scipy.signal.tf2ss(*system), 1e-3 * S
    b = np.c_[b, b]
    found = frequency_response(*((a.T, c.T, b.T) if dual else (a, b, c)), 0, s)
    np.testing.assert_allclose(found[:, 0, 0], np.polyval(system[0], s) / np.polyval(system[1], s), rtol=1e-9)
