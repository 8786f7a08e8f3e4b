"""The `holdout` protocol: the corpus's own splits, or 65/10/25 by unit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from deconfound.data.cells import MISSING
from deconfound.data.splits.divide import apportion, by_cell, first_of_each
from deconfound.data.splits.split import Draw, Split, Splits
from deconfound.errors import InputError, listed
from deconfound.notes import Notes
from deconfound.protocols.protocol import Protocol
from deconfound.protocols.sampling.mixtures import cell_probabilities
from deconfound.protocols.sampling.parts import UNUSED, assign_parts, marks_every_part
from deconfound.protocols.shift import Alphas
from deconfound.settings.fields import Count

if TYPE_CHECKING:
    from deconfound.data.corpus import Corpus

SHARES = (65, 10, 25)


class Holdout(Protocol):
    """The corpus's own splits, or 65/10/25 by unit. Any number of classes and groups."""

    keeps_parts = True

    kind: Literal["holdout"]
    """The protocol."""
    balance: bool = False
    """Subsample the test split so that each class has as many rows from every group."""
    alpha_train: Alphas | None = None
    """Subsample training and validation to this skew (two classes and two groups)."""
    rows: Count | None = None
    """Use at most this many rows of the corpus."""

    @property
    def row_limit(self) -> int | None:
        return self.rows

    def divided(self, corpus: Corpus, seeds: list[int]) -> Splits:
        for role, values in (("classes", corpus.classes), ("groups", corpus.groups)):
            if self.alpha_train and len(values) != 2:
                raise InputError(
                    f"alpha_train needs two {role}, and the data has {len(values)}: {listed(values)}. "
                    "Name two under `data.keep`, or remove alpha_train.",
                    "split.alpha_train",
                )
        alphas: list[float | None] = [*self.alpha_train] if self.alpha_train else [None]
        notes = Notes()
        splits = {}
        for seed in seeds:
            # A corpus's own splits are the same for every seed, and so is what is drawn from them.
            rng = np.random.default_rng(0 if marks_every_part(corpus) else seed)
            # The shuffle comes first, so that the confounder of training rows cannot change what `rows` keeps.
            order = rng.permutation(len(corpus.row))
            part = assign_parts(corpus, SHARES, rng, notes)
            order = order[part[order] != UNUSED][: self.rows]
            train, validation, test = (order[part[order] == index] for index in range(3))
            if self.balance:
                test = _balanced(corpus, test, notes)
            for alpha in alphas:
                fitted = [_skewed(corpus, rows, alpha, notes) if alpha else rows for rows in (train, validation)]
                splits[alpha, seed] = Split.of(corpus, Draw({"alpha_train": alpha}, seed), [*fitted, test])
        return Splits([splits[alpha, seed] for alpha in alphas for seed in seeds], list(notes))


def _balanced(corpus: Corpus, rows: np.ndarray, notes: Notes) -> np.ndarray:
    classes, groups = corpus.shape
    pools = by_cell(rows, corpus.cell, classes * groups)
    smallest = np.reshape([len(pool) for pool in pools], corpus.shape).min(1)
    if lacking := [corpus.classes[label] for label in np.flatnonzero(smallest == 0)]:
        notes.add(f"The balanced test split leaves out classes that lack a group: {listed(lacking, 500)}.")
    return first_of_each(pools, np.repeat(smallest, groups))


def _skewed(corpus: Corpus, rows: np.ndarray, alpha: float, notes: Notes) -> np.ndarray:
    """As many of the rows as can have this alpha, with P(y) and P(z) at a half."""
    known = corpus.cell[rows] != MISSING
    if not known.all():
        notes.add("alpha_train leaves out the rows with an empty confounder: they are in no cell.")
    pools = by_cell(rows[known], corpus.cell, 4)
    available = np.array([len(pool) for pool in pools])
    probabilities = np.ravel(cell_probabilities(alpha))
    counts = apportion(int((available / probabilities).min() + 1e-9), probabilities)
    if not counts.all():
        cell = int((available / probabilities).argmin())
        raise InputError(
            f"the cell {corpus.cell_name(cell)} has {available[cell]} rows in training or validation, too few "
            f"for a skew of {alpha:g}. Use more rows, or an alpha nearer to 1.",
            "split.alpha_train",
        )
    return first_of_each(pools, counts)
