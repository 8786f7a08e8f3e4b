"""Runs trials through Ray Tune, on a local Ray or on a cluster."""

import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
from ray import tune

from deconfound.errors import InputError, TrialError, quoted
from deconfound.imports import collect_seldom, lasting
from deconfound.model.checkpoint import Checkpoint
from deconfound.sweep.cluster.connection import SECONDS_WITHOUT_A_NODE, NodeWatch, gist, spread_needs
from deconfound.sweep.cluster.node import Offered, offer, on_this_node
from deconfound.sweep.events import EpochEnded, Event, Receive, Started
from deconfound.sweep.plan import StudyData, Trial

SECONDS_BETWEEN_LOOKS = 10


@dataclass(frozen=True)
class TuneRunner:
    """Runs trials as those of Ray Tune, on the Ray that this process has joined."""

    workers: int | None
    shipped: Checkpoint | None  # for nodes that do not see the driver's files
    callbacks: Sequence[tune.Callback]  # the user's
    logs: Path  # where those may write
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        if not isinstance(self.callbacks, Sequence) or not all(isinstance(c, tune.Callback) for c in self.callbacks):
            raise InputError(
                f"callbacks: {quoted(self.callbacks)} is not a list of instances of ray.tune.Callback, such as "
                "[CSVLoggerCallback()]."
            )

    def __call__(self, trials: Sequence[Trial], data: StudyData, receive: Receive) -> dict[int, str]:
        wanted = spread_needs(data.machine, min(len(trials), self.workers or len(trials)))
        relay = _Relay(receive, wanted, NodeWatch(self.say, SECONDS_WITHOUT_A_NODE))
        try:
            self._fit(trials, data, relay)
        except (tune.TuneError, ray.exceptions.RayError) as error:
            raise TrialError(
                f"Ray Tune stopped ({gist(error)}). All that finished is kept; the same command resumes."
            ) from error
        return relay.lost

    def _fit(self, trials: Sequence[Trial], data: StudyData, relay: "_Relay") -> None:
        files = offer(self.shipped) if self.shipped else {}
        trainable = tune.with_parameters(_trial, trials=trials, data=data, model_files=files)
        names = [str(trial) for trial in trials]
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            warnings.catch_warnings(action="ignore"),
        ):
            tune.Tuner(
                tune.with_resources(trainable, tune.PlacementGroupFactory([relay.wanted])),
                param_space=_space([trial.config() for trial in trials]),
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    max_concurrent_trials=self.workers,
                    trial_name_creator=lambda trial: names[trial.config["trial"]],
                    trial_dirname_creator=lambda trial: f"trial-{trial.config['trial']}",
                ),
                run_config=tune.RunConfig(
                    name=f"{time.strftime('%Y-%m-%d-%H%M%S')}-{uuid4().hex[:6]}",
                    storage_path=str(self.logs.absolute()) if self.callbacks else scratch,
                    verbose=0,
                    progress_reporter=tune.CLIReporter(),  # a notebook's own would show a table at any verbosity
                    callbacks=[relay, *map(_EpochsOnly, self.callbacks)],
                ),
            ).fit()


def _space(configs: list[dict[str, Any]]) -> dict[str, Any]:
    """One Tune trial for each config. A setting that a trial does not have is None."""

    def setting(name: str) -> Any:
        return tune.sample_from(lambda config: configs[config["trial"]].get(name))

    names = dict.fromkeys(name for config in configs for name in config)
    return {name: setting(name) for name in names} | {"trial": tune.grid_search(list(range(len(configs))))}


def _trial(config: dict[str, Any], trials: Sequence[Trial], data: StudyData, model_files: Offered) -> None:
    """If it raises, as for a dead GPU, Tune does not use this process again."""
    trial = trials[config["trial"]]
    latest: dict[str, Any] = {}  # in every result, so that a trial's last one has its last epoch

    def emit(event: Event) -> None:
        if isinstance(event, EpochEnded):
            latest.update(asdict(event))
        tune.report(latest | {"event": type(event).__name__, "content": event})

    gpus = "".join(f" GPU {gpu}" for gpu in ray.get_gpu_ids())
    emit(Started(f"node {ray.get_runtime_context().get_node_id()[:8]}{gpus}"))
    collect_seldom()
    with lasting():
        from deconfound.sweep.trial import run_trial

    run_trial(trial, on_this_node(data, model_files, trial.variants) if model_files else data, emit)


class _EpochsOnly(tune.Callback):
    """A user's callback, spared the results by which a trial hands over its other events."""

    def __init__(self, callback: tune.Callback) -> None:
        self.on_epoch = callback.on_trial_result
        for hook in dir(tune.Callback):
            if hook == "setup" or (hook.startswith("on_") and hook != "on_trial_result"):
                setattr(self, hook, getattr(callback, hook))

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(self, **arguments: Any) -> None:
        if arguments["result"].get("event") == EpochEnded.__name__:
            self.on_epoch(**arguments)


class _Relay(tune.Callback):
    """Hands each trial's events to the study, and notices when no node is left for them."""

    def __init__(self, receive: Receive, wanted: dict[str, float], watch: NodeWatch) -> None:
        self.receive = receive
        self.wanted = wanted
        self.watch = watch
        self.looked = time.monotonic()
        self.error: Exception | None = None
        self.lost: dict[int, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never asked for

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        # Taken out of the result, so that Tune neither keeps nor logs the arrays.
        if event := result.pop("content", None):
            try:
                self.receive(trial.config["trial"], event)
            except (OSError, TrialError) as error:  # raised from here, Tune would turn it into a traceback in a string
                self.error = error

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self.lost[trial.config["trial"]] = str(trial.get_error()).strip()

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        if self.error:
            raise self.error
        if (now := time.monotonic()) - self.looked > SECONDS_BETWEEN_LOOKS:
            self.looked = now
            if shortage := self.watch.shortage(self.wanted):
                raise TrialError(f"The cluster has lost its nodes: {shortage}. Add one, and run again.")
