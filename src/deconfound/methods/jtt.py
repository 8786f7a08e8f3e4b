"""Just train twice (Liu et al. 2021): a brief fit finds the hard rows, and a second fit weights them up."""

from collections.abc import Iterator, Sequence

import numpy as np

from deconfound.methods.context import Context
from deconfound.methods.variant import Variant
from deconfound.model.losses import weighted_cross_entropy
from deconfound.model.training import Recipe
from deconfound.spec.methods import Jtt


def run(grid: Sequence[Jtt], context: Context) -> Iterator[Variant]:
    rows = context.train
    for settings in grid:
        first = context.fit(f"first {settings.first_epochs}", Recipe(keep="last", epochs=settings.first_epochs))
        weights = np.where(first.classifier.predict(rows).prediction != rows.label, settings.upweight, 1.0)
        second = context.fit(settings, Recipe(weighted_cross_entropy(rows.tensor(weights / weights.mean()))))
        yield context.variant(settings, second.classifier)
