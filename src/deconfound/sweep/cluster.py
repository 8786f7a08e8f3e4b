"""Runs orders as Ray Tune trials, on a local Ray or on a cluster. No other module imports Ray."""

import logging
import os
import re
import secrets
import signal
import socket
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from deconfound.errors import InputError, TrialError
from deconfound.files import atomic, home
from deconfound.sweep.code import PACKAGE
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine, gpus_per_trial, machine_for, this_worker
from deconfound.sweep.order import Event, Order, Started, order_for
from deconfound.sweep.plan import Trial
from deconfound.sweep.store import Store
from deconfound.sweep.watchdog import watched

# Ray reads these when it is imported.
for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when asked for silence
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Tune swallows Ctrl-C and returns as if all were well
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store is the only record
}.items():
    os.environ.setdefault(_name, _value)

import ray  # noqa: E402
from ray import tune  # noqa: E402

OBJECT_STORE_BYTES = 200 * 1024**2
SECONDS_WITHOUT_A_NODE = 300
# A socket's path ends at 107 bytes, of which Ray's own part takes about 70.
LONGEST_TEMPORARY_FOLDER = 20


@contextmanager
def local_ray(machine: Machine, workers: int) -> Iterator[None]:
    """A private Ray on the loopback interface, unless the calling program has already started one."""
    if ray.is_initialized():
        yield
        return
    parent = tempfile.gettempdir()
    parent = parent if len(parent.encode()) <= LONGEST_TEMPORARY_FOLDER else "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True))
        stack.enter_context(watched(folder))
        # The first is Ray's switch for one machine: nothing else keeps it off the network's interface.
        settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
        if not os.access(Path.home(), os.W_OK):
            settings["HOME"] = folder  # for its authentication token
        stack.enter_context(patch.dict(os.environ, settings))
        _make_token()
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # `ray.init` has no option to leave these out. A local run needs none of them, each costs a second,
        # and the first queries cloud metadata addresses even when usage statistics are off.
        for service in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch(f"ray._private.node.Node.{service}", create=True))
        stack.enter_context(
            _session(
                address="local",
                num_cpus=workers * machine.threads,
                num_gpus=None if machine.gpus else 0,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                _temp_dir=folder,
            )
        )
        yield


def _make_token() -> None:
    """Ray would make its authentication token itself, but announce that on the terminal."""
    path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):
        if not path.exists():
            with atomic(path) as partial:
                partial.touch(0o600)
                partial.write_text(secrets.token_hex(32))


@contextmanager
def remote_ray(address: str) -> Iterator[None]:
    """Workers get this very source, so the cache key describes what they run."""
    with ExitStack() as stack:
        try:
            if not ray.is_initialized():
                if head := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):  # Ray itself would retry for minutes
                    socket.create_connection((head[1], int(head[2])), timeout=10).close()
                stack.enter_context(_session(address=address, runtime_env={"py_modules": [str(PACKAGE)]}))
        except (OSError, OverflowError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"--address {address}: cannot join that Ray cluster ({cause}).\n"
                "Run this on one of its nodes, with the HOST:PORT that `ray start --head` printed."
            ) from None
        yield


@contextmanager
def _session(**options: Any) -> Iterator[None]:
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        with warnings.catch_warnings(action="ignore"):
            ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
        if on_term is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_term)  # Ray has put in its own
        yield
    finally:
        ray.shutdown()


def _node_sizes() -> list[dict[str, float]]:
    """The resources of each live node, and of each kind of node that an autoscaler may add."""
    sizes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with suppress(AttributeError):  # a cluster with no autoscaler has no such record
        groups = ray._private.state.state.get_cluster_config().node_group_configs
        sizes += [dict(group.resources) for group in groups if group.max_count and not group.name.startswith("node:")]
    return sizes


def _fits_a_node(threads: int, gpus: float) -> bool:
    return any(size.get("CPU", 0) >= threads and size.get("GPU", 0) >= gpus for size in _node_sizes())


def cluster_machine(inputs: Inputs) -> Machine:
    """Asks a worker what it has. Refuses a request that no node can ever meet, for which Ray would wait."""
    threads = inputs.spec.resources.threads_per_trial
    gpus = gpus_per_trial(inputs, any(size.get("GPU") for size in _node_sizes()))
    if not _fits_a_node(threads, gpus):
        most = [max((size.get(kind, 0) for size in _node_sizes()), default=0) for kind in ("CPU", "GPU")]
        raise InputError(
            f"a trial asks for {threads} cores and {gpus:g} GPUs, and no node of the cluster has both (the most "
            f"are {most[0]:g} cores and {most[1]:g} GPUs). Ask for less, or add a node.",
            "resources",
        )
    try:
        worker = ray.get(ray.remote(this_worker).options(num_cpus=threads, num_gpus=gpus).remote(gpus > 0))
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise TrialError(
            f"A worker could not start: {cause}\nInstall deconfound's requirements on every node."
        ) from None
    return machine_for(inputs, worker, gpus)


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


def _trial(config: dict[str, int], shipment: _Shipment) -> None:
    index = config["index"]

    def emit(event: Event) -> None:
        tune.report({"event": event})

    emit(Started(ray.get_runtime_context().get_node_id()[:8], tuple(map(str, ray.get_gpu_ids()))))
    from deconfound.sweep.trial import Materials, run_order  # only workers import torch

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
            if _fits_a_node(self.machine.threads, self.machine.gpus):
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
