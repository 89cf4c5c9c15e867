"""Refusals inside users' compiled code."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from numkern import hessenberg, smallblas, spectral
from numkern._simd import traceable


def test_shapes_and_overlap_are_checked():
    multiply = numba.njit(lambda a, b, out, op: smallblas.matmul(a, b, out, op=op))
    a, b = np.ones((2, 3)), np.ones((3, 3))
    with pytest.raises(ValueError, match="must have shapes"):
        multiply(a, a, b, "=")
    with pytest.raises(ValueError, match="out must have shape"):
        multiply(a, b, b.copy(), "=")
    with pytest.raises(ValueError, match="overlap"):
        multiply(a, b, a, "=")
    with pytest.raises(ValueError, match="op must be"):
        multiply(a, b, a.copy(), "*=")


@numba.njit
def copy_or_none(a):
    return a.copy() if a[0, 0] else None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: smallblas.matmul(a * 1j, a), "a must hold real numbers"),
        (
            lambda a: smallblas.matmul(a, a, np.empty((2, 2), np.float32)),
            "out must be a writable array of float64",
        ),
        (lambda a: smallblas.matmul(a, a, np.broadcast_to(a, (2, 2))), "out must be a writable"),
        (lambda a: smallblas.matmul(a, a, copy_or_none(a)), "may or may not be None"),
        (lambda a: smallblas.matmul(a, a, "+="), "out must be a 2-D array"),
        (lambda a: smallblas.mmm_1x4(a, a, a[0]), "a must be 1-D"),
        (lambda a: spectral.cis(a, "out"), "out must be a writable"),
        (lambda a: spectral.at(spectral.Run(0.0, 1.0, a[0] * 1j, 0, None), 0.0), "make the Run in Python"),
        (lambda a: spectral.each(a, a), "run must be a Run"),
        (lambda a: hessenberg.solve_shifted(a[0], a[0], a[0]), "a must be a matrix"),
    ],
)
def test_types_are_checked_when_the_caller_compiles(call, message):
    with pytest.raises(TypingError, match=message):
        numba.njit(call)(np.eye(2))


def test_layouts_share_one_compilation():
    a = np.ones((6, 6))
    smallblas.matmul(a, a), smallblas.matmul(a.T, a.T)  # with dense rows and without
    known = len(traceable._kernels)
    for other in a[::-1], a[::-1, ::-1], np.broadcast_to(1.0, (6, 6)), a.astype(">f8"):
        assert smallblas.matmul(other, other)[0, 0] == 6
    assert len(traceable._kernels) == known
