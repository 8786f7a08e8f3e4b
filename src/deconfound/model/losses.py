"""What a loss sees, and the losses that several methods share."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, eq=False)
class Batch:
    logits: Tensor  # (batch, classes)
    features: Tensor  # (batch, width): the head's input
    label: Tensor  # (batch,)
    confounder: Tensor  # (batch,), -1 where missing
    index: Tensor  # (batch,): positions among the training rows

    def cross_entropy(self) -> Tensor:
        """One value a row."""
        return functional.cross_entropy(self.logits, self.label, reduction="none")


# A loss with state is an `nn.Module`; its `state_dict` is saved with each epoch.
Loss = Callable[[Batch], Tensor]


def mean_cross_entropy(batch: Batch) -> Tensor:
    return batch.cross_entropy().mean()


def weighted_cross_entropy(weights: Tensor) -> Loss:
    """`weights` has one entry for each training row."""
    return lambda batch: (weights[batch.index] * batch.cross_entropy()).mean()
