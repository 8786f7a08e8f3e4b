"""The benchmark's design, docs/benchmark.csv, what is made from it, and how its figures are measured."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.remedies import page, picture, table
from benchmarks.remedies.measure import differences, measure, require_as_listed
from deconfound import InputError, load_spec
from deconfound.methods import BUILT_IN
from deconfound.spec.entry import points
from tests.support.corpora import notes
from tests.support.studies import run_here, write_spec

STUDIES = table.listed_studies()


def made_up(gains, reach=0.03, p=0.04):
    """One study's rows, in which ERM scores 0.7 and each rival has its gain."""
    rows = [{"method": "erm", "role": "baseline", "gain": 0}, {"method": "(coin)", "role": "reference", "gain": -0.2}]
    for method, gain in gains.items():
        rows.append(
            {"method": method, "role": "rival", "gain": gain, "low": gain - reach, "high": gain + reach, "p": p}
        )
    rows = pd.DataFrame(rows).reindex(columns=[*table.WORDS, *table.NUMBERS])
    return rows.assign(
        score=0.7 + rows["gain"], reads="training", verdict="", barred="", usual=0.9, collapsed=0, train_rows=2000
    )


@pytest.fixture
def two_studies(tmp_path):
    path = tmp_path / "benchmark.csv"
    rows = table.read().iloc[:0]
    for name, own in (
        ("all_reviews", made_up({"a": 0.2, "b": 0.01, "only_here": 0.25}, reach=0.04)),
        ("all_bios_pair", made_up({"a": 0.1, "b": -0.03})),
    ):
        table.write(table.with_study(rows, name, own), path)
        rows = table.read(path)
    return rows


def test_the_docs_have_the_tables_numbers():
    """If this fails, run `make docs`."""
    rows = table.read()
    for path, text in page.pages(rows).items():
        assert path.read_text("utf-8") == text
    assert picture.PICTURE.exists() == any(rows["study"].str.startswith("all_"))


def test_the_table_has_each_study_as_its_spec_is_now():
    """If this fails, run `make benchmark`."""
    for name, rows in table.read().groupby("study"):
        assert list(rows["method"]) == [*(entry.title for entry in STUDIES[name].methods), "(TF-IDF)", "(coin)"]
        assert set(rows["seeds"]) == {len(STUDIES[name].seeds)}


def test_all_methods_have_the_same_seeds_training_and_tries_and_the_rivals_are_declared():
    first_seen = {}
    grids = {"dual_filter_grid": 12, "dfl_grid": 5, "inlp": 6}
    for spec in STUDIES.values():
        assert list(spec.seeds) == list(range(20, 30))
        assert set(spec.verdict.primary) < {entry.title for entry in spec.methods}
        assert not grids.keys() & spec.verdict.primary
        for entry in spec.methods:
            assert entry.training is None
            assert len(points(entry, spec.training, 1)) == grids.get(entry.title, 1)
            assert first_seen.setdefault(entry.title, entry) == entry


def test_every_method_is_run():
    kinds = {name: {entry.kind for entry in spec.methods} for name, spec in STUDIES.items() if name.startswith("all_")}
    assert kinds.pop("all_bios_pair") == set(BUILT_IN)
    assert list(kinds.values()) == [set(BUILT_IN) - {"swap", "scrub"}] * 3


def test_means_over_corpora_on_paper(two_studies):
    means = table.over_corpora(two_studies)
    assert list(means.index) == ["a", "erm", "b", "(coin)"]
    assert means.loc["a", ["score", "gain", "low", "high"]].tolist() == pytest.approx([0.85, 0.15, 0.125, 0.175])
    assert 2 * stats.combine_pvalues([0.02, 0.02], "stouffer").pvalue < 0.05 / 2
    assert list(means["verdict"]) == ["better", "", "unclear", ""]
    barred = two_studies.assign(barred=np.where(two_studies["study"] == "all_reviews", "collapsed", ""))
    assert table.over_corpora(barred)["verdict"]["a"] == "unclear"


def test_a_study_is_replaced_in_its_place_and_the_page_counts_those_that_are_missing(two_studies):
    rows = table.with_study(two_studies, "all_bios_pair", made_up({"a": 0.2, "b": 0}))
    assert list(rows["study"].unique()) == [name for name in STUDIES if name in ("all_reviews", "all_bios_pair")]
    texts = page.pages(rows)
    assert all("| `a` | 0.900 | +0.200 | +0.175 to +0.225 | **better** |" in text for text in texts.values())
    assert f"**{len(STUDIES) - 2} of the {len(STUDIES)} [studies]" in texts[page.PAGE]
    assert "| `only_here` |  | 0.950 |" in texts[page.PAGE]


def test_the_plot_has_each_score_with_the_interval_of_its_gain(two_studies):
    (panel,) = picture.draw(two_studies).axes
    assert [label.get_text() for label in panel.get_yticklabels()] == ["a", "erm", "b"]
    top = [list(line.get_xdata()) for line in panel.lines if set(line.get_ydata()) == {0}]
    assert top[1:] == [pytest.approx([0.825, 0.875]), pytest.approx([0.85])]


@pytest.mark.slow
def test_a_folders_figures_are_those_of_its_predictions_and_a_trial_run_is_refused(tmp_path, tiny_model):
    spec = write_spec(
        tmp_path,
        tiny_model,
        notes(360),
        methods=[{"kind": "reweight"}, {"kind": "dfl", "gamma": [1, 8], "temperature": 2}],
        split={"kind": "shift", "alpha_train": 5, "train": 36, "validation": 24, "test": 48},
        training={"epochs": 4, "batch_size": 12, "learning_rate": 5e-3},
        verdict={"metric": "accuracy_worst", "primary": "reweight"},
        seeds=[0, 1, 2],
    )
    results = run_here(spec)
    found = measure(results.folder).set_index("method")

    rows = results.predictions.query("split == 'test'").merge(pd.read_parquet(results.folder / "splits.parquet"))
    rows = rows.assign(right=rows["prediction"] == rows["label"], aligned=rows["label"] == rows["confounder"])
    cells = rows.groupby(["method", "seed", "aligned", "label"])["right"].mean().unstack().mean(axis=1).unstack()
    usual, opposite = ((5 * cells[aligned] + cells[not aligned]) / 6 for aligned in (True, False))
    worst = np.minimum(usual, opposite)
    expected = [worst["reweight"].mean(), (worst["reweight"] - worst["erm"]).mean(), usual["reweight"].mean()]
    assert found.loc["reweight", ["score", "gain", "usual"]].tolist() == pytest.approx(expected)
    reported = results.comparison.query("metric == 'accuracy_worst'").set_index("method")
    assert found.loc["reweight", ["low", "high"]].tolist() == pytest.approx(
        reported.loc["reweight", ["low", "high"]].tolist()
    )
    assert list(found["role"]) == ["baseline", "rival", "other", "reference", "reference"]
    assert list(found["cost"][:3]) == pytest.approx([1, 1, 2])

    assert differences(results.folder, load_spec(spec)) == []
    assert differences(results.folder, load_spec(spec, ["methods.dfl.gamma=1"])) == ["methods"]
    with pytest.raises(InputError, match="no study mine under `benchmark`"):
        require_as_listed(results.folder, "mine")
    with pytest.raises(InputError, match=r"differs from its spec in .*seeds"):
        require_as_listed(results.folder, "all_reviews")
