"""The one training loop, and the hooks that save its state and report its epochs."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from deconfound.model.classifier import Classifier
from deconfound.model.fast.processor import release_freed, seed_torch
from deconfound.model.rows import Rows
from deconfound.model.settings import Training
from deconfound.model.training import Recipe, built, held
from deconfound.training.curves import Curve, Epoch
from deconfound.training.hooks import KEEPERS, ChangeTracker, Hook, State, UnmovedLoss, warn_of_unmoved
from deconfound.training.learner import learning
from deconfound.training.optimiser import Optimiser

# An epoch's state is saved once this many seconds of training have passed for each byte of weights that
# train. At the speed of an ordinary disk, saving then takes a few percent of the time.
SECONDS_PER_BYTE = 2e-7
# A smaller model counts as this size, since a save has a fixed cost too.
LEAST_BYTES = 50_000_000
# After a fit of more weights than this, the memory that it has freed is worth giving back.
LARGE_BYTES = 20_000_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained classifier, at the epoch that was kept."""

    classifier: Classifier
    # By `Matrix.name`, each shaped like its matrix; empty unless changes were tracked.
    scores: dict[str, Tensor]
    epoch: int  # from 1
    curve: Curve


class Saves(Protocol):
    """Where one fit keeps its state. That of an unfinished fit has the key `optimiser`."""

    def load(self) -> State | None: ...
    def save(self, state: State) -> None: ...


class DivergedError(ArithmeticError):
    def __init__(self) -> None:
        super().__init__("the model's outputs are not finite. Lower training.learning_rate, or set clip_norm.")


def train(
    classifier: Classifier,
    rows: Rows,
    validation: Rows,
    training: Training,
    recipe: Recipe,
    seed: int,
    saves: Saves,
    on_epoch: Callable[[Epoch, int], None] = lambda *_: None,
) -> Fit:
    """Trains `classifier` in place, and leaves it at the kept epoch.

    Args:
        rows: What it trains on.
        validation: What the recipe's judge scores after each epoch.
        training: The optimiser's settings.
        recipe: How this fit differs from plain fine-tuning.
        seed: Of the batch order, the dropout, and any new parameters.
        saves: Where the fit continues from, and is kept.
        on_epoch: Gets each epoch that trains here, and the number of epochs.
    """
    with ExitStack() as stack:
        loop = _Loop(stack, classifier, rows, validation, training, recipe, seed)
        state = saves.load()
        if state is None or "optimiser" in state:
            state = loop.run(state, saves, on_epoch)
            saves.save(state)
        learner = loop.learners[0]
        kept = state["kept"]
        learner.load_state_dict(kept["weights"])
        scores = learner.whole_scores(kept["scores"]) if recipe.track_changes else {}
    if loop.size > LARGE_BYTES:
        release_freed()
    warn_of_unmoved(state["unmoved"])
    points = tuple(Epoch(*point) for point in state["curve"])
    return Fit(classifier, scores, kept["epoch"], Curve(points, loop.epochs, kept["epoch"], recipe.keep == "best"))


class _Saver(Hook):
    """Saves an unfinished fit, as often as is worth the time."""

    def __init__(self, saves: Saves, state: Callable[[], State], size: int, epochs: int) -> None:
        self.saves = saves
        self.state = state
        self.epochs = epochs
        self.interval = SECONDS_PER_BYTE * max(LEAST_BYTES, size)
        self.saved = time.monotonic()

    def epoch_ended(self, epoch: Epoch, finite: bool) -> None:
        if epoch.number < self.epochs and time.monotonic() - self.saved >= self.interval:
            self.saves.save(self.state())
            self.saved = time.monotonic()


