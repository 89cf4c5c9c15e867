import numpy as np
import pytest

from tests.support import assert_same_bits


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([np.nan, 0.0], [np.nan, -0.0]),
        ([complex(np.nan, 1.0)], [complex(np.nan, 2.0)]),
        ([1.0, np.nan], [np.nan, np.nan]),
        (np.ones(2, np.float32), np.ones(2)),
        (np.ones((1, 2)), np.ones(2)),
    ],
)
def test_other_bits_are_noticed(found, expected):
    with pytest.raises(AssertionError):
        assert_same_bits(found, expected)


def test_all_nans_count_alike():
    assert_same_bits([np.nan, -0.0], [-np.nan, -0.0])
