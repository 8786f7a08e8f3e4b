"""One study of the benchmark, read from its result folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deconfound import InputError
from deconfound.evaluation.significance import BySeed, Estimate, difference
from deconfound.report.settings import Setting, settings_of
from deconfound.results.evaluated import evaluate
from deconfound.results.manifest import NAME, Manifest, read_manifest
from deconfound.spec.load import restore_spec
from deconfound.spec.study import Spec

ALPHAS = [1, 5]


@dataclass(frozen=True)
class Folder:
    path: Path

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.path)

    def spec(self) -> Spec:
        """The one that would train it again."""
        return restore_spec(self.manifest.spec_for(self.path), self.path / NAME, (), run_plugins=True)

    def settings(self, methods: Sequence[str] = (), rule: Mapping[str, Any] | None = None) -> list[Setting]:
        """Without confounding, and with it. Given `methods`, of ERM and those alone, selected by `rule`."""
        stored = self.manifest.spec
        if sorted(stored["split"].get("alpha_train") or ()) != ALPHAS or stored["split"]["kind"] != "shift":
            raise InputError(f"{self.path} is not a `shift` study with alpha_train {ALPHAS}. Change its spec.")
        if methods:
            entries = {entry.get("name") or entry["kind"]: entry for entry in stored["methods"]}
            chosen = [entries[name] | {"select": rule} for name in methods]
            stored = stored | {"methods": [entries["erm"], *chosen]}
        spec = restore_spec(stored, self.path / NAME, (), run_plugins=False)
        return settings_of(evaluate(self.path, spec, self.manifest))


def change(setting: Setting, method: str, metric: str, against: str = "erm") -> Estimate:
    """Between two selected variants, with the verdict's interval."""
    return difference(setting.compared.figures[method][metric], setting.compared.figures[against][metric])


def over_seeds(values: pd.Series) -> Estimate:
    """The mean, with Student's interval. It does not allow for the test rows that seeds share."""
    none = np.empty((len(values), 0))
    return difference(BySeed(values.to_numpy(float), none), BySeed(np.zeros(len(values)), none))


def by_variant(setting: Setting, method: str, name: str, alpha_test: float = 1) -> pd.DataFrame:
    """A test metric or a diagnostic, with a row a seed and a column a variant."""
    metrics, diagnostics = (setting.rows(table, method) for table in (setting.study.metrics, setting.study.diagnostics))
    rows = diagnostics[diagnostics["diagnostic"] == name]
    if rows.empty:
        rows = metrics.query("split == 'test' and metric == @name and alpha_test == @alpha_test")
    return rows.pivot(index="seed", columns="variant", values="value")


def where(table: pd.DataFrame, **settings: Any) -> pd.Series:
    """The column of the one variant that has these settings."""
    (variant,) = (label for label in table if settings.items() <= json.loads(label).items())
    return table[variant]


def intact(setting: Setting, name: str, alpha_test: float = 1) -> pd.Series:
    """By seed, for ERM's try at the study's own learning rate: the very model that the filters mask."""
    table = by_variant(setting, "erm", name, alpha_test)
    (rate,) = np.atleast_1d(setting.study.manifest.spec["training"]["learning_rate"])
    return table.iloc[:, 0] if table.shape[1] == 1 else where(table, **{"training.learning_rate": rate})
