"""The AUROC of the model that `train` ships by default, beside two simple baselines, on each open corpus.

    .venv/bin/python benchmarks/quality.py [CORPUS ...] [--rows N] [--keep FOLDER]

A fifth of each corpus's units is set aside, and all three learn from the rest. The baselines are a logistic regression
on TF-IDF, and one on frozen, mean-pooled MiniLM; the penalty of each is tuned by cross-validation. With more than two
classes, AUROC is the mean of each class against the rest. Our calibration error (ECE) stands beside its floor, which is
what perfectly calibrated probabilities would show on as many rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from transformers import AutoModel, AutoTokenizer

import deconfound
from deconfound.api.corpus import read_corpus
from deconfound.data.splits.divide import divide
from deconfound.evaluation.metrics import reliability
from deconfound.files import digest

CORPORA = ("bios_pair", "davidson", "emobank", "mts_dialog", "casino", "inli", "reviews")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SEED = 0


def tables(kind, most_rows=None):
    """The rows to learn from, and those that are set aside."""
    corpus = read_corpus(deconfound.load_spec({"data": {"kind": kind}}))
    table = pd.DataFrame([*corpus.text]).add_prefix("text")
    groups = pd.Categorical.from_codes(corpus.confounder, corpus.groups).astype(object)
    table = table.assign(label=np.array(corpus.classes)[corpus.label], group=groups, unit=corpus.unit)
    rng = np.random.default_rng(SEED)
    table = table.iloc[np.sort(rng.permutation(len(table))[:most_rows])]
    part = divide(table["unit"].to_numpy(), corpus.label[table.index], [4, 1], rng)
    return table[part == 0], table[part == 1]


def auroc(label, probabilities):
    if probabilities.shape[1] == 2:
        return roc_auc_score(label, probabilities[:, 1])
    return roc_auc_score(label, probabilities / probabilities.sum(1, keepdims=True), multi_class="ovr")


def ece(label, probabilities):
    found = reliability(probabilities.max(1), probabilities.argmax(1) == label, np.ones(len(label)))
    return np.abs(np.subtract(*found)).mean()


def ece_floor(probabilities):
    rng = np.random.default_rng(SEED)
    return np.mean([ece(rng.multinomial(1, probabilities).argmax(1), probabilities) for _ in range(50)])


def tuned_regression(features, seen, unseen):
    penalties = {"C": [0.1, 1, 10, 100]}
    search = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="roc_auc_ovr", cv=GroupKFold(3))
    search.fit(features[: len(seen)], seen["label"], groups=seen["unit"])
    return auroc(unseen["label"], search.predict_proba(features[len(seen) :]))


@torch.inference_mode()
def frozen_features(texts):
    """`texts` has one column, or two for pairs. They are read as far as our default reads them."""
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    model = AutoModel.from_pretrained(MINILM)
    order = np.argsort(texts.sum(axis=1).str.len().to_numpy())
    features = np.empty((len(texts), model.config.hidden_size))
    for rows in np.array_split(order, max(1, len(order) // 32)):
        columns = (texts[name].iloc[rows].tolist() for name in texts)
        batch = tokenizer(*columns, padding=True, truncation=True, max_length=128, return_tensors="pt")
        total = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        features[rows] = torch.nn.functional.normalize(total).numpy()
    return features


def kept_features(texts, folder):
    path = folder / f"{digest(texts.sort_index().to_csv())}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, frozen_features(texts.sort_index()))
    return np.load(path)[texts.index.argsort().argsort()]


def baselines(seen, unseen, folder):
    texts = pd.concat([seen, unseen]).filter(like="text")
    joined = texts.agg(" ".join, axis=1)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(joined.iloc[: len(seen)])
    return {
        "TF-IDF": tuned_regression(words.transform(joined), seen, unseen),
        "frozen MiniLM": tuned_regression(kept_features(texts, folder), seen, unseen),
    }


def shipped(seen, unseen, folder, cache):
    text = list(seen.filter(like="text"))
    spec = {"data": {"text": text, "label": "label", "confounder": "group", "unit": "unit"}, "seeds": [SEED]}
    roles = {"label": seen["label"], "confounder": seen["group"].dropna()}
    spec["data"]["positive"] = {role: values.max() for role, values in roles.items() if values.nunique() == 2}
    model = deconfound.train(spec, method="erm", to=folder / "model", cache=cache, data=seen, quiet=True)
    scored = deconfound.predict(model, unseen, text=text, quiet=True)
    probabilities = scored[[f"p_{name}" for name in sorted(seen["label"].unique())]].to_numpy(float)
    return probabilities / probabilities.sum(1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--rows", type=int, help="use at most this many rows of each corpus")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the frozen baseline's features, and our cache")
    given = parser.parse_args()
    leads = []
    for kind in given.corpora:
        seen, unseen = tables(kind, given.rows)
        with tempfile.TemporaryDirectory() as scratch:
            theirs = baselines(seen, unseen, given.keep or Path(scratch))
            probabilities = shipped(seen, unseen, Path(scratch), (given.keep or Path(scratch)) / "cache")
        ours = auroc(unseen["label"], probabilities)
        error = ece(np.searchsorted(sorted(seen["label"].unique()), unseen["label"]), probabilities)
        leads.append(ours - max(theirs.values()))
        scores = ", ".join(f"{name} {score:.3f}" for name, score in (theirs | {"ours": ours}).items())
        print(f"{kind}, {len(seen):,} and {len(unseen):,} rows: {scores} ({leads[-1]:+.3f})")
        print(f"  ECE {error:.3f}, with a floor of {ece_floor(probabilities):.3f}", flush=True)
    print(f"Over the better baseline: {np.mean(leads):+.3f} on average, and {min(leads):+.3f} at least.")


if __name__ == "__main__":
    main()
