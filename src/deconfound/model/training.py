"""The one training loop."""

import time
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from deconfound.data.mixtures import TIE
from deconfound.model.changes import ChangeTracker
from deconfound.model.classifier import Classifier
from deconfound.model.judges import Judge
from deconfound.model.losses import Batch, Loss, mean_cross_entropy
from deconfound.model.matrices import EMBEDDING, tracked_matrices
from deconfound.model.rows import Rows
from deconfound.model.vocabulary import ActiveEmbedding, active_embedding
from deconfound.spec.study import Training

# An epoch's state is saved once this many seconds of training have passed for each byte of weights that
# train. At the speed of an ordinary disk, saving then takes a few percent of the time.
SECONDS_PER_BYTE = 2e-7
# A smaller model counts as this size, since a save has a fixed cost too.
LEAST_BYTES = 50_000_000


@dataclass(frozen=True)
class Recipe:
    """How one fit differs from plain fine-tuning."""

    loss: Loss = mean_cross_entropy
    # best: by the judge, on validation. average: the mean weights of every epoch after the first.
    keep: Literal["best", "last", "average"] = "best"
    judge: Judge | None = None  # by default, that of `training.keep_best`
    epochs: int | None = None  # by default, `training.epochs`
    run: int = 0  # another number gives another batch order and other dropout
    track_changes: bool = False
    # By default, everything trains. The rest is frozen and runs without dropout.
    unfrozen: tuple[nn.Module, ...] | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    classifier: Classifier
    # By `Matrix.name`, each shaped like its matrix; empty unless changes were tracked.
    scores: dict[str, Tensor]
    epoch: int  # the one that was kept, from 1


class Saves(Protocol):
    """Where one fit keeps its state."""

    def load(self) -> dict[str, Any] | None: ...
    def save(self, state: dict[str, Any]) -> None: ...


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
) -> Fit:
    """Trains the classifier in place, continuing from whatever `saves` holds, and leaves it at the kept epoch."""
    model = classifier.model
    model.requires_grad_(recipe.unfrozen is None)
    for module in recipe.unfrozen or ():
        module.requires_grad_(True)
    with active_embedding(model, rows.tokens) as embedding:
        weights = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
        if embedding:
            weights["decay"] = embedding.decay
        state = saves.load()
        if state is None or "optimiser" in state:
            loop = _Loop(classifier, rows, training, recipe, seed, weights, embedding)
            state = loop.run(validation, saves, state)
        _assign(weights, state["kept"]["weights"])
        scores = {name: score.to(rows.tokens.device) for name, score in state["kept"]["scores"].items()}
        if embedding and scores:
            scores[EMBEDDING] = embedding.spread(scores[EMBEDDING])
    model.zero_grad()
    model.requires_grad_(True)
    return Fit(classifier, scores, state["kept"]["epoch"])


def _assign(tensors: dict[str, Tensor], values: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(values[name])


class _Loop:
    def __init__(
        self,
        classifier: Classifier,
        rows: Rows,
        training: Training,
        recipe: Recipe,
        seed: int,
        weights: dict[str, Tensor],
        embedding: ActiveEmbedding | None,
    ) -> None:
        self.classifier, self.rows, self.training, self.recipe = classifier, rows, training, recipe
        self.seed, self.weights, self.embedding = [seed, recipe.run], weights, embedding
        self.parameters = [weight for weight in classifier.model.parameters() if weight.requires_grad]
        if isinstance(recipe.loss, nn.Module):
            recipe.loss.to(rows.tokens.device)
        self.optimiser = torch.optim.AdamW(
            self.parameters, training.learning_rate, weight_decay=training.weight_decay, fused=True
        )
        matrices = tracked_matrices(classifier) if recipe.track_changes else []
        self.tracker = ChangeTracker([matrix for matrix in matrices if matrix.parameter.requires_grad])
        self.epoch = self.steps = 0
        self.kept: dict[str, Any] = {}

    def run(self, validation: Rows, saves: Saves, state: dict[str, Any] | None) -> dict[str, Any]:
        if state:
            self._restore(state)
        epochs = self.recipe.epochs or self.training.epochs
        interval = SECONDS_PER_BYTE * max(LEAST_BYTES, sum(weight.nbytes for weight in self.weights.values()))
        saved = time.monotonic()
        while self.epoch < epochs:
            self._train_epoch()
            self._keep(validation)
            if self.epoch < epochs and time.monotonic() - saved >= interval:
                saves.save(self._state())
                saved = time.monotonic()
        if not self.kept:
            raise DivergedError
        saves.save({"kept": self.kept})
        return {"kept": self.kept}

    def _train_epoch(self) -> None:
        self.epoch += 1
        # Each epoch's random numbers follow from its number, so a resumed fit needs no generator's state.
        rng = np.random.default_rng([*self.seed, self.epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        self.classifier.model.train(self.recipe.unfrozen is None)
        for module in self.recipe.unfrozen or ():
            module.train()
        label, confounder = self.rows.tensor(self.rows.label), self.rows.tensor(self.rows.confounder)
        for inputs in self.rows.batches(rng.permutation(len(self.rows)), self.training.batch_size):
            logits, features = self.classifier(inputs)
            index = inputs.index
            self._step(self.recipe.loss(Batch(logits, features, label[index], confounder[index], index)))

    def _step(self, loss: Tensor) -> None:
        self.steps += 1
        rate = self.training.learning_rate * min(1, self.steps / max(1, self.training.warmup_steps))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.zero_grad()
        loss.backward()
        if self.training.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.training.clip_norm)
        self.optimiser.step()
        if self.embedding:
            self.embedding.decay.mul_(1 - rate * self.training.weight_decay)
        self.tracker.record(self.optimiser, self.steps)

    def _keep(self, validation: Rows) -> None:
        score = np.nan
        if self.recipe.keep == "best":
            assert self.recipe.judge is not None
            output = self.classifier.predict(validation)
            if not np.isfinite(output.logits).all():
                return
            score = self.recipe.judge(output, validation)
            # A tie keeps the earlier epoch. Where the score is undefined, the last one is kept.
            if self.kept and score <= self.kept["score"] + TIE:
                return
        if self.recipe.keep == "average" and self.epoch > 2:
            share = 1 / (self.epoch - 1)
            weights = {name: mean.lerp(self.weights[name], share) for name, mean in self.kept["weights"].items()}
        else:
            weights = {name: weight.clone() for name, weight in self.weights.items()}
        self.kept = {
            "weights": weights,
            "scores": self.tracker.scores(self.steps),
            "epoch": self.epoch,
            "score": score,
        }

    def _state(self) -> dict[str, Any]:
        loss = self.recipe.loss
        return {
            "epoch": self.epoch,
            "steps": self.steps,
            "weights": self.weights,
            "optimiser": self.optimiser.state_dict(),
            "loss": loss.state_dict() if isinstance(loss, nn.Module) else {},
            "changes": self.tracker.sums,
            "kept": self.kept,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.epoch, self.steps, self.kept = state["epoch"], state["steps"], state["kept"]
        if self.kept:
            device = self.rows.tokens.device
            self.kept["weights"] = {name: weight.to(device) for name, weight in self.kept["weights"].items()}
        _assign(self.weights, state["weights"])
        _assign(self.tracker.sums, state["changes"])
        self.optimiser.load_state_dict(state["optimiser"])
        if isinstance(self.recipe.loss, nn.Module):
            self.recipe.loss.load_state_dict(state["loss"])
