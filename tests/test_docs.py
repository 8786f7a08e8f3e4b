import json
import re
import runpy
import shutil
from functools import partial

import pandas as pd
import pytest

from deconfound.spec.schema import json_schema
from tests.support.corpora import notes
from tests.support.preloaded import import_from
from tests.support.studies import ROOT, command, write_spec


def test_generated_files_are_current():
    """If this fails, run `make docs`."""
    assert json.loads((ROOT / "specs/schema.json").read_text()) == json_schema()
    assert (ROOT / "docs/spec.md").read_text() == runpy.run_path(ROOT / "docs/spec_page.py")["page"]()
    for name, text in runpy.run_path(ROOT / "docs/interface_pages.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text


def test_the_manual_shows_the_plugin_that_is_tested():
    assert (ROOT / "examples/adversary.py").read_text() in (ROOT / "docs/extending.md").read_text()


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_each_of_the_four_things_is_added_in_one_place_as_the_manual_says(tmp_path, tiny_model):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    method, _, protocol, metric, corpus = blocks
    package = shutil.copytree(ROOT / "src/deconfound", tmp_path / "src/deconfound")
    built_in = method.replace("from deconfound import", "from deconfound.algorithms.toolkit import")
    (package / "methods/adversary.py").write_text(built_in)
    (package / "protocols/in_order.py").write_text(protocol)
    (package / "data/sources/letters.py").write_text(corpus)
    with (package / "evaluation/metrics.py").open("a") as stream:
        stream.write(metric)
    notes().set_axis(["text", "diagnosis", "ward", "patient"], axis=1).to_parquet(tmp_path / "letters.parquet")
    data, split = {"kind": "letters", "path": "letters.parquet"}, {"kind": "in_order"}
    write_spec(
        tmp_path, tiny_model, data=data, split=split, methods=[{"kind": "adversary"}], verdict={"metric": "error"}
    )
    command(tmp_path, "study.yaml", "--runner", "inline", before=partial(import_from, package.parent))
    means = pd.read_csv(tmp_path / "results/study/comparison.csv").set_index(["method", "metric"])["mean"]
    assert means["adversary", "error"] == pytest.approx(1 - means["adversary", "accuracy"])


def test_links_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\(([\w/-]+\.md|)#([^)]+)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, file, to) for page, file, to in links if to not in anchors(page.parent / (file or page))] == []
