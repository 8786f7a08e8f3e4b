"""What the driver sends to a worker, and what comes back. All of it is plain data."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from deconfound.spec.plugins import Plugin
from deconfound.spec.split import Protocol
from deconfound.spec.study import Spec, Training
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine
from deconfound.sweep.plan import Trial


@dataclass(frozen=True)
class Job:
    """The missing points of one method."""

    kind: str
    plugin: Plugin | None
    code: str
    points: dict[str, dict[str, Any]]  # settings, by the key of their piece


@dataclass(frozen=True)
class Order:
    jobs: list[Job]
    fit_key: str
    shape: tuple[int, int]
    protocol: Protocol
    training: Training
    max_length: int
    machine: Machine


@dataclass(frozen=True)
class Started:
    node: str
    gpus: tuple[str, ...]


@dataclass(frozen=True)
class FitTrained:
    pass


@dataclass(frozen=True)
class PieceDone:
    key: str
    content: bytes


@dataclass(frozen=True)
class Failed:
    cause: str
    traceback: str


Event = Started | FitTrained | PieceDone | Failed


def order_for(trial: Trial, inputs: Inputs, machine: Machine) -> Order:
    spec: Spec = inputs.spec
    jobs = [
        Job(kind, spec.plugin(kind), code, {piece.key: piece.settings.model_dump() for piece in pieces})
        for (kind, code), pieces in groupby(trial.pieces, key=lambda piece: (piece.settings.kind, piece.code))
    ]
    shape = inputs.corpus.shape
    return Order(jobs, trial.pieces[0].fit_key, shape, spec.split, spec.training, spec.model.max_length, machine)
