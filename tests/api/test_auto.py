"""`auto`, and the sizing of a study to a time, with the real default encoder."""

import json

import pandas as pd
import pytest

import deconfound
from deconfound import InputError, init, load_spec
from deconfound.api.estimate import training_seconds
from deconfound.api.sizing import most_rows
from deconfound.api.study import prepare
from deconfound.model.settings import DEFAULT_ENCODER, QUICK_ENCODER
from deconfound.sweep.cost import Pace
from tests.support.corpora import notes
from tests.support.studies import command, write_spec

AUTO = ["auto", "notes.csv", "--text", "note", "--label", "y", "--confounder", "z", "--to", "model"]


@pytest.mark.slow
def test_auto_ships_what_its_study_recommends_resumes_and_keeps_edits(tmp_path):
    table = notes(320).query("y == z or index % 8 < 3")
    table.to_csv(tmp_path / "notes.csv", index=False)
    done = command(tmp_path, *AUTO, "--recall", 0.9)
    about = json.loads((tmp_path / "model/deconfound.json").read_text())
    shipped = "ship plain training" if about["method"] == "erm" else f"{about['method']}"
    assert shipped in done.stdout.split("\n\n")[0]
    assert about["on_validation"]["recall"]["value"] >= 0.9
    assert pd.read_csv(tmp_path / "results/model/metrics.csv")["seed"].nunique() == 10
    scored = deconfound.predict(tmp_path / "model", notes(420).iloc[320:], "note", quiet=True)
    assert (scored["prediction"].astype(int) == scored["y"]).mean() > 0.6

    spec = tmp_path / "results/model.yaml"
    spec.write_text(spec.read_text().replace(f"seeds: {[*range(10)]}", "seeds: [0, 1]"))
    edited = spec.read_text()
    assert "Running" not in command(tmp_path, *AUTO).stderr.partition("3 of 3")[0]
    assert pd.read_csv(tmp_path / "results/model/metrics.csv")["seed"].nunique() == 2
    assert "has your own edits" in command(tmp_path, *AUTO, "--minutes", 9, status=2).stderr
    assert spec.read_text() == edited


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"out": "model/study"}, "overlap"), ({"recall": 2}, "recall"), ({"minutes": 0}, "--minutes"), ({}, "own edits")],
)
def test_auto_refuses_before_it_trains(tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    (tmp_path / "results/model.yaml").write_text("name: mine\n")
    with pytest.raises(InputError, match=message):
        deconfound.auto(notes(60), "note", "y", "z", to="model", quiet=True, **changes)
    assert [path.name for path in tmp_path.rglob("*.*")] == ["model.yaml"]
    assert (tmp_path / "results/model.yaml").read_text() == "name: mine\n"


@pytest.mark.slow
def test_a_time_that_nothing_fits_gets_the_smallest_study(tmp_path):
    table = notes(800)
    sizes = []
    for minutes in (0.01, 5):
        (tmp_path / "study.yaml").write_text(init(table, "note", "y", "z", minutes=minutes).spec)
        spec = load_spec(tmp_path / "study.yaml")
        sizes.append((spec.model.name, spec.model.train_layers, spec.split.rows))
    assert sizes == [(QUICK_ENCODER, 1, 500), (DEFAULT_ENCODER, 1, None)]


def test_the_time_also_holds_the_model_that_ships_but_the_study_keeps_half(tmp_path, tiny_model):
    path = write_spec(tmp_path, tiny_model, split={"kind": "observed"}, seeds=[0, 1, 2, 3])
    table = notes(4000)

    def plan(model, rows):
        return prepare(load_spec(path, ["model.train_layers=1", f"split.rows={rows or 'null'}"]), data=table)

    study = plan(None, None)
    pace = Pace(trained_row=0.05, predicted_row=0, encoded_text=0.01, text_bytes=1)

    def size(allowed, shipping):
        return most_rows(study.spec.model, study, pace, allowed, plan, shipping)

    whole = size(1e9, False).seconds
    assert size(whole, False).rows is None
    shared = size(whole, True)
    assert shared.seconds + training_seconds(study, pace, 4000 - shared.rows) == pytest.approx(whole, rel=0.05)
    too_short = 1.2 * training_seconds(study, pace, 4000)
    assert size(too_short, True) == size(too_short / 2, False)
