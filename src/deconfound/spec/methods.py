"""The settings of each built-in method. Its algorithm is in `deconfound.methods.<kind>`."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from deconfound.errors import InputError
from deconfound.spec.method import TASK_FIT, MethodSettings, grid_default
from deconfound.spec.select import AccuracyTolerance, Dto, Rule

ConfounderRows = Literal["negative", "all"]
PercentOf = Literal["all", "moved"]


def class_zero_only(confounder_rows: str, classes: int) -> bool:
    """Whether a filter learns z from the rows of class 0 alone."""
    return confounder_rows == "negative" and classes == 2


class Erm(MethodSettings):
    """Plain fine-tuning: the baseline. It always runs."""

    kind = "erm"

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT,)

    def reads_confounder(self) -> bool:
        return False


class Ecf(MethodSettings):
    """Extended Confounding Filter: zero the weights that move most when the task model learns z."""

    kind = "ecf"
    masks_weights = True

    depth: Annotated[int, Field(ge=0)] | Literal["all"] = "all"
    """What is unfrozen: 0 is the head, each further depth adds a layer, and the last adds the embedding."""
    mask_percent: float = Field(15, ge=0, le=100)
    """The percentage of each unfrozen matrix that is zeroed."""
    percent_of: PercentOf = "all"
    """Whether the percentage counts all of a matrix's weights, or those that moved."""
    confounder_rows: ConfounderRows = "negative"
    """The rows on which z is learnt: those of class 0, or all. With more than two classes, always all."""

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT, f"ecf {self.depth} {self.confounder_rows}")

    def epoch_share(self, classes: int, layers: int) -> float:
        return min(int(self.depth) / layers, 1) / (2 if class_zero_only(self.confounder_rows, classes) else 1)

    def intervention(self) -> tuple[float, ...]:
        return (self.mask_percent > 0, int(self.depth), self.mask_percent)

    def for_model(self, layers: int) -> Sequence[Self]:
        if self.depth == "all":
            return [self.model_copy(update={"depth": depth}) for depth in range(layers + 2)]
        if self.depth > layers + 1:
            raise InputError(f"a model of {layers} layers has depths 0 to {layers + 1}, not {self.depth}.")
        return [self]


class DualFilter(MethodSettings):
    """Dual Filter: compare the weights that move for the task with those that move for z."""

    kind = "dual_filter"
    masks_weights = True

    mask: Literal["intersection", "difference", "union"] = grid_default("intersection", "difference", "union")
    """Which of the confounder's top weights are zeroed: those also in the task's, the others, or all."""
    top_percent: float = grid_default(*range(61), ge=0, le=100)
    """k: the percentage of tracked weights in each top set."""
    percent_of: PercentOf = "all"
    """Whether k counts all tracked weights, or those that moved."""
    confounder_rows: ConfounderRows = "negative"
    """The rows on which z is learnt: those of class 0, or all. With more than two classes, always all."""

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT, f"confounder {self.confounder_rows}")

    def epoch_share(self, classes: int, layers: int) -> float:
        return 0.5 if class_zero_only(self.confounder_rows, classes) else 1

    def intervention(self) -> tuple[float, ...]:
        return (self.top_percent, self.mask == "union")


class Dfl(MethodSettings):
    """Debiased Focal Loss: weight down the rows on which a linear detector is confident and right."""

    kind = "dfl"

    detector: Literal["success", "confounder", "control"] = "success"
    """What the detector predicts: whether the model is right, z, or a coin flip."""
    gamma: float = grid_default(1, 2, 4, 8, 16, ge=0, le=1000)
    """The strength of the weighting. 0 is ERM."""
    temperature: float = grid_default(1, 2, 4, 8, ge=0.001, le=1000)
    """The temperature of the detector's softmax."""

    def reads_confounder(self) -> bool:
        return self.detector == "confounder"

    def intervention(self) -> tuple[float, ...]:
        return (self.gamma, -self.temperature)

    @classmethod
    def default_rule(cls, grid: Sequence[Self]) -> Rule:
        return Dto() if any(point.reads_confounder() for point in grid) else AccuracyTolerance()


