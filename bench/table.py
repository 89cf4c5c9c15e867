"""The one table of cases and peers, which the files of `cases` fill."""

import ctypes
import functools
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

OURS = "numkern"
EIGEN = "-I/usr/include/eigen3", "-DNDEBUG"


class Missing(Exception):
    """An optional peer is not installed."""


class SelfTimed(NamedTuple):
    """A peer whose call returns the seconds that count, without its own set-up."""

    call: Callable


class Case(NamedTuple):
    family: str
    name: str
    #: Maps each side's name to a function that prepares its call.
    sides: Callable
    #: The ratio that we aim for against each peer, or None.
    targets: dict
    flops: float = 0
    fused: bool = True
    #: Bytes that must come from or go to main memory.
    traffic: float = 0

    @property
    def key(self):
        return f"{self.family}: {self.name}"


CASES = []


def add(family, name, make, *arguments, targets, **limits):
    """`make(rng, *arguments)` returns our call, and then one for each peer."""

    def sides():
        calls = make(np.random.default_rng(0), *arguments)
        return dict(zip([OURS, *targets], calls))

    CASES.append(Case(family, name, sides, targets, **limits))


class lazy(NamedTuple):
    """A side that may turn out to be missing. `prepare` returns its call."""

    prepare: Callable


def seconds_in_a_new_process(before, timed, cold=False):
    """For the statement `timed`. A `cold` process has an empty cache."""
    code = f"import time\n{before}\nstart = time.perf_counter()\n{timed}\nprint(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | ({"NUMBA_CACHE_DIR": cache} if cold else {})
        return float(
            subprocess.check_output([sys.executable, "-c", code], env=env, cwd=Path(__file__).parents[1])
        )


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Missing(module) from error


@functools.cache
def native(source, function, result, *flags):
    """A function from a file in `native`, built on first use."""
    with tempfile.TemporaryDirectory() as folder:
        compiler = "g++" if source.endswith(".cc") else "gcc"
        command = [
            compiler,
            "-O3",
            "-march=native",
            "-shared",
            "-fPIC",
            Path(__file__).parent / "native" / source,
        ]
        try:
            subprocess.run([*command, "-o", f"{folder}/peer.so", *flags], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Missing(source) from error
        found = getattr(ctypes.CDLL(f"{folder}/peer.so"), function)
    found.restype = result
    return found


def pointers(*arrays):
    return [ctypes.c_void_p(array.ctypes.data) for array in arrays]


def load():
    for path in (
        "machine",
        "jobs",
        "spectral",
        "smallblas",
        "linalg",
        "vectorize",
        "schur",
        "leastsq",
        "ortho",
        "hessenberg",
        "estimators",
        "start",
    ):
        importlib.import_module(f"bench.cases.{path}")
    return CASES
