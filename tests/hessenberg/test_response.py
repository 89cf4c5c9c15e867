import mpmath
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


def exactly(a, b, c, d, s):
    """For one input and one output."""
    with mpmath.workdps(120):
        a, b, c = (mpmath.matrix(x) for x in (a, np.ravel(b), np.ravel(c)))
        states = [mpmath.lu_solve(mpmath.mpc(z) * mpmath.eye(a.rows) - a, b) for z in s]
        return np.array([complex((c.T * x)[0] + float(np.ravel(d)[0])) for x in states])


def chain(masses):
    """Unit masses and springs with light damping, pushed at one end and measured at the other."""
    one, n = np.eye(masses), 2 * masses
    springs = np.eye(masses, k=1) + np.eye(masses, k=-1) - 2 * one
    return np.block([[0 * one, one], [springs, -0.01 * one]]), np.eye(n)[masses], np.eye(n)[masses - 1], 0


def transformed(basis, a, b, c, d):
    return basis @ a @ basis.T, basis @ b, c @ basis.T, d


def rotated(rng, a, *rest):
    return transformed(np.linalg.qr(rng.normal(size=a.shape))[0], a, *rest)


def shuffled(rng, a, *rest):
    return transformed(np.eye(len(a))[rng.permutation(len(a))], a, *rest)


HARD = {
    "chain": lambda rng: chain(8),
    "shuffled chain": lambda rng: shuffled(rng, *chain(8)),
    "rotated chain": lambda rng: rotated(rng, *chain(5)),
    "stiff": lambda rng: rotated(rng, np.diag(-np.logspace(0, 12, 8)), *rng.normal(size=(2, 8)), 0),
    "shuffled companion": lambda rng: shuffled(
        rng, *scipy.signal.tf2ss(*scipy.signal.butter(8, 1, analog=True))
    ),
    "high pass": lambda rng: scipy.signal.tf2ss(*scipy.signal.butter(6, 1, "high", analog=True)),
}


@pytest.mark.parametrize("kind", HARD)
def test_small_responses_against_mpmath(rng, kind):
    (a, b, c, d), s = HARD[kind](rng), 1j * np.array([1e-3, 0.3, 3, 10, 100, 3e4])
    expected = exactly(a, b, c, d, s)
    for given in (a, b, c), (reduce(a), b, c), (a.T, c.T, b.T), (a, np.c_[b, b], c):
        np.testing.assert_allclose(frequency_response(*given, np.sum(d), s)[:, 0, 0], expected, rtol=1e-8)
    together = frequency_response(a, b, c, d, s, threads=3)
    assert_same_bits(frequency_response(a, b, c, d, s[4]), together[4:5])
    for scale in 2.0**-900, 2.0**900:
        found = frequency_response(a * scale, b * scale, c, d, s * scale)
        np.testing.assert_allclose(found[:, 0, 0], expected, rtol=1e-8)


def test_a_long_chain_against_its_transfer_function(rng):
    s, stiffness = 1j * np.linspace(1, 4, 20), 2 - 2 * np.cos(np.arange(1, 121) * np.pi / 121)
    expected = 1 / (s[:, None] * (s[:, None] + 0.01) + stiffness).prod(axis=1)
    np.testing.assert_allclose(
        frequency_response(*shuffled(rng, *chain(120)), s).ravel(), expected, rtol=1e-8
    )


@pytest.mark.parametrize("dual", [False, True])
def test_a_full_matrix_with_fading_entries(rng, dual):
    """LU keeps every digit here, since the matrix is diagonally dominant."""
    a = rng.uniform(0.5, 1, (70, 70)) * 0.1 ** abs(np.subtract(*np.indices((70, 70)))) - 3 * np.eye(70)
    a, b, c = a, np.eye(70)[:, :2], np.eye(70)[[3, 15, 20, 69]]
    a, b, c = (a.T, c.T, b.T) if dual else (a, b, c)
    np.testing.assert_allclose(frequency_response(a, b, c, 0, S), by_solving(a, b, c, 0), rtol=1e-8)


def test_a_right_answer_needs_no_second_try(rng, monkeypatch):
    monkeypatch.delattr("numkern.hessenberg.response.frequencies.redo")
    a, b, c, d = model(rng, 900, 1, 1)
    low_pass = scipy.signal.tf2ss(*scipy.signal.butter(8, 1, analog=True))
    for given in (a, b, c, d), (reduce(a), b, c, d), (reduce(a).h, b, c, d), low_pass:
        assert np.isfinite(frequency_response(*given, S)).all()


