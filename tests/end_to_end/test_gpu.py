"""What `make gpu` runs. It needs no network, Ray or DVC.

A test with the `gpu` fixture runs on the pretend GPU where there is no real one. The others need a real one, but with
DECONFOUND_REHEARSE set they run on the CPU, which tries their own code and nothing of a GPU's.
"""

import json
import os
import re
import shutil
import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn.functional import cross_entropy
from transformers import BertConfig, BertModel, pipeline

import deconfound
from deconfound.algorithms.linear import fit_linear
from deconfound.algorithms.masks import entry_steps, top_counts, walk_masks
from deconfound.methods.dual_filter import mask_spans
from deconfound.model.settings import DEFAULT_ENCODER, QUICK_ENCODER
from deconfound.sweep.machine import best_worker, cpu_worker
from tests.support.corpora import notes
from tests.support.fault_injection import start
from tests.support.models import save_model
from tests.support.pretend_gpu import pretend_gpu
from tests.support.studies import EVERY_METHOD, ROOT, command, run_here, trainer_for, write_spec

WORKER = cpu_worker() if os.environ.get("DECONFOUND_REHEARSE") else best_worker()
DEVICE = WORKER.device
ON_GPU = {"gpus_per_trial": 0 if DEVICE == "cpu" else "auto"}
real = pytest.mark.skipif(DEVICE == "cpu" and "DECONFOUND_REHEARSE" not in os.environ, reason="there is no GPU")
only_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="there is no CUDA device")
INFERRED = {"kind": "reweight", "name": "inferred", "groups": "inferred"}
ASSERTING = """
from deconfound import TASK_FIT, MethodSettings

class Asserting(MethodSettings):
    kind = "asserting"

    def fits(self):
        return (TASK_FIT,)

def run(grid, context):
    tokens = context.train.tokens
    yield tokens[tokens.new_full([1], 2**30).long()].sum().item()
"""


@pytest.fixture
def gpu():
    """The name of the device."""
    if DEVICE != "cpu":
        yield DEVICE
        return
    with pretend_gpu() as pretended:
        yield "cuda"
    assert pretended.faults == []


