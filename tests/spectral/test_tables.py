import itertools
import pickle
import tracemalloc
from fractions import Fraction

import mpmath
import numba
import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

from numkern.spectral import Run, analyze, at, bound, cis, each, fourier, reach, render, tabulate, window
from numkern.spectral.tabulation import relative_error
from tests.spectral import window as definition
from tests.spectral.exact import exact_cis, exact_sum, paired
from tests.support import assert_same_bits

pytestmark = pytest.mark.usefixtures("precise")
UNIT = 2.0**-53


def test_the_window_has_the_coefficients_of_its_definition():
    taps, correction = definition.constants()
    assert_same_bits(window.WEIGHTS, np.array(taps))
    assert_same_bits(window.CORRECTION, np.array(correction))


def horner_rounding(coefficients, x):
    """Higham's running bound for the fused rule, in units of one rounding, and the value."""
    value, error = coefficients[-1], 0.0
    for c in coefficients[-2::-1]:
        value = value * x + c
        error = error * x + abs(value)
    return error, value


def test_the_limits_of_the_window_hold():
    """Every function here is smooth, and is sampled at many points for each of its swings."""
    x = 0.500001 * np.cos(np.linspace(0, np.pi, 61))
    precise = np.array([mpmath.mpf(v) for v in x])
    taps = np.c_[polyval(precise, window.WEIGHTS).T, polyval(-precise, window.WEIGHTS).T[:, ::-1]]
    for frequency in map(mpmath.mpf, 0.25 * np.sin(np.linspace(0, np.pi / 2, 80))):
        correction = polyval(frequency**2, window.CORRECTION)
        lines = taps @ [mpmath.expjpi(frequency * (2 * k - 15)) for k in range(16)]
        errors = [abs(correction * line - mpmath.expjpi(2 * frequency * v)) for line, v in zip(lines, x)]
        assert max(errors) <= 0.95 * window.ALIASING * UNIT
        assert correction * abs(taps).sum(axis=1).max() <= window.MOST_CORRECTION
        # The square is exact, and the product with the amplitude rounds once more.
        rounding, value = horner_rounding(window.CORRECTION, float(frequency) ** 2)
        assert rounding / value + 1 <= window.CORRECTION_ROUNDING
    for v in abs(x):
        (of_even, even), (of_odd, odd) = (horner_rounding(window.WEIGHTS[p::2], v * v) for p in (0, 1))
        of_square = sum(p // 2 * abs(row) * v**p for p, row in enumerate(window.WEIGHTS))
        rounding = 2 * (of_even + v * of_odd + of_square) + abs(even + v * odd) + abs(even - v * odd)
        assert rounding.sum() <= window.WEIGHTS_ROUNDING


def assert_within_the_bound(run, instants):
    table = tabulate(run)
    assert reach(table) == reach(run)
    assert bound(table) <= bound(run)
    for t, found in zip(instants, each(table, instants)):
        assert abs(mpmath.mpc(found) - exact_sum(run, t)) <= bound(table)
    return table


@pytest.mark.parametrize("lines", [0, 64, 65, 128, 257])
@pytest.mark.parametrize("mirror", [None, "conjugate", 3, 300])
@pytest.mark.parametrize(("offset", "first"), [(0.0, 1), (-17.3, -(2**48))])
def test_a_table_is_within_its_bound_at_any_time(rng, lines, mirror, offset, first):
    held = paired(rng, mirror) if isinstance(mirror, int) else mirror
    t = np.r_[rng.uniform(-1, 1, 2) * [1e-3, 1e12], 1e200]
    table = assert_within_the_bound(Run(offset, 27.123, paired(rng, lines), first, held), t)
    assert lines <= 64 or first == 1 or bound(table) <= 1e-13 * reach(table)


@pytest.mark.parametrize("scale", [5e-324, 3e-310, 1.0, 1e305])
@pytest.mark.parametrize("pattern", ["aligned", "cancelling", "first", "last", "steep", "faint"])
@pytest.mark.parametrize("mirror", [None, "conjugate"])
def test_the_bound_holds_for_adversarial_amplitudes(scale, pattern, mirror):
    t, k = 123456.789, np.arange(256)
    sizes = {"cancelling": (-1) ** k, "first": k == 0, "last": k == 255, "steep": (1.0 + k) ** -3}
    sizes |= {"aligned": 1.0, "faint": (k == 0) + 1e-20}
    table = assert_within_the_bound(Run(0.0, 0.3, cis(-0.3 * t * k) * sizes[pattern] * scale, 0, mirror), [t])
    assert bound(table) > 0


@pytest.mark.parametrize(("lines", "mirror"), [(512, None), (512, "conjugate"), (2**16, None), (2**17, None)])
def test_the_outermost_line_on_the_edges_of_cells(lines, mirror):
    """It is damped most, and its exact phases are whole fractions that `cis` takes as they are."""
    table = tabulate(Run(0.0, 1.0, np.arange(lines) == lines - 1, 0, mirror))
    cells = np.r_[-9:9, lines - 9 : lines + 9, 2 * lines - 9 : 2 * lines] + np.c_[[0, 0.5, 2**-12, -(2**-12)]]
    t = cells / (2 * lines)
    exact = cis(t * (lines - 1))
    error = abs(each(table, t + 2**20) - (2 * exact.real if mirror else exact)).max()
    assert bound(table) / 50 < error < bound(table) / 2


@pytest.mark.parametrize(("rate", "start"), [(44100, 0), (0.1, 2**53 - 3), (1e-300, 99)])
@pytest.mark.parametrize(("offset", "first"), [(0.0, 1), (5.1, 2**48)])
def test_a_table_renders_late_samples_within_its_bound(rng, rate, start, offset, first):
    run = Run(offset, 440.1, paired(rng, 130), first, "conjugate")
    for n, found in enumerate(render(table := tabulate(run), rate, 3, start), start):
        assert abs(found - exact_sum(run, Fraction(n) / Fraction(rate))) <= bound(table)


def test_tables_and_runs_render_in_their_order_and_in_any_blocks(rng):
    long, short = Run(0.0, 7.1, paired(rng, 300), 1, "conjugate"), Run(3.0, 9.1, paired(rng, 5))
    runs = [short, tabulate(long), tabulate(long._replace(mirror=None)), short]
    out = np.full(3000, np.nan, complex)[::-2]
    for a, b in itertools.pairwise([0, 1, 65, 700, 700, 1500]):
        block = out[a:b]
        assert render(iter(runs), 44100, b - a, 10**9 + a, block, threads=2) is block
    assert_same_bits(out, sum(render(run, 44100, 1500, 10**9) for run in runs))


@pytest.mark.parametrize(("offset", "mirror"), [(0.0, "conjugate"), (1.5, "conjugate"), (1.5, [1j] * 99)])
def test_the_bits_depend_only_on_the_table_and_the_instant(rng, offset, mirror):
    run, t = Run(offset, 1e3, paired(rng, 2000) * 0.7 ** np.arange(2000), 0, mirror), rng.normal(size=150)
    table, sums = tabulate(run, threads=3), each(tabulate(run), t)
    assert_same_bits(np.array([at(table, x) for x in t]), sums)
    copied = pickle.loads(pickle.dumps(table))
    assert (copied == table, copied != run, len({copied, table})) == (True, True, 1)
    t[[7, 70]], sums[[7, 70]] = (np.nan, 1e307), complex(np.nan, np.nan)
    assert_same_bits(each(copied, t, errors="nan", threads=2), sums)
    with pytest.raises(ValueError, match="t must be finite, got nan at flat index 7"):
        each(table, t)


def test_compiled_callers_take_a_table(rng):
    def every_way(table, t):
        return at(table, t[0]), each(table, t)[1], bound(table), reach(table)

    table, t = tabulate(Run(1.0, 2.0, paired(rng, 300), 0, "conjugate")), rng.normal(size=2)
    assert numba.njit(every_way)(table, t) == every_way(table, t)


def analysis_bound(values, count):
    n = values.shape[-1]
    return (1100 + 9 * min(n, max(16384, 4 * count)) + n / 1800) * UNIT * abs(values).sum(axis=-1)


def test_the_stated_bound_of_analyze_covers_the_largest_grid():
    assert relative_error(2 * fourier.LINE_LIMIT) + window.MOST_CORRECTION * UNIT <= 1100 * UNIT


@pytest.mark.parametrize("count", [1, 32, 33, 256, 5000])
@pytest.mark.parametrize(("scale", "first"), [(1.0, 0), (1e12, -(2**48))])
def test_analyze_is_within_its_bound_at_any_time(rng, count, scale, first):
    t, values = scale * rng.normal(size=70), paired(rng, 70)
    t[:3] = np.array([0, 1, -3]) / (27.125 * 512)
    sums = analyze(t, values, 3.3, 27.125, count, first)
    for j in {0, count // 3, count - 1}:
        frequency = Fraction(3.3) + Fraction(27.125) * (first + j)
        exact = mpmath.fsum(mpmath.mpc(v) * exact_cis(-frequency * Fraction(x)) for x, v in zip(t, values))
        assert abs(mpmath.mpc(sums[j]) - exact) <= analysis_bound(values, count) / 10


@pytest.mark.parametrize("count", [20, 1000, 20_000])
def test_analyze_is_the_adjoint_of_each(rng, count):
    t, values, amps = 1e6 * rng.normal(size=(7, 10_001)), paired(rng, 7, 10_001), paired(rng, count)
    there = np.vdot(each(tabulate(Run(3.3, 0.37, amps, -9)), t), values)
    back = np.vdot(amps, analyze(t, values, 3.3, 0.37, count, -9))
    assert abs(there - back) <= 1e-13 * np.linalg.norm(amps) * np.linalg.norm(values) * np.sqrt(count)


@pytest.mark.parametrize("count", [7, 300])
def test_series_and_threads_change_no_bit(rng, count):
    t, values = rng.random(140_001), rng.normal(size=(3, 3, 140_001))
    alone = np.array([[analyze(t, v + 0j, 1.0, 2.0, count, threads=1) for v in some] for some in values])
    for threads in 2, 3:
        assert_same_bits(analyze(t, values, 1.0, 2.0, count, threads=threads), alone)


@pytest.mark.parametrize("count", [0, 3, 100])
def test_nothing_to_analyze(count):
    assert_same_bits(analyze([], [], 1, 1, count), np.zeros(count, complex))
    assert analyze([1, 2], np.ones((0, 2)), 1, 1, count).shape == (0, count)
    np.testing.assert_allclose(analyze(0.25, 2, 0, 1, count), 2 * (-1j) ** np.arange(count), atol=1e-13)


def test_memory_does_not_grow_with_the_instants():
    t, out = np.ones(10**6, np.float32), np.empty(10**6, complex)

    def work(n):
        each(tabulate(Run(1, 1, np.ones(1000))), t[:n], out[:n], threads=2)
        analyze(t[:n], t[:n], 1, 1, 1000, threads=2)

    work(9)
    tracemalloc.start()
    work(len(t))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize("count", [0, 5, 500])
@pytest.mark.parametrize(
    ("t", "values", "message"),
    [
        ([0, np.inf], [1, 1], "t must be finite, got inf at flat index 1"),
        ([0, 1e308], [1, 1], "phase .* overflows at flat index 1"),
        ([0, 1], [[1, 1], [np.nan, 1]], r"values must be finite, got nan at index \(1, 0\)"),
        ([0, 1], np.ones((2, 3)), r"must end in that of t, \(2,\), got \(2, 3\)"),
    ],
)
def test_what_analyze_refuses(count, t, values, message):
    with pytest.raises(ValueError, match=message):
        analyze(t, values, 0.0, 10.0, count)


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="sum of the values overflows"):
        analyze([0, 0], [1e308, 1e308], 0, 1, 100)
    with pytest.raises(ValueError, match="count must be between 0 and 67,108,864"):
        analyze([0], [1], 0, 1, 10**12)
    with pytest.raises(ValueError, match="reach overflows"):
        tabulate(Run(0, 1, [1e307] * 100))
    monkeypatch.setattr(fourier, "LINE_LIMIT", 100)
    with pytest.raises(ValueError, match="number of lines must be between 0 and 100, got 101"):
        tabulate(Run(0, 1, [1], mirror=[1] * 101))
