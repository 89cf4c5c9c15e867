import functools
import os
import tracemalloc
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered
from numkern.leastsq import NormalEquations, lstsq, regress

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
    with dask.config.set(scheduler=scheduler):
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


def test_worker_processes_of_which_one_dies(tmp_path, capsys):
    def die_once(marker, block):
        if len(block) == 1024 and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return block

    expected, marker = digest(lstsq(DESIGN, TARGET, True, 0.0, WEIGHT)), str(tmp_path / "died")
    design = da.from_array(DESIGN, (CHUNKS, 7)).map_blocks(
        functools.partial(die_once, marker), meta=DESIGN[:0]
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster),
    ):
        assert digest(lstsq(design, TARGET, True, 0.0, WEIGHT, progress=True)) == expected
        assert os.path.exists(marker)
        local = table()
        frame, peer = (
            dd.from_pandas(local, 8).shuffle("key"),
            regress(local[["a"]], local.y, cov="cluster", cluster=local.key),
        )
        fit = regress(frame[["a"]], frame.y, cov="cluster", cluster=frame.key)
        np.testing.assert_allclose([fit.params, fit.stderr], [peer.params, peer.stderr])
        with pytest.raises(ValueError, match="shuffled separately"):
            lstsq(frame[["a", "b"]].values, frame.y.values)
        capsys.readouterr()
        with dask.config.set(scheduler="sync"):
            lstsq(design, TARGET, progress=True)
        assert "pairwise sums" in capsys.readouterr().err


def table(rows=1200):
    frame = pd.DataFrame(X[:rows, :2], columns=["a", "b"])
    return frame.assign(
        y=frame.a + 2 * frame.b + 0.1 * TARGET[:rows],
        w=1.5 + X[:rows, 2],
        key=np.argsort(X[:rows, 3]) % 97,
    )


RESHUFFLED = {
    "set_index": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(97)}), 5), broadcast=False),
}


@pytest.mark.parametrize("step", RESHUFFLED)
def test_shuffled_frames_keep_their_rows_paired(step):
    local = table()
    frame = RESHUFFLED[step](dd.from_pandas(local, 8))
    expected = regress(local[["a", "b"]], local.y, weight=local.w, cov="HC3")
    found = regress(frame[["a", "b"]], frame.y, weight=frame.w, cov="HC3")
    np.testing.assert_allclose([found.params, found.stderr], [expected.params, expected.stderr], rtol=1e-10)
    stream = NormalEquations(2, 1, intercept=True)
    stream.accumulate(frame[["a", "b"]], frame.y, weight=frame.w)
    np.testing.assert_allclose(stream.regress().params, expected.params, rtol=1e-10)


def test_separately_shuffled_arrays_are_refused():
    frame = dd.from_pandas(table(), 8).shuffle("key")
    with pytest.raises(ValueError, match="shuffled separately"):
        lstsq(frame[["a", "b"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True))


def test_a_pass_reads_each_partition_once_in_any_order_and_lets_it_go():
    reads, alive, most = [], weakref.WeakSet(), [0]

    class Watched:
        pass

    def read(number):
        reads.append(number)
        part = table().iloc[40 * number : 40 * (number + 1)].sample(frac=1, random_state=len(reads))
        values, watched = part.to_numpy().copy(), Watched()
        alive.add(watched)
        weakref.finalize(values, lambda _: None, watched)
        most[0] = max(most[0], len(alive))
        return pd.DataFrame(values, part.index, part.columns, copy=False)

    frame, local = dd.from_map(read, range(30), meta=table()[:0].astype(float)), table()
    with dask.config.set(scheduler="sync"):
        fit = lstsq(frame[["a", "b"]], frame.y, True, weight=frame.w)
        assert sorted(reads) == list(range(30))
        assert most[0] <= 6
        close = lstsq(frame[["a", "b"]], 3 * frame.a + 1e-9 * frame.y, True)
    np.testing.assert_allclose(fit.coef, lstsq(local[["a", "b"]], local.y, True, weight=local.w).coef)
    assert close.rss == pytest.approx(1e-18 * lstsq(local[["a", "b"]], local.y, True).rss, rel=1e-5, abs=0)


def test_only_the_needed_columns_are_read():
    asked = set()

    def read(number, columns=None):
        asked.update(table().columns if columns is None else columns)
        return table()[100 * number : 100 * (number + 1)][columns or slice(None)]

    frame, local = dd.from_map(read, range(12), meta=table()[:0]), table()
    assert digest(regress(frame.a, frame.y).stderr) == digest(regress(local.a, local.y).stderr)
    assert asked == {"a", "y"}


def test_columns_of_parquet_files_and_inputs_that_are_cut_differently(tmp_path):
    local = table()
    dd.from_pandas(local, 7).to_parquet(tmp_path)
    frame, expected = dd.read_parquet(tmp_path), digest(lstsq(local[["a", "b"]], local.y, True))
    for target in frame.y, local.y, da.from_array(local.y.to_numpy(), 500), dd.from_pandas(local.y, 3):
        assert digest(lstsq(frame[["a", "b"]], target, True)) == expected
    with pytest.raises(ValueError, match="different indexes"):
        lstsq(frame[["a", "b"]], local.y[::-1])
    with pytest.raises(ValueError, match=r"target must have shape \(1200,\)"):
        lstsq(frame[["a", "b"]], local.y[1:])


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC2", "cluster"])
def test_regress_has_the_bits_of_one_frame(cov):
    local = table(5000).astype({"key": str})
    local.loc[::7, "b"] = local.loc[::11, "key"] = None

    def fitted(frame):
        cluster = frame.key if cov == "cluster" else None
        fit = regress(frame[["a", "b"]], frame.y, True, frame.w, cov, cluster, missing="drop")
        return fit.names, digest([fit.params, fit.covariance, fit.r2, fit.rows])

    assert fitted(dd.from_pandas(local, 7)) == fitted(local)


def test_a_dask_target_does_not_load_a_memory_map(tmp_path):
    design = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, (200_000, 30))
    design[:] = np.tile(scattered(4, 1000, 30), (200, 1))
    target = da.from_array(np.tile(TARGET, 40), 50_000)
    expected = digest(lstsq(design, target.compute()))
    tracemalloc.start()
    found = digest(lstsq(design, target))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected
    assert peak < design.nbytes / 4
