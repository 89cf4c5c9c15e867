"""Files that released versions wrote. They are never rewritten, and every later release must open them."""

import pickle
from pathlib import Path

import pandas as pd
import pytest

from numkern._runtime.digest import digest
from numkern._runtime.pseudorandom import scattered
from numkern.leastsq import NormalEquations

VERSION_1 = Path(__file__).with_name("version-1")
DESIGN, TARGET, WEIGHT = scattered(1, 2000, 3), scattered(2, 2000), 1 + scattered(3, 2000)
FRAME = pd.DataFrame(DESIGN, columns=["a", "b", "c"])
BENT = abs(DESIGN[:, 0]) * DESIGN[:, 1] + abs(DESIGN[:, 2]) + 0.1 * TARGET

#: What release 0.1.0 solved after all 2,000 rows. The files hold the first 800.
SOLUTIONS = {
    "row": "22fc231819b28a436cfb22685ba07e811c0c21e93545a0c076ac1dd6e2bd71f7",
    "pairwise": "823fe6f5dbda2b235d4814897fa7d6134d1e924e29e2ba6a6b536319e278d73e",
    "double-double": "fd09a69a0596fad642bac43e1e10c0b34cba53d386b6c148fa5ba1ed4bede4ac",
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((VERSION_1 / f"{name}.pickle").read_bytes())


def finished(total):
    total.accumulate(DESIGN[800:], TARGET[800:], weight=WEIGHT[800:])
    return digest(total.solve())


@pytest.mark.parametrize("summation", SOLUTIONS)
def test_a_checkpoint_resumes(summation):
    assert finished(NormalEquations.load(VERSION_1 / f"{summation}.npz")) == SOLUTIONS[summation]


def test_a_pickled_accumulator_resumes():
    assert finished(unpickled("NormalEquations")) == SOLUTIONS["pairwise"]


def test_a_pickled_mars_predicts():
    model = unpickled("MARS")
    assert digest(model.predict(FRAME)) == "3f57cb07f7220ea7fb96d9f2291f44c6ce127d3434df47786724eb1f6410bf84"
    terms = model.transform(FRAME)
    assert digest(terms) == "6481abff1caa9ca3c412325121a266dcd41606759476caa2bd5b7e7eb1959573"


def test_a_pickled_ridge_predicts_and_resumes():
    model = unpickled("StreamingRidge")
    assert digest(model.predict(FRAME)) == "325c8069f3d0dbd5f036be28b8424f6f534cd40fa566a9b6f588ee37d4ff711f"
    model.partial_fit(FRAME[270:], BENT[270:])
    assert digest(model.coef_) == "1df8a2eb67164a310c47169608852040c74da86c3e7a852435f5b0aa565e1a0c"
