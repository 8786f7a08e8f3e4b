import numpy as np
import pytest

from deconfound.data.splits.split import Draw, Part, Split
from deconfound.evaluation.rules import AccuracyTolerance, Best, Dto, FairestWithin
from deconfound.evaluation.scoring import Coin, Predicted, Scorer, VariantId
from deconfound.evaluation.selection import Candidate, choose, distances_to_utopia
from deconfound.evaluation.variants import score_variants
from deconfound.protocols.holdout import Holdout


def point(accuracy, gap=0.0, drawn=None, auprc=0.5, diverged=False):
    figures = {
        "accuracy": accuracy,
        "balanced_accuracy": accuracy,
        "auprc": auprc,
        "tpr_gap_rms": gap,
        "tpr_gap_pearson": -2 * gap,
    }
    return Candidate(figures | {"accuracy": drawn or accuracy}, figures, (Coin(0.5), Coin(0.5)), diverged)


ERM = point(0.8, 0.4)
GRID = [
    point(0.8, 0.4, auprc=0.7),
    point(0.79, 0.3, auprc=0.8),
    point(0.77, 0.1, auprc=0.8),
    point(0.7, 0.08),
    point(0.5, 0, auprc=0.9),
]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Best(), 1),  # the tie goes to the weaker; the collapsed one is barred
        (Best(metric="accuracy"), 0),
        (Best(metric="tpr_gap_pearson"), 3),
        (AccuracyTolerance(), 2),  # the lowest at or above 0.76
        (AccuracyTolerance(tolerance=0.875), 3),  # exactly at the floor
        (AccuracyTolerance(tolerance=0.5), 3),  # the collapsed one is barred
        (FairestWithin(), 1),
        (FairestWithin(within=0.03), 2),
        (FairestWithin(within=1), 3),
        (Dto(gaps=["tpr_gap_rms", "tpr_gap_pearson"]), 3),
    ],
)
def test_each_rule_on_a_grid_worked_by_hand(rule, expected):
    assert choose(rule, GRID, ERM) == expected


def test_distance_to_utopia_by_hand():
    found = distances_to_utopia(Dto(gaps=["tpr_gap_rms", "tpr_gap_pearson"]), [*GRID[2:4], ERM])
    assert found == pytest.approx([np.hypot(0.03 / 0.8, 0.25), np.hypot(0.1 / 0.8, 0.2), 1])


def test_when_nothing_qualifies_the_most_accurate_stands_in():
    collapsed = [point(0.5), point(0.64, 0.3), point(0.55)]
    assert [
        choose(rule, collapsed, ERM)
        for rule in (Best(), Dto(gaps=["tpr_gap_rms"]), FairestWithin(), AccuracyTolerance())
    ] == [1] * 4
    assert choose(AccuracyTolerance(), [point(0.9, drawn=0.79), point(0.7, drawn=0.8)], ERM) == 0


def test_collapse_is_within_002_of_chance_or_half_of_erms_excess():
    assert [point(accuracy).collapsed(ERM) for accuracy in (0.65, 0.651)] == [True, False]
    assert [point(accuracy).collapsed(point(0.51)) for accuracy in (0.52, 0.521)] == [True, False]


