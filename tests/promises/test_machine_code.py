"""What the compiler made of the kernels, under AVX2, which has FMA to tempt it and few registers."""

import json
import re

import pytest

from tests.support import AVX2, TUNED_NUMBA, needs_avx2, run_python

pytestmark = needs_avx2

UNFUSED = ["_horner", "_four", "sweep", "gemv", "shaped"]
FUSED = ["fused_sweep", "add_pairwise", "add_exactly", "_dot", "_by_strips"]


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    code = f"""
        import json
        import numpy as np
        from numkern import leastsq, ortho, smallblas, spectral
        from numkern._dense.product.matrices import multiply_fused
        from numkern.leastsq.summing.blocks import add_exactly, add_pairwise
        from numkern.ortho.dot import _dot
        from numkern.ortho.strips import _by_strips
        from numkern._simd.traceable import _kernels
        from numkern.smallblas.tiles import _four
        from numkern.spectral.evaluate import _horner

        def newest_kernel(_):
            return list(_kernels.values())[-1]

        a, big = np.eye(4), np.eye(32)
        spectral.horner([1], [1]), smallblas.mmm_1x4(a[0], a, np.empty(4))
        ortho.dot_widen(*a[:2].astype("f4"))
        ortho.orthonormalize_col(np.ones(4), a[:, :1])
        sweep = newest_kernel(smallblas.matmul(big, big))
        fused_sweep = newest_kernel(multiply_fused(big.copy(), big, big, 0))
        gemv = newest_kernel(smallblas.matmul(big[0], np.ones((32, 99))))
        shaped = newest_kernel(smallblas.matmul(*np.ones((2, 99, 32, 32))))
        for summation in "pairwise", "double-double":
            leastsq.NormalEquations(1, 1, summation).gram

        def text(name):
            return globals()[name].inspect_asm(globals()[name].signatures[0])

        print(json.dumps({{name: text(name) for name in {UNFUSED + FUSED}}}))
    """
    return json.loads(run_python(code, env={**AVX2, "NUMBA_CACHE_DIR": tmp_path_factory.mktemp("cache")}))


def arithmetic_loops(text):
    """Loops of one basic block that multiply vectors."""
    blocks = re.findall(r"^(\.?LBB\w+):\n((?:[^:\n]*\n)*?)\tj\w+\t\1$", text, re.MULTILINE)
    return [body for _, body in blocks if re.search(r"v(mul|fn?m(add|sub)\d+)pd.*%ymm", body)]


def test_hot_loops_are_packed_and_do_not_spill(assembly):
    for name, text in assembly.items():
        loops = arithmetic_loops(text)
        assert loops, name
        assert "zmm" not in text, name
        hottest = max(loops, key=lambda body: len(re.findall(r"v(mul|fn?m(add|sub)\d+)pd", body)))
        if TUNED_NUMBA:
            assert not re.search(r"%ymm\d+, -?\d*\(%r[sb]p\)", hottest), name


def test_only_fused_kernels_contain_fma(assembly):
    assert [name for name, text in assembly.items() if re.search(r"vfn?m(add|sub)", text)] == FUSED
