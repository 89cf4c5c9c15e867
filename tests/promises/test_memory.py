import numpy as np
import pytest

from tests.catalog import CASES, committed
from tests.promises.guarded import check_guard_pages
from tests.support import posix_only


@posix_only
def test_no_kernel_touches_a_neighbouring_page():
    check_guard_pages()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.written])
@pytest.mark.parametrize("order", "CF")
def test_canaries_around_outputs_survive(name, order):
    case, arguments, frames = CASES[name], CASES[name].fresh(), []
    for i in case.written:
        frames.append(np.array(np.pad(arguments[i], 17, constant_values=77), order=order))
        arguments[i] = frames[-1][(slice(17, -17),) * arguments[i].ndim]
    assert case.digest(arguments) == committed()[name]
    for i, frame in zip(case.written, frames):
        arguments[i][...] = 77
        assert (frame == 77).all()
