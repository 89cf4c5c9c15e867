import importlib

import pytest

import numkern
from tests.catalog import CASES, WITHOUT_RESULT, committed, mismatches


def test_every_public_name_is_in_the_table():
    public = {
        f"{family}.{name}"
        for family in set(numkern.__all__) - {"vectorize"}
        for name in importlib.import_module(f"numkern.{family}").__all__
    }
    listed = {name.split()[0] for name in CASES} | {name for case in CASES.values() for name in case.covers}
    assert public | {"vectorize"} == listed | WITHOUT_RESULT
    assert set(committed()) == set(CASES)


def test_the_inputs_reach_the_retry_and_rescaling_paths():
    def result(name):
        arguments = CASES[name].fresh()
        return CASES[name].function(*arguments), arguments

    batch = result("ortho.orthonormalize")[0]
    assert batch.retries >= 2
    assert not batch.columns[:, 10].any()
    assert result("ortho.orthonormalize_col")[0].retries == 1
    assert result("hessenberg.solve_shifted")[0].exponent.min() < -5000
    assert result("hessenberg.tile_update")[1][1].min() < -100
    assert result("leastsq.lstsq deficient")[0].rank == 7


@pytest.mark.parametrize("name", CASES)
def test_digest_with_any_thread_count(name):
    assert mismatches(name) == []