def test_true_zeros_are_values(rng):
    notch = scipy.signal.tf2ss([1, 0, 1], [1, 1, 1])
    assert abs(frequency_response(*notch, 1j)) < 1e-30
    a, states = chain(5)[0], np.eye(10)
    assert abs(frequency_response(a, states[7], states[0] - states[4], 0, S)).max() < 1e-28
    apart = (scipy.linalg.block_diag(*pair) for pair in zip(model(rng, 5, 1, 1), model(rng, 6, 1, 1)))
    assert not frequency_response(*shuffled(rng, *apart), S)[:, [0, 1], [1, 0]].any()


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
def test_only_a_pole_is_called_one():
    sharp, z = scipy.signal.tf2ss(*scipy.signal.butter(8, 0.01)), np.exp(1j * np.array([0, 0.01, 0.1]))
    np.testing.assert_allclose(frequency_response(*sharp, z).ravel(), exactly(*sharp, z), rtol=1e-8)
    np.testing.assert_allclose(frequency_response(np.diag([-1, -2e15]), [1, 2e15], [1, 1], 0, 0j), 2)
    with pytest.raises(np.linalg.LinAlgError, match=r"too ill-conditioned .* nearest pole is 0\.0\d+ away"):
        frequency_response(*scipy.signal.tf2ss(*scipy.signal.butter(10, 0.01)), 1 + 0j)


def test_one_pole_does_not_lose_the_sweep():
    oscillator, s = ([[0, 1], [-1, 0]], [0, 1], [1, 0], 0), 1j * np.logspace(-1, 1, 101)
    with pytest.raises(np.linalg.LinAlgError, match=r'at index 50 is a pole.*errors="nan"') as refusal:
        frequency_response(*oscillator, s)
    assert refusal.value.index == 50
    with pytest.raises(np.linalg.LinAlgError, match="is a pole") as refusal:
        frequency_response(*oscillator, s[1:].reshape(4, 25))
    assert refusal.value.index == (1, 24)
    s[0] = np.inf
    found, kept = frequency_response(*oscillator, s, errors="nan").ravel(), np.r_[1:50, 51:101]
    assert np.flatnonzero(np.isnan(found)).tolist() == [0, 50]
    assert_same_bits(found[kept], frequency_response(*oscillator, s[kept]).ravel())
    np.testing.assert_allclose(found[kept], 1 / (s[kept] ** 2 + 1))


def test_points_of_any_shape(rng):
    given = model(rng, 4, 2, 3)
    found = frequency_response(*given, S.reshape(7, 11).T)
    assert_same_bits(found, frequency_response(*given, S).reshape(7, 11, 3, 2).swapaxes(0, 1))


def test_a_reduction_that_was_changed_is_taken_as_it_is():
    a, b, c, d = chain(4)
    reduction = reduce(a)
    reduction.h[np.diag_indices(8)] -= 1
    found = frequency_response(reduction, b, c, d, [0.5j, 8j])
    np.testing.assert_allclose(found, frequency_response(a, b, c, d, [1 + 0.5j, 1 + 8j]), rtol=1e-6)


@pytest.mark.parametrize("seed", [10, 16])
def test_states_that_only_rounding_excites(seed):
    """A cascade with feedback, which amplifies what enters upstream of its input."""
    rng, s = np.random.default_rng(seed), np.array([0.01j, 0.1j, 1j])
    cascade = np.triu(rng.normal(size=(24, 24)) * 10 ** rng.uniform(-2, 2, (24, 24)), -1)
    a, b, c, d = shuffled(rng, cascade, *np.eye(2, 24), 0)
    expected = exactly(a, b, c, d, s)
    for given in a, reduce(a):
        np.testing.assert_allclose(frequency_response(given, b, c, d, s).ravel(), expected, rtol=1e-8)


@pytest.mark.parametrize("masses", [7, 16])
def test_several_inputs_in_the_stop_band_of_a_dense_model(rng, monkeypatch, masses):
    """The larger is refined through the Hessenberg form."""
    n, s = 2 * masses, 1j * np.logspace(0, 2, 11)
    a, b, c, _ = rotated(
        rng, chain(masses)[0], np.eye(n)[:, masses:][:, :2], np.eye(n)[masses - 3 : masses], 0
    )
    found = frequency_response(a, b, c, 0, s)
    for o, j in (0, 1), (2, 0):
        np.testing.assert_allclose(found[::10, o, j], exactly(a, b[:, j], c[o], 0, s[::10]), rtol=1e-8)
    assert_same_bits(frequency_response(a, b, c, 0, s[9]), found[9:10])
    monkeypatch.setattr("numkern.hessenberg.response.second_try._MOST_IN_LANES", 0)
    assert_same_bits(frequency_response(a, b, c, 0, s), found)
