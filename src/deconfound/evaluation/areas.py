"""Average precision and the area under the ROC curve, for many weightings of the same rows at once."""

import numpy as np

from deconfound.evaluation.counts import ratio


def areas(label: np.ndarray, score: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """`weights` is (..., rows); the results are (...). NaN where a class has no weight."""
    order = np.argsort(-score, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)  # tied scores share a threshold
    ordered, positive = weights[..., order], label[order] == 1
    true, false = (np.cumsum(ordered * side, -1)[..., ends] for side in (positive, ~positive))
    new_true, new_false = (np.diff(curve, prepend=0) for curve in (true, false))
    positives, negatives = true[..., -1], false[..., -1]
    return {
        "auprc": ratio(np.nansum(new_true * ratio(true, true + false), -1), positives * (negatives > 0)),
        "auroc": ratio((new_false * (true - new_true / 2)).sum(-1), positives * negatives),
    }
