"""A plugin: label smoothing, applied only to the rows of each group's commonest class."""

import torch
from pydantic import Field
from torch.nn import functional

from deconfound import MethodSettings
from deconfound.model.training import Recipe


class Smoothing(MethodSettings):
    kind = "smoothing"

    epsilon: float = Field(0.1, ge=0, le=1)
    """How much of such a row's target is spread over all classes."""


def run(grid, context):
    commonest = context.train.tensor(context.counts.argmax(0))  # a class for each group
    for settings in grid:

        def loss(batch, epsilon=settings.epsilon):
            smoothed = functional.cross_entropy(batch.logits, batch.label, reduction="none", label_smoothing=epsilon)
            return torch.where(batch.label == commonest[batch.confounder], smoothed, batch.cross_entropy()).mean()

        fit = context.fit(settings, Recipe(loss), validation=context.balanced_validation)
        yield context.variant(settings, fit.classifier)
