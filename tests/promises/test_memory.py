import numpy as np
import pytest

from tests.catalog import CASES, committed
from tests.promises.shaped import PRODUCTS
from tests.support import AVX2, BASELINE, finish, needs_avx2, posix_only, start_python


@posix_only
@pytest.mark.parametrize(
    "env", [{}, pytest.param(AVX2, marks=needs_avx2), BASELINE], ids=["host", "avx2", "baseline"]
)
@pytest.mark.parametrize(
    ("module", "names"), [("guarded", CASES), ("shaped", PRODUCTS)], ids=["catalog", "shaped"]
)
def test_no_kernel_touches_a_neighbouring_page(env, module, names):
    assert finish(start_python("-m", f"tests.promises.{module}", env=env)).splitlines() == list(names)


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
