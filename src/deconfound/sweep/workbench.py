"""Sets a process up for one trial, and builds the `Context` that its methods get."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers.modeling_utils  # noqa: F401 (loading a model needs it, and a worker imports faster at its start)
from threadpoolctl import threadpool_limits
from transformers import AutoTokenizer
from transformers.utils import logging

from deconfound.data.mixtures import balanced_weights, drawn_weights
from deconfound.data.splits.split import Part, Split
from deconfound.methods.context import Context
from deconfound.model.classifier import Classifier, Output
from deconfound.model.rows import Rows, tokenise
from deconfound.model.training import DivergedError, Saves
from deconfound.sweep.machine import Machine
from deconfound.sweep.order import Order
from deconfound.sweep.store import Predictions


@contextmanager
def repeatable(machine: Machine, seed: int) -> Iterator[None]:
    """A worker is reused, so nothing that a result depends on is left as the last trial had it."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(machine.threads)
    if machine.worker.device == "cuda":
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    for seed_with in (random.seed, np.random.seed, torch.manual_seed):
        seed_with(seed)
    with threadpool_limits(machine.threads):
        yield


def make_context(
    order: Order,
    split: Split,
    texts: Callable[[Part], Sequence[str]],
    model: Path,
    saves: Callable[[str], Saves],
) -> Context:
    device, seed = order.machine.worker.device, split.draw.seed
    tokenizer = AutoTokenizer.from_pretrained(model)

    def rows(part: Part) -> Rows:
        tokens, lengths = tokenise(tokenizer, texts(part), order.max_length)
        # Units are renumbered as in the cache key, which does not see the corpus's own numbers.
        _, first, unit = np.unique(part.unit, return_index=True, return_inverse=True)
        unit = first.argsort().argsort()[unit]
        return Rows(
            torch.from_numpy(tokens).to(device),
            lengths,
            part.label,
            part.confounder,
            unit,
            np.ones(len(part)),
        )

    validation, counts = rows(split.validation), split.validation.counts(order.shape)
    cell = (validation.label, validation.confounder)
    return Context(
        train=rows(split.train),
        validation=replace(validation, weight=drawn_weights(order.protocol, split.draw.alpha_train, counts)[cell]),
        balanced_validation=replace(validation, weight=balanced_weights(order.protocol, counts)[cell]),
        test=rows(split.test),
        classes=order.shape[0],
        groups=order.shape[1],
        seed=seed,
        training=order.training,
        load=lambda outputs: Classifier.load(model, outputs, seed, device, order.machine.precision == "bf16"),
        saves=saves,
    )


def predictions(output: Output, rows: int, classes: int) -> Predictions:
    if output.logits.shape != (rows, classes):
        raise ValueError(f"the method gave logits of shape {output.logits.shape}, not {(rows, classes)}.")
    if not np.isfinite(output.logits).all():
        raise DivergedError
    probabilities = output.probabilities
    return Predictions(output.prediction, probabilities[:, 1].copy() if classes == 2 else probabilities.max(1))
