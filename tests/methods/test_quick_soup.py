from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from deconfound.algorithms.linear import Linear
from deconfound.algorithms.losses import log_prior
from deconfound.methods import adjusted_soup, quick_soup
from deconfound.model.pretrained import Pretrained
from deconfound.model.settings import Model
from tests.support.corpora import notes
from tests.support.fits import context_for, random_rows


@pytest.mark.parametrize(("size", "lean"), [(2, 0.5), (2, -0.4), (3, 0.5)])
def test_the_correction_recovers_the_head_with_no_lean(size, lean):
    rng, offsets = np.random.default_rng(0), log_prior(1000 + 4000 * np.eye(size))
    group, evidence = rng.integers(size, size=20_000), rng.normal(size=(20_000, size))
    label = rng.multinomial(1, softmax(evidence + offsets[group], axis=1)).argmax(1)
    features, rows = np.c_[evidence, np.eye(size)[group]], replace(random_rows(20_000), label=label, confounder=group)
    # It is three times too sure, follows the offsets in part, and favours a class.
    head = Linear(3 * np.c_[np.eye(size), lean * offsets.T], np.eye(size)[0])
    probe = quick_soup.offset_probe(features, rows, offsets[group])
    corrected, step = quick_soup.corrected_head(head, probe, features, rows, offsets[group])
    assert step == pytest.approx(3 * lean, abs=0.15)
    assert np.abs(corrected(features).probabilities - softmax(evidence, axis=1)).mean() < 0.01

    nothing = np.zeros(len(rows), bool)
    unchanged, step = quick_soup.corrected_head(head, probe, features[nothing], rows.take(nothing), offsets[:0])
    assert (step, unchanged.weight.tolist()) == (0, head.weight.tolist())


def test_offsets_follow_the_groups_as_far_as_the_texts_show_them():
    counts = np.array([[799, 99], [39, 59]])
    label, group = np.divmod(np.repeat(np.arange(4), counts.ravel()), 2)
    shares = counts / counts.sum(1, keepdims=True)

    def offsets(posterior, known):
        return quick_soup.row_offsets(posterior, label, known, len(label), 2)

    for known in (group, np.full(len(group), -1)):
        np.testing.assert_allclose(offsets(np.eye(2)[group], known), log_prior(counts)[group])
        # Where the texts say nothing, all that is left is the classes' own shares.
        assert np.abs(np.exp(offsets(shares[label], known)) - [0.9, 0.1]).max() < 0.005


def test_the_offsets_of_faint_groups_are_bayes_rule_and_are_widened_where_they_are_guessed():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=40_000)
    shares = np.array([[0.8, 0.2], [0.2, 0.8]])
    group = (rng.random(len(label)) < shares[label, 1]).astype(int)
    likelihood = np.exp(-np.square(rng.normal(group)[:, None] - [0, 1]) / 2)
    posterior = softmax(np.log(likelihood * shares[label]), axis=1)
    found = quick_soup.row_offsets(posterior, label, np.full(len(label), -1), len(label), 2)
    np.testing.assert_allclose(np.diff(found), 1.5 * np.diff(np.log(likelihood @ shares.T)), atol=0.08)


@pytest.mark.parametrize("layers", [1, "all"])
def test_a_fixed_strength_is_one_averaged_run_and_validation_rows_are_held_out_of_the_correction(tiny_model, layers):
    # Above frozen layers, a known group counts only as far as the texts show it.
    texts = [note + (" film", " phone")[row // 2 % 2] * 12 for row, note in enumerate(notes(60)["note"])]
    context = context_for(Pretrained(tiny_model, Model(max_length=32, train_layers=layers)), texts)
    rows = context.train
    context = replace(context, train=rows.take(np.flatnonzero((rows.label == rows.confounder) | (rows.unit < 20))))
    fixed, auto = quick_soup.run([quick_soup.QuickSoup(strength=1.4), quick_soup.QuickSoup()], context)
    (one_run,) = adjusted_soup.run([adjusted_soup.AdjustedSoup(strength=1.4, runs=1, epochs_factor=2)], context)
    np.testing.assert_array_equal(fixed.test.logits, one_run.test.logits)
    if layers == "all":
        np.testing.assert_allclose(auto.test.features, fixed.test.features, atol=1e-4)

    # A row's own group reaches the final head, and not the head that predicts that row.
    flipped = replace(rows, confounder=np.r_[1 - rows.confounder[0], rows.confounder[1:]])
    (other,) = quick_soup.run([quick_soup.QuickSoup()], replace(context, validation=flipped))
    assert (other.validation.logits[0] == auto.validation.logits[0]).all()
    assert (other.test.logits[0] != auto.test.logits[0]).all()
