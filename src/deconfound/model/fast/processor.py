"""Using a processor well: its quickest arithmetic, all of its cores, and its memory."""

import ctypes
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Below these, the copies cost more than oneDNN saves.
LEAST_ROWS = 128
LEAST_WEIGHTS = 100_000


@contextmanager
def arithmetic(device: torch.device, bf16: bool) -> Iterator[None]:
    """For a forward pass on `device`, in `bf16` or else in float32."""
    quick = device.type == "cpu" and not bf16 and not torch.is_grad_enabled() and _is_amd_with_avx512()
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), OneDnnLinear() if quick else nullcontext():
        yield


def side_by_side(work: Callable[[Batch], Result], batches: Sequence[Batch], device: torch.device) -> list[Result]:
    """`work` on each of `batches`. If `device` is a CPU, each of torch's threads takes whole batches.

    That is quicker than sharing out each product, and rounds the same for any number of threads.
    """
    threads = torch.get_num_threads()
    if threads == 1 or device.type != "cpu":
        return list(map(work, batches))
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(work, batches))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Gives torch this `count` of threads, and then those that it had."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def seed_torch(seed: int, device: str) -> None:
    """Gives torch its `seed` for work on `device`. Work on the processor leaves the GPUs' generators as they are."""
    if device == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


class OneDnnLinear(TorchFunctionMode):
    """torch multiplies float32 matrices with MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear and len(args) == 3:
            inputs, weight, bias = args
            large = weight.numel() >= LEAST_WEIGHTS and inputs.numel() >= LEAST_ROWS * weight.shape[-1]
            if large and inputs.dtype == weight.dtype == torch.float32 and not inputs.is_mkldnn:
                return functional.linear(inputs.contiguous().to_mkldnn(), weight, bias).to_dense()
        return function(*args, **kwargs or {})


@cache
def _is_amd_with_avx512() -> bool:
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    listing = Path("/proc/cpuinfo")
    return "AuthenticAMD" in (listing.read_text() if listing.exists() else platform.processor())


def reuse_blocks() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse, which saves their page faults."""
    torch.empty(31 * 1024**2, dtype=torch.uint8)


def release_freed() -> None:
    """Has glibc give back what it has kept, which after a fit is several times the model's size."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
