"""Traits in made-up features, whose true groups are known."""

import numpy as np
import pytest

from deconfound.evaluation.confounding import LEVEL
from deconfound.evaluation.traits import find_traits


def made_up(seed, shares, rows=500):
    """Class k has a share `shares[k]` of group 1. Ten directions of noise are as wide as the groups', or wider."""
    rng = np.random.default_rng(seed)
    label = rng.integers(len(shares), size=rows)
    group = rng.random(rows) < np.array(shares)[label]
    features = rng.normal(size=(rows, 40))
    features[:, :10] *= 3
    features[:, 10] += 6 * group
    features[:, 11 : 11 + len(shares)] += 2 * np.eye(len(shares))[label]
    return features @ np.linalg.qr(rng.normal(size=(40, 40)))[0], label, group


@pytest.mark.parametrize("shares", [(0.25, 0.75), (0.05, 0.3), (0.05, 0.95), (0.2, 0.5, 0.8)])
def test_the_group_is_the_first_trait_and_its_rule_reads_no_label(shares):
    features, label, group = made_up(0, shares)
    first = find_traits({"": features}, label, np.arange(len(label)))[0]
    assert first.tied.p < LEVEL
    assert (first.kind == (features @ first.weights > first.threshold)).all()
    # In every cell too, so the label does not stand in for the group where that is rare.
    flipped = (first.kind == group).mean() < 0.5
    right = (first.kind == group) != flipped
    assert right.mean() > 0.95
    assert min(right[(label == y) & (group == z)].mean() for y in set(label) for z in (0, 1)) > 0.8


def test_shuffled_labels_give_no_tied_trait():
    tied = []
    for seed in range(20):
        features, label, _ = made_up(seed, (0.25, 0.75), 150)
        found = find_traits({"": features}, np.random.default_rng(seed).permutation(label), np.arange(150))
        tied.append(min(one.tied.p for one in found) < LEVEL)
    assert sum(tied) <= 1


def test_features_that_do_not_vary_give_none():
    label = np.arange(60) % 2
    views = {"none": np.zeros((60, 0), bool), "same": np.ones((60, 3), bool), "the label": np.eye(2)[label]}
    views["with means that round"] = np.random.default_rng(0).normal(size=(2, 8))[label]
    assert find_traits(views, label, np.arange(60)) == []