class _Loop:
    def __init__(
        self,
        stack: ExitStack,
        classifier: Classifier,
        rows: Rows,
        validation: Rows,
        training: Training,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self.classifier = classifier
        self.rows = rows
        self.validation = validation
        self.training = training
        self.recipe = recipe
        self.seed = seed
        self.epochs = recipe.epochs or training.epochs
        self.curve: list[tuple[int, float, float]] = []
        self._seeded_generator(0)
        self.objective: nn.Module = built(recipe.objective, recipe.loss, rows.tokens.device)
        self.seen = [rows, *held(self.objective, Rows)]
        others = [one for one in held(self.objective, Classifier) if one is not classifier and one.trainable]
        self.learners = [stack.enter_context(learning(classifier, self.seen, recipe.unfrozen, seed))]
        self.learners += [stack.enter_context(learning(other, self.seen, None, seed)) for other in others]
        self.size = sum(weight.nbytes for weight in self.learners[0].parameters)

    def _seeded_generator(self, epoch: int) -> np.random.Generator:
        """Seeds torch too. An epoch's random numbers follow from its number, so no generator's state is saved."""
        rng = np.random.default_rng([self.seed, self.recipe.run, epoch])
        seed_torch(int(rng.integers(2**63)), self.rows.tokens.device.type)
        return rng

    def run(self, resumed: State | None, saves: Saves, on_epoch: Callable[[Epoch, int], None]) -> State:
        """Trains the epochs that `resumed` lacks, and returns the finished fit's state."""
        for rows in self.seen:
            self.classifier.prepare(rows)
        optimiser = Optimiser(self.learners, self.objective, self.training)
        tracker = ChangeTracker(self.learners[0].matrices if self.recipe.track_changes else [])
        keeper = KEEPERS[self.recipe.keep](self.learners[0], tracker)
        unmoved = UnmovedLoss(self.recipe.loss)
        parts: dict[str, Any] = {
            "optimiser": optimiser,
            "objective": self.objective,
            "changes": tracker,
            "kept": keeper,
        }
        parts |= {f"model {index}": learner for index, learner in enumerate(self.learners)}
        if resumed:
            self.curve = resumed["curve"]
            for name, part in parts.items():
                part.load_state_dict(resumed.pop(name))

        def state() -> State:
            return {"curve": self.curve} | {name: part.state_dict() for name, part in parts.items()}

        hooks = [tracker, keeper, _Saver(saves, state, self.size, self.epochs)]
        for number in range(len(self.curve) + 1, self.epochs + 1):
            loss = self._train_epoch(number, optimiser, hooks)
            score, finite = self._validate()
            self.curve.append((number, loss, score))
            for hook in hooks:
                hook.epoch_ended(Epoch(number, loss, score), finite)
            on_epoch(Epoch(number, loss, score), self.epochs)
        if not keeper.kept:
            raise DivergedError
        return {"kept": keeper.kept, "curve": self.curve, "unmoved": unmoved.names()}

    def _train_epoch(self, number: int, optimiser: Optimiser, hooks: Sequence[Hook]) -> float:
        """Returns the mean loss."""
        rng = self._seeded_generator(number)
        for learner in self.learners:
            learner.start_epoch()
        batches = list(self.recipe.sampler(self.rows, self.training.batch_size, rng))
        steps = optimiser.steps + len(batches) * (self.epochs - number + 1)
        total = torch.zeros((), device=self.rows.tokens.device)
        for done, batch in enumerate(self.rows.each(batches)):
            loss = self.objective(self.classifier, batch, (number - 1 + done / len(batches)) / self.epochs)
            optimiser.step(loss, steps)
            for hook in hooks:
                hook.step_ended(optimiser)
            total.add_(loss.detach().sum(), alpha=len(batch.index))
        optimiser.adam.zero_grad()
        return float(total) / max(1, sum(map(len, batches)))

    def _validate(self) -> tuple[float, bool]:
        """The judge's score, NaN where it is undefined, and whether the model's outputs are finite."""
        if self.recipe.judge is None or not len(self.validation):
            return math.nan, True
        output = self.classifier.predict(self.validation)
        if not np.isfinite(output.logits).all():
            return math.nan, False
        return float(self.recipe.judge(output, self.validation)), True
