import itertools
import pickle
import tracemalloc
from fractions import Fraction

import mpmath
import numba
import numpy as np
import pytest

from numkern.spectral import Run, at, bound, cis, each, horner, reach, render, steps, widths
from tests.spectral.exact import exact_cis, exact_sum, paired
from tests.support import assert_same_bits

pytestmark = pytest.mark.usefixtures("precise")


@pytest.mark.parametrize("lines", [0, 1, 2, 9, 100])
def test_horner_has_the_bits_of_the_plain_loop(rng, lines):
    amps, z = paired(rng, lines), paired(rng, 203)
    re, im = (np.full(203, part[-1] if lines else 0.0) for part in (amps.real, amps.imag))
    for a in amps[-2::-1]:
        re, im = (re * z.real - im * z.imag) + a.real, (re * z.imag + im * z.real) + a.imag
    result = horner(amps, z)
    assert_same_bits([result.real, result.imag], [re, im])


def test_cis_is_within_its_bound(rng):
    eighths = np.arange(-9, 10) / 8
    turns = np.r_[
        rng.uniform(-1, 1, 3000),
        eighths + 1e-17,
        np.nextafter(eighths, 9),
        10.0 ** rng.uniform(-320, 308, 300),
    ]
    errors = [mpmath.mpc(found) - exact_cis(x) for x, found in zip(turns, cis(turns))]
    assert max(max(abs(e.real), abs(e.imag)) for e in errors) <= 2.0**-52


def test_nan_reaches_only_its_own_output():
    assert np.isnan(cis([0, np.nan, 1, np.inf]).real).tolist() == [False, True, False, True]
    assert np.isnan(horner([1, 1], [2, np.nan, 3])).tolist() == [False, True, False]


@pytest.mark.parametrize("lines", [0, 1, 2, 33])
@pytest.mark.parametrize("mirror", [None, "conjugate", 0, 1, 40])
@pytest.mark.parametrize(("offset", "first"), [(0.0, 1), (441.37, 0), (-17.3, -1000)])
def test_the_error_is_within_the_bound_at_any_time(rng, lines, mirror, offset, first):
    run = Run(
        offset, 27.123, paired(rng, lines), first, paired(rng, mirror) if isinstance(mirror, int) else mirror
    )
    t = np.r_[0.0, rng.uniform(-1, 1, 4) * [1e-3, 1, 1e6, 1e12], 1e200]
    for instant, found in zip(t, each(run, t)):
        exact = exact_sum(run, instant)
        assert abs(mpmath.mpc(found) - exact) <= bound(run)
        assert abs(exact) <= reach(run)
    assert bound(run) <= 1e-11 * reach(run)
    assert steps(run) == lines + (mirror if isinstance(mirror, int) else 0)


@pytest.mark.parametrize("scale", [5e-324, 3e-310, 1e-160, 1.0, 1e300])
@pytest.mark.parametrize("pattern", ["aligned", "cancelling", "last"])
def test_the_bound_holds_for_adversarial_amplitudes(scale, pattern):
    t, k = 123456.789, np.arange(300)
    against = cis(-0.3 * t * k)
    amps = {"aligned": against, "cancelling": against * (-1) ** k, "last": 1.0 * (k == 299)}[pattern]
    run = Run(0.0, 0.3, amps * scale, mirror="conjugate")
    assert abs(mpmath.mpc(at(run, t)) - exact_sum(run, t)) <= bound(run)
    assert abs(exact_sum(run, t)) <= reach(run)
    assert bound(run) > 0


@pytest.mark.parametrize("width", widths())
@pytest.mark.parametrize("count", [0, 1, 7, 63, 64, 65, 200])
def test_each_has_the_bits_of_at(rng, width, count):
    run, t = Run(3.1, 0.77, paired(rng, 19), -3, paired(rng, 4)), rng.normal(size=count) * 1e5
    assert_same_bits(each(run, t, width=width), np.array([at(run, x) for x in t], complex))


def test_instants_of_any_shape(rng):
    run, t = Run(3.1, 0.77, paired(rng, 5)), rng.normal(size=(3, 5, 2)).transpose(1, 2, 0)
    expected = each(run, t.ravel()).reshape(t.shape)
    assert_same_bits(each(run, t), expected)
    assert_same_bits(
        numba.njit(lambda run, t, out: each(run, t, out))(run, t, np.empty(t.shape, complex, "F")), expected
    )
    assert each(run, 2.5).shape == ()


