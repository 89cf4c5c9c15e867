import os

import pytest

from bench import report


@pytest.fixture(autouse=True)
def every_core():
    """Undo a native peer's pinning of this thread, which later threads and processes would inherit."""
    cores = os.sched_getaffinity(0)
    yield
    os.sched_setaffinity(0, cores)


def pytest_configure(config):
    config.addinivalue_line("markers", "published: a case of docs/performance.md")


def pytest_terminal_summary(terminalreporter, config):
    if runs := config._benchmarksession.benchmarks:
        seconds = report.seconds([run.as_dict(include_data=False) for run in runs if run])
        terminalreporter.write_line(report.table(seconds))
