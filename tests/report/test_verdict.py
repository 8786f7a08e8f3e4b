"""What the report says of made-up models whose merit is known."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, recall_score

from deconfound import InputError, load_spec
from deconfound.api.corpus import read_corpus
from deconfound.api.study import rebuild_report
from deconfound.report.answer import answer
from deconfound.report.comparison_tables import comparison, gains, matched_gaps
from deconfound.report.design import design_notes
from deconfound.report.fairness_tables import each_confounder
from deconfound.report.plain import about_study
from deconfound.report.settings import settings_of
from deconfound.report.summary import summary
from deconfound.results.evaluated import evaluate, variants_of
from deconfound.results.manifest import read_manifest
from deconfound.results.recommendation import finding_of, recommend
from tests.support.made_up import Model, table_of, write_folder

ERM, FAIR, HALF, COIN = Model(), Model(lean=0), Model(lean=0.8), Model(0, 0, 0)
SHIFT = {"kind": "shift", "train": 300, "validation": 200, "test": 600}
HOLDOUT = {"kind": "holdout"}
OBSERVED = {"kind": "observed"}


def last_setting(folder, models, *more, **changes):
    """Without drawing anything."""
    out = write_folder(folder, models, *more, **changes)
    return settings_of(evaluate(out, load_spec(folder / "study.yaml"), read_manifest(out)))[-1]


def best(setting):
    (figures,) = summary([setting]).values()
    return [name for name, found in figures.items() if found["best"]]


def stored(folder, method):
    rows = pd.read_parquet(folder / "predictions.parquet").query("method == @method and split == 'test'")
    return rows.merge(pd.read_parquet(folder / "splits.parquet"))


@pytest.mark.slow
def test_a_whole_report_follows_the_verdict(tmp_path):
    models = {"erm": ERM, "fair": Model(2, 0), "half": HALF, "same": ERM, "bad": Model(lean=3)}
    results = rebuild_report(write_folder(tmp_path, models, split=SHIFT | {"alpha_train": [1, 5]}))
    rows = pd.read_csv(results.folder / "comparison.csv").dropna(subset="verdict").query("alpha_train == 5")
    assert set(rows["metric"]) == {"auprc_worst"}
    assert list(rows["verdict"]) == ["better", "better", "unclear", "worse"]
    assert ["*" in row[1] for row in results.headline.tables[1].rows] == [False, True, True, False, True]
    text = results.headline.answers[1]
    assert all(
        words in text for words in ("fair beats ERM", "so it is the best", "bad is worse", "For same it is too close")
    )

    def worst(method, alpha):
        for _, one in stored(results.folder, method).query("alpha_train == @alpha").groupby("seed"):
            weights = (np.where(one["label"] == one["confounder"], shift, 1) for shift in (0.2, 1, 5))
            yield min(average_precision_score(one["label"], one["score"], sample_weight=w) for w in weights)

    erm, fair, ceiling = (np.mean([*worst(*one)]) for one in (("erm", 5), ("fair", 5), ("fair", 1)))
    found = json.loads((results.folder / "summary.json").read_text())["alpha_5"]
    assert rows["difference"].iloc[0] == pytest.approx(fair - erm)
    # Its extra skill is in its own ceiling, and so is not counted as a remedy.
    assert found["fair"]["won_back"] == pytest.approx((fair - erm) / (ceiling - erm), abs=1e-5)
    assert found["fair"]["won_back_low"] < 1 < found["fair"]["won_back_high"]
    assert [name for name in found if found[name]["best"]] == ["fair"]
    latex = (results.folder / "tables/comparison_alpha_5.tex").read_text()
    assert r"\label{tab:comparison-alpha-5}" in latex
    assert r"\_" not in latex
    first_screen, first_plot, second_plot, *_ = results.report.read_text().split("<img")
    assert "Ship fair." in first_screen
    assert "<h2>The statistics" in first_plot
    assert second_plot.count("Each method against ERM") == 2


@pytest.mark.parametrize(
    ("models", "changes", "winner", "words"),
    [
        ({"a": FAIR, "b": FAIR, "c": FAIR}, {}, None, "highest mean, but cannot be told from"),
        ({"a": ERM, "b": ERM}, {}, "erm", "No method is shown to beat ERM on worst-case AUPRC."),
        ({"a": FAIR}, {"seeds": [0, 1]}, "erm", "too few seeds (2) for a verdict. The observed gains"),
        ({"erm": Model(0.5, 4), "a": COIN}, {}, "erm", "still at chance (0.500): no remedy here works"),
        ({"erm": Model(0.5, 6), "a": Model(0.8, 1.4)}, {}, "a", "still at chance (0.500), so no remedy here works"),
        ({"erm": Model(0.5, 6)}, {}, "erm", "leans so hard"),
        ({"erm": COIN}, {}, "erm", "has not learned"),
        ({"a": Model(0.3, 0), "b": HALF}, {"split": HOLDOUT}, "b", "b beats ERM on worst-cell accuracy"),
        (
            {"a": Model(1.2, 0), "b": Model(2.5, 0.8)},
            {"split": HOLDOUT, "verdict": {"metric": "tpr_gap_rms"}},
            "b",
            "under 0.95",
        ),
        ({"erm": Model(diverged=True), "a": FAIR}, {}, "erm", "ERM itself diverged on 5 of 5"),
        ({"erm": Model(1, 3), "a": Model(diverged=True)}, {}, "erm", "No method is shown"),
    ],
)
def test_each_wording(tmp_path, models, changes, winner, words):
    setting = last_setting(tmp_path, {"erm": ERM} | models, **changes)
    assert words in answer(setting)
    assert "the best" not in answer(setting)
    assert best(setting) == [winner] if winner else best(setting) != ["erm"]
    if "seeds" in changes:
        rows = setting.study.comparison
        assert rows[["low", "high", "p", "p_holm"]].isna().all(axis=None)
        assert set(rows["verdict"].dropna()) == {"too_few_seeds"}


def test_diverged_variants_are_marked_and_erm_is_tuned_too(tmp_path):
    broken = Model(diverged=True)
    models = {"erm": [broken, Model(0.5), ERM], "a": [broken, FAIR], "b": broken}
    setting = last_setting(tmp_path, models)
    selection, table = setting.study.selection, comparison(setting)
    assert set(selection.query("selected and method == 'erm'")["variant"]) == {'{"training.epochs": 3}'}
    assert set(selection.query("selected and diverged")["method"]) == {"b"}
    assert [row[0] for row in table.rows] == ["erm", "a", "b ‡"]
    assert [row[-4:-2] for row in table.rows] == [["selection", "3"], ["selection", "2"], ["nowhere", "1"]]
    assert "erm in 5 of 15; a in 5 of 10; b in 5 of 5" in table.warnings[0]
    assert setting.baseline("auprc")[0] == pytest.approx(setting.figure("erm", "auprc_reversed").mean)
    standings = variants_of(tmp_path / "out", setting.study.spec, setting.study.manifest, "a")
    assert [tuple(one) for one in standings.values()] == [(False, True, True), (True, False, False)] * 5


def notes_of(folder, *overrides):
    spec = load_spec(folder / "study.yaml", overrides)
    corpus = read_corpus(spec)
    return " ".join(map(str, design_notes(spec, spec.split.splits(corpus, spec.seeds).items, corpus.shape)))


def test_an_undefined_metric_is_named_before_training_and_after(tmp_path):
    table = table_of().assign(z=lambda rows: rows["y"])
    setting = last_setting(tmp_path, {"erm": Model(1, 0), "a": Model(3, 0)}, table, split=HOLDOUT)
    assert "undefined: no class has test rows in two groups" in answer(setting)
    assert best(setting) == ["erm"]
    assert notes_of(tmp_path).startswith("Warning: there will be no verdict")
    assert "With 5 seeds and 1 rival to ERM" in notes_of(tmp_path, "verdict.metric=accuracy")
    assert "Warning: 2 seeds will give" in notes_of(tmp_path, "verdict.metric=accuracy", "seeds=[0, 1]")
    with pytest.raises(InputError, match="auprc_worst is not defined under holdout"):
        notes_of(tmp_path, "verdict.metric=auprc_worst")


def test_a_tiny_cell_that_decides_is_named(tmp_path):
    table = table_of()
    table.loc[:15, ["y", "z"]] = 2, 0
    setting = last_setting(tmp_path, {"erm": Model(0, 50), "a": Model(0, 50)}, table, split=HOLDOUT, seeds=[0, 1, 2])
    assert "all score 0 on worst-cell accuracy" in answer(setting)
    assert "a test cell has only 4 rows" in notes_of(tmp_path)


@pytest.mark.slow
def test_three_classes_by_four_groups(tmp_path):
    split = SHIFT | {"test": 1200, "favours": {"0": ["0", "3"], "1": "1", "2": "2"}, "known_confounder": 0.5}
    out = write_folder(tmp_path, {"erm": ERM, "fair": FAIR}, table_of(4800, 3, 4), split=split, seeds=[0, 1, 2])
    results = rebuild_report(out)
    assert "fair beats ERM on worst-case accuracy" in results.headline.answers[0]
    assert {"accuracy_by_shift", "accuracy_by_cell_alpha_5"} <= {path.stem for path in out.glob("figures/*.png")}
    fair = results.comparison.query("method == 'fair'").set_index("metric")
    shortfall = fair["mean"]["accuracy"] - fair["mean"]["accuracy_worst"]
    assert fair["noise_floor"]["accuracy_worst"] == pytest.approx(shortfall, abs=0.012)
    assert shortfall > 0.012


@pytest.mark.slow
def test_the_worst_unseen_group_decides(tmp_path):
    models = {"erm": ERM, "fair": FAIR}
    out = write_folder(tmp_path, models, table_of(1500, 3, 3), split={"kind": "unseen_group"}, seeds=[0, 1, 2])
    results = rebuild_report(out)
    scores = stored(out, "erm").groupby(["seed", "held_out"])[["label", "prediction"]]
    scores = scores.apply(lambda one: balanced_accuracy_score(one["label"], one["prediction"]))
    erm = results.comparison.query("method == 'erm'").set_index("metric")["mean"]
    assert erm["balanced_accuracy_worst"] == pytest.approx(scores.groupby("seed").min().mean())
    assert "tpr_gap_rms" not in erm
    assert set(results.metrics["held_out"]) == {0, 1, 2}
    assert f"| erm | 2 | {scores[:, 2].mean():.3f} ±" in (out / "tables/unseen_groups.md").read_text()


def test_each_crossed_confounder_has_its_own_gaps(tmp_path):
    table = table_of().assign(other=np.arange(2400) % 2)
    setting = last_setting(tmp_path, {"erm": ERM}, table, {"confounder": ["other", "z"]}, split=HOLDOUT, seeds=[0])
    rows = stored(tmp_path / "out", "erm")
    for column, found in zip(("other", "z"), each_confounder(setting).rows, strict=True):
        rates = [
            recall_score(one["label"], one["prediction"])
            for _, one in rows.groupby(table[column][rows["row"]].to_numpy())
        ]
        assert found[0] == column
        assert found[2].startswith(f"{np.ptp(rates):.3f} (0.0")


def test_won_back_is_given_only_where_erm_is_shown_to_lose(tmp_path):
    """A method that is just more skilful has a higher ceiling, though confounding costs ERM nothing."""
    models = {"erm": Model(1, 0), "skilful": Model(2.5, 0)}
    setting = last_setting(tmp_path, models, split=SHIFT | {"alpha_train": [1, 5]}, seeds=[0, 1, 2, 3])
    assert setting.ruling.leader == "skilful"
    assert np.isnan(setting.won_back("skilful").mean)
    assert "wins back" not in answer(setting)


def test_only_primary_rivals_get_a_verdict_and_count_in_the_correction(tmp_path):
    models = {"erm": ERM, "a": HALF, "b": ERM, "outside": FAIR, "control": FAIR}
    setting = last_setting(tmp_path, models, controls=["control"], verdict={"primary": ["a", "b"]}, seeds=[0, 1, 2, 3])
    rows = setting.study.comparison.query("metric == 'auprc_worst'").set_index("method")
    assert list(rows["role"]) == ["baseline", "rival", "rival", "other", "control"]
    assert rows["verdict"].dropna().to_dict() == {"a": "better", "b": "unclear"}
    assert rows["p_holm"]["a"] == pytest.approx(2 * rows["p"]["a"])
    assert (rows["low"][["outside", "control"]] > rows["low"]["a"]).all()
    assert [row[-1] for row in gains(setting).rows] == ["better", "too close to call", "not primary", "control"]
    assert recommend(setting.study).method == "a"
    for primary, words in (("nobody", "has no 'nobody'"), ("erm", "is the baseline")):
        with pytest.raises(InputError, match=words):
            notes_of(tmp_path, f"verdict.primary=[{primary}]")
    with pytest.raises(InputError, match="is a control"):
        notes_of(tmp_path, "methods=[{kind: dfl, detector: control}]", "verdict.primary=dfl")
    assert "1 rival to" in notes_of(
        tmp_path, "methods=[{kind: dfl, detector: control}, {kind: jtt}]", "verdict.primary=null"
    )


def test_the_reference_rows_are_in_the_tables_and_are_no_rivals(tmp_path):
    table = table_of(800)
    table["text"] = [f"{('calm', 'ache')[y]} note {row}" for row, y in enumerate(table["y"])]
    data = {"near_copies": False}
    setting = last_setting(tmp_path, {"erm": ERM, "fair": FAIR}, table, data, True, split=OBSERVED, seeds=[0, 1, 2])
    rows = setting.study.comparison.query("metric == 'balanced_accuracy'").set_index("method")
    assert rows["mean"]["(TF-IDF)"] == 1
    assert rows["mean"]["(coin)"] == pytest.approx(0.5, abs=0.06)
    assert setting.ruling.rivals == ["fair"]
    for table in (comparison(setting), gains(setting), matched_gaps(setting)):
        assert [row[0] for row in table.rows][-2:] == ["(TF-IDF)", "(coin)"]
    assert "logistic regression scores 1.000, above every method" in answer(setting)


def test_a_gap_that_is_closed_by_flagging_nothing_opens_again_at_matched_recall(tmp_path):
    setting = last_setting(tmp_path, {"erm": ERM, "shy": Model(bias=-5), "fair": FAIR}, split=HOLDOUT, seeds=[0])
    own, matched = (
        {one: setting.figure(one, name).mean for one in setting.shown} for name in ("fpr_gap", "fpr_gap_matched")
    )
    assert own["shy"] < 0.1 < 0.4 < own["erm"]
    assert matched["shy"] == pytest.approx(own["erm"], abs=0.08)
    assert matched["fair"] < 0.1

    erm, shy = (stored(tmp_path / "out", name) for name in ("erm", "shy"))
    threshold = np.sort(shy.query("label == 1")["score"])[-erm.query("label == 1")["prediction"].sum()]
    rates = (shy["score"] >= threshold)[shy["label"] == 0].groupby(shy["confounder"]).mean()
    assert matched["shy"] == pytest.approx(np.ptp(rates))


def test_a_collapse_of_erm_on_some_splits_is_in_the_headline(tmp_path):
    setting = last_setting(tmp_path, {"erm": Model(2, 0, fails=0.3)}, split=HOLDOUT, seeds=list(range(6)))
    failed = (stored(tmp_path / "out", "erm").groupby("seed")["prediction"].nunique() == 1).sum()
    assert 0 < failed <= 3
    assert f"collapsed to near chance on validation on {failed} of 6 splits" in answer(setting)


def test_unequal_tuning_is_named_in_both_directions_and_beside_a_win(tmp_path):
    tuned = {"kind": "jtt", "name": "a", "upweight": 1, "training": {"learning_rate": [1e-4, 1e-3]}}
    setting = last_setting(tmp_path, {"erm": ERM, "a": FAIR}, methods=[tuned], seeds=[0, 1, 2])
    assert "But more values of learning_rate are tried for a than for ERM" in answer(setting)
    assert "for a than for ERM, so" in notes_of(tmp_path)
    assert "unfair" not in notes_of(tmp_path, "training.learning_rate=[1e-4, 1e-3]")
    assert "for ERM than for a, so" in notes_of(tmp_path, "training.learning_rate=[1e-5, 1e-4, 1e-3]")


def test_the_recommendation_gives_the_winner_and_its_counts(tmp_path):
    study = last_setting(
        tmp_path, {"erm": ERM, "fair": FAIR, "bad": Model(lean=3)}, split=OBSERVED, seeds=[0, 1, 2, 3]
    ).study
    found = recommend(study)
    assert (found.method, found.shown, finding_of(study, "bad")) == ("fair", True, "worse")

    def right(method, *by):
        rows = stored(tmp_path / "out", method)
        return 100 * (rows["prediction"] == rows["label"]).groupby([rows[name] for name in ("seed", *by)]).mean()

    erm, fair = (right(name, "label", "confounder").groupby(level=[1, 2]).mean() for name in ("erm", "fair"))
    label, group = worst = erm.idxmin()
    leans, harms, ship = about_study(study)
    assert leans.startswith("Plain training leans on the confounder")
    assert harms.startswith(
        f"It harms the group '{group}' most. Of 100 '{label}' texts in the group '{group}' it gets {erm.min():.0f} "
        f"right, against {erm[label, 1 - group]:.0f} in the group '{1 - group}'."
    )
    change = (right("erm") - right("fair")).mean()
    assert ship.startswith(
        f"Ship fair. Of 100 '{label}' texts in the group '{group}' it gets {fair[worst]:.0f} right, where plain "
        f"training gets {erm[worst]:.0f}. Overall it gets {abs(change):.0f} in 100 {'more' if change > 0 else 'fewer'}"
    )


@pytest.mark.parametrize(("cap", "advice"), [(None, "above all of"), (400, "raise `split.rows`")])
def test_the_first_screen_says_what_to_ship_where_nothing_leans_or_helps(tmp_path, cap, advice):
    models = {"erm": FAIR, "a": Model(skill=1, lean=0)}
    study = last_setting(tmp_path, models, split=OBSERVED | {"rows": cap}, seeds=[0, 1, 2]).study
    leans, ship, settle, *capped = about_study(study)
    assert [text.startswith("The study used 400 of the") for text in capped] == [True] * bool(cap)
    assert leans.startswith("Plain training is not shown to lean")
    assert ship.startswith("No remedy is shown to help, so ship plain training (erm)")
    assert advice in settle


@pytest.mark.parametrize(("rival", "expected"), [(FAIR, "a"), (Model(lean=2.5), "erm"), (COIN, "erm")])
def test_with_no_verdict_a_steady_leader_is_still_the_one_to_ship(tmp_path, rival, expected):
    found = recommend(last_setting(tmp_path, {"erm": ERM, "a": rival}, seeds=[0, 1]).study)
    assert (found.method, found.shown) == (expected, False)
