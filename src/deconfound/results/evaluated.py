"""A result folder's predictions, turned into every table that the report draws on."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from deconfound.data.splits.split import Draw, Split
from deconfound.errors import InputError
from deconfound.evaluation.comparison import compare, group_gaps, group_performance
from deconfound.evaluation.scoring import Predicted, Scorer
from deconfound.evaluation.variants import score_variants
from deconfound.results.manifest import Manifest
from deconfound.results.predictions import PREDICTIONS, read_diagnostics, read_predictions
from deconfound.results.splits_file import read_splits
from deconfound.spec.split import CrossValidation, Shift
from deconfound.spec.study import Spec


@dataclass(frozen=True, eq=False)
class Evaluated:
    spec: Spec
    manifest: Manifest
    splits: list[Split]
    metrics: pd.DataFrame
    selection: pd.DataFrame
    comparison: pd.DataFrame
    diagnostics: pd.DataFrame
    # Empty unless the protocol is cross-validation.
    group_performance: pd.DataFrame
    group_gaps: pd.DataFrame

    @property
    def shift(self) -> Shift | None:
        return self.spec.split if isinstance(self.spec.split, Shift) else None

    @property
    def binary(self) -> bool:
        return self.manifest.shape[0] == 2

    def methods_of(self, *kinds: str) -> list[str]:
        return [entry.title for entry in self.spec.methods if entry.kind in kinds or not kinds]


def evaluate(folder: Path, spec: Spec, manifest: Manifest) -> Evaluated:
    splits = {split.draw: split for split in read_splits(folder)}
    scorers = {draw: Scorer(split, spec.split, manifest.shape) for draw, split in splits.items()}
    rules = {entry.title: entry.rule() for entry in spec.methods}
    try:
        scored = score_variants(scorers, read_predictions(folder, splits), rules)
    except (KeyError, StopIteration):
        raise InputError(f"{folder / PREDICTIONS} lacks a method of the manifest. Run the study again.") from None
    found = {identity[:2]: test for identity, _, test in read_predictions(folder, splits, scored.chosen)}
    selected: dict[Draw, dict[str, Predicted]] = {draw: {name: found[draw, name] for name in rules} for draw in splits}
    folds = isinstance(spec.split, CrossValidation)
    return Evaluated(
        spec=spec,
        manifest=manifest,
        splits=list(splits.values()),
        metrics=scored.metrics,
        selection=scored.selection,
        comparison=compare(scorers, selected),
        diagnostics=read_diagnostics(folder),
        group_performance=group_performance(scorers, selected) if folds else pd.DataFrame(),
        group_gaps=group_gaps(scorers, selected) if folds else pd.DataFrame(),
    )
