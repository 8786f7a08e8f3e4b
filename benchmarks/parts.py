"""The cost of tracking changes and of masking, on a GPU if there is one.

.venv/bin/python benchmarks/parts.py
"""

import ctypes
import gc
import statistics
import threading
import time

import numpy as np
import psutil
import torch
from transformers import AutoTokenizer
from transformers.utils import logging

from deconfound import load_spec
from deconfound.data.sources import read_corpus
from deconfound.methods.dual_filter import mask_spans
from deconfound.model.changes import ChangeTracker
from deconfound.model.checkpoint import find_checkpoint
from deconfound.model.classifier import Classifier
from deconfound.model.masks import entry_steps, top_counts, walk_masks
from deconfound.model.matrices import tracked_matrices
from deconfound.model.rows import Rows, tokenise
from deconfound.model.vocabulary import active_embedding
from deconfound.spec.study import Model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BASE = "google-bert/bert-base-uncased"


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def load(name):
    folder = find_checkpoint(Model(name=name)).folder
    bf16 = DEVICE == "cuda" and torch.cuda.is_bf16_supported(False)
    return Classifier.load(folder, 2, 0, DEVICE, bf16).copy(), AutoTokenizer.from_pretrained(folder)


def tracking(name, steps):
    classifier, tokenizer = load(name)
    texts = np.random.default_rng(0).choice(read_corpus(load_spec("quickstart")).text, 600)
    tokens, lengths = tokenise(tokenizer, texts, 64)
    label = np.arange(600) % 2
    rows = Rows(torch.tensor(tokens, device=DEVICE), lengths, label, label, label, label)
    plain, tracked = [], []
    with active_embedding(classifier.model, rows.tokens):
        optimiser = torch.optim.AdamW(classifier.model.train().parameters(), 1e-5, fused=True)
        tracker = ChangeTracker(tracked_matrices(classifier))
        for step, inputs in enumerate(rows.batches(np.arange(16 * steps), 16), 1):
            start = now()
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(classifier(inputs)[0], inputs.index % 2).backward()
            optimiser.step()
            middle = now()
            tracker.record(optimiser, step)
            plain.append(middle - start)
            tracked.append(now() - middle)
    step, extra = statistics.mean(plain[1:]), statistics.mean(tracked[1:])
    print(f"{name}: a step of 16 rows takes {step * 1000:.0f} ms, and tracking adds {extra / step:.1%}")


def peak_growth(work):
    """The seconds that `work` takes, and the most memory that it adds, in bytes."""
    gc.collect()
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before, start = torch.cuda.memory_allocated(), now()
        work()
        return now() - start, torch.cuda.max_memory_allocated() - before
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = now()
    work()
    done.set()
    return now() - start, max(sizes) - sizes[0]


def masking():
    classifier, _ = load(BASE)
    weights = [matrix.weights for matrix in tracked_matrices(classifier)[:-1]]
    scores = [[torch.rand_like(matrix) for matrix in weights] for _ in ("task", "confounder")]

    def all_masks():
        entries = [entry_steps(one, top_counts(one, range(61), "all")) for one in scores]
        masks = ("intersection", "difference", "union")
        assert sum(1 for mask in masks for _ in walk_masks(weights, mask_spans(mask, *entries), 61)) == 183

    seconds, memory = peak_growth(all_masks)
    flat = torch.cat([score.flatten() for score in scores[0]])
    sort, _ = peak_growth(flat.sort)
    size = sum(weight.nbytes for weight in classifier.model.parameters())
    print(
        f"183 masks over {len(flat) / 1e6:.0f}M random scores: {seconds:.1f} s, which is {seconds / sort:.1f} "
        f"torch.sorts of them ({sort:.1f} s each), with {memory / size:.2f} times the model's size in extra memory"
    )


if __name__ == "__main__":
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    print(f"On {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'one CPU thread'}.")
    masking()
    tracking(Model().name, steps=37)
    tracking(BASE, steps=4)
