"""A sentence encoder's features, made in this process and not by a study's workers."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from deconfound.files import digest
from deconfound.model.checkpoint import Checkpoint
from deconfound.model.pretrained import Pretrained
from deconfound.model.repeatable import repeatable
from deconfound.model.sentences import sentence_features
from deconfound.model.settings import Model
from deconfound.model.store import Store
from deconfound.model.windows import Text
from deconfound.sweep.code import source_digest
from deconfound.sweep.machine import best_worker, cores
from deconfound.sweep.plan import ENCODED


def encoded(
    texts: Sequence[Text], model: Model, checkpoint: Checkpoint, cache: Path | None, on_done: Callable[[int], None]
) -> np.ndarray:
    """The `sentence_features` of `texts` from `model`, found as `checkpoint`, on this machine's GPU or all its cores.

    They are kept in `cache`, if there is one. `on_done` hears how many more of the texts are done.
    """
    worker = best_worker()
    device = [worker.device, worker.name if worker.device == "cuda" else "", worker.bf16_is_faster, worker.libraries]
    key = digest(checkpoint.digest, model.key(), source_digest("model"), device)
    store = Store(cache / ENCODED / key) if cache else None
    pretrained = Pretrained(checkpoint.folder, model, worker.device, worker.bf16_is_faster, store)
    with repeatable(0, cores(), worker.device), warnings.catch_warnings(action="ignore"):
        return sentence_features(pretrained, texts, on_done)
