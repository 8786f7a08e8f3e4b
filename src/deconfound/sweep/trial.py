"""Carries out one order: runs its methods, and hands over each piece as it finishes."""

import gc
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from deconfound.data.splits.split import Part, Split
from deconfound.files import digest
from deconfound.methods.variant import Variant
from deconfound.spec.method import TASK_FIT
from deconfound.spec.methods import BUILT_IN
from deconfound.sweep.machine import this_worker
from deconfound.sweep.order import Event, Failed, FitTrained, Job, Order, PieceDone
from deconfound.sweep.store import Outcome, StoredDiagnostic, task_weights
from deconfound.sweep.weights import SavedFit
from deconfound.sweep.workbench import make_context, predictions, repeatable

_OUT_OF_MEMORY = (
    "out of memory. Raise resources.gpus_per_trial (to 1 at most) so that fewer trials share a GPU, use fewer "
    "--workers, or lower training.batch_size or model.max_length."
)


@dataclass(frozen=True, eq=False)
class Materials:
    """What an order needs on the node that runs it."""

    split: Split
    rows: np.ndarray  # the corpus's row numbers, ascending
    texts: np.ndarray  # and their texts
    model: Path
    weights: Path

    def texts_of(self, part: Part) -> list[str]:
        return list(self.texts[np.searchsorted(self.rows, part.row)])


class Bench:
    """One split on one device, on which an order's jobs run in turn."""

    def __init__(self, order: Order, materials: Materials, on_fit: Callable[[], None]) -> None:
        self.order, self.materials, self.on_fit = order, materials, on_fit
        self._task = SavedFit(task_weights(materials.weights, order.fit_key), on_fit, hold=True)
        self._job = order.jobs[0]
        with repeatable(order.machine, materials.split.draw.seed):
            self.context = make_context(order, materials.split, materials.texts_of, materials.model, self._saves)

    def _saves(self, name: str) -> SavedFit:
        if name == TASK_FIT:
            return self._task
        key = digest(self.order.fit_key, self._job.code, name)
        return SavedFit(self.materials.weights / f"{key}.pt", self.on_fit)

    def variants(self, job: Job) -> Iterator[tuple[str, Variant]]:
        """Each with the key of its piece."""
        self._job = job
        settings = job.plugin.settings() if job.plugin else BUILT_IN[job.kind]
        module = job.plugin.module() if job.plugin else import_module(f"deconfound.methods.{job.kind}")
        grid = {key: settings(**values) for key, values in job.points.items()}
        waiting = {point.label(): key for key, point in grid.items()}
        with repeatable(self.order.machine, self.context.seed):
            for variant in module.run(list(grid.values()), self.context):
                if not isinstance(variant, Variant) or variant.settings.label() not in waiting:
                    raise TypeError(
                        "`run` must yield `context.variant(settings, ...)` once for each point of the grid."
                    )
                yield waiting.pop(variant.settings.label()), variant
        if waiting:
            raise ValueError(f"`run` yielded no variant for {next(iter(waiting))}.")

    def outcome(self, variant: Variant) -> Outcome:
        context = self.context
        return Outcome(
            predictions(variant.validation, len(context.validation), context.classes),
            predictions(variant.test, len(context.test), context.classes),
            [StoredDiagnostic(d.name, float(d.value), d.layer, d.matrix, d.scope) for d in variant.diagnostics],
        )


def run_order(order: Order, materials: Materials, emit: Callable[[Event], None]) -> None:
    """A method that fails is reported, and the others still run."""
    try:
        _require_planned_worker(order)
        bench = Bench(order, materials, lambda: emit(FitTrained()))
    except Exception as error:
        emit(_failure(error, ""))
        return
    for job in order.jobs:
        try:
            for key, variant in bench.variants(job):
                emit(PieceDone(key, bench.outcome(variant).to_bytes()))
        except Exception as error:
            emit(_failure(error, f"{job.kind}: "))
    # The worker is reused, and other trials may share its GPU.
    del bench
    gc.collect()
    torch.cuda.empty_cache()


def _require_planned_worker(order: Order) -> None:
    planned, found = order.machine.worker, this_worker(order.machine.gpus > 0)
    if (found.device, found.libraries) != (planned.device, planned.libraries):
        raise RuntimeError(
            f"this node has {found.device} and {found.libraries}, but the study was planned for {planned.device} "
            f"and {planned.libraries}. Install the same requirements on every node."
        )


def _failure(error: Exception, prefix: str) -> Failed:
    exhausted = isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
    cause = _OUT_OF_MEMORY if exhausted else f"{type(error).__name__}: {error}"
    return Failed(prefix + cause, traceback.format_exc())