@pytest.mark.parametrize(("shared", "expected"), [(True, ["b", "b"]), (False, ["a", "b"])])
def test_seeds_choose_together_only_on_one_split(shared, expected):
    label, scorers, found = np.arange(40) % 2, {}, []
    for seed, errors in enumerate([{"{}": 0, "a": 1, "b": 2}, {"{}": 0, "a": 6, "b": 1}]):
        part = Part(np.arange(40) + (0 if shared else seed), np.arange(40), label, np.arange(40) // 20)
        draw = Draw(None, seed)
        scorers[draw] = Scorer(Split(draw, part, part, part), Holdout(kind="holdout"), (2, 2))
        for variant, count in errors.items():
            predicted = Predicted(label ^ (np.arange(40) < count), np.zeros(40))
            found.append((VariantId(draw, "erm" if variant == "{}" else "m", variant), predicted, predicted))
    rows = score_variants(scorers, found, {"erm": Best(), "m": Best(metric="accuracy")}).selection
    assert list(rows.loc[rows["selected"] & (rows["method"] == "m"), "variant"]) == expected


def scorer_of(counts):
    """With these validation rows in each cell."""
    cell = np.repeat(np.arange(4), counts)
    part = Part(np.arange(len(cell)), np.arange(len(cell)), cell // 2, cell % 2)
    return Scorer(Split(Draw(None, 0), part, part, part), Holdout(kind="holdout"), (2, 2)), part


def candidate(scorer, prediction):
    return Candidate(*scorer.validation(Predicted(prediction, 1.0 * prediction)), scorer.coins)


def test_a_coin_seldom_passes_for_sound_on_200_rows_and_a_hard_lean_is_no_collapse():
    (scorer, part), rng = scorer_of([83, 17, 17, 83]), np.random.default_rng(0)
    leaning = candidate(scorer, part.confounder)
    coins = [candidate(scorer, rng.integers(2, size=200)) for _ in range(400)]
    assert np.std([one.balanced["balanced_accuracy"] for one in coins]) == pytest.approx(scorer.coins[1].sd, rel=0.1)
    assert np.mean([not one.collapsed(leaning) for one in coins]) <= 0.06
    assert leaning.accuracy == pytest.approx(0.5)
    assert not leaning.collapsed(leaning)


def test_one_mistake_in_a_cell_of_one_row_is_no_collapse_but_many_in_a_large_cell_are():
    for counts, expected in (([14, 1, 1, 14], False), ([140, 50, 50, 140], True)):
        scorer, part = scorer_of(counts)
        perfect = candidate(scorer, part.label)
        wrong_in_one_cell = candidate(scorer, part.label | part.confounder)
        assert wrong_in_one_cell.balanced["balanced_accuracy"] == pytest.approx(0.75)
        assert wrong_in_one_cell.collapsed(perfect) == expected
        assert candidate(scorer, np.zeros_like(part.label)).collapsed(perfect)


def test_the_tolerance_does_not_choose_a_constant_model_where_one_class_is_common():
    scorer, part = scorer_of([180, 180, 20, 20])
    erm, weaker = (candidate(scorer, part.label ^ (np.arange(400) % every == 0)) for every in (14, 12))
    constant = candidate(scorer, 0 * part.label)
    assert 0.95 * erm.drawn_accuracy < constant.drawn_accuracy < weaker.drawn_accuracy
    assert choose(AccuracyTolerance(), [erm, weaker, constant], erm) == 1


@pytest.mark.parametrize("rule", [Best(), AccuracyTolerance(), Dto(gaps=["tpr_gap_rms"]), FairestWithin()])
def test_a_diverged_variant_is_chosen_only_where_there_is_no_other(rule):
    assert choose(rule, [point(0.5, auprc=0.9, diverged=True), point(0.4, 0.5)], ERM) == 1
    assert choose(rule, [point(0.5, diverged=True)], ERM) == 0


def test_a_method_that_infers_its_groups_is_selected_without_the_confounder():
    scorer, part = scorer_of([90, 10, 10, 90])
    wrong = {"leans": (part.label != part.confounder) & (np.arange(200) % 5 > 0), "even": np.arange(200) % 5 == 0}
    variants = [("erm", "leans"), ("m", "leans"), ("m", "even")]
    found = [
        (VariantId(Draw(None, 0), *one), Predicted(part.label ^ wrong[one[1]], np.zeros(200)), None) for one in variants
    ]
    for blind, expected in (((), "even"), (["m"], "leans")):
        rules = dict.fromkeys(["erm", "m"], Best(metric="accuracy"))
        assert (Draw(None, 0), "m", expected) in score_variants(
            {Draw(None, 0): scorer}, found, rules, blind=blind
        ).chosen
