"""Runs orders as Ray Tune trials, on a local Ray or on a cluster."""

import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import ray
from ray import tune

from deconfound.errors import TrialError
from deconfound.files import atomic, home
from deconfound.imports import lasting
from deconfound.sweep.cluster.remote import fits_a_node
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine
from deconfound.sweep.order import Event, Order, Started, order_for
from deconfound.sweep.plan import Trial
from deconfound.sweep.store import Store

SECONDS_WITHOUT_A_NODE = 300


@dataclass(frozen=True)
class _Shipment:
    """What all trials are given. Large things are references into the object store, fetched when needed."""

    orders: list[Order]
    splits: list[Any]
    texts: Any
    model_digest: str
    model_files: dict[str, Any]
    # On a local Ray, workers see the driver's files and use them.
    model: Path | None
    weights: Path | None

    def model_folder(self) -> Path:
        folder = self.model or home() / "models" / self.model_digest
        for name, content in self.model_files.items():
            if not (folder / name).is_file():
                with atomic(folder / name) as partial:
                    partial.write_bytes(ray.get(content))
        return folder


@cache
def _import_torch() -> None:
    """Only workers import it. Once a process, or what each trial leaves behind would never be collected."""
    with lasting():
        import_module("deconfound.sweep.trial")


def _trial(config: dict[str, int], shipment: _Shipment) -> None:
    index = config["index"]

    def emit(event: Event) -> None:
        tune.report({"event": event})

    emit(Started(ray.get_runtime_context().get_node_id()[:8], tuple(map(str, ray.get_gpu_ids()))))
    _import_torch()
    from deconfound.sweep.trial import Materials, run_order

    rows, texts = ray.get(shipment.texts)
    weights = shipment.weights or Store(home()).weights
    materials = Materials(ray.get(shipment.splits[index]), rows, texts, shipment.model_folder(), weights)
    run_order(shipment.orders[index], materials, emit)


class _Silence(tune.progress_reporter.TrialProgressCallback, tune.ProgressReporter):
    """Takes the place of Tune's own two, which show something at any verbosity."""

    def should_report(self, *_: Any, **__: Any) -> bool:
        return False

    setup = log_result = on_trial_complete = should_report


class _Relay(tune.Callback):
    def __init__(self, receive: Callable[[int, Event], None], machine: Machine) -> None:
        self.receive, self.machine = receive, machine
        self.checked = self.feasible = time.monotonic()
        self.error: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never asked for

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        # Taken out of the result, so that Tune neither keeps nor logs the arrays.
        if event := result.pop("event", None):
            try:
                self.receive(trial.config["index"], event)
            except OSError as error:  # raised from here, Tune would turn it into a traceback in a string
                self.error = error

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        if self.error:
            raise self.error
        if (now := time.monotonic()) - self.checked > 10:
            self.checked = now
            if fits_a_node(self.machine.threads, self.machine.gpus):
                self.feasible = now
            elif now - self.feasible > SECONDS_WITHOUT_A_NODE:
                raise TrialError("The cluster has lost every node that could run a trial. Add one, and run again.")


def run_trials(
    trials: Sequence[Trial],
    inputs: Inputs,
    machine: Machine,
    weights: Path | None,
    workers: int | None,
    receive: Callable[[int, Event], None],
) -> dict[int, str]:
    """Returns, by position, why each lost trial was lost. With no `weights` folder, nodes share no files."""
    checkpoint = inputs.checkpoint
    splits = {split: ray.put(split) for split in dict.fromkeys(trial.split for trial in trials)}
    shipment = _Shipment(
        orders=[order_for(trial, inputs, machine) for trial in trials],
        splits=[splits[trial.split] for trial in trials],
        texts=ray.put((inputs.corpus.row, inputs.corpus.text)),
        model_digest=checkpoint.digest,
        model_files={} if weights else {n: ray.put((checkpoint.folder / n).read_bytes()) for n in checkpoint.files},
        model=checkpoint.folder if weights else None,
        weights=weights,
    )
    trainable = tune.with_parameters(_trial, shipment=shipment)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": machine.threads, "gpu": machine.gpus}),
            param_space={"index": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=workers),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                progress_reporter=_Silence(),
                callbacks=[_Relay(receive, machine), _Silence()],
            ),
        ).fit()
        failed = (trial for trial in results._experiment_analysis.trials if trial.status == "ERROR")
        return {trial.config["index"]: str(trial.get_error()).strip() for trial in failed}
