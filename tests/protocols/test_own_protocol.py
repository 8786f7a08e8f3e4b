"""A protocol is one file: `learning_curve.py`, beside this one, is added to the package and nothing else is."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd
import pytest

from deconfound.data.splits.split import Draw, Split, Splits
from deconfound.protocols.protocol import Protocol
from tests.data.test_splits import corpus_of
from tests.support.preloaded import import_from
from tests.support.studies import command, write_spec


@pytest.mark.slow
def test_a_protocol_with_its_own_tags_runs_reports_and_exports(tmp_path, tiny_model):
    package = Path(sys.modules["deconfound"].__file__).parent
    shutil.copytree(package, tmp_path / "deconfound")
    shutil.copy(Path(__file__).with_name("learning_curve.py"), tmp_path / "deconfound/protocols")
    split = {"kind": "learning_curve", "sizes": [30, 60]}
    spec = write_spec(tmp_path, tiny_model, split=split, methods=[{"kind": "leace"}], seeds=[0])
    with_it = partial(import_from, tmp_path)
    command(tmp_path, spec, "--out=out", "--runner=inline", before=with_it)
    command(tmp_path, "export", "out", "--method=leace", "--to=model", before=with_it)

    out = tmp_path / "out"
    splits = pd.read_parquet(out / "splits.parquet").query("split == 'train'")
    assert splits.groupby(["size", "half"]).size().tolist() == [30, 30, 60, 60]
    tested = pd.read_csv(out / "metrics.csv").query("split == 'test' and metric == 'accuracy' and method == 'leace'")
    compared = pd.read_csv(out / "comparison.csv").query("metric == 'accuracy' and method == 'leace'")
    assert len(tested) == 4
    assert compared.set_index("size")["mean"].to_dict() == pytest.approx(
        tested.groupby("size")["value"].mean().to_dict()
    )
    assert list(json.loads((out / "summary.json").read_text())) == ["size_30", "size_60"]
    assert "Comparison: size 60" in (out / "report.html").read_text()
    assert (tmp_path / "model/model.safetensors").is_file()


@pytest.mark.parametrize(
    ("tags", "words"),
    [([{"a": 1}, {"b": 1}], "the same tags"), ([{"a": 1}] * 2, "differ in"), ([{"row": 1}], "already have a column")],
)
def test_tags_that_could_not_be_stored_are_refused(tags, words):
    class Tagged(Protocol):
        kind: Literal["tagged"] = "tagged"

        def divided(self, corpus, seeds):
            return Splits([Split.of(corpus, Draw(one, 0), [corpus.row] * 3) for one in tags], [])

    with pytest.raises(ValueError, match=words):
        Tagged().splits(corpus_of(40)[0], [0])
