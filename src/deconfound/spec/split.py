"""The `split` section: how rows become training, validation and test sets."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from deconfound.spec.fields import Alpha, Count, Section, Share, one_or_many

if TYPE_CHECKING:
    Alphas = list[float]
    Switches = list[bool]
else:
    Alphas, Switches = one_or_many(Alpha), one_or_many(bool, ranges=False)


def cell_probabilities(alpha: float, p_label: float = 0.5, p_confounder: float = 0.5) -> list[list[float]]:
    """P(y, z), indexed [y][z], such that P(y=1|z=1) / P(y=1|z=0) is `alpha`."""
    low = p_label / (1 + (alpha - 1) * p_confounder)
    positive = [low * (1 - p_confounder), alpha * low * p_confounder]
    return [[1 - p_confounder - positive[0], p_confounder - positive[1]], positive]


class Shift(Section):
    """Train at one association between label and confounder, and score at others. Both are binary."""

    kind: Literal["shift"] = "shift"
    """The protocol."""
    p_label: Share = 0.5
    """P(y=1), in every split."""
    p_confounder: Share = 0.5
    """P(z=1), in every split."""
    alpha_train: Alphas = Field([5.0], validate_default=True)
    """P(y=1|z=1) / P(y=1|z=0) in training and validation. 1 is no confounding."""
    alpha_test: Alphas = Field([0.2, 1.0, 5.0], validate_default=True)
    """The mixtures that are scored. The reciprocal of each `alpha_train` is added."""
    train: Count = 600
    """Training rows."""
    validation: Count = 200
    """Validation rows."""
    test: Count = Field(800, ge=4)
    """The most rows in the test pool; each cell gives at most a quarter."""
    replace: bool = False
    """Repeat training rows where a cell is too small. Validation and test rows are weighted instead."""
    overlap: Literal["forbid", "allow"] = "forbid"
    """`allow` lets test rows into training, to measure how much that inflates scores."""

    @field_validator("alpha_train", "alpha_test")
    @classmethod
    def _possible(cls, alphas: list[float], info: ValidationInfo) -> list[float]:
        p_label, p_confounder = info.data.get("p_label", 0.5), info.data.get("p_confounder", 0.5)
        reciprocals = [1 / alpha for alpha in alphas] if info.field_name == "alpha_train" else []
        for alpha in alphas + reciprocals:
            if min(cell_probabilities(alpha, p_label, p_confounder)[0]) < -1e-12:
                which = f"{alpha:g}" if alpha in alphas else f"the reciprocal {alpha:g}, which is scored too,"
                raise ValueError(
                    f"{which} needs a P(y=1|z) above 1 when p_label is {p_label:g} and p_confounder is "
                    f"{p_confounder:g}. Use an alpha nearer to 1, or a lower p_label"
                )
        return alphas

    def probabilities(self, alpha: float) -> list[list[float]]:
        return cell_probabilities(alpha, self.p_label, self.p_confounder)

    def reciprocal(self, alpha_train: float) -> float:
        """The `alpha_test` of the paper's figure, spelt as in `alpha_test` where it is there."""
        exact = 1 / alpha_train
        return next((alpha for alpha in self.alpha_test if math.isclose(alpha, exact)), exact)

    def scored_alphas(self) -> list[float]:
        return sorted({*self.alpha_test, *map(self.reciprocal, self.alpha_train)})


class Holdout(Section):
    """The corpus's own splits, or 65/10/25 by unit. Any number of classes and groups."""

    kind: Literal["holdout"]
    """The protocol."""
    balance: bool = False
    """Subsample the test split so that each class has as many rows from every group."""
    alpha_train: Alphas | None = None
    """Subsample training and validation to this skew (two classes and two groups)."""
    rows: Count | None = None
    """Use at most this many rows of the corpus."""


class CrossValidation(Section):
    """Repeated folds by unit, stratified by cell, for performance per group."""

    kind: Literal["cross_validation"]
    """The protocol."""
    folds: int = Field(5, ge=2, le=100)
    """Folds in each repeat."""
    repeats: int = Field(3, ge=1, le=100)
    """How often the folds are drawn."""
    balance: Switches = [False, True]
    """false: the data as it is. true: down-sampled to equal cells."""
    validation_share: Share = 0.15
    """The share of the training folds that chooses the epoch."""


Protocol = Annotated[Shift | Holdout | CrossValidation, Field(discriminator="kind")]
