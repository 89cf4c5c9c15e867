import pickle
import signal
from pathlib import Path

import numpy as np
import pytest

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered
from numkern.leastsq import NormalEquations
from tests.support import posix_only, start_python

VERSION_1 = Path(__file__).parents[1] / "stored/version-1/middle-rows.npz"
DESIGN, TARGET, WEIGHT = scattered(1, 2000, 3), scattered(2, 2000), 1 + scattered(3, 2000)


def fed(total, start, stop):
    total.accumulate(DESIGN[start:stop], TARGET[start:stop], weight=WEIGHT[start:stop])
    return total


@pytest.mark.parametrize("summation", ["auto", "row", "pairwise", "double-double"])
@pytest.mark.parametrize("cut", [0, 100, 768, 1500])
def test_a_resumed_stream_has_the_bits_of_an_unbroken_one(tmp_path, summation, cut):
    expected = digest(fed(NormalEquations(3, 1, summation, True), 0, 2000).solve())
    first = fed(NormalEquations(3, 1, summation, True), 0, cut)
    first.save(tmp_path / "checkpoint")
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]
    for resumed in NormalEquations.load(tmp_path / "checkpoint"), pickle.loads(pickle.dumps(first)), first:
        assert digest(fed(resumed, cut, 2000).solve()) == expected


def test_the_committed_version_1_file_opens_whole():
    """It holds rows 100 to 1,900: a head, four subtrees and a tail."""
    total = fed(NormalEquations(3, 1, intercept=True), 0, 100)
    total.merge(NormalEquations.load(VERSION_1))
    assert digest(fed(total, 1900, 2000).solve()) == digest(
        fed(NormalEquations(3, 1, intercept=True), 0, 2000).solve()
    )
    assert total.summation == "pairwise"


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    data, path = VERSION_1.read_bytes(), tmp_path / "damaged.npz"
    expected, refused = digest(NormalEquations.load(VERSION_1).solve()), 0
    for place in [*range(0, len(data), 97), *range(len(data) - 800, len(data), 3)]:
        path.write_bytes(data[:place])
        with pytest.raises(ValueError, match=r"cannot load .*damaged.npz"):
            NormalEquations.load(path)
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        try:
            assert digest(NormalEquations.load(path).solve()) == expected
        except ValueError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*upgrade"),
        ({"rows": 5}, "must be float64 of shape"),
        ({"m": "x"}, "cannot load"),
        ({"tail": np.array([{}])}, "cannot load"),
    ],
)
def test_other_files_are_refused(tmp_path, change, message):
    np.savez(tmp_path / "other.npz", **{**np.load(VERSION_1), **change})
    with pytest.raises(ValueError, match=message):
        NormalEquations.load(tmp_path / "other.npz")
    np.savez(tmp_path / "other.npz", x=1)
    with pytest.raises(ValueError, match="no NormalEquations checkpoint"):
        NormalEquations.load(tmp_path / "other.npz")


@posix_only
def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(VERSION_1.read_bytes())
    code = f"""
import os, numpy as np
from numkern.leastsq import NormalEquations
np.savez = lambda file, **fields: (file.write(b"half"), file.flush(), os.kill(os.getpid(), 9))
NormalEquations(1, 1).save({str(path)!r})
"""
    process = start_python("-c", code)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert NormalEquations.load(path).rows == 1800
