"""A rough forecast of a study's time and disk, from its arithmetic and a short timing of this machine."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from deconfound.spec.method import TASK_FIT
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine, local_workers
from deconfound.sweep.plan import Piece, fit_names, plan_trials
from deconfound.sweep.progress import duration

TOKENS_PER_WORD = 1.3
# The share of a bare matrix product's speed that a whole forward and backward pass reaches, on a CPU.
EFFICIENCY = 0.5
ASSUMED_GPU_FLOPS = 2e13
START_SECONDS = 12
BYTES_PER_PREDICTION = 20  # in the cache and in the result folder
BYTES_PER_VARIANT_AND_MIXTURE = 3500  # of metrics.csv


def estimate(inputs: Inputs, machine: Machine, pieces: list[Piece], missing: list[Piece]) -> list[str]:
    spec, checkpoint = inputs.spec, inputs.checkpoint
    rng = np.random.default_rng(0)
    words = np.array([len(text.split()) for text in rng.choice(inputs.corpus.text, 2000)])
    lengths = np.minimum(words * TOKENS_PER_WORD + 2, spec.model.max_length)
    padded = rng.choice(lengths, (200, min(spec.training.batch_size, 512))).max(1).mean()

    # A block has 12 width^2 weights, each costing 2 operations a token. The last does a quarter of that.
    forward = 24 * checkpoint.width**2 * max(checkpoint.layers - 0.75, 0.25)
    fits = {
        (piece.fit_key, fit): (piece.split, piece.settings.fit_epochs(fit, spec.training.epochs))
        for piece in missing
        for fit in piece.settings.fits()
    }
    tokens = sum(
        epochs * (3 * len(split.train) * padded + len(split.validation) * lengths.mean())
        for split, epochs in fits.values()
    )
    tokens += sum(len(piece.split.validation) + len(piece.split.test) for piece in missing) * lengths.mean()
    if machine.worker.device == "cuda":
        speed, basis = ASSUMED_GPU_FLOPS, "assumed for one GPU, and not measured"
    else:
        workers = max(1, min(local_workers(inputs, machine), len(plan_trials(missing))))
        speed = EFFICIENCY * _matrix_speed(checkpoint.width) * workers * machine.threads
        basis = f"half of a matrix product timed just now, times {workers * machine.threads} cores"
    seconds = START_SECONDS + forward * tokens / speed

    mixtures = 2 + (len(spec.split.scored_alphas()) if spec.split.kind == "shift" else 0)
    results = sum(
        BYTES_PER_PREDICTION * (len(piece.split.validation) + len(piece.split.test))
        + BYTES_PER_VARIANT_AND_MIXTURE * mixtures
        for piece in pieces
    )
    weights = sum(checkpoint.weight_bytes * (2 if name == TASK_FIT else 1) for _, name in fit_names(pieces))
    return [
        f"Time: about {duration(seconds)}. That is {forward * tokens / 1e12:,.1f} TFLOP, from the model's size and the "
        f"rows' lengths, at {speed / 1e9:,.0f} GFLOP/s ({basis}).",
        f"Disk: about {_size(results)} of predictions and metrics, from their counts. Cached weights add up to "
        f"{_size(weights)} (a checkpoint for each fit), within the limit DECONFOUND_WEIGHTS_GB.",
    ]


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
