"""Brings the store up to date with a study: finds what is missing, runs it, and retries what was lost."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from filelock import FileLock, Timeout
from rich.console import Console

from deconfound.errors import TrialError
from deconfound.files import digest
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import Machine, local_machine, local_workers
from deconfound.sweep.order import Event, Failed, FitTrained, PieceDone, Started
from deconfound.sweep.plan import (
    Piece,
    Trial,
    fit_names,
    fit_work,
    piece_work,
    plan_pieces,
    plan_trials,
    work,
)
from deconfound.sweep.progress import show_progress
from deconfound.sweep.store import Store

# A trial whose worker dies is given up after this many deaths in a row that brought nothing new.
ATTEMPTS = 3


@dataclass
class Sweep:
    machine: Machine
    pieces: list[Piece]
    trained: int = 0
    # Trials of this run, by where they ran.
    placements: Counter[str] = field(default_factory=Counter)

    @property
    def reused(self) -> int:
        return max(0, len(fit_names(self.pieces)) - self.trained)


def run_sweep(
    inputs: Inputs, store: Store, workers: int | None, address: str | None, console: Console, salt: str
) -> Sweep:
    """When it returns, the store has every piece. A local run that finds them all never imports Ray."""
    store.open()
    with ExitStack() as stack:
        if address:
            from deconfound.sweep.cluster.remote import cluster_machine, remote_ray

            stack.enter_context(remote_ray(address))
            machine = cluster_machine(inputs)
        else:
            machine = local_machine(inputs)
        sweep = Sweep(machine, plan_pieces(inputs, machine, salt))
        stack.enter_context(_alone(store, sweep.pieces, console))
        missing = store.missing(sweep.pieces)
        if missing:
            trials = len(plan_trials(missing))
            where = f"the cluster at {address}"
            if not address:
                from deconfound.sweep.cluster.local import local_ray

                workers = min(workers or local_workers(inputs, machine), trials)
                where = f"{workers} local worker{'s' * (workers > 1)}"
                stack.enter_context(local_ray(machine, workers))
            console.print(f"Running {trials} trials on {where} ({machine.worker.name}, {machine.precision}).")
            update = stack.enter_context(show_progress(console))
            _Run(sweep, missing, store, update).complete(inputs, workers, local=not address)
    return sweep


@contextmanager
def _alone(store: Store, pieces: list[Piece], console: Console) -> Iterator[None]:
    """Any runs can share a cache safely. Two of the same study also take turns, so as not to train twice."""
    lock = FileLock(store.pieces / f"{digest(sorted(piece.key for piece in pieces))}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.print("Another run of this study is using the cache. Waiting for it.")
        lock.acquire()
    except (OSError, NotImplementedError):
        pass  # a file system with no locks
    try:
        yield
    finally:
        lock.release()


class _Run:
    def __init__(self, sweep: Sweep, missing: list[Piece], store: Store, update: Callable[[float, str], None]) -> None:
        self.sweep, self.store, self.update = sweep, store, update
        self.missing = {piece.key: piece for piece in missing}
        self.variants, self.total, self.done = len(self.missing), work(missing), 0.0
        self.trials: list[Trial] = []
        self.failures: list[tuple[Trial, Failed]] = []

    def complete(self, inputs: Inputs, workers: int | None, local: bool) -> None:
        from deconfound.sweep.cluster.trials import run_trials

        weights = self.store.weights.absolute() if local else None
        pending, fruitless = list(self.missing.values()), 0
        while pending:
            before, self.trials = len(self.missing), plan_trials(pending)
            lost = run_trials(self.trials, inputs, self.sweep.machine, weights, workers, self._receive)
            fruitless = fruitless + 1 if len(self.missing) == before else 0
            pending = [piece for index in lost for piece in self.trials[index].pieces if piece.key in self.missing]
            if fruitless == ATTEMPTS:
                cause = f"its worker died {ATTEMPTS} times. If memory ran out, use fewer --workers."
                self.failures += [(self.trials[index], Failed(cause, why)) for index, why in lost.items()]
                break
        if self.missing:
            raise TrialError(self._failure_message())

    def _receive(self, index: int, event: Event) -> None:
        trial = self.trials[index]
        match event:
            case Started(node, gpus):
                self.sweep.placements[f"node {node}" + "".join(f" GPU {gpu}" for gpu in gpus)] += 1
            case Failed():
                self.failures.append((trial, event))
            case FitTrained():
                self.sweep.trained += 1
                self._advance(fit_work(trial.split))
            case PieceDone(key, content):
                self.store.put(key, content)
                self.missing.pop(key, None)
                self._advance(piece_work(trial.split))

    def _advance(self, amount: float) -> None:
        self.done += amount
        finished = self.variants - len(self.missing)
        self.update(min(self.done / self.total, 1), f"{finished} of {self.variants} variants")

    def _failure_message(self) -> str:
        lines = [f"A trial failed: {trial}\n  {failure.cause[:1000]}" for trial, failure in self.failures[:3]]
        if len(self.failures) > 3:
            lines.append(f"... and {len(self.failures) - 3} more.")
        log = self.store.root / "failures.log"
        with suppress(OSError):
            log.write_text("\n".join(f"{trial}\n{failure.traceback}" for trial, failure in self.failures), "utf-8")
            lines.append(f"Tracebacks are in {log}.")
        return "\n".join([*lines, f"{len(self.missing)} variants are missing. All that finished is kept."])
