"""Whether one forward pass computes what another does, on the loaded model and real rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from deconfound.model.fast.processor import torch_threads

# As shares of the expected size. Rounding is far below them, and a missed layer far above.
FEATURE_TOLERANCE = 1e-3
GRADIENT_TOLERANCE = 2e-2
# A gradient that is zero in theory, as that of a key's bias is, is rounding noise below this share of the largest.
NOISE = 1e-5


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Within the block, `model` runs without dropout."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def disagreement(
    model: nn.Module, ours: Callable[[], Tensor], theirs: Callable[[], Tensor], gradients: bool
) -> str | None:
    """What differs between two passes over `model`, `ours` and `theirs`: in their features, or also `gradients`."""
    # These products are small. Threads would wait for each other after each, and for long where the cores are busy.
    with torch_threads(1), evaluating(model), torch.set_grad_enabled(gradients), torch.random.fork_rng(devices=[]):
        expected = theirs()
        try:
            found = ours()
        except (AttributeError, TypeError, RuntimeError, IndexError, ValueError) as error:  # a layer new to us
            return f"it fails with {type(error).__name__}"
        if found.shape != expected.shape or (found - expected).norm() > FEATURE_TOLERANCE * expected.norm():
            return "its features differ"
        return _other_gradient(model, found, expected) if gradients and expected.requires_grad else None


def _other_gradient(model: nn.Module, found: Tensor, expected: Tensor) -> str | None:
    if not found.requires_grad:
        return "it gives no gradient"
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    probe = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).to(expected)
    ours, theirs = (
        torch.autograd.grad(features, list(weights.values()), probe, materialize_grads=True)
        for features in (found, expected)
    )
    sizes = torch.stack([gradient.norm() for gradient in theirs])
    errors = torch.stack([(one - other).norm() for one, other in zip(ours, theirs, strict=True)])
    wrong = (errors > GRADIENT_TOLERANCE * sizes + NOISE * sizes.max()).nonzero()
    return f"its gradient for {list(weights)[int(wrong[0])]} differs" if len(wrong) else None
