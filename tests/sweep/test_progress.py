import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from deconfound.sweep import progress
from deconfound.sweep.progress import show_progress, time_left


@pytest.mark.parametrize(
    ("share", "elapsed", "expected"),
    [(0.04, 16, ""), (0.25, 20, ", about 60 s left"), (0.01, 400, ", about 11.0 h left")],
)
def test_the_time_left_waits_until_the_start_no_longer_decides_it(share, elapsed, expected):
    assert time_left(share, elapsed) == expected


def test_a_log_gets_a_line_now_and_then_with_the_time_left(monkeypatch):
    log, clock = io.StringIO(), iter([0, 5, 15, 30])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock.__next__))
    with show_progress(Console(file=log, force_terminal=False)) as update:
        for done, share in enumerate([0.08, 0.3, 0.6]):
            update(share, f"{done} of 3 variants")
    assert log.getvalue().splitlines() == ["8%, 0 of 3 variants", "60%, 2 of 3 variants, about 20 s left"]
