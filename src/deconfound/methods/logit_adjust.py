"""Logit adjustment: log P(y given z) is added in training only, so the model need not learn it."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch.nn import functional

from deconfound.methods.context import Context
from deconfound.methods.variant import Variant
from deconfound.model.losses import Loss
from deconfound.model.training import Recipe
from deconfound.spec.methods import LogitAdjust


def run(grid: Sequence[LogitAdjust], context: Context) -> Iterator[Variant]:
    for settings in grid:
        recipe = Recipe(adjusted_loss(context, settings.strength))
        yield context.variant(
            settings, context.fit(settings, recipe, validation=context.balanced_validation).classifier
        )


def log_prior(counts: np.ndarray) -> np.ndarray:
    """log P(y given z) with one row added to every cell, shape (groups, classes)."""
    return np.log((counts + 1) / (counts + 1).sum(0)).T


def adjusted_loss(context: Context, strength: float) -> Loss:
    offsets = context.train.tensor(strength * log_prior(context.counts))
    return lambda batch: functional.cross_entropy(batch.logits + offsets[batch.confounder], batch.label)
