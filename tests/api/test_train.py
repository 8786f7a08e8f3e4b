import json
import os
import re
import resource
from functools import partial

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard

from deconfound import InputError, TrialError, export, load_spec, predict, train
from deconfound.api.corpus import read_corpus
from deconfound.api.predictor import Predictor
from deconfound.evaluation.recalibration import fit_calibration
from deconfound.protocols.sampling.whole import whole_corpus
from tests.support.checkpoints import plain_probabilities
from tests.support.corpora import FILLER, notes
from tests.support.models import save_model
from tests.support.studies import DATA, command, run_here, write_spec

pytestmark = pytest.mark.slow


def trained(path, method, *overrides, force=True, **more):
    options = {"overrides": overrides, "cache": path.parent / "cache", "quiet": True, "force": force}
    return train(path, method, path.parent / "model", **options, **more)


def about(folder):
    return json.loads((folder / "deconfound.json").read_text())


def split_of(path):
    return whole_corpus(read_corpus(load_spec(path)), 0).items[0]


def test_every_row_is_used_and_the_plain_checkpoint_is_calibrated(tmp_path, tiny_model):
    hostile, table = "<b>|{{ x }}", notes(1600)
    table = table[(table["y"] == 0) | (table.index // 4 % 4 < 1) | (table.index % 32 < 8)].reset_index(drop=True)
    table["z"] = table["z"].map({0: "north", 1: hostile})
    data = DATA | {"positive": {"confounder": hostile}}
    too_large = {"kind": "shift", "train": 50_000}
    path = write_spec(tmp_path, tiny_model, table[:900], data=data, split=too_large, methods=[{"kind": "reweight"}])
    shipped, split = trained(path, "reweight"), split_of(path)
    assert sorted([*split.train.row, *split.validation.row]) == [*range(900)]
    assert not set(table["patient"][split.train.row]) & set(table["patient"][split.validation.row])
    assert about(shipped.folder)["rows"] == {"training": len(split.train), "validation": len(split.validation)}

    # At the maximum of the likelihood, the mean probability is the class's share, which `reweight` had put at a half.
    found = plain_probabilities(shipped.folder, table["note"][split.validation.row])
    assert found[:, 1].mean() == pytest.approx(table["y"][:900].mean(), abs=0.01) != pytest.approx(0.5, abs=0.1)
    again = fit_calibration(np.log(found), split.validation.label, np.bincount(table["y"][:900]))
    assert [*again.temperature, *again.bias] == pytest.approx([1, 1, 0, 0], abs=1e-3)

    card = ModelCard.load(shipped.card)
    north = split.validation.confounder == 0
    accuracy = ((found[:, 1] > table["y"][:900].mean()) == split.validation.label)[north].mean()
    assert (card.data.pipeline_tag, card.data.tags) == ("text-classification", ["deconfound", "reweight"])
    assert f"| north | {north.sum()} | {len(set(split.validation.unit[north]))} | {accuracy:.3f} (" in card.text
    assert "| the whole corpus | 900 |" in card.text
    assert r"&lt;b&gt;\|{{ x }}" in card.text
    private = [*table["note"], *table["patient"], str(tiny_model.parent), "<b>"]
    assert [text for text in private if text in card.content] == []
    assert "&lt;b&gt;" in shipped._repr_html_()


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "leace"},
        {"kind": "adjusted_soup", "runs": 1},
        {"kind": "dual_filter", "top_percent": 5, "mask": "union"},
    ],
    ids=lambda entry: entry["kind"],
)
def test_erased_averaged_and_masked_models_of_three_classes_are_calibrated(tmp_path, tiny_model, entry):
    table = notes(180, 3, 3).query("y == 0 or index // 18 % 2 == 0").reset_index(drop=True)
    path = write_spec(tmp_path, tiny_model, table, methods=[entry], training={"epochs": 1, "batch_size": 96})
    found = plain_probabilities(trained(path, entry["kind"]).folder, table["note"][split_of(path).validation.row])
    assert found.mean(0) == pytest.approx([0.5, 0.25, 0.25], abs=0.02)


