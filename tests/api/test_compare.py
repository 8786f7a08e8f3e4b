import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import deconfound
from deconfound import InputError
from deconfound.cli import app
from tests.support.made_up import Model, table_of, write_folder
from tests.support.models import save_model
from tests.support.studies import run_here, write_spec


@pytest.mark.slow
def test_a_list_of_models_is_checked_first_then_run_and_compared(tmp_path, tiny_model):
    models = [
        {"name": str(folder), "max_length": 32} for folder in (tiny_model, save_model(tmp_path / "=b", "roberta"))
    ]
    path = write_spec(tmp_path, tiny_model, methods=[{"kind": "leace"}], seeds=[0, 1, 2])
    with pytest.raises(InputError, match="no folder"):
        run_here(path, [f"model={[*models, str(tmp_path / 'absent')]}"])
    assert not list(tmp_path.glob("cache/*/*"))

    compared = run_here(path, [f"model={models}"])
    assert compared.trained == 6
    table = pd.read_csv(tmp_path / "out/comparison.csv")
    folders = [tmp_path / "out" / name for name in table["study"].unique()]
    assert len(folders) == 2
    for folder in folders:
        own = pd.read_csv(folder / "comparison.csv")
        rows = table[table["study"] == folder.name].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows[list(own)], own)
    assert table.groupby("study")["mean"].sum().nunique() == 2
    assert "Compare gains" not in compared.report.read_text()
    assert compared.pooled.empty  # they have one corpus

    (tmp_path / "moved").mkdir()
    moved = folders[0].rename(tmp_path / "moved/=<b>")
    again = deconfound.compare([moved, tmp_path / "out"], tmp_path / "both")
    assert list(pd.read_csv(tmp_path / "both/comparison.csv")["study"].unique()) == ["'=<b>", folders[1].name]
    assert "=&lt;b&gt;" in again.report.read_text()
    for folder, out, words in [(moved, moved, "another --out"), (tmp_path / "cache", tmp_path / "new", "not a result")]:
        with pytest.raises(InputError, match=words):
            deconfound.compare([folder], out)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_gains_are_pooled_over_corpora_and_not_over_studies_of_one_file(tmp_path):
    models = {"erm": Model(), "fair": Model(lean=0.5)}
    changes = {"split": {"kind": "holdout"}, "seeds": [0, 1, 2]}
    first, second = (write_folder(tmp_path / name, models, table_of(600, seed=ord(name)), **changes) for name in "ab")
    same_file = {"path": str(tmp_path / "a/table.csv"), "label": "z", "confounder": "y"}
    third = write_folder(tmp_path / "c", models, data=same_file, **changes)

    compared = deconfound.compare([first, second, third], tmp_path / "all")
    pooled = pd.read_csv(tmp_path / "all/pooled.csv").iloc[0]
    z = stats.norm.isf(compared.comparison.dropna(subset="verdict")["p"].to_numpy() / 2)
    assert (pooled["method"], pooled["corpora"], pooled["verdict"]) == ("fair", 2, "better")
    assert pooled["z"] == pytest.approx(((z[0] + z[2]) / 2 + z[1]) / 2**0.5)
    assert compared.headline.answers[0] == "Pooled over the corpora, fair beats ERM."

    command = CliRunner().invoke(app, ["compare", *map(str, (first, second, third)), "--out", str(tmp_path / "all")])
    assert command.exit_code == 0, command.output
    said = " ".join(command.output.split())
    places = [said.index(words) for words in ("Pooled over the corpora", "Stouffer's z", "gain over ERM", "Report:")]
    assert places == sorted(places)

    (tmp_path / "all/pooled.csv").write_text("mine")
    with pytest.raises(InputError, match=r"pooled\.csv that is not from a comparison"):
        deconfound.compare([first, second], tmp_path / "all")
