"""What several test files need: comparing bits, and running Python elsewhere."""

import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import numpy as np
import pytest

from numkern._compile import target

ROOT = Path(__file__).parents[1]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
BASELINE = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}

HAS_AVX2, POSIX = target.ISA in ("AVX2", "AVX-512"), platform.system() != "Windows"
needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="this CPU cannot run AVX2")
posix_only = pytest.mark.skipif(not POSIX, reason="needs POSIX processes and pages")
#: Older compilers give the same bits from slightly slower code.
TUNED_NUMBA = numba.version_info.short >= (0, 68)


def _real_parts(values):
    array = np.array(values, order="C", ndmin=1)
    return array.view(array.real.dtype)


def assert_same_bits(found, expected):
    """The same shape, dtype and bits. Only the signs and payloads of NaNs may differ."""
    np.testing.assert_array_equal(np.atleast_1d(found), np.atleast_1d(expected), strict=True)
    found, expected = _real_parts(found), _real_parts(expected)
    np.testing.assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    assert found[numbers].tobytes() == expected[numbers].tobytes(), "the signs of zeros differ"


def start_python(*arguments, env=None, cwd=ROOT):
    settings = {"PYTHONPATH": cwd, "PYTHONDONTWRITEBYTECODE": "", **(env or {})}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, errors = process.communicate(timeout=1500)
    finally:
        process.kill()
    assert process.returncode == 0, out + errors
    return out


def run_python(code, **options):
    return finish(start_python("-c", textwrap.dedent(code), **options))