def test_each_needs_no_memory_beyond_its_output():
    run, t, out = Run(1, 1, [1, 2]), np.ones((1000, 1000), np.float32).T, np.empty((1000, 1000), complex)
    each(run, t[:2], threads=2)
    tracemalloc.start()
    each(run, t, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: each(Run(1, 1, [1]), np.r_[np.zeros(20_000), np.nan, np.inf].astype("f4"), threads=3),
            "nan at flat index 20000",
        ),
        (lambda: at(Run(0, 1e200, [1]), 1e200), "phase .* overflows"),
        (lambda: each(Run(1, 1, [1e308, 1e308]), [0]), "reach overflows"),
        (lambda: bound(Run(1, 1, [1e308], mirror="conjugate")), "reach overflows"),
        (lambda: render([Run(1, 1, [1e308])] * 2, 8, 1), "overflow"),
        (lambda: Run(np.inf, 1, [1]), "offset must be finite"),
        (lambda: Run(1, 1, [1])._replace(amps=[1, np.nan]), "amps must be finite.*index 1"),
        (lambda: Run(1, 1, [1], mirror="conj"), "mirror must be"),
        (lambda: Run(1, 1, [1], first=2**60), "first must be between"),
        (lambda: each(Run(1, 1, [1]), [0], width=3), "width must be one of"),
        (lambda: render([], 0, 1), "rate must be positive"),
        (lambda: render([], 1, -1), "count must be between"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_run_owns_its_amplitudes_and_pickles():
    amps = np.ones(3, complex)
    run = Run(1, 2, amps, -1, amps)
    amps[:] = 0
    assert at(pickle.loads(pickle.dumps(run)), 0.0) == 6


@pytest.mark.parametrize(
    ("rate", "start"), [(44100, 0), (48000, 48000 * 3600), (0.1, -(2**52)), (1e-300, 99)]
)
def test_render_reduces_phases_from_the_exact_instant(rng, rate, start):
    runs = [
        Run(440.1, 440.1, paired(rng, 7), 0, "conjugate"),
        Run(1e5, -3.3, paired(rng, 3), -2, paired(rng, 5)),
    ]
    for n, found in enumerate(render(runs, rate, 5, start), start):
        exact = sum(exact_sum(run, Fraction(n) / Fraction(rate)) for run in runs)
        assert abs(mpmath.mpc(found) - exact) <= sum(map(bound, runs))


def test_render_in_any_blocks(rng):
    runs = [Run(f, f, paired(rng, 11), mirror="conjugate") for f in (110.0, 277.2)]
    whole, cuts = render(runs, 44100, 3000, 10**9), [0, 1, 64, 65, 700, 700, 3000]
    assert whole.dtype == np.float64
    assert_same_bits(
        np.concatenate([render(runs, 44100, b - a, 10**9 + a) for a, b in itertools.pairwise(cuts)]), whole
    )
    assert_same_bits(render([], 8000, 3), np.zeros(3))


def test_a_buffered_output_may_not_overlap_the_amplitudes():
    out = np.ones((9000, 4), complex)[:, :2]
    for function in horner, numba.njit(lambda amps, z, out: horner(amps, z, out)):
        with pytest.raises(ValueError, match="overlap amps"):
            function(out[0], np.ones(out.shape, complex), out)


def test_runs_compare_by_value():
    runs = [Run(1, 2, [3, 4]), Run(1, 2, [3, 4], mirror=[]), Run(1, 2, [3, 4])]
    assert (len(set(runs)), runs.index(runs[1]), runs[0] != runs[2]) == (2, 1, False)


@pytest.mark.parametrize("mirror", [None, "conjugate", [1j]])
@pytest.mark.parametrize("amps", [[], [2], [1, 2, 3]])
def test_one_bad_instant_does_not_lose_the_others(mirror, amps):
    run, t = Run(0.0, 1e10, amps, 0, mirror), np.linspace(0, 1e-9, 300)
    expected, bad = each(run, t), [70, 71, 299]
    t[bad], expected[bad] = (1e300, np.nan, -np.inf), complex(np.nan, np.nan)
    assert_same_bits(each(run, t, errors="nan", threads=3), expected)
    with pytest.raises(ValueError, match="overflows at flat index 70") as refusal:
        each(run, t.reshape(3, 100), threads=3)
    assert refusal.value.index == 70


def test_compiled_callers_get_nan():
    @numba.njit(parallel=True)
    def every_way(run, t):
        sums = np.zeros((2, len(t)), np.complex128)
        for i in numba.prange(len(t)):
            sums[0, i], sums[1, i] = at(run, t[i]), each(run, t[i : i + 1])[0]
        return sums, reach(run), bound(run)

    run, t = Run(1.0, 2.0, [1, 2]), np.array([0.1, np.inf, 0.2, 0.3, 0.4, 0.5])
    assert_same_bits(every_way(run, t)[0], [each(run, t, errors="nan")] * 2)
    assert all(np.isnan(result).all() for result in every_way(Run(1.0, 2.0, [1e308, 1e308]), t))
    with pytest.raises(ValueError, match="t must be finite, got inf at flat index 1"):
        numba.njit(lambda run, t: each(run, t, errors="raise"))(run, t)
