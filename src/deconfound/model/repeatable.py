"""Setting a process up so that a fit gives the same numbers each time."""

import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.utils import logging

from deconfound.model.fast.processor import reuse_blocks, seed_torch, torch_threads

# Not cuDNN's, which an H100 would prefer: it plans again for each new length, and ours changes with every batch.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@contextmanager
def repeatable(seed: int, threads: int, device: str, deterministic: bool = True) -> Iterator[None]:
    """Nothing that a result depends on is left as it was found. The process may be a user's, so all is put back."""
    with ExitStack() as undo:
        workspace = os.environ.get("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        undo.enter_context(patch.dict(os.environ, TOKENIZERS_PARALLELISM="false", CUBLAS_WORKSPACE_CONFIG=workspace))
        undo.enter_context(quiet())
        undo.enter_context(torch_threads(threads))
        undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=threads))
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.enter_context(torch.enable_grad())
        if device != "cpu":
            # Some of torch's operations have no deterministic form on Apple's GPU, and must still run.
            undo.enter_context(_algorithms(deterministic, warn_only=device == "mps"))
        if device == "cuda":
            undo.enter_context(sdpa_kernel(ATTENTION))
            if native := getattr(torch.backends, "python_native", None):  # torch may have been imported before us
                undo.enter_context(native.triton.disabled())
        reuse_blocks()
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if device != "cpu" and (gpu := torch.get_device_module(device)).is_available():
            undo.callback(gpu.set_rng_state, gpu.get_rng_state())
        random.seed(seed)
        np.random.seed(seed)
        seed_torch(seed, device)
        yield


@lru_cache(1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Those of the loaded libraries. Finding them is slow, so it is done again only after an import."""
    return ThreadpoolController()


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' reports and progress bars."""
    with ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            undo.callback(_show_progress, logging.enable_progress_bar)
            _show_progress(logging.disable_progress_bar)
        yield


def _show_progress(switch: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # the hub's client objects if a variable has decided for it
        switch()


@contextmanager
def _algorithms(deterministic: bool, warn_only: bool) -> Iterator[None]:
    memory: Any = torch.utils.deterministic
    enabled = torch.are_deterministic_algorithms_enabled()
    fill = memory.fill_uninitialized_memory
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
    memory.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warned)
        memory.fill_uninitialized_memory = fill
