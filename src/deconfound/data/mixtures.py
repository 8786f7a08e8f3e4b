"""Cell weights that turn one set of rows into any mixture. All arrays are (..., classes, groups)."""

import numpy as np

from deconfound.spec.split import Protocol, Shift

# Figures that differ by less than this are tied: the rest is the rounding of sums.
TIE = 1e-12


def cell_counts(label: np.ndarray, confounder: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Rows with no confounder are in no cell."""
    known = confounder >= 0
    return np.bincount(label[known] * shape[1] + confounder[known], minlength=shape[0] * shape[1]).reshape(shape)


def cell_units(label: np.ndarray, confounder: np.ndarray, unit: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Distinct units in each cell."""
    cells = shape[0] * shape[1]
    pairs = np.unique((unit * cells + label * shape[1] + confounder)[confounder >= 0])
    return np.bincount(pairs % cells, minlength=cells).reshape(shape)


def cell_weights(probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weight of one row of each cell: the cell's probability over its row count."""
    return probabilities / np.where(counts > 0, counts, np.inf)


def shifted_weights(protocol: Shift, alpha: float, counts: np.ndarray) -> np.ndarray:
    return cell_weights(np.clip(protocol.probabilities(alpha), 0, 1), counts)


def balanced_weights(protocol: Protocol, counts: np.ndarray) -> np.ndarray:
    """Each class keeps its P(y), shared equally among the groups in which it has rows."""
    if isinstance(protocol, Shift):
        share = np.array([[1 - protocol.p_label], [protocol.p_label]])
    else:
        share = counts.sum(-1, keepdims=True) / counts.sum((-2, -1), keepdims=True).clip(1)
    return cell_weights(share / np.maximum((counts > 0).sum(-1, keepdims=True), 1), counts)


def drawn_weights(protocol: Protocol, alpha_train: float | None, counts: np.ndarray) -> np.ndarray:
    """Validation as drawn: all ones, unless its cells may be short of rows and are weighted up instead."""
    if isinstance(protocol, Shift) and alpha_train and (protocol.replace or protocol.overlap == "allow"):
        return shifted_weights(protocol, alpha_train, counts)
    return np.ones(counts.shape)


def effective_size(weights: np.ndarray, counts: np.ndarray) -> float:
    """Kish's effective sample size, in rows."""
    return float((weights * counts).sum() ** 2 / (weights**2 * counts).sum())
