import mpmath
import pytest


@pytest.fixture
def precise():
    with mpmath.workprec(120):
        yield
