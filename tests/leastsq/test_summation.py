import copy
import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numkern._runtime.digest import digest
from numkern.leastsq import NormalEquations, accumulate
from tests.support import assert_same_bits

SUMMATIONS = ["row", "auto", "pairwise", "double-double"]
ROWS = 9000
cuts = st.lists(
    st.one_of(st.integers(0, ROWS), st.integers(0, 300), st.integers(0, 35).map(lambda b: 256 * b)),
    max_size=9,
)


def plain_loop(gram, cross, design, target):
    for d, r in zip(design, target):
        gram += np.outer(d, d)
        cross += np.outer(d, r)
    return gram, cross


@pytest.mark.parametrize(
    ("n", "m", "p"),
    [
        (0, 3, 1),
        (5, 0, 2),
        (97, 1, 1),
        (97, 1, 2),
        (97, 1, 9),
        (700, 8, 0),
        (5000, 13, 3),
        (600, 131, 20),
        (90, 1013, 1),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("symmetric", [False, True])
def test_accumulate_has_the_bits_of_the_plain_loop(rng, n, m, p, threads, order, symmetric):
    design = rng.normal(size=(n, m))
    target = rng.normal(size=(n, p))
    gram = rng.normal(size=(m, m))
    sums = [np.array(x, order=order) for x in (gram + symmetric * gram.T, rng.normal(size=(m, p)))]
    expected = plain_loop(*copy.deepcopy(sums), design, target)
    for rows in slice(n // 3), slice(n // 3, None):
        accumulate(*sums, design[rows], target[rows], threads=threads)
    assert digest(sums) == digest(expected)


def test_row_summation_is_the_plain_loop_on_gated_rows(rng):
    design, target, gate = rng.normal(size=(700, 21)), rng.normal(size=(700, 2)), rng.normal(size=700).clip(0)
    total = NormalEquations(21, 2, "row")
    total.accumulate(design, target, gate)
    expected = plain_loop(np.zeros((21, 21)), np.zeros((21, 2)), gate[:, None] * design, target)
    assert digest([total.gram, total.cross]) == digest(expected)


def test_pairwise_is_fused_chains_joined_by_a_binary_tree(rng):
    x = rng.normal(size=(6 * 256 + 40, 2))

    def tree(rows):
        if len(rows) <= 256:
            total = 0.0
            for a, b in rows:
                total = float(Fraction(a) * Fraction(b) + Fraction(total))
            return total
        half = 256 << ((len(rows) - 1) // 256).bit_length() - 1
        return tree(rows[:half]) + tree(rows[half:])

    total = NormalEquations(2, 1)
    total.accumulate(x, x[:, 1])
    assert total.gram[1, 0] == total.cross[0, 0] == tree(x)


@pytest.mark.parametrize("intercept", [False, True])
def test_double_double_keeps_twenty_nine_digits(rng, intercept):
    x = 1e3 + rng.normal(size=(1500, 2)) * [1e4, 1]
    total = NormalEquations(1, 1, "double-double", intercept)
    total.accumulate(x[:, :1], x[:, 1])
    a, b = ([Fraction(v) - intercept * Fraction(column[0]) for v in column] for column in x.T)
    error = sum(map(Fraction, total._sums().node[:, 0, -1])) - sum(u * v for u, v in zip(a, b))
    assert error**2 < Fraction(1e-58) * sum(u * u for u in a) * sum(v * v for v in b)


def stream(kind):
    rng = np.random.default_rng(5)
    design, target = rng.normal(size=(ROWS, 11)), rng.normal(size=(ROWS, 2))
    factors = np.where(
        np.arange(ROWS) // 1000 % 3 == 1, 1.0, rng.normal(size=ROWS) - np.arange(ROWS) // 3000
    ).clip(0)
    factors[:270] = 0
    if kind == "gate":
        design[factors == 0], target[factors == 0] = np.nan, np.inf
    return lambda rows: (
        design[rows],
        target[rows],
        *{"gate": [factors[rows]], "weight": [None, factors[rows]]}.get(kind, []),
    )


def everything(total):
    return digest(
        [total.gram, total.cross, total.rows, total.solve(), list(total.__getstate__().values())[-4:]]
    )


@pytest.mark.parametrize("summation", SUMMATIONS)
@pytest.mark.parametrize("kind", ["plain", "gate", "weight"])
@given(cuts=cuts, threads=st.sampled_from([None, 1, 3]), peek=st.booleans())
def test_chunking_changes_no_bit(summation, kind, cuts, threads, peek):
    rows = stream(kind)
    whole, pieces = (NormalEquations(11, 2, summation, kind != "gate") for _ in range(2))
    whole.accumulate(*rows(slice(None)))
    for start, stop in itertools.pairwise([0, *sorted(cuts), ROWS]):
        pieces.accumulate(*rows(slice(start, stop)), threads=threads)
        if peek:  # reading the sums settles the waiting rows
            pieces.gram  # noqa: B018
    assert everything(pieces) == everything(whole)


@pytest.mark.parametrize("step", [1, 100, 257])
def test_small_chunks_change_no_bit(step):
    rows, whole, pieces = stream("plain"), NormalEquations(11, 2), NormalEquations(11, 2)
    whole.accumulate(*rows(slice(None)))
    for start in range(0, ROWS, step):
        pieces.accumulate(*rows(slice(start, start + step)))
    assert everything(pieces) == everything(whole)


@pytest.mark.parametrize("summation", SUMMATIONS[1:])
@pytest.mark.parametrize("kind", ["plain", "gate", "weight"])
@given(cuts=cuts, order=st.randoms(use_true_random=False))
def test_merges_in_any_order_change_no_bit(summation, kind, cuts, order):
    rows, whole, parts = stream(kind), NormalEquations(11, 2, summation, kind != "gate"), []
    whole.accumulate(*rows(slice(None)))
    for start, stop in itertools.pairwise([0, *sorted(cuts), ROWS]):
        parts.append(NormalEquations(11, 2, summation, whole.intercept, start, whole.origin))
        parts[-1].accumulate(*rows(slice(start, stop)))
    while len(parts) > 1:
        i = order.randrange(len(parts) - 1)
        one, other = order.sample(parts[i : i + 2], 2)
        before = digest([other.gram, other.rows])
        one.merge(copy.deepcopy(other) if order.random() < 0.5 else other)
        assert digest([other.gram, other.rows]) == before
        parts[i : i + 2] = [one]
    assert everything(parts[0]) == everything(whole)


def filled(*settings, **options):
    total = NormalEquations(*settings, **options)
    total.accumulate(np.ones((10, total.m)), np.ones((10, total.p)))
    return total


@pytest.mark.parametrize("summation", ["pairwise", "double-double"])
@pytest.mark.parametrize("kinds", [("auto", None), (None, "auto")])
def test_merging_both_sums_with_one_gives_that_one(summation, kinds):
    rows, whole = stream("plain"), NormalEquations(11, 2, summation)
    first, second = (
        NormalEquations(11, 2, kind or summation, first_row=row) for kind, row in zip(kinds, (0, 3000))
    )
    for total, part in (whole, slice(None)), (first, slice(3000)), (second, slice(3000, None)):
        total.accumulate(*rows(part))
    first.merge(second)
    assert (first.summation, everything(first)) == (summation, everything(whole))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: filled(2, 1).merge(filled(2, 1, first_row=11)), "leave a gap"),
        (lambda: filled(2, 1).merge(filled(2, 1, first_row=9)), "overlap"),
        (lambda: filled(2, 1).merge(filled(3, 1, first_row=10)), "m=2 with 3"),
        (lambda: filled(2, 1, "pairwise").merge(filled(2, 1, "double-double", first_row=10)), "summation="),
        (lambda: filled(2, 1, "row").merge(filled(2, 1, "row")), "cannot merge"),
        (
            lambda: filled(1, 1, intercept=True).merge(filled(1, 1, "pairwise", True, 10, (0, 1))),
            "different origins",
        ),
        (lambda: NormalEquations(2, 1, intercept=True, first_row=5), "pass the origin"),
        (lambda: NormalEquations(2, 1, intercept=True, origin=[1, 2, 3]), "origin must be a pair"),
        (lambda: NormalEquations(1, 1, intercept=True).accumulate([[1]], [1], gate=[1]), "does not combine"),
        (
            lambda: NormalEquations(1, 1).accumulate([[1], [1]], [1, 1], weight=[1, -1]),
            "not negative, got -1.0 in row 1",
        ),
        (lambda: NormalEquations(10**6, 1), "limit is 1 GiB"),
        (lambda: NormalEquations(1, 1, "kahan"), "summation must be one of"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("summation", SUMMATIONS)
@pytest.mark.parametrize(("size", "row"), [(50, 49), (8000, 3), (8000, 4321), (8000, 7999)])
def test_a_refused_chunk_leaves_no_trace(summation, size, row):
    rows = stream("plain")
    total = NormalEquations(11, 2, summation)
    untouched = NormalEquations(11, 2, summation)
    design, target = (x.copy() for x in rows(slice(size)))
    design[row, 6], target[-1, 1] = np.inf, np.nan
    for one in total, untouched:
        one.accumulate(*rows(slice(100)))
    with pytest.raises(
        ValueError, match=rf"design must be finite, got inf in row {row}, column 6 \(row {100 + row} of"
    ):
        total.accumulate(design, target, threads=3)
    with pytest.raises(ValueError, match="target must have shape"):
        total.accumulate(design, target[:, :1])
    for one in total, untouched:
        one.accumulate(*rows(slice(100, 1000)))
    assert everything(total) == everything(untouched)


def test_weights_enter_as_roots_on_both_sides(rng):
    design, target, weight = rng.normal(size=(600, 3)), rng.normal(size=600), rng.random(600)
    weighted, scaled = NormalEquations(3, 1), NormalEquations(3, 1)
    weighted.accumulate(design, target, weight=weight)
    scaled.accumulate(design * np.sqrt(weight)[:, None], target * np.sqrt(weight))
    assert_same_bits(weighted.solve().coef, scaled.solve().coef)
