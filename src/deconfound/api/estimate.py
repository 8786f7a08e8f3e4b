"""A study's time and disk, forecast from a few real steps on this machine.

`measure_pace` takes some seconds. Its result then serves `forecast` for any rows, seeds and methods, as long as the
model and the texts are the same. That is how a study is sized to a time.
"""

import heapq
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from deconfound.algorithms.settings import TASK_FIT
from deconfound.errors import InputError, TrialError
from deconfound.model.store import size_limit
from deconfound.model.windows import Text
from deconfound.sweep.cost import Costs, Pace
from deconfound.sweep.machine import Machine, cores, local_worker, local_workers, planned_machine
from deconfound.sweep.plan import PlannedVariant, StudyData, fits_of, plan_trials, plan_variants
from deconfound.sweep.prepared import Prepared
from deconfound.sweep.runners import on_this_machine
from deconfound.sweep.store import Store, weights_file

# Allowances for what is not timed.
START_SECONDS = 10  # the imports, and the smallest report
METHOD_SECONDS = 0.4  # a method's part in the report's tables and plots, for one setting of the protocol
VARIANT_SECONDS = 0.02  # scoring a variant on one split
BYTES_PER_PREDICTION = 20  # in the cache and in the result folder
BYTES_PER_PROBABILITY = 8
BYTES_PER_VARIANT_AND_MIXTURE = 3500  # of metrics.csv
LOOKED_UP = 1000  # texts, to find the share that is already encoded


@dataclass(frozen=True)
class Forecast:
    """What a run would take."""

    seconds: float
    workers: int
    result_bytes: float
    weight_bytes: float  # of the fits that it trains, whatever the cache's limit
    encoded_bytes: float  # of the frozen layers' output for all its texts, likewise


@dataclass(frozen=True)
class Remaining:
    """The variants of a study, and what a cache lacks of them."""

    variants: list[PlannedVariant]
    missing: list[PlannedVariant]
    cached_fits: set[str]  # by key
    store: Store | None

    @classmethod
    def of(cls, study: Prepared, store: Store | None = None) -> "Remaining":
        """For `study`, with the cache `store`, or with an empty one."""
        variants = plan_variants(study, planned_machine(study))
        if store is None:
            return cls(variants, variants, set(), None)
        missing = store.missing(variants)
        # A file of weights may hold an interrupted fit, but not once a variant has been made from it.
        used = fits_of(set(variants) - set(missing))
        return cls(variants, missing, {key for key in used if weights_file(store.weights, key).is_file()}, store)


def timed_machine(study: Prepared) -> Machine:
    """The one that `study` is planned for, or this one's processor if the study asks for more than is here."""
    machine = planned_machine(study)
    worker = local_worker(study)
    if machine.worker.device == worker.device and machine.threads <= cores():
        return machine
    return Machine(worker, "float32", min(machine.threads, cores()), machine.gpus if worker.device != "cpu" else 0)


def measure_pace(study: Prepared, clock: Callable[[], float] = time.perf_counter) -> Pace:
    """Times encoding, training and predicting on a sample of the texts of `study`, by `clock`.

    All the workers do so at once, since two of the system's cores can be one in the hardware.
    """
    from deconfound.sweep.timing import time_steps

    machine = timed_machine(study)
    variants = plan_variants(study, machine)
    by_batch = {one.training.batch_size: one for one in reversed(variants)}
    timed = [by_batch[size] for size in sorted({min(by_batch), max(by_batch)})]
    workers = min(local_workers(study, machine), len(plan_trials(variants)))
    paces = []

    def receive(_: int, found: Pace | InputError) -> None:
        if isinstance(found, InputError):
            raise found
        paces.append(found)

    # It is deleted here, once the workers have ended, since Windows keeps a file that is mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        work = partial(time_steps, timed, StudyData.of(study, machine, Path(scratch)), clock)
        lost = on_this_machine(work, workers, receive, machine, workers)
    if lost:
        cause = " ".join(next(iter(lost.values())).splitlines()[-2:])
        raise TrialError(f"The model could not train for a few steps, so a run would fail too. {cause}")
    return Pace(*np.mean(paces, axis=0).tolist())


def forecast(study: Prepared, pace: Pace, remaining: Remaining | None = None) -> Forecast:
    """For the `remaining` part of `study`, by default all of it, at `pace`."""
    remaining = remaining or Remaining.of(study)
    machine = timed_machine(study)
    costs = Costs(study, pace)
    trials = plan_trials(remaining.missing)
    workers = max(1, min(local_workers(study, machine), len(trials)))
    ends = [pace.start] * workers
    for seconds in sorted((costs.trial(trial, remaining.cached_fits) for trial in trials), reverse=True):
        heapq.heapreplace(ends, ends[0] + seconds)

    data = StudyData.of(study, machine, remaining.store.weights if remaining.store else Path("unused"))
    texts = data.texts_needed(remaining.missing) if pace.text_bytes else []
    encoded_bytes = len(texts) * pace.text_bytes
    encoding = len(texts) * _unencoded_share(data, texts, remaining) * pace.encoded_text / _encoders(machine)
    if encoded_bytes > size_limit():  # each trial then encodes its rows that the store has no room for
        overflow = 1 - size_limit() / encoded_bytes
        encoding *= 1 - overflow
        encoding += overflow * sum(map(costs.rows, trials)) * pace.encoded_text / workers

    shown = {(one.method, study.spec.split.setting(one.draw)) for one in remaining.variants}
    report = METHOD_SECONDS * len(shown) + VARIANT_SECONDS * len(remaining.variants)
    fits = fits_of(remaining.missing).keys() - remaining.cached_fits
    with_scores = fits & {one.fit_key(TASK_FIT) for one in remaining.missing}  # a score for each weight
    return Forecast(
        seconds=START_SECONDS + encoding + max(ends) + report,
        workers=workers,
        result_bytes=_result_bytes(study, remaining.variants),
        weight_bytes=(len(fits) + len(with_scores)) * pace.fit_bytes,
        encoded_bytes=encoded_bytes,
    )


def training_seconds(study: Prepared, pace: Pace, unencoded: int) -> float:
    """What `train` takes after `study`, which has all the rows, at `pace` and with `unencoded` texts still to encode.

    The method is not known yet, so this is for the dearest trial.
    """
    machine = timed_machine(study)
    costs = Costs(study, pace)
    trial = max(plan_trials(plan_variants(study, machine)), key=costs.trial)
    # The saved model reads the validation rows once more, in float32, which is up to twice as slow.
    texts = unencoded + 2 * len(study.splits.items[0].validation)
    return START_SECONDS + costs.trial(trial) + texts * pace.encoded_text / _encoders(machine)


def _encoders(machine: Machine) -> int:
    return 1 if machine.gpus else cores() // machine.threads


def _unencoded_share(data: StudyData, texts: list[Text], remaining: Remaining) -> float:
    if not texts or not remaining.store or not data.encoded.is_dir():
        return 1
    from deconfound.sweep.context import unencoded

    sample = texts[:: max(1, len(texts) // LOOKED_UP)]
    return len(unencoded(data, sample)) / len(sample)


def _result_bytes(study: Prepared, variants: list[PlannedVariant]) -> int:
    mixtures = 2 + len(study.spec.split.scored_alphas())
    rows = {split.draw: len(split.validation) + len(split.test) for split in study.splits.items}
    row_bytes = BYTES_PER_PREDICTION + BYTES_PER_PROBABILITY * len(study.corpus.classes)
    return sum(row_bytes * rows[variant.draw] + BYTES_PER_VARIANT_AND_MIXTURE * mixtures for variant in variants)