def test_a_decoder_with_lora_on_pairs_from_a_dataframe(tmp_path):
    table = notes(600).query("y == 0 or index % 16 < 8").assign(other=lambda rows: rows["note"].str[:3])
    spec = {
        "data": {"text": ["note", "other"], "label": "y", "confounder": "z", "unit": "patient"},
        "model": {"name": save_model(tmp_path / "base", "gpt2"), "max_length": 32, "lora": {"rank": 2}},
        "training": {"epochs": 1, "learning_rate": 5e-3},
        "methods": [{"kind": "reweight"}],
    }
    shipped = train(spec, "reweight", tmp_path / "model", cache=tmp_path / "cache", data=table, quiet=True, force=True)
    found = plain_probabilities(shipped.folder, table["note"], table["other"])
    assert found[:, 1].mean() == pytest.approx(1 / 3, abs=0.04)  # though its head has no bias
    np.testing.assert_allclose(predict(shipped, table, ["note", "other"], quiet=True)[["p_0", "p_1"]], found, atol=1e-4)
    with pytest.raises(InputError, match="trained on pairs"):
        predict(shipped, table, "note")


def test_a_grid_is_chosen_on_validation_or_by_a_study(tmp_path, tiny_model):
    methods = [
        {"kind": "logit_adjust", "training": {"learning_rate": [1e-9, 5e-3]}},
        {"kind": "dfr", "penalty": [0.01, 1, 100]},
    ]
    path = write_spec(tmp_path, tiny_model, methods=methods, seeds=[0, 1, 2])
    shipped = trained(path, "logit_adjust")
    assert about(shipped.folder)["variant"]["training.learning_rate"] == 5e-3
    assert "Of its 2 variants, the rule best chose" in repr(shipped)

    results = run_here(path, [f"methods={json.dumps(methods[1:])}"])
    votes = results.selection.query("method == 'dfr'").groupby("variant", sort=False)["selected"].sum()
    for grid in ("[0.01, 1, 100]", "7"):
        shipped = trained(path, "dfr", f"methods.dfr.penalty={grid}", from_=results.folder)
        assert about(shipped.folder)["variant"] == json.loads(votes.idxmax())
        assert f"on {votes.max()} of 3 splits" in shipped.card.read_text()
    with pytest.raises(InputError, match="has no 'logit_adjust'"):
        trained(path, "logit_adjust", from_=results.folder)

    exported = export(
        results.folder, "dfr", tmp_path / "model", cache=tmp_path / "cache", seed=1, variant={"penalty": 1}
    )
    stored = results.predictions.query(
        """method == 'dfr' and seed == 1 and split == 'test' and variant == '{"penalty": 1}'"""
    )
    rows = notes().loc[stored["row"]].assign(prediction=stored["prediction"].to_numpy()).query("z == 1")
    assert (
        f"| 1 | 40 | {rows['patient'].nunique()} | {(rows['prediction'] == rows['y']).mean():.3f} ("
        in exported.card.read_text()
    )
    assert "made-up skew, an alpha of 3" in exported.card.read_text()
    assert "calibration" not in about(exported.folder)


