"""Dividing units among parts, so that every cell is divided in the same proportions."""

from collections.abc import Sequence

import numpy as np


def apportion(total: int, shares: np.ndarray) -> np.ndarray:
    """Whole numbers that sum to `total`, by largest remainder. A tie goes to the earlier share."""
    exact = np.round(total * shares.ravel() / shares.sum(), 9)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(-np.round(exact - counts, 9), kind="stable")[: total - counts.sum()]] += 1
    return counts.reshape(shares.shape)


def divide(unit: np.ndarray, cell: np.ndarray, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """The part of each row, as an index into `shares`. All rows of a unit get the same part.

    Units of several rows go first, in random order, each to the part that most lacks its mix of cells.
    Single rows then fill what each part still lacks.
    """
    _, unit, sizes = np.unique(unit, return_inverse=True, return_counts=True)
    _, cell, totals = np.unique(cell, return_inverse=True, return_counts=True)
    target = np.outer(np.asarray(shares) / sum(shares), totals)
    lacking = target.copy()
    part = np.empty(len(unit), np.int64)

    by_unit, ends = np.argsort(unit, kind="stable"), np.cumsum(sizes)
    for chosen in rng.permutation(np.flatnonzero(sizes > 1)):
        rows = by_unit[ends[chosen] - sizes[chosen] : ends[chosen]]
        cells = cell[rows]
        neediest = (lacking[:, cells] / target[:, cells]).sum(1).argmax()
        np.subtract.at(lacking[neediest], cells, 1)
        part[rows] = neediest

    for rows in by_cell(rng.permutation(np.flatnonzero(sizes[unit] == 1)), cell, len(totals)):
        if len(rows):
            needs, empty = lacking[:, cell[rows[0]]], (lacking == target)[:, cell[rows[0]]]
            counts = apportion(len(rows), needs.clip(0))
            for starved in np.flatnonzero(empty & (counts == 0)):
                if counts.max() > 1:
                    counts[counts.argmax()] -= 1
                    counts[starved] += 1
            part[rows] = np.repeat(np.arange(len(shares)), counts)
    return part


def by_cell(rows: np.ndarray, cell: np.ndarray, cells: int) -> list[np.ndarray]:
    """`rows`, which index `cell`, as one array for each cell, in their given order."""
    ordered = rows[np.argsort(cell[rows], kind="stable")]
    return np.split(ordered, np.cumsum(np.bincount(cell[rows], minlength=cells))[:-1])


def first_of_each(pools: Sequence[np.ndarray], counts: np.ndarray) -> np.ndarray:
    return np.concatenate([pool[:count] for pool, count in zip(pools, counts.ravel(), strict=True)])