@real
@pytest.mark.parametrize("layers", ["all", 1])
def test_every_method_repeats_byte_for_byte_in_processes_that_share_a_gpu(tmp_path, tiny_model, layers):
    """The second run has several workers. The last batch of an epoch has one row."""
    split = {"kind": "shift", "alpha_train": 3, "train": 96, "validation": 48, "test": 80}
    training = {"epochs": 2, "batch_size": 19, "learning_rate": 5e-3}
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        write_spec(
            folder, tiny_model, methods=[*EVERY_METHOD, INFERRED], resources=ON_GPU, split=split, training=training
        )
    trained = f"--set=model.train_layers={layers}"
    for run in [start(folder, trained, "--workers", count) for folder, count in zip(folders, (1, 4), strict=True)]:
        output = run.communicate()[0]
        assert run.returncode == 0, output
    first, second = (folder / "out" for folder in folders)
    for name in ("predictions.parquet", "diagnostics.parquet", "metrics.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes(), name
    assert "diverged" not in set(pd.read_parquet(first / "diagnostics.parquet")["diagnostic"])
    hardware = json.loads((first / "manifest.json").read_text())["hardware"]
    precision = "bf16" if DEVICE == "cuda" and WORKER.has_bf16 else "float32"
    assert (hardware["device"], hardware["name"], hardware["precision"]) == (DEVICE, WORKER.name, precision)


@real
@pytest.mark.parametrize(
    ("model_type", "model"),
    [
        *((model_type, {}) for model_type in ("bert", "roberta", "distilbert", "gpt2")),
        ("bert", {"lora": {"rank": 4}}),
        ("bert", {"long_texts": "chunks", "max_length": 8}),
    ],
)
def test_bf16_learns_what_float32_learns(tmp_path, model_type, model):
    if not WORKER.has_bf16:
        pytest.skip("this device has no bf16 arithmetic")
    if "lora" in model:
        pytest.importorskip("peft")
    model = {"name": str(save_model(tmp_path / "model", model_type)), "max_length": 32} | model
    split = {"kind": "shift", "alpha_train": 1, "train": 240, "validation": 80, "test": 120}
    path = write_spec(tmp_path, model["name"], split=split, resources=ON_GPU)
    scores, logits = [], []
    for precision in ("float32", "bf16"):
        changes = [f"model={json.dumps(model)}", f"training.precision={precision}", "training.epochs=6"]
        trainer, grids = trainer_for(path, changes)
        test = next(trainer.variants(grids[0]))[1].test
        scores.append(average_precision_score(trainer.context.test.label, test.probabilities[:, 1]))
        logits.append(test.logits)
    assert not np.array_equal(*logits)
    # Half of the rows are positive, and the words show the class in over nine of ten.
    assert min(scores) > 0.8
    assert abs(scores[0] - scores[1]) < 0.08


@only_cuda
def test_a_device_side_assert_is_reported_once(tmp_path, tiny_model):
    (tmp_path / "asserting.py").write_text(ASSERTING)
    methods = [{"kind": "asserting"}, {"kind": "leace"}]
    write_spec(tmp_path, tiny_model, plugins=["asserting.py"], methods=methods, resources=ON_GPU)
    message = command(tmp_path, "study.yaml", "--runner", "inline", status=1).stderr
    assert message.count("A trial failed") == 1
    assert "cannot use its GPU again" in message


def test_weights_stay_float32_and_scores_stay_on_the_device(tmp_path, tiny_model, gpu):
    trainer, grids = trainer_for(write_spec(tmp_path, tiny_model, methods=[{"kind": "dfl", "gamma": 0}], resources={}))
    fit = trainer.context.task_fit()
    assert {
        (tensor.dtype, tensor.device.type) for tensor in (*fit.classifier.model.parameters(), *fit.scores.values())
    } == {(torch.float32, gpu)}
    erm, focal = (next(trainer.variants(grid))[1].test.logits for grid in grids)
    np.testing.assert_array_equal(erm, focal)


@only_cuda
def test_a_tracked_step_never_waits_for_the_device(tmp_path, tiny_model):
    """torch raises at any wait, from the second step's loss to the last one's."""
    context = trainer_for(write_spec(tmp_path, tiny_model, resources={}))[0].context
    modes = iter(["default", "error", "error", "error", "error", "default"])

    def loss(batch):
        torch.cuda.set_sync_debug_mode(next(modes))
        return cross_entropy(batch.logits, batch.label)

    with warnings.catch_warnings(action="ignore"):
        try:
            fit = context.fit("watched", deconfound.Recipe(loss, epochs=1, track_changes=True))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert fit.scores["2.W_V"].max() > 0


@pytest.mark.slow
def test_a_study_ships_a_model_that_predicts_as_transformers_does_on_the_cpu(tmp_path, tiny_model, gpu):
    """The top block trains, so the frozen layers' output is stored, and the later commands read it back."""
    model = {"name": str(tiny_model), "max_length": 32, "train_layers": 1}
    path = write_spec(tmp_path, tiny_model, methods=[{"kind": "reweight"}], resources={})
    changes = [f"model={json.dumps(model)}"]
    run_here(path, changes)
    assert json.loads((tmp_path / "out/manifest.json").read_text())["hardware"]["device"] == gpu
    cache = tmp_path / "cache"
    assert list(cache.glob("encoded*/*/*"))
    deconfound.export(tmp_path / "out", "reweight", tmp_path / "exported", cache=cache)
    deconfound.train(path, "reweight", tmp_path / "model", overrides=changes, cache=cache, force=True, quiet=True)
    table = notes(40)
    found = deconfound.predict(tmp_path / "model", table, "note", quiet=True)
    plain = pipeline("text-classification", str(tmp_path / "model"), device="cpu", top_k=None)(list(table["note"]))
    expected = [next(one["score"] for one in scores if one["label"] == "1") for scores in plain]
    np.testing.assert_allclose(found["p_1"], expected, atol=1e-3)

    (pairs := tmp_path / "pairs.csv").write_text("good,bad\ngreat,awful\nfine,poor\n")
    options = {"text": "note", "swap": pairs, "explain": True, "unit": "none", "quiet": True}
    audited = deconfound.audit(table, "y", "z", model=tmp_path / "model", **options)
    assert "flip_rate" in audited.metrics
    assert "film" in set(audited.words["word"])


@pytest.fixture
def local_encoders(tmp_path, tiny_model, monkeypatch):
    """A folder that has a default encoder's name takes its place, so that no network is needed."""
    torch.manual_seed(0)
    model = BertModel(BertConfig.from_pretrained(tiny_model, max_position_embeddings=512))
    for name in (DEFAULT_ENCODER, QUICK_ENCODER):
        model.save_pretrained(shutil.copytree(tiny_model, tmp_path / name))
    monkeypatch.chdir(tmp_path)


@real
def test_auto_sizes_runs_and_ships_its_study(tmp_path, local_encoders):
    notes(240).query("y == z or index % 8 < 3").to_csv(tmp_path / "notes.csv", index=False)
    command(tmp_path, "auto", "notes.csv", "--text=note", "--label=y", "--confounder=z", "--to=model", "--force")
    assert json.loads((tmp_path / "results/model/manifest.json").read_text())["hardware"]["device"] == DEVICE
    command(tmp_path, "predict", "model", "notes.csv", "--text=note", "--out=scored.csv")
    assert pd.read_csv(tmp_path / "scored.csv")["p_1"].between(0, 1).all()


@pytest.mark.slow
def test_discovery_finds_a_trait_that_is_tied_to_the_label(tmp_path, local_encoders, gpu):
    table = notes(960).query("y == z or index % 32 < 8")
    deconfound.scan(table[["note", "y"]], "note", "y", "none", discover=True, out="traits.csv", quiet=True)
    assert list(tmp_path.glob(".deconfound/encoded*/*/*"))
    traits = pd.read_csv("traits.csv").filter(like="trait_")
    agreement = [np.mean(pd.factorize(sides)[0] == table["z"].to_numpy()) for _, sides in traits.items()]
    assert max(abs(share - 0.5) for share in agreement) > 0.4


def test_a_linear_head_equals_that_of_the_cpu(gpu):
    rng = np.random.default_rng(100)
    target = rng.integers(3, size=200)
    features = rng.normal(size=(200, 6)) + target[:, None]
    found, expected = (fit_linear(features, target, 3, device=torch.device(device)) for device in (gpu, "cpu"))
    np.testing.assert_allclose(found(features).probabilities, expected(features).probabilities, atol=1e-3)


@pytest.mark.parametrize("mask", ["intersection", "difference", "union"])
def test_masks_equal_those_of_the_cpu(mask, gpu):
    scores = torch.randint(50, (2, 40, 30), generator=torch.Generator().manual_seed(0)).float()

    def masked(device):
        weights = torch.ones(40, 30, device=device)
        entries = [entry_steps([one], top_counts([one], [0, 10, 55], "all")) for one in scores.to(device)]
        return [weights.cpu().clone() for _ in walk_masks([weights], mask_spans(mask, *entries), 3)]

    torch.testing.assert_close(masked(gpu), masked("cpu"), atol=0, rtol=0)


def test_the_wheels_hold_all_that_a_bare_gpu_machine_lacks():
    """It has torch and transformers with their own dependencies, and the packages that docs/gpus.md lists."""
    there = "torch transformers filelock huggingface-hub jinja2 regex rich safetensors tokenizers typer pip"
    there += " numpy pandas scipy scikit-learn threadpoolctl pyarrow matplotlib fonttools psutil peft sentencepiece"
    brought = " ".join(re.findall(r"^BROUGHT .= (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE))
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w.-]+", line)[0] for line in needed} - {*there.split(), *brought.split()} == set()