class Inlp(MethodSettings):
    """Iterative null-space projection of the task fit's features, then a new head."""

    kind = "inlp"

    rounds: int = grid_default(1, 2, 4, 8, 16, 32, 64, 128, 256, 300, ge=1, le=300)
    """How many classifiers for z are fitted and projected out."""

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT,)

    def intervention(self) -> tuple[float, ...]:
        return (self.rounds,)

    @classmethod
    def default_rule(cls, grid: Sequence[Self]) -> Rule:
        return Dto()


class Rlace(MethodSettings):
    """Relaxed linear adversarial erasure of z from the task fit's features, then a new head."""

    kind = "rlace"

    rank: int = Field(1, ge=1, le=4096)
    """The number of directions removed. K groups need K - 1."""
    steps: int = Field(2000, ge=1, le=1_000_000)
    """The most steps of the game."""

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT,)

    def intervention(self) -> tuple[float, ...]:
        return (self.rank, self.steps)


class Leace(MethodSettings):
    """Closed-form linear erasure of z from the task fit's features, then a new head."""

    kind = "leace"

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT,)


class Dfr(MethodSettings):
    """Deep feature reweighting: a new head, fitted on validation rows weighted to equal cells."""

    kind = "dfr"

    penalty: float = Field(1, ge=1e-6, le=1e6)
    """The L2 penalty of the head (1 / C in scikit-learn)."""

    def fits(self) -> tuple[str, ...]:
        return (TASK_FIT,)

    def reads_confounder(self) -> bool:
        return False

    def intervention(self) -> tuple[float, ...]:
        return (-self.penalty,)


class Reweight(MethodSettings):
    """Train with row weights P(y) P(z) / P(y, z)."""

    kind = "reweight"


class LogitAdjust(MethodSettings):
    """Train with log P(y given z) added to the logits, and predict without it."""

    kind = "logit_adjust"

    strength: float = Field(1, ge=0, le=100)
    """The factor on the adjustment."""

    def intervention(self) -> tuple[float, ...]:
        return (self.strength,)


class GroupDro(MethodSettings):
    """Train on the worst cell, by exponentiated-gradient cell weights."""

    kind = "group_dro"

    step_size: float = Field(0.01, ge=0, le=100)
    """How fast the cell weights follow the cells' losses."""

    def intervention(self) -> tuple[float, ...]:
        return (self.step_size,)


class Jtt(MethodSettings):
    """Just train twice: briefly, then again with the first model's errors weighted up."""

    kind = "jtt"

    first_epochs: int = Field(1, ge=1, le=10_000)
    """Epochs of the first model."""
    upweight: float = Field(5, ge=1, le=10_000)
    """The weight of a row that the first model got wrong."""

    def fits(self) -> tuple[str, ...]:
        return (f"jtt first {self.first_epochs}", *super().fits())

    def fit_epochs(self, fit: str, epochs: int) -> int:
        return self.first_epochs if fit == self.fits()[0] else epochs

    def reads_confounder(self) -> bool:
        return False

    def intervention(self) -> tuple[float, ...]:
        return (self.upweight,)


class AdjustedSoup(MethodSettings):
    """The average weights of several logit-adjusted runs, at a strength that validation sets."""

    kind = "adjusted_soup"

    strength: Annotated[float, Field(ge=0, le=100)] | Literal["auto"] = "auto"
    """The factor on the adjustment. `auto` trains at 1 and at 2, and blends the two."""
    runs: int = Field(3, ge=1, le=100)
    """Runs at each strength, from one start with different batch orders."""
    epochs_factor: float = Field(1.5, gt=0, le=100)
    """Each run has this many times `training.epochs`, since adjusted training learns more slowly."""

    def strengths(self) -> tuple[float, ...]:
        return (1.0, 2.0) if self.strength == "auto" else (self.strength,)

    def fits(self) -> tuple[str, ...]:
        strengths = enumerate(self.strengths())
        return tuple(
            f"soup {strength} {self.epochs_factor} {2 * run + index}"
            for index, strength in strengths
            for run in range(self.runs)
        )

    def fit_epochs(self, fit: str, epochs: int) -> int:
        return math.ceil(self.epochs_factor * epochs)

    def intervention(self) -> tuple[float, ...]:
        return (self.strengths()[-1], self.runs)


BUILT_IN: dict[str, type[MethodSettings]] = {
    settings.kind: settings
    for settings in (
        Erm, Ecf, DualFilter, Dfl, Inlp, Rlace, Reweight, LogitAdjust, GroupDro, Jtt, Dfr, Leace, AdjustedSoup
    )
}  # fmt: skip
