"""The `cross_validation` protocol: repeated folds by unit, on the data as it is and on equal cells."""

import numpy as np

from deconfound.data.corpus import MISSING, Corpus
from deconfound.data.splits.divide import by_cell, divide, first_of_each
from deconfound.data.splits.split import Draw, Split, Splits
from deconfound.errors import InputError
from deconfound.spec.split import CrossValidation


def cross_validation_splits(corpus: Corpus, protocol: CrossValidation, seeds: list[int]) -> Splits:
    known = np.flatnonzero(corpus.cell != MISSING)
    items = []
    for balanced in protocol.balance:
        for seed in seeds:
            rows = _equal_cells(corpus, known, np.random.default_rng(seed)) if balanced else known
            for repeat in range(protocol.repeats):
                rng = np.random.default_rng([seed, repeat, 1])
                folds = divide(corpus.unit[rows], corpus.cell[rows], [1] * protocol.folds, rng)
                for fold in range(protocol.folds):
                    rest = rows[folds != fold]
                    shares = (1 - protocol.validation_share, protocol.validation_share)
                    part = divide(corpus.unit[rest], corpus.cell[rest], shares, rng)
                    positions = [rest[part == 0], rest[part == 1], rows[folds == fold]]
                    items.append(Split.of(corpus, Draw(None, seed, balanced, repeat, fold), positions))
    unknown = len(corpus.row) - len(known)
    return Splits(items, [f"{unknown:,} rows are left out: empty confounder."] if unknown else [])


def _equal_cells(corpus: Corpus, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pools = by_cell(rng.permutation(rows), corpus.cell, corpus.shape[0] * corpus.shape[1])
    sizes = np.array([len(pool) for pool in pools])
    if not sizes.all():
        raise InputError(
            f"the cell {corpus.cell_name(int(sizes.argmin()))} has no rows, so cells cannot be made equal. "
            "Leave that class out with `data.keep`, or set `balance: false`.",
            "split.balance",
        )
    return np.sort(first_of_each(pools, np.full(len(pools), sizes.min())))
