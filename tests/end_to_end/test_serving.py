"""A shipped model gives `predict`'s answers in other stacks. The ONNX recipes are the manual's own blocks."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForSequenceClassification, pipeline

from deconfound import predict, train
from deconfound.model.settings import DEFAULT_ENCODER
from tests.support.corpora import notes
from tests.support.studies import DATA, ROOT, write_spec

pytestmark = pytest.mark.slow

SECTION = (ROOT / "docs/serving.md").read_text()
EXPORT, SERVE, CHUNKS = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
LENGTH = 16


def table(rows):
    """Many of its texts are over LENGTH tokens, and the classes are unequal, so that the rule is not the likeliest."""
    found = notes(2 * rows).query("y == 0 or index % 3 == 0")[:rows].reset_index(drop=True)
    found["note"] += [" and we saw it today" * (row % 5) for row in range(rows)]
    return found.assign(reply=notes(rows)["note"], part=np.where(found.index < 60, "train", "validation"))


def shipped(folder, model, text=("note",), **options):
    """The model's folder, some texts, and what `predict` makes of them."""
    data = DATA | {"text": text[0] if len(text) == 1 else text, "part": "part", "unit": None}
    spec = write_spec(folder, table=table(90), data=data, model=model.pop("name"))
    settings = [f"model.{key}={json.dumps(value)}" for key, value in (model | {"max_length": LENGTH}).items()]
    made = train(
        spec, "erm", folder / "model", overrides=settings, cache=folder / "cache", force=True, quiet=True, **options
    )
    rows = table(15)
    scored = predict(made, rows, list(text), quiet=True)
    assert np.ptp(scored["p_1"]) > 0.001
    return made.folder, rows[list(text)].to_numpy().tolist(), scored


def assert_same(probabilities, scored):
    np.testing.assert_allclose(probabilities, scored[["p_0", "p_1"]], atol=1e-5)


def assert_served_alike(recipes, texts, scored):
    names = {}
    for recipe in recipes:
        exec(recipe, names)
    classes, probabilities = zip(*(names["classify"](*text) for text in texts), strict=True)
    assert_same(probabilities, scored)
    assert list(classes) == list(scored["prediction"])


def assert_alike_in_transformers(folder, texts, scored):
    inputs = [dict(zip(("text", "text_pair"), text, strict=False)) for text in texts]
    answers = pipeline("text-classification", str(folder), top_k=None, truncation=True)(inputs)
    assert_same(pd.DataFrame({one["label"]: one["score"] for one in answer} for answer in answers)[["0", "1"]], scored)

    encoded = [Tokenizer.from_file(str(folder / "tokenizer.json")).encode(*text) for text in texts]
    assert max(map(len, encoded)) == LENGTH
    assert json.loads((folder / "sentence_bert_config.json").read_text()) == {"max_seq_length": LENGTH}
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        logits = [model(torch.tensor([one.ids]), token_type_ids=torch.tensor([one.type_ids])).logits for one in encoded]
    assert_same(torch.cat(logits).softmax(1), scored)


def test_the_default_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, texts, scored = shipped(tmp_path, {"name": DEFAULT_ENCODER, "train_layers": 1}, recall=0.5)
    # Training rounds more coarsely. The threshold must still lie midway between two scores of the shipped model.
    scores = predict(folder, table(90)[60:], "note", quiet=True)["p_1"]
    threshold = json.loads((folder / "deconfound.json").read_text())["rule"]["threshold"]
    assert (scores[scores < threshold].max() + scores[scores > threshold].min()) / 2 == pytest.approx(
        threshold, abs=2e-6
    )
    assert_alike_in_transformers(folder, texts, scored)
    assert_served_alike([EXPORT, SERVE], texts, scored)

    # The same weights, read in chunks, save a second export.
    config = json.loads((folder / "config.json").read_text())
    config["deconfound_reading"]["long_texts"] = "chunks"
    (folder / "config.json").write_text(json.dumps(config))
    in_chunks = predict(folder, table(15), "note", quiet=True)
    assert (in_chunks["p_1"] - scored["p_1"]).abs().max() > 0.001
    assert_served_alike([SERVE, CHUNKS], texts, in_chunks)


def test_pairs_with_a_prefix_and_a_mean_cut_on_the_left(tmp_path, tiny_model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"name": tiny_model, "train_layers": 0, "prefix": "today", "long_texts": "tail"}
    folder, texts, scored = shipped(tmp_path, model, ("note", "reply"))
    assert_alike_in_transformers(folder, texts, scored)
    assert_served_alike([EXPORT, SERVE], texts, scored)
