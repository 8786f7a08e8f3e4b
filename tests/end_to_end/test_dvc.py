import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from deconfound import InputError, load_spec
from tests.support.corpora import notes
from tests.support.studies import ROOT, fill_store, write_spec

SETS = ("studies", "reproduction", "benchmark", "papers")
PARAMS = """\
studies:
  base: {spec: specs/study.yaml, data: data, set: {}}
  child: {spec: specs/child.yaml, data: data, set: {split: {alpha_test: [1, 2]}}}
"""


def shell(folder, line, fails=False):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(folder / "src")}
    env |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env["DVC_SITE_CACHE_DIR"] = str(folder.parent / "site")
    done = subprocess.run(line, shell=True, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr if fails else done.stdout


def stages(output):
    return set(re.findall(r"Running stage '((?:split|run)@\w+)'", output))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_documented_override_reaches_its_study_and_spoils_nothing_else(tmp_path):
    from dvc.utils.hydra import apply_overrides  # what `dvc exp run -S` calls

    load, path = YAML(typ="safe").load, Path(shutil.copy(ROOT / "params.yaml", tmp_path))
    expected = load(path)
    assert all((ROOT / study["spec"]).is_file() for name in SETS for study in expected[name].values())
    apply_overrides(path, re.findall(r"-S '(.*)'", (ROOT / "docs/dvc.md").read_text()))
    expected["studies"]["quickstart"]["set"] = {"training": {"epochs": 2}}
    assert load(path) == expected


@pytest.fixture
def project(tmp_path, tiny_model):
    project = tmp_path / "project"
    write_spec(project / "specs", tiny_model)
    shutil.copytree(ROOT / "src", project / "src")
    for name in (
        "dvc.yaml",
        "full/dvc.yaml",
        ".dvcignore",
        ".gitignore",
        ".dvc/config",
        ".dvc/.gitignore",
        ".dvc/shift.json",
        "data/README.md",
    ):
        (project / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, project / name)
    (project / "specs/notes.csv").rename(project / "data/notes.csv")
    (project / "specs/study.yaml").write_text(
        (project / "specs/study.yaml").read_text().replace("notes.csv", "../data/notes.csv")
    )
    (project / "specs/child.yaml").write_text("extends: study.yaml\n")
    (project / "params.yaml").write_text(PARAMS)
    shell(project, f"git init -q && dvc remote add -d store {tmp_path}/remote && git add -A && git commit -qm start")
    return project


def train_ahead(project, *overrides):
    """Spares the stages their import of torch. The last test of `repro` trains under DVC."""
    fill_store(load_spec(project / "specs/study.yaml", overrides), project / ".deconfound")


def test_repro_runs_the_benchmark_and_then_compares_it(project):
    listed = PARAMS.replace("studies:", "benchmark:").replace("split: {alpha_test: [1, 2]}", "seeds: [7]")
    (project / "params.yaml").write_text(f"studies: {{}}\n{listed}compare: {{benchmark: results/benchmark}}\n")
    train_ahead(project, "seeds=[0, 7]")
    ran = re.findall(r"Running stage '(?!pin)(.+)'", shell(project, "dvc repro"))
    assert (sorted(ran[:2]), ran[2:]) == (["benchmark@base", "benchmark@child"], ["compare@benchmark"])
    assert set(pd.read_csv(project / "results/benchmark_compared/comparison.csv")["study"]) == {"base", "child"}
    assert set(pd.read_csv(project / "results/benchmark/child/metrics.csv")["seed"]) == {7}


@pytest.mark.slow
def test_a_missing_corpus_skips_only_its_own_full_size_study(project):
    (project / "specs/pitt.yaml").write_text("extends: study.yaml\ndata: {kind: pitt, path: ../data/pitt}\n")
    with (project / "params.yaml").open("a") as stream:
        stream.write("papers:\n  pitt: {spec: specs/pitt.yaml, data: data}\n")
        stream.write("  notes: {spec: specs/study.yaml, data: data, set: {seeds: [0], methods: [{kind: erm}]}}\n")
    train_ahead(project)
    assert "bios_pair_ecf.yaml" in shell(project, "dvc repro --keep-going full/dvc.yaml", fails=True)
    assert [path.parent for path in project.glob("results/**/report.html")] == [project / "results/papers/notes"]


def test_repro_reruns_only_what_changed_and_a_second_clone_pulls_the_same(project, tmp_path):
    assert stages(shell(project, "dvc repro")) == {"split@base", "split@child", "run@base", "run@child"}
    assert "Running stage" not in shell(project, "dvc repro")
    shell(project, "git add -A && git commit -qm results && dvc push && dvc plots show")
    assert "alpha_test" in (project / "dvc_plots/index.html").read_text()

    shell(project, f"git clone -q . {tmp_path}/clone")
    shell(tmp_path / "clone", "dvc pull")
    for name in ("pipeline/base", "results/child"):
        assert contents(tmp_path / "clone" / name) == contents(project / name)
    assert {"curves.parquet", "comparison.csv", "report.html"} <= contents(project / "results/child").keys()
    pushed = [path for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert len(pushed) > 20
    for path in pushed:
        content = pd.read_parquet(path).to_csv().encode() if path.read_bytes()[:4] == b"PAR1" else path.read_bytes()
        assert not any(text.encode() in content for text in notes()["note"])

    # A method that neither study uses, and an override of one study.
    with (project / "src/deconfound/methods/jtt.py").open("a") as stream:
        stream.write("EDITED = True\n")
    output = shell(project, "dvc exp run -S '+studies.child.set.name=renamed'")
    assert stages(output) == {"run@child"}
    assert "0 fits trained" in output
    assert json.loads((project / "results/child/manifest.json").read_text())["spec"]["name"] == "renamed"
    assert sorted(json.loads(shell(project, "dvc metrics diff --json --all"))) == [
        "results/base/summary.json",
        "results/child/summary.json",
    ]


def test_pin_notices_a_parent_spec_the_data_and_a_method(tmp_path, tiny_model, monkeypatch):
    from deconfound.api.stages import pin
    from deconfound.sweep import code

    parent = write_spec(tmp_path / "specs", tiny_model)
    (tmp_path / "specs/child.yaml").write_text("extends: study.yaml\n")
    (tmp_path / "params.yaml").write_text(PARAMS)
    monkeypatch.setattr(code, "PACKAGE", shutil.copytree(code.PACKAGE, tmp_path / "source"))

    def pinned():
        pin(tmp_path / "params.yaml", "child", tmp_path / "pinned")
        return {path.name: path.read_text() for path in (tmp_path / "pinned").iterdir()}

    for path, old, new, changed in [
        (parent, '"epochs": 2', '"epochs": 3', ["spec.json"]),
        (tmp_path / "specs/notes.csv", "battery", "screen", ["split.json"]),
        (code.PACKAGE / "methods/erm.py", "probe=True", "probe=False", ["run.json"]),
        (code.PACKAGE / "training/optimiser.py", "AdamW(", "Adam(", ["run.json"]),
        (code.PACKAGE / "protocols/shift/draws.py", "default_rng(seed)", "default_rng(seed + 1)", ["split.json"]),
        (code.PACKAGE / "methods/erm.py", "plain fine-tuning", "simple fine-tuning", []),
        (code.PACKAGE / "methods/jtt.py", "weights.mean()", "weights.max()", []),
    ]:
        before = pinned()
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        assert [name for name, text in pinned().items() if text != before[name]] == changed, path


@pytest.mark.parametrize(
    "line", ["extends: ../elsewhere/parent.yaml", "extends: study.yaml\nswap: ../elsewhere/pairs.csv"]
)
def test_pin_refuses_a_file_that_dvc_does_not_watch(tmp_path, tiny_model, line):
    from deconfound.api.stages import pin

    write_spec(tmp_path / "specs", tiny_model)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/parent.yaml").write_text("extends: ../specs/study.yaml\nseeds: [4]\n")
    (tmp_path / "elsewhere/pairs.csv").write_text("film,phone\n")
    (tmp_path / "specs/child.yaml").write_text(line)
    (tmp_path / "params.yaml").write_text(PARAMS)
    with pytest.raises(InputError, match=r"would not notice a change to .*elsewhere"):
        pin(tmp_path / "params.yaml", "child", tmp_path / "pinned")
