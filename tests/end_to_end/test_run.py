"""The real command, with real Ray and the real small BERT."""

import json
import re
import subprocess
import sys
import zipfile
from functools import partial

import nbformat
import pandas as pd
from nbclient import NotebookClient

from tests.support import corpora
from tests.support.preloaded import import_from
from tests.support.studies import ROOT, SMALL_BERT, command, write_spec

SMALL = [f"model={{name: {SMALL_BERT}, max_length: 24}}", "training.epochs=1", "seeds=[0]"]


def overridden(*changes):
    return [part for change in (*SMALL, *changes) for part in ("--set", change)]


def names(folder):
    return {path.stem for path in folder.iterdir()}


def test_workers_do_not_matter_and_nothing_is_trained_twice(tmp_path):
    methods = [
        {"kind": "dual_filter", "mask": "union", "top_percent": 5},
        {"kind": "dfl", "gamma": 1, "temperature": 1},
    ]
    write_spec(tmp_path, methods=methods)
    first = command(tmp_path, "study.yaml", "--workers", 1)
    assert first.stdout.endswith("Report: results/study/report.html\n3 fits trained, 0 reused\n")
    assert re.search(r"^\d+%, \d of 3 variants", first.stderr, re.MULTILINE)
    assert not re.search(r"INFO|WARNING|Trial|Loading|Configuration|View detailed", first.stdout + first.stderr)
    assert command(tmp_path, "study.yaml", "--set", "seeds=[0, 1]", "--workers", 2).stdout.endswith(
        "3 fits trained, 3 reused\n"
    )
    metrics = (tmp_path / "results/study/metrics.csv").read_bytes()

    command(tmp_path, "split", "study.yaml", "--set", "seeds=[0, 1]", "--out", "splits")
    again = command(tmp_path, "study.yaml", "--set", "seeds=[0, 1]", "--splits", "splits", "--out", "again")
    assert again.stdout.endswith("0 fits trained, 6 reused\n")
    assert (tmp_path / "again/metrics.csv").read_bytes() == metrics
    assert "another `seeds`" in command(tmp_path, "study.yaml", "--splits", "splits", status=2).stderr

    # Seed 1 was trained by two workers, and verify now trains everything with one.
    verified = command(tmp_path, "verify", "again", "--workers", 1).stdout
    assert "6 fits trained" in verified
    assert "identical" in verified


def test_verify_notices_a_difference_and_a_failed_trial_keeps_the_rest(tmp_path, tiny_model):
    (tmp_path / "broken.py").write_text((ROOT / "examples/smoothing.py").read_text().replace("argmax(0)", "argmax(7)"))
    write_spec(tmp_path, tiny_model)
    failed = command(
        tmp_path,
        "study.yaml",
        "--set",
        "plugins=[broken.py]",
        "--set",
        "methods=[{kind: smoothing}]",
        "--workers",
        1,
        status=1,
    )
    assert "smoothing: AxisError" in failed.stderr
    assert not (tmp_path / "results").exists()
    assert command(tmp_path, "study.yaml").stdout.endswith("0 fits trained, 1 reused\n")
    path = tmp_path / "results/study/metrics.csv"
    path.write_text(path.read_text().replace(",auprc,0.", ",auprc,0.0", 1))
    assert "differs in 1 of" in command(tmp_path, "verify", "results/study", status=1).stdout


def test_the_dementia_study_on_a_pitt_shaped_tree(tmp_path):
    corpora.write_pitt(tmp_path / "pitt")
    sizes = ["split.alpha_train=[0.2, 1]", "split.train=60", "split.validation=24", "split.test=30", "data.visits=all"]
    command(
        tmp_path,
        ROOT / "specs/dementia_ecf.yaml",
        *overridden("data.path=pitt", *sizes),
        "--out",
        "out",
        "--workers",
        1,
    )
    assert {"depth_ecf", "confounder_auroc_ecf"} <= names(tmp_path / "out/figures")
    assert "(0.8716)" in (tmp_path / "out/tables/published.md").read_text()
    files = sorted((tmp_path / "pitt").rglob("*.cha"))
    splits = pd.read_parquet(tmp_path / "out/splits.parquet")
    splits["person"] = [files[row].stem[:4] for row in splits["row"]]
    assert splits.groupby(["alpha_train", "person"])["split"].nunique().max() == 1
    assert splits["unit"].max() < 80
    for path in (tmp_path / "out").rglob("*.*"):
        if path.suffix not in (".png", ".pdf"):
            text = (
                pd.read_parquet(path).to_csv()
                if path.suffix == ".parquet"
                else re.sub(r'base64,[^"]*', "", path.read_text())
            )
            assert not re.search(r"battery|awful|latest|(?<![\w.])70[0-7]\d(?!\w)", text), path


@corpora.needs_shared
def test_five_classes_and_four_groups_on_cebab(tmp_path):
    data = {"path": str(corpora.SHARED / "cebab.csv"), "text": "text", "label": "stars", "confounder": "region"}
    write_spec(
        tmp_path,
        data=data | {"unit": "review_id", "keep": {"stars": [1, 2, 3, 4, 5]}},
        split={"kind": "holdout", "rows": 600, "balance": True},
        methods=[
            {"kind": "dfl", "detector": "confounder", "gamma": 1, "temperature": 1},
            {"kind": "inlp", "rounds": [1, 8]},
            {"kind": "rlace", "rank": 3, "steps": 100},
        ],
    )
    assert "1,880 rows are left out" in command(tmp_path, "study.yaml", "--out", "out", "--workers", 1).stderr
    predictions = pd.read_parquet(tmp_path / "out/predictions.parquet")
    assert set(predictions["method"]) == {"erm", "dfl", "inlp", "rlace"}
    assert predictions["prediction"].max() > 1
    assert json.loads((tmp_path / "out/manifest.json").read_text())["data"]["groups"] == [
        "midwest",
        "northeast",
        "south",
        "west",
    ]


def test_run_study_works_twice_in_a_notebook(tmp_path, tiny_model):
    write_spec(tmp_path, tiny_model)
    source = (
        "import deconfound\n"
        "results = deconfound.run_study(deconfound.load_spec('study.yaml', ['seeds={}']), quiet=True)\n"
        "print(results.trained, type(results.metrics).__name__)"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source.format(seed)) for seed in (0, 1)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    # Other libraries may warn of missing widgets on stderr.
    shown = [output for cell in notebook.cells for output in cell.outputs if output.get("name") != "stderr"]
    assert [output.get("text") or output for output in shown] == ["1 DataFrame\n"] * 2


def test_a_wheel_carries_the_specs_and_the_page(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site/deconfound/report/page.html").is_file()
    installed = partial(import_from, tmp_path / "site")
    message = command(tmp_path, "check", "dementia_dual_filter", status=2, before=installed).stderr
    assert "site/deconfound/bundled/dementia_ecf.yaml" in message
    assert f"not at {tmp_path}/data/pitt" in message
