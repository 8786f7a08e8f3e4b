"""docs/benchmark.csv: a row for each study, method and metric."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import nan
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from ruamel.yaml import YAML

from deconfound import InputError, load_spec
from deconfound.evaluation.significance import Estimate
from deconfound.report.table import write_csv
from deconfound.spec.study import Spec

ROOT = Path(__file__).parents[2]
CSV = ROOT / "docs/benchmark.csv"
SHORT_NAMES = {
    "google/bert_uncased_L-2_H-128_A-2": "small BERT",
    "sentence-transformers/all-MiniLM-L6-v2": "MiniLM",
    "google-bert/bert-base-uncased": "BERT-base",
}


class Row(NamedTuple):
    method: str
    metric: str
    value: float = nan
    low: float = nan  # with `high`, the 95% interval
    high: float = nan
    note: str = ""

    @classmethod
    def of(cls, method: str, metric: str, found: Estimate, note: str = "") -> "Row":
        return cls(method, metric, found.mean, found.low, found.high, note)


def listed_studies() -> dict[str, Spec]:
    """Those under `benchmark` in params.yaml, in its order."""
    listed = YAML(typ="safe").load(ROOT / "params.yaml")["benchmark"]
    return {name: load_spec(ROOT / study["spec"]) for name, study in listed.items()}


def model_name(spec: Spec) -> str:
    return SHORT_NAMES.get(spec.model.name, spec.model.name.rpartition("/")[2])


@dataclass(frozen=True)
class Figures:
    rows: dict[str, list[Row]]  # by study

    @classmethod
    def read(cls, path: Path = CSV) -> "Figures":
        table = pd.read_csv(path, converters={"note": str})
        studies = table.groupby("study", sort=False)[list(Row._fields)]
        return cls({name: [*map(Row._make, rows.itertuples(index=False))] for name, rows in studies})

    def write(self, path: Path = CSV) -> None:
        rows = [(name, *row) for name, own in self.rows.items() for row in own]
        write_csv(pd.DataFrame(rows, columns=["study", *Row._fields]).round(4), path)

    def replaced(self, studies: Mapping[str, Iterable[Row]]) -> "Figures":
        """A study that params.yaml no longer lists is dropped."""
        listed = listed_studies()
        if unknown := sorted(studies.keys() - listed.keys()):
            raise InputError(
                f"params.yaml has no study {unknown[0]} under `benchmark`. List it there, or delete its result folder."
            )
        known = {**self.rows, **studies}
        return Figures({name: list(known[name]) for name in listed if name in known})

    @cached_property
    def _by_key(self) -> dict[tuple[str, str, str], Row]:
        return {(name, row.method, row.metric): row for name, own in self.rows.items() for row in own}

    def __call__(self, study: str, method: str, metric: str) -> Row:
        return self._by_key[study, method, metric]

    def has(self, study: str, method: str, metric: str = "tries") -> bool:
        return (study, method, metric) in self._by_key

    def across(self, studies: Iterable[str], method: str, metric: str) -> list[Row]:
        return [self(study, method, metric) for study in studies if self.has(study, method, metric)]

    def methods(self, studies: Iterable[str]) -> list[str]:
        """ERM's rivals in any of these."""
        return list(dict.fromkeys(row.method for name in studies for row in self.rows[name] if row.method != "erm"))
