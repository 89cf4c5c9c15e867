"""Whole jobs, from input to answer, beside the best way without numkern.

Each module of `bench/jobs` has a `TITLE`, a `PEER`, `inputs()`, and `ours` and `peer`, which must agree.
It may also name some `COMPILED_PEERS`.
"""

import importlib
from functools import partial
from pathlib import Path

import numpy as np

from bench.table import Missing, SelfTimed, add, lazy, seconds_in_a_new_process

JOBS = {
    path.stem: importlib.import_module(f"bench.jobs.{path.stem}")
    for path in sorted(Path(__file__).parents[1].glob("jobs/*.py"))
}


def _peers(job):
    return {job.PEER: job.peer} | getattr(job, "COMPILED_PEERS", {})


def _warm(rng, job):
    inputs = job.inputs()

    def checked(peer):
        try:
            answers = job.ours(*inputs), peer(*inputs)
        except ImportError as error:
            raise Missing(error.name) from error
        for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in answers), strict=True):
            assert (
                abs(np.subtract(ours, theirs)).max() <= getattr(job, "TOLERANCE", 1e-9) * np.abs(theirs).max()
            )
        return lambda: peer(*inputs)

    return lambda: job.ours(*inputs), *(lazy(partial(checked, peer)) for peer in _peers(job).values())


def _cold(rng, name):
    before = f"from bench.jobs.{name} import inputs, ours\ngiven = inputs()"
    return [SelfTimed(lambda: seconds_in_a_new_process(before, "ours(*given)", cold=True))]


for job in JOBS.values():
    add("jobs", job.TITLE, _warm, job, targets=dict.fromkeys(_peers(job)))
for name, job in JOBS.items():
    add("first calls of jobs", job.TITLE, _cold, name, targets={})
