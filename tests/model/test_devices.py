"""What would go wrong on a GPU or another CPU, tested by its cause."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForSequenceClassification, modeling_utils

from deconfound.model.classifier import Classifier
from deconfound.model.fast.processor import OneDnnLinear
from deconfound.model.pretrained import Pretrained
from deconfound.model.repeatable import repeatable
from deconfound.model.settings import Model, Training
from deconfound.model.training import Recipe
from deconfound.training.loop import train
from tests.support.corpora import notes
from tests.support.fits import MemorySaves, context_for, random_rows
from tests.support.models import build_model

TEXTS = list(notes(17)["note"])


def test_no_fit_asks_the_hub_for_a_kernel(saved, monkeypatch):
    """On CUDA, `kernelize` is what fetches them."""
    asked = []
    monkeypatch.setattr(modeling_utils, "kernelize", lambda *_, **__: asked.append(1))
    context_for(Pretrained(saved("bert"), Model(train_layers="all")), TEXTS, epochs=1).task_fit()
    assert not asked
    if modeling_utils.is_kernels_available():
        AutoModelForSequenceClassification.from_pretrained(saved("bert"), use_kernels=True)
        assert asked


def test_the_native_jit_is_off_before_torch_is_imported():
    script = (
        "import os, sys, deconfound.spec.study; print(os.environ['TORCH_DISABLE_NATIVE_JIT'], 'torch' in sys.modules)"
    )
    clean = {name: value for name, value in os.environ.items() if "NATIVE_JIT" not in name}
    assert subprocess.check_output([sys.executable, "-c", script], env=clean, text=True) == "1 False\n"


@pytest.mark.parametrize("deterministic", [True, False])
def test_cuda_gets_its_settings_for_a_trial_and_the_process_gets_its_own_back(deterministic):
    def state():
        return torch.are_deterministic_algorithms_enabled(), dict(os.environ), torch.get_rng_state().tolist()

    native, before = getattr(torch.backends, "python_native", None), state()
    with repeatable(3, 1, "cuda", deterministic):
        assert torch.are_deterministic_algorithms_enabled() == deterministic
        assert "CUBLAS_WORKSPACE_CONFIG" in os.environ
        assert not (native and native.triton.enabled)
    assert state() == before


@pytest.mark.parametrize("model_type", ["bert", "llama"])
def test_a_fit_calls_nothing_that_cuda_refuses_under_determinism(saved, model_type):
    """Of the losses that torch lists as NLLLoss, only the one over images and sequences, nll_loss2d, refuses."""
    called = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            on_floats = args and isinstance(args[0], torch.Tensor) and args[0].is_floating_point()
            called.add((function.overloadpacket.__name__, bool(on_floats)))
            return function(*args, **kwargs or {})

    context = context_for(
        Pretrained(saved(model_type), Model(train_layers="all", max_length=8, long_texts="chunks")), TEXTS, epochs=1
    )
    with Recorder():
        context.task_fit()
    assert ("nll_loss_forward", True) in called
    refused = ("nll_loss2d_forward", "cumsum", "put_", "histc", "median", "scatter_reduce", "kthvalue")
    assert not called & {(name, True) for name in refused}


def test_a_fit_on_the_processor_leaves_the_callers_gpu_generators_alone(monkeypatch):
    classifier, rows, seeded = Classifier(build_model()), random_rows(8), []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    with repeatable(0, 1, "cpu"):
        train(classifier, rows, rows, Training(epochs=1), Recipe(keep="last"), 0, MemorySaves())
    assert seeded == []
    with repeatable(7, 1, "cuda"):
        assert seeded == [7]


def test_onednn_takes_the_large_products_and_gives_the_same_features():
    called = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.append(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    classifier = Classifier(build_model(hidden_size=384, intermediate_size=768).eval())
    usual = classifier.predict(random_rows()).features
    with Recorder(), OneDnnLinear(), torch.no_grad():
        quick = classifier(random_rows().batch(np.arange(40)))[1]
    assert called.count("mkldnn_linear") >= 6  # the first block's matrices
    np.testing.assert_allclose(quick, usual, atol=1e-4)
