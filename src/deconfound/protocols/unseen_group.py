"""The `unseen_group` protocol: each group in turn is the test set, and reaches neither training nor selection."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from deconfound.data.cells import MISSING, cell_counts
from deconfound.data.splits.divide import divide
from deconfound.data.splits.split import Draw, Split, Splits, left_out_note
from deconfound.errors import InputError, listed, quoted
from deconfound.notes import Note
from deconfound.protocols.protocol import Cells, Protocol, View, Wording
from deconfound.settings.fields import Count, Share

if TYPE_CHECKING:
    from deconfound.data.corpus import Corpus


class UnseenGroup(Protocol):
    """Test on each group in turn, after training on the others. It needs three groups."""

    group_tag = "held_out"

    kind: Literal["unseen_group"]
    """The protocol."""
    validation_share: Share = 0.15
    """The share of the other groups' rows that chooses the epoch and the variant."""
    rows: Count | None = None
    """Use at most this many rows of the corpus."""

    @property
    def row_limit(self) -> int | None:
        return self.rows

    def divided(self, corpus: Corpus, seeds: list[int]) -> Splits:
        _require_groups(corpus)
        shares = (1 - self.validation_share, self.validation_share)
        items = []
        shared = 0
        for seed in seeds:
            rng = np.random.default_rng(seed)
            # A row with no group might be of the one that is held out.
            rows = rng.permutation(np.flatnonzero(corpus.confounder != MISSING))[: self.rows]
            for group in range(len(corpus.groups)):
                inside = corpus.confounder[rows] == group
                seen = rows[~np.isin(corpus.unit[rows], corpus.unit[rows[inside]])]
                shared = max(shared, len(rows) - len(seen) - int(inside.sum()))
                part = divide(corpus.unit[seen], corpus.cell[seen], shares, rng)
                positions = [seen[part == 0], seen[part == 1], rows[inside]]
                items.append(Split.of(corpus, Draw({"held_out": group}, seed), positions))
        note = f"Up to {shared:,} rows are left out of a split: their unit or text is also in the held-out group."
        notes = left_out_note(corpus)
        if shared:
            notes.append(Note("info", note))
        return Splits(items, notes)

    def views(self, shape: tuple[int, int]) -> dict[str, View]:
        label = "balanced accuracy on the worst unseen group"
        return {"balanced_accuracy_worst": View("balanced_accuracy", label, _each_group, worst_split=True)}

    def deciding_metric(self, shape: tuple[int, int]) -> str:
        return "balanced_accuracy_worst"

    def explained(self, classes: Sequence[str], groups: Sequence[str]) -> str:
        return f"Each of the {len(groups)} groups is tested in turn, by models that were trained and chosen without it."

    def wording(self, tags: Mapping[str, Any]) -> Wording:
        return Wording("unseen groups")

    def limits(self, draw: Draw, classes: Sequence[str], groups: Sequence[str]) -> list[str]:
        return [f"It has not seen the group {quoted(groups[draw.tag('held_out')])}, on which it was tested."]


def _each_group(cells: Cells) -> list[np.ndarray]:
    """A mixture for each group that has scored rows: one in a test split, and the others in validation."""
    scored = ~np.isnan(cells.accuracy)
    return [scored * np.eye(scored.shape[1])[group] for group in np.flatnonzero(scored.any(0))]


def _require_groups(corpus: Corpus) -> None:
    if len(corpus.groups) < 3:
        raise InputError(
            f"unseen_group needs three groups, so that two are left to train on, and the data has "
            f"{listed(corpus.groups)}. Use `kind: shift` or `kind: holdout`.",
            "split.kind",
        )
    classes = (cell_counts(corpus.label, corpus.confounder, corpus.shape) > 0).sum(0)
    if narrow := [corpus.groups[group] for group in np.flatnonzero(classes < 2)]:
        raise InputError(
            f"a held-out group needs rows of two classes to be scored, and these lack them: {listed(narrow)}. "
            "Join rare groups with `data.pool`, or leave them out with `data.keep`.",
            "split.kind",
        )
