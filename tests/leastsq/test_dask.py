import functools
import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered
from numkern.leastsq import lstsq

CHUNKS = (1, 0, 300, 255, 2500, 77, 1024, 843)
X = scattered(1, 5000, 6)
DESIGN, WEIGHT = np.c_[X, X[:, 0]], np.r_[np.zeros(400), 1 + scattered(3, 4600)]
TARGET = X[:, 1] + scattered(2, 5000)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
@pytest.mark.parametrize(
    ("design", "target"),
    [(X, TARGET), (DESIGN, TARGET), (X, 2 * X[:, :2])],
    ids=["one pass", "repeated", "close fit"],
)
def test_local_schedulers_give_the_bits_of_one_array(scheduler, design, target, capsys):
    with da.core.config.set(scheduler=scheduler):
        found = lstsq(
            da.from_array(design, (CHUNKS, 4)), target, True, 0.0, da.from_array(WEIGHT, 999), progress=True
        )
    assert digest(found) == digest(lstsq(design, target, True, 0.0, WEIGHT))
    assert "sums" in capsys.readouterr().err


def test_unknown_chunk_sizes_and_a_bad_row():
    design, kept = da.from_array(X, (700, 6)), da.from_array(TARGET > 0, 700)
    assert digest(lstsq(design[kept], TARGET[TARGET > 0])) == digest(lstsq(X[TARGET > 0], TARGET[TARGET > 0]))
    with pytest.raises(ValueError, match="row 4321 of the stream"):
        lstsq(design, np.where(np.arange(5000) == 4321, np.nan, TARGET))


def test_fewer_rows_than_columns():
    wide, target = X[:300].T, TARGET[:6]
    assert digest(lstsq(da.from_array(wide, (4, 100)), target)) == digest(lstsq(wide, target))


def test_worker_processes_of_which_one_dies(tmp_path):
    def die_once(marker, block):
        if len(block) == 1024 and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return block

    expected, marker = digest(lstsq(DESIGN, TARGET, True, 0.0, WEIGHT)), str(tmp_path / "died")
    design = da.from_array(DESIGN, (CHUNKS, 7)).map_blocks(
        functools.partial(die_once, marker), meta=DESIGN[:0]
    )
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster),
    ):
        assert digest(lstsq(design, TARGET, True, 0.0, WEIGHT, progress=True)) == expected
    assert os.path.exists(marker)
