import pytest

from deconfound.sweep.progress import time_left


@pytest.mark.parametrize(
    ("share", "elapsed", "expected"),
    [(0.04, 16, ""), (0.25, 20, ", about 60 s left"), (0.01, 400, ", about 11.0 h left")],
)
def test_the_time_left_waits_until_the_start_no_longer_decides_it(share, elapsed, expected):
    assert time_left(share, elapsed) == expected
