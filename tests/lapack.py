"""LAPACK's inverse iteration, which SciPy exports only to Cython."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

_dhsein = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 19)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dhsein")
)


def dhsein(h, values):
    """A function that gives the eigenvectors for `values`, all real or all in the upper half plane."""
    n, paired = len(h), np.iscomplexobj(values)
    listed = np.stack([values, values.conj()], axis=1).ravel() if paired else values
    select, parts = np.zeros(n, np.intc), np.zeros((2, n))
    select[: len(listed)], parts[:, : len(listed)] = 1, (listed.real, listed.imag)
    matrix, vectors = np.asfortranarray(h), np.zeros((n, len(listed)), order="F")
    work, failed = np.empty((n + 2) * n), np.zeros(n, np.intc)
    size, columns, found, info = (np.array([k], np.intc) for k in (n, len(listed), 0, 0))
    letters = [np.frombuffer(letter, np.uint8) for letter in (b"R", b"N", b"N")]

    def run():
        chosen, (re, im) = select.copy(), parts.copy()
        arguments = *letters, chosen, size, matrix, size, re, im, vectors, size, vectors, size, columns, found
        _dhsein(*(x.ctypes.data for x in (*arguments, work, failed, failed, info)))
        assert info[0] >= 0
        return vectors[:, ::2] + 1j * vectors[:, 1::2] if paired else vectors

    return run
