"""The `observed` protocol: the corpus's own rows and skew, scored also as if that skew were absent or reversed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from deconfound.data.cells import MISSING, cell_units
from deconfound.data.splits.divide import divide
from deconfound.data.splits.split import Draw, Split, Splits
from deconfound.errors import counted
from deconfound.notes import Notes
from deconfound.protocols.protocol import Cells, Protocol, View
from deconfound.protocols.sampling.mixtures import Grid, as_grid, with_margins
from deconfound.protocols.sampling.parts import assign_parts, only_rows
from deconfound.settings.fields import Count

if TYPE_CHECKING:
    from deconfound.data.corpus import Corpus

SHARES = (70, 10, 20)
# No odds ratio of the reversed tie is beyond this, so that a cell of a few rows does not carry a whole class.
MOST_ODDS = 25
# With fewer units, a cell has under 4 in a test set and under 2 in validation.
FEW_UNITS = 20
_MOST_NAMED = 6


class Observed(Protocol):
    """The corpus's own rows and skew, with each model scored as it would ship. Any number of classes and groups."""

    keeps_parts = True
    as_shipped = True

    kind: Literal["observed"]
    """The protocol."""
    rows: Count | None = None
    """Use at most this many rows of the corpus: the same for every seed, with each cell in its own proportion."""

    @property
    def row_limit(self) -> int | None:
        return self.rows

    def divided(self, corpus: Corpus, seeds: list[int]) -> Splits:
        notes = Notes()
        if self.rows and self.rows < len(corpus.row):
            kept = _sampled(corpus, self.rows)
            notes.add(f"The study uses {kept.sum():,} of the {len(kept):,} rows.", "split.rows")
            corpus = only_rows(corpus, kept)
        _name_small_cells(corpus, notes)
        items = []
        for seed in seeds:
            part = assign_parts(corpus, SHARES, np.random.default_rng(seed), notes)
            items.append(Split.of(corpus, Draw(None, seed), [np.flatnonzero(part == index) for index in range(3)]))
        return Splits(items, list(notes))

    def views(self, shape: tuple[int, int]) -> dict[str, View]:
        def at(*ties: str) -> Callable[[Cells], list[np.ndarray]]:
            return lambda cells: [tables(as_grid(cells.counts))[tie] for tie in ties]

        views = {
            f"balanced_accuracy_{tie}": View("balanced_accuracy", f"balanced accuracy, tie {words}", at(tie))
            for tie, words in (("observed", "as observed"), ("absent", "absent"), ("reversed", "reversed"))
        }
        views["balanced_accuracy_worst"] = View(
            "balanced_accuracy",
            "worst-case balanced accuracy",
            at("observed", "absent", "reversed"),
            as_trained="balanced_accuracy_observed",
            caption="The worst case is the lowest with the tie of label and group as observed, absent and reversed.",
        )
        return views

    def deciding_metric(self, shape: tuple[int, int]) -> str:
        return "balanced_accuracy_worst" if shape[1] > 1 else "balanced_accuracy"

    def shown_metrics(self, shape: tuple[int, int]) -> list[str]:
        return ["worst_cell_accuracy", "balanced_accuracy_observed", "accuracy"]

    def explained(self, classes: Sequence[str], groups: Sequence[str]) -> str:
        return (
            "Models train on the corpus's own mix of classes and groups, and are scored with the calibration and the "
            "decision rule that they would ship with. The tie is the association between the label and the group."
        )


@lru_cache(maxsize=256)
def tables(counts: Grid) -> dict[str, np.ndarray]:
    """P(y, z) with the tie `observed`, `absent` and `reversed`. All have the class and group shares of `counts`."""
    observed = np.array(counts) / np.sum(counts)
    classes = observed.sum(1)
    groups = observed.sum(0)
    present = np.ix_(classes > 0, groups > 0)
    tie = np.log(np.maximum(counts, 0.5))[present]  # an empty cell counts as half a row
    tie = tie - tie.mean(0) - tie.mean(1, keepdims=True) + tie.mean()
    reverse = np.zeros(observed.shape)
    reverse[present] = with_margins(np.exp(-_limited(tie)), classes[classes > 0], groups[groups > 0])
    return {"observed": observed, "absent": np.outer(classes, groups), "reversed": reverse}


def _limited(tie: np.ndarray) -> np.ndarray:
    """Clips the cells that stand out most, until no two classes and two groups have an odds ratio over MOST_ODDS."""
    from scipy.optimize import brentq  # every spec imports this file

    def excess(limit: float) -> float:
        clipped = tie.clip(-limit, limit)
        return max(np.ptp(clipped - row, axis=1).max() for row in clipped) - math.log(MOST_ODDS)

    largest = np.abs(tie).max()
    limit = brentq(excess, 0, largest) if excess(largest) > 0 else largest
    return tie.clip(-limit, limit)


def _sampled(corpus: Corpus, rows: int) -> np.ndarray:
    """Whole units as far as can be, in proportion within each cell of each of the corpus's own splits."""
    rng = np.random.default_rng(0)
    stratum = np.where(corpus.cell == MISSING, -1 - corpus.label, corpus.cell)
    if corpus.part is not None:
        stratum = 3 * stratum + corpus.part
    kept = divide(corpus.unit, stratum, [rows, len(stratum) - rows], rng) == 0
    kept[rng.permutation(np.flatnonzero(kept))[rows:]] = False
    return kept


def _name_small_cells(corpus: Corpus, notes: Notes) -> None:
    units = cell_units(corpus.label, corpus.confounder, corpus.unit, corpus.shape).ravel()
    small = sorted(np.flatnonzero(units < FEW_UNITS).tolist(), key=lambda cell: units[cell])
    named = [
        f"{corpus.cell_name(cell)} has {counted(units[cell], 'unit')}, and needs {FEW_UNITS - units[cell]} more"
        for cell in small[:_MOST_NAMED]
    ]
    if len(small) > _MOST_NAMED:
        named.append(f"and {len(small) - _MOST_NAMED} more cells are short")
    if named:
        notes.warn(
            f"a cell takes {FEW_UNITS} units to be measured: {'; '.join(named)}. The study can say little of such a "
            "cell, and nothing of an empty one. Add rows, or join rare values with `data.pool`.",
            "data",
        )
