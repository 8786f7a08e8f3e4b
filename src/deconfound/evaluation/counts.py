"""Every metric but the two areas, from one table of weighted counts.

The table is (..., label, group, prediction); leading axes are kept, so one call scores many mixtures or
resamples. A rate with no rows behind it is NaN, and so is a metric with no rate.
"""

import numpy as np
from scipy.special import rel_entr


def count_table(
    label: np.ndarray, confounder: np.ndarray, prediction: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    return np.bincount(table_index(label, confounder, prediction, shape), minlength=np.prod(shape) * shape[0]).reshape(
        *shape, -1
    )


def table_index(
    label: np.ndarray, confounder: np.ndarray, prediction: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    return (label.astype(np.int64) * shape[1] + confounder) * shape[0] + prediction


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _sum(values: np.ndarray) -> np.ndarray:
    """Over the last axis, of what is defined."""
    return np.where(np.isnan(values).all(-1), np.nan, np.nansum(values, -1))


def mean_defined(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, -1), (~np.isnan(values)).sum(-1))


def _gap(by_group: np.ndarray) -> np.ndarray:
    """Over the last axis: group 1 minus group 0, or with more groups the largest minus the smallest."""
    if by_group.shape[-1] == 2:
        return by_group[..., 1] - by_group[..., 0]
    spread = np.fmax.reduce(by_group, -1) - np.fmin.reduce(by_group, -1)
    return np.where((~np.isnan(by_group)).sum(-1) > 1, spread, np.nan)


def class_gaps(table: np.ndarray) -> dict[str, np.ndarray]:
    """The gaps in TPR, FPR and precision of each class against the rest, shape (..., classes)."""
    actual = table.sum(-1)
    hits = np.einsum("...yzy->...yz", table)
    others = 1 - np.eye(table.shape[-1])
    false_alarms = np.einsum("...yzr,yr->...rz", table, others)
    negatives = np.einsum("...yz,yr->...rz", actual, others)
    return {
        "tpr": _gap(ratio(hits, actual)),
        "fpr": _gap(ratio(false_alarms, negatives)),
        "precision": _gap(ratio(hits, hits + false_alarms)),
    }


def _pearson(gaps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    both = ~np.isnan(gaps + shares)
    x, y = (np.where(both, values, np.nan) for values in (gaps, shares))
    x, y = (np.round(values - mean_defined(values)[..., None], 13) for values in (x, y))
    return np.where(both.sum(-1) >= 3, ratio(_sum(x * y), np.sqrt(_sum(x * x) * _sum(y * y))), np.nan)


def _divergences(table: np.ndarray) -> np.ndarray:
    """For a table (..., a, group, b): KL(P(b given a, z), P(b given a)) in nats, shape (..., a, group)."""
    pooled = table.sum(-2, keepdims=True)
    within, overall = (ratio(part, part.sum(-1, keepdims=True)) for part in (table, pooled))
    terms = rel_entr(within, overall).sum(-1).clip(0)
    # One group alone cannot differ from the pool: that is no evidence of fairness.
    return np.where((~np.isnan(terms)).sum(-1, keepdims=True) > 1, terms, np.nan)


def count_metrics(table: np.ndarray, group_shares: np.ndarray) -> dict[str, np.ndarray]:
    """`group_shares` is each class's share of z = 1 in training."""
    confusion = table.sum(-2)
    hits, actual, predicted = np.einsum("...yy->...y", confusion), confusion.sum(-1), confusion.sum(-2)
    by_cell = ratio(np.einsum("...yzy->...yz", table), table.sum(-1))
    metrics = {
        "accuracy": ratio(hits.sum(-1), actual.sum(-1)),
        "balanced_accuracy": mean_defined(ratio(hits, actual)),
        "macro_f1": mean_defined(ratio(2 * hits, actual + predicted)),
        "worst_cell_accuracy": np.fmin.reduce(np.fmin.reduce(by_cell, -1), -1),
    }
    classes, groups = table.shape[-3:-1]
    for rate, gaps in class_gaps(table).items():
        if classes == 2 and rate != "precision":
            metrics[f"{rate}_gap"] = np.abs(gaps[..., 1])
        metrics[f"{rate}_gap_sum"] = _sum(np.abs(gaps))
        metrics[f"{rate}_gap_rms"] = np.sqrt(mean_defined(gaps**2))
        if classes > groups == 2:
            metrics[f"{rate}_gap_pearson"] = _pearson(gaps, group_shares)
    for name, oriented in (("separation", table), ("sufficiency", table.swapaxes(-1, -3))):
        terms = _divergences(oriented)
        metrics[name] = _sum(_sum(terms))
        metrics[f"{name}_blind"] = _sum(np.abs(_gap(terms)))
    return metrics


def parity_metrics(table: np.ndarray) -> dict[str, np.ndarray]:
    """Even a perfect classifier has these gaps where y depends on z, so they need the balanced mixture."""
    by_group = table.sum(-3)
    metrics = {"independence": _sum(_divergences(by_group[..., None, :, :])[..., 0, :])}
    if table.shape[-1] == 2:
        metrics["parity_gap"] = np.abs(_gap(ratio(by_group[..., 1], by_group.sum(-1))))
    return metrics
