"""What every method promises."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from deconfound.sweep.events import EpochEnded
from deconfound.sweep.plan import fits_of
from deconfound.sweep.store import weights_file
from tests.support.corpora import notes
from tests.support.models import CONFIGS, save_model
from tests.support.studies import EVERY_METHOD, trainer_for, write_spec


def logits(trainer, grid):
    return {variant.settings.label(): variant.test.logits for _, variant in trainer.variants(grid)}


SHIFT = {"kind": "shift", "alpha_train": 2, "train": 32, "validation": 24, "test": 24}
# Classes and groups, the split, the model's type and its settings. A decoder's head has no bias.
SLOW = pytest.mark.slow
CASES = {
    "plain": ((2, 2), SHIFT, "bert", {}),
    "lora, three classes": ((3, 2), SHIFT, "bert", {"lora": {"rank": 2}, "train_layers": 1}),
    "decoder, unseen group": ((2, 3), {"kind": "unseen_group", "rows": 48}, "gpt2", {}),
}


@pytest.fixture(scope="module", params=[name if name == "plain" else pytest.param(name, marks=SLOW) for name in CASES])
def case(request, tmp_path_factory):
    shape, split, model_type, settings = CASES[request.param]
    model = {"name": str(save_model(tmp_path_factory.mktemp("model"), model_type)), "max_length": 32, **settings}
    return shape, notes(144, *shape), model, split


@pytest.mark.parametrize("method", [{"kind": "erm"}, *EVERY_METHOD], ids=lambda method: method["kind"])
def test_contract(tmp_path, method, case):
    shape, table, model, split = case
    path = write_spec(tmp_path, model["name"], table, methods=[method], split=split)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": model}))
    trainer, (*_, grid) = trainer_for(path)
    if shape != (2, 2):
        grid = grid[-1:]
    context, found, events = trainer.context, {}, []
    trainer.emit = events.append
    for planned, variant in trainer.variants(grid):
        found[planned] = variant
        assert variant.validation.logits.shape == (len(context.validation), shape[0])
        # The model that export would save gives the yielded predictions.
        np.testing.assert_allclose(variant.classifier.predict(context.test).logits, variant.test.logits, atol=1e-4)
    assert found.keys() == set(grid)
    # The fits that ran are those that were declared: `check` finds each in the cache, and the report gives its cost.
    assert set((tmp_path / "weights").glob("*.pt")) == {
        weights_file(tmp_path / "weights", key) for key in fits_of(grid)
    }
    points = [variant.settings for variant in found.values()]
    declared = {fit: point.fit_epochs(fit, context.training.epochs) for point in points for fit in point.fits()}
    trained = Counter(event.fit for event in events if isinstance(event, EpochEnded))
    assert trained == declared

    if shape != (2, 2):
        return
    # A point alone, from nothing, gives the same; and it does so without the test rows' labels or groups.
    rng = np.random.default_rng(0)
    for index in {len(grid) // 2, len(grid) - 1}:
        again, _ = trainer_for(path, weights=tmp_path / f"empty{index}")
        label, confounder = (rng.permutation(values) for values in (context.test.label, context.test.confounder))
        assert (label != context.test.label).any()
        assert (confounder != context.test.confounder).any()
        again.context = replace(again.context, test=replace(again.context.test, label=label, confounder=confounder))
        ((_, alone),) = again.variants([grid[index]])
        np.testing.assert_array_equal(alone.test.logits, found[grid[index]].test.logits)
        np.testing.assert_array_equal(alone.validation.logits, found[grid[index]].validation.logits)


# Llama stands for its family, which has one table of matrices. A made-up vocabulary does not suit Qwen2's tokenizer.
@pytest.mark.parametrize("model_type", [name for name in CONFIGS if name not in ("mistral", "qwen2", "qwen3")])
@SLOW
def test_no_intervention_is_erm_exactly(tmp_path, model_type):
    detectors = ["success", "confounder", "released"] if model_type == "bert" else ["success"]
    methods = [
        {"kind": "ecf", "mask_percent": [0, 15], "depth": "all" if model_type == "bert" else 1},
        {"kind": "dual_filter", "top_percent": [0, 30], "mask": ["intersection", "difference", "union"]},
        {"kind": "dfl", "detector": detectors, "gamma": [0, 2], "temperature": 1},
    ]
    model = save_model(tmp_path / "model", model_type)
    trainer, grids = trainer_for(write_spec(tmp_path, model, notes(144), methods=methods, split=SHIFT))
    erm, *others = (logits(trainer, grid) for grid in grids)
    for variants, setting in zip(others, ("mask_percent", "top_percent", "gamma"), strict=True):
        same = {label: np.array_equal(values, erm["{}"]) for label, values in variants.items()}
        assert same == {label: json.loads(label)[setting] == 0 for label in variants}
        assert 2 * sum(same.values()) == len(same)


IMPORTS = """
import sys
import threadpoolctl
from deconfound.methods import BUILT_IN

def blas():
    return {one["filepath"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"}

list(BUILT_IN.values())
print(*{"sklearn", "transformers", "peft", "concept_erasure"} & sys.modules.keys())
# A trial limits the threads of the libraries that are loaded when it starts.
loaded = blas()
import scipy.optimize, sklearn.linear_model
print(*blas() - loaded)
import deconfound.report.build
print(*{"matplotlib"} & sys.modules.keys())
"""


@SLOW
def test_naming_a_method_or_writing_tables_loads_no_slow_library():
    assert subprocess.check_output([sys.executable, "-c", IMPORTS], text=True).split() == []
