"""Keeping the garbage collector away from large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Python's own is 700, at which a command that loads torch spends a sixth of its start on collecting.
NEW_OBJECTS_A_COLLECTION = 50_000


def collect_seldom() -> None:
    """For a process that is ours. A program that imports deconfound keeps its own setting."""
    gc.set_threshold(NEW_OBJECTS_A_COLLECTION)


@contextmanager
def lasting() -> Iterator[None]:
    """What exists at the end of this block is never examined by the garbage collector.

    Left alone, it walks the libraries' millions of objects many times as they load, and again at exit.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


@contextmanager
def lasting_undone() -> Iterator[None]:
    """After this block, a program that had kept nothing from the garbage collector again keeps nothing from it."""
    kept_some = gc.get_freeze_count() > 10_000  # Python itself may start with a few hundred
    try:
        yield
    finally:
        if not kept_some:
            gc.unfreeze()
