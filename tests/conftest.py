import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


def pytest_collection_modifyitems(items):
    """Start the long tests first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """As `--dist worksteal`, which in `addopts` would switch the benchmarks off."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log)
