"""A rough forecast of a study's time and disk, from its arithmetic and a short timing of this machine."""

import heapq
import math
import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from deconfound.model.architectures import ARCHITECTURES
from deconfound.spec.method import TASK_FIT
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine, local_workers
from deconfound.sweep.plan import Piece, Trial, fit_names, plan_trials
from deconfound.sweep.progress import duration

TOKENS_PER_WORD = 1.3
BYTES_PER_TOKEN = 5  # at most; it decides for scripts without spaces
# At this width, the rest of a forward pass on a CPU takes as long as its matrix products.
EVEN_WIDTH = 128
ASSUMED_GPU_FLOPS = 2e13
# These three are from the machine of docs/performance.md.
START_SECONDS = 15  # imports, Ray, and the smallest report
STEP_SECONDS = 0.012  # of a training step, whatever its size
PIECE_SECONDS = 0.02  # storing and scoring one variant
BYTES_PER_PREDICTION = 20  # in the cache and in the result folder
BYTES_PER_VARIANT_AND_MIXTURE = 3500  # of metrics.csv


@dataclass(frozen=True)
class Remaining:
    pieces: list[Piece]
    fits: set[tuple[str, str]]  # as `fit_names` gives them


def time_estimate(inputs: Inputs, machine: Machine, remaining: Remaining) -> str:
    if not remaining.pieces:
        return "Time: only the report's, since the cache has every variant."
    (operations, steps), width = study_work(inputs, remaining), inputs.checkpoint.width
    if machine.worker.device == "cuda":
        workers, speed, basis = 1, ASSUMED_GPU_FLOPS, "on one GPU (assumed, and not measured)"
    else:
        workers = min(local_workers(inputs, machine), len(steps))
        speed = _matrix_speed(width) * machine.threads * width / (width + EVEN_WIDTH)
        basis = f"on each of {workers} workers (from a matrix product timed just now)"
    ends = [0.0] * workers
    for seconds in operations / speed + steps * STEP_SECONDS:
        heapq.heapreplace(ends, ends[0] + seconds)
    total = START_SECONDS + max(ends) + PIECE_SECONDS * len(remaining.pieces)
    return (
        f"Time: about {duration(total)}. That is {operations.sum() / 1e12:,.1f} TFLOP, from the model's size and the "
        f"rows' lengths, at {speed / 1e9:,.0f} GFLOP/s {basis}, and a fixed allowance for the start, for each of "
        f"{steps.sum():,.0f} training steps, and for the report."
    )


def disk_estimate(inputs: Inputs, pieces: list[Piece]) -> str:
    protocol = inputs.spec.split
    mixtures = 2 + (len(protocol.scored_alphas()) if protocol.kind == "shift" else 0)
    results = sum(
        BYTES_PER_PREDICTION * (len(piece.split.validation) + len(piece.split.test))
        + BYTES_PER_VARIANT_AND_MIXTURE * mixtures
        for piece in pieces
    )
    weights = sum(inputs.checkpoint.weight_bytes * (2 if name == TASK_FIT else 1) for _, name in fit_names(pieces))
    return (
        f"Disk: about {_size(results)} of predictions and metrics, from their counts. Cached weights add up to at "
        f"most {_size(weights)} (a checkpoint for each fit), within the limit DECONFOUND_WEIGHTS_GB."
    )


def study_work(inputs: Inputs, remaining: Remaining) -> np.ndarray:
    """The operations and the training steps of each trial, shape (2, trials), in the order that they start."""
    per_row = _row_operations(inputs)
    return np.transpose([_trial_work(trial, inputs, remaining, per_row) for trial in plan_trials(remaining.pieces)])


def rough_length(text: str) -> float:
    """In tokens, with the two that mark its ends. Loading the tokenizer would take longer than all of `check`."""
    return 2 + max(len(text.split()) * TOKENS_PER_WORD, len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def _row_operations(inputs: Inputs) -> tuple[float, float]:
    """Of the forward pass over an average row: in training, and in prediction, whose batches are sorted by length."""
    spec, checkpoint, rng = inputs.spec, inputs.checkpoint, np.random.default_rng(0)
    lengths = np.minimum([rough_length(text) for text in rng.choice(inputs.corpus.text, 2000)], spec.model.max_length)
    block = 24 * checkpoint.width**2  # 12 width^2 weights, each costing 2 operations a token
    architecture = ARCHITECTURES.get(checkpoint.model_type)
    if architecture and architecture.layout:  # no padding, and one token in the last block
        row = block * ((checkpoint.layers - 1) * lengths.mean() + 1)
        return row, row
    padded = rng.choice(lengths, (200, min(spec.training.batch_size, 512))).max(1).mean()
    return block * checkpoint.layers * padded, block * checkpoint.layers * lengths.mean()


def _trial_work(
    trial: Trial, inputs: Inputs, remaining: Remaining, per_row: tuple[float, float]
) -> tuple[float, float]:
    split, training, (train_row, predict_row) = trial.split, inputs.spec.training, per_row
    classes, layers = len(inputs.corpus.classes), inputs.checkpoint.layers
    fits = {
        fit: piece.settings
        for piece in trial.pieces
        for fit in piece.settings.fits()
        if (piece.fit_key, fit) in remaining.fits
    }
    epochs = sum(
        settings.fit_epochs(fit, training.epochs) * (1 if fit == TASK_FIT else settings.epoch_share(classes, layers))
        for fit, settings in fits.items()
    )
    # A backward pass costs two forward ones.
    epoch = 3 * len(split.train) * train_row + len(split.validation) * predict_row
    predicting = len(trial.pieces) * (len(split.validation) + len(split.test)) * predict_row
    return epochs * epoch + predicting, epochs * math.ceil(len(split.train) / training.batch_size)


def _matrix_speed(width: int) -> float:
    """Operations a second on one core, at the size of a feed-forward layer."""
    left, right = np.ones((512, width), np.float32), np.ones((width, 4 * width), np.float32)
    times = []
    with threadpool_limits(1):
        for _ in range(5):
            start = time.perf_counter()
            left @ right
            times.append(time.perf_counter() - start)
    return 2 * 512 * right.size / min(times)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):,.0f} MB"
