"""Importing large libraries quickly, in a process that is our own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