def test_rows_with_no_group_are_used_too(tmp_path, tiny_model):
    table = notes(240).astype({"z": object})
    table.loc[table.index // 8 % 3 > 0, "z"] = ""
    path = write_spec(tmp_path, tiny_model, table, methods=[{"kind": "reweight"}, {"kind": "dfr"}])
    for method, overrides in (("dfr", ()), ("reweight", ["methods.reweight.groups=imputed"])):
        assert sum(about(trained(path, method, *overrides).folder)["rows"].values()) == 240
    card = (tmp_path / "model/README.md").read_text()
    assert "| (no group) | 80 | 80 |" in card
    assert "reweight imputed its groups from 40 labelled units" in card
    chosen = trained(path, "dfr", "methods.dfr.groups=inferred", "methods.dfr.penalty=[1, 10]")
    assert "Of its 2 variants" in chosen.card.read_text()
    assert "dfr found no clusters" in chosen.card.read_text()
    with pytest.raises(InputError, match="imputed"):
        trained(path, "reweight")


def test_where_a_few_rows_lack_a_group_a_method_that_needs_it_trains_on_the_rest(tmp_path, tiny_model):
    table = notes(160).astype({"z": object})
    table.loc[:39, "z"] = ""
    table.loc[200] = ["good film", None, 0, "P"]
    path = write_spec(tmp_path, tiny_model, table, methods=[{"kind": "reweight"}], training={"epochs": 1})
    shipped = trained(path, "reweight")
    lacking = int((split_of(path).train.confounder < 0).sum())
    assert sum(about(shipped.folder)["rows"].values()) == 160 - lacking < 160
    assert f"have none: up to {lacking}" in shipped.card.read_text()
    assert "empty label" in shipped.card.read_text()  # the table's own note


def test_a_model_is_replaced_whole_or_not_at_all(tmp_path, tiny_model, monkeypatch):
    path = write_spec(tmp_path, tiny_model, notes(80))
    for method, overrides, message in [
        ("ern", (), "Did you mean 'erm'"),
        ("erm", ("data.label=why",), "no column 'why'"),
        ("erm", ("data.unit=y",), "under two classes"),
        ("erm", (f"model=[{tiny_model}, {{name: {tiny_model}, max_length: 8}}]",), "model"),
    ]:
        with pytest.raises(InputError, match=message):
            trained(path, method, *overrides)
    assert {one.name for one in tmp_path.iterdir()} == {"study.yaml", "notes.csv"}

    with pytest.raises(InputError, match="not empty"):
        train(path, "erm", tmp_path, cache=tmp_path / "cache")

    folder = trained(path, "erm").folder
    before = content(folder)
    limit = len(before["model.safetensors"]) - 1
    small_files = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    line = ["train", "study.yaml", "--method", "erm", "--to", "model", "--force", "--set", "seeds=1"]
    said = command(tmp_path, *line, status=1, before=small_files).stderr
    assert ("the disk is full" in said, "Traceback" in said) == (True, False)
    assert content(folder) == before
    assert {one.name for one in tmp_path.iterdir()} == {"study.yaml", "notes.csv", "cache", ".deconfound", "model"}


def content(folder):
    return {one.name: one.read_bytes() for one in folder.iterdir()}


@pytest.mark.parametrize("format_version", [1, 2])
def test_only_the_files_that_were_written_are_replaced(tmp_path, tiny_model, format_version):
    path = write_spec(tmp_path, tiny_model, notes(80), training={"epochs": 1})
    folder = trained(path, "erm").folder
    before = content(folder)
    if format_version == 1:
        (folder / "deconfound.json").write_text('{"format_version": 1}')
        os.utime(folder / "deconfound.json", (0, 0))
    mine = dict.fromkeys(["model_v1.safetensors", "tokenizer_notes.md", "vocab.csv", "vocab.txt", "README.md"], b"mine")
    for name, text in mine.items():
        (folder / name).write_bytes(text)
    folder.chmod(0o700)
    (folder / "model.safetensors").chmod(0o600)

    said = command(tmp_path, "train", path, "--method", "erm", "--to", "model", "--force", "--set", "seeds=1").stderr
    after = content(folder)
    mine["README.md.kept-1"] = mine.pop("README.md")
    assert "kept as README.md.kept-1" in said
    assert {name: text for name, text in after.items() if name not in before} == mine
    assert after["model.safetensors"] != before["model.safetensors"]
    assert [one.stat().st_mode & 0o777 for one in (folder, folder / "model.safetensors")] == [0o700, 0o600]


def rare(rows):
    """A class of 1 in 17, whose words are twice as common in the other, so that it is never the likeliest."""
    rng = np.random.default_rng(rows)
    label = (np.arange(rows) % 17 == 0).astype(int)
    words = np.where(label | (rng.random(rows) < 0.15), "good great", "bad poor")
    texts = [" ".join([*rng.choice(FILLER, 6), one]) for one in words]
    return pd.DataFrame({"note": texts, "y": label, "z": np.arange(rows) % 2, "patient": np.arange(rows)})


def test_a_rare_class_is_found_and_an_operating_point_holds_on_new_rows(tmp_path, tiny_model):
    table, new = rare(1020), rare(1700)
    path = write_spec(tmp_path, tiny_model, table)

    def rates(**options):
        flagged = predict(tmp_path / "model", new, "note", quiet=True, **options)["prediction"] == "1"
        return flagged[new["y"] == 1].mean(), flagged[new["y"] == 0].mean()

    shipped = trained(path, "erm", force=False)
    assert rates() == pytest.approx((1, 0.15), abs=0.05)
    assert rates(threshold=0.5)[0] < 0.5
    assert about(shipped.folder)["rule"]["shares"] == pytest.approx([16 / 17, 1 / 17])
    assert not about(shipped.folder)["collapsed"]
    assert "its top label is the likeliest class" in shipped.card.read_text()
    assert "so they flatter it" in shipped.card.read_text()
    predictor = Predictor(shipped.folder, 1)
    assert predictor.trained_share(table["note"]).value == pytest.approx(0.8, abs=0.1)
    assert predictor.trained_share(new["note"]).value < 0.1

    for aim, wanted, measured in (("recall", 0.6, 0), ("fpr", 0.08, 1)):
        shipped = trained(path, "erm", **{aim: wanted})
        found = about(shipped.folder)["on_validation"][aim]
        assert found["value"] >= wanted if aim == "recall" else found["value"] <= wanted
        assert found["low"] <= rates()[measured] <= found["high"]
        for text in (repr(shipped), shipped.card.read_text()):
            ends = re.findall(r"95% interval: ([\d.]+) to ([\d.]+)", text)[measured]
            assert [*map(float, ends)] == pytest.approx([100 * found["low"], 100 * found["high"]], abs=0.5)

    assert about(trained(path, "erm", threshold=0.999).folder)["collapsed"]
    assert rates() == (0, 0)
    for options, message in (({"recall": 90}, "between 0 and 1"), ({"recall": 0.9, "fpr": 0.1}, "Give one")):
        with pytest.raises(InputError, match=message):
            trained(path, "erm", **options)


def test_a_model_that_guesses_is_written_only_by_force(tmp_path, tiny_model, capsys):
    table = notes(200).assign(y=np.random.default_rng(0).integers(2, size=200))
    path = write_spec(tmp_path, tiny_model, table)
    with pytest.raises(TrialError, match=r"no better than guessing.*--force"):
        trained(path, "erm", force=False)
    assert {one.name for one in tmp_path.iterdir()} == {"study.yaml", "notes.csv", "cache"}
    shipped = trained(path, "erm")
    assert "no better than guessing" in shipped.card.read_text()
    predict(shipped, table[:3], "note")
    assert "no better than guessing" in capsys.readouterr().err


@pytest.mark.parametrize("validation", ["validation", "train"])
def test_rows_marked_test_are_measured_and_change_nothing(tmp_path, tiny_model, validation):
    table = notes(240).assign(part=["train"] * 160 + [validation] * 40 + ["test"] * 40)
    path = write_spec(tmp_path, tiny_model, table, data=DATA | {"part": "part"})
    shipped = trained(path, "erm")
    split, before = split_of(path), content(shipped.folder)
    assert sorted([*split.train.row, *split.validation.row]) == [*range(200)]
    assert validation == "train" or list(split.validation.row) == [*range(160, 200)]
    scored = predict(shipped, table[200:], "note", quiet=True)
    recall = (scored.query("y == 1")["prediction"] == "1").mean()
    assert f"On the test rows (40), it finds {100 * recall:.0f}" in shipped.card.read_text()

    table.loc[200:, ["note", "y"]] = [[f"good {number}", int(number > 3)] for number in range(40)]
    table.to_csv(tmp_path / "notes.csv", index=False)
    assert content(trained(path, "erm").folder)["model.safetensors"] == before["model.safetensors"]


def test_the_card_says_when_the_study_found_the_method_worse(tmp_path, tiny_model):
    methods = [{"kind": "reweight", "training": {"learning_rate": 1e-9}}]
    options = {"split": {"kind": "holdout"}, "seeds": [0, 1, 2], "verdict": {"metric": "auroc"}}
    path = write_spec(tmp_path, tiny_model, methods=methods, **options)
    folder = run_here(path).folder
    assert about(trained(path, None, from_=folder).folder)["method"] == "erm"
    shipped = trained(path, "reweight", from_=folder)
    assert "found reweight worse than plain training" in repr(shipped)
    assert "found reweight worse than plain training" in shipped.card.read_text().split("##")[0]


@pytest.mark.parametrize("entry", [{"kind": "erm"}, {"kind": "reweight", "groups": "inferred"}])
def test_a_table_with_no_confounder_trains_and_its_card_claims_nothing_of_groups(tmp_path, tiny_model, entry):
    data = {name: value for name, value in DATA.items() if name != "confounder"}
    path = write_spec(tmp_path, tiny_model, notes(120), data=data, methods=[entry])
    card = trained(path, entry["kind"]).card.read_text()
    assert "No group was measured" in card
    assert "Each group" not in card


def test_the_card_gives_the_figures_of_each_extra_test(tmp_path, tiny_model):
    site = notes(260)[200:].assign(z=7)
    site.to_csv(tmp_path / "site.csv", index=False)
    site.query("y == 0").to_csv(tmp_path / "healthy.csv", index=False)
    data = DATA | {"extra_tests": {"new site": "site.csv", "healthy": "healthy.csv"}}
    shipped = trained(write_spec(tmp_path, tiny_model, notes(200), data=data), "erm")
    flagged = (predict(shipped, site, "note", quiet=True)["prediction"] == "1").groupby(site["y"]).mean()
    for text in (repr(shipped), shipped.card.read_text().split("##")[0]):
        assert f"On the rows of 'new site' (60), it finds {100 * flagged[1]:.0f}" in text
        assert f"On the rows of 'healthy' (30), it wrongly flags {100 * flagged[0]:.0f}" in text
    assert sum(about(shipped.folder)["rows"].values()) == 200
