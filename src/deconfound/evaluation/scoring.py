"""One variant's predictions on one split, scored on each mixture of cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deconfound.data.mixtures import balanced_weights, drawn_weights, shifted_weights
from deconfound.data.splits.split import Draw, Part, Split
from deconfound.evaluation.areas import Ranking, areas
from deconfound.evaluation.counts import count_metrics, count_table, parity_metrics, ratio
from deconfound.spec.split import Protocol, Shift

Figures = dict[str, float]


class Predicted(NamedTuple):
    prediction: np.ndarray
    score: np.ndarray


class VariantId(NamedTuple):
    draw: Draw
    method: str
    variant: str


@dataclass(frozen=True, eq=False)
class Scorer:
    split: Split
    protocol: Protocol
    shape: tuple[int, int]

    @cached_property
    def group_shares(self) -> np.ndarray:
        counts = self.split.train.counts(self.shape)
        return ratio(counts[:, 1], counts.sum(1))

    def table(self, part: Part, predicted: Predicted) -> np.ndarray:
        return count_table(part.label, part.confounder, predicted.prediction, self.shape)

    def metrics(
        self,
        part: Part,
        predicted: Predicted,
        table: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray | float = 1.0,
    ) -> dict[str, np.ndarray]:
        """Under cell `weights` (..., classes, groups). `copies` (..., rows) is how often `table` counts each row."""
        metrics = count_metrics(table * weights[..., None], self.group_shares)
        if self.shape[0] == 2:
            metrics = areas(part.label, predicted.score, _by_row(weights, part) * copies) | metrics
        return metrics

    def parity(self, table: np.ndarray) -> dict[str, np.ndarray]:
        return parity_metrics(table * balanced_weights(self.protocol, table.sum(-1))[..., None])

    def validation(self, predicted: Predicted) -> tuple[Figures, Figures]:
        """As drawn, and on the balanced mixture: the two views that selection reads."""
        part = self.split.validation
        table = self.table(part, predicted)
        counts = table.sum(-1)
        weights = [
            drawn_weights(self.protocol, self.split.draw.alpha_train, counts),
            balanced_weights(self.protocol, counts),
        ]
        drawn, balanced = _by_mixture(self.metrics(part, predicted, table, np.array(weights)))
        return drawn, balanced | _floats(self.parity(table))

    def test(self, predicted: Predicted) -> dict[float | None, Figures]:
        """By `alpha_test`, or under None where the protocol scores the test rows as they are."""
        part = self.split.test
        table = self.table(part, predicted)
        parity = _floats(self.parity(table))
        if not isinstance(self.protocol, Shift):
            return {None: _floats(self.metrics(part, predicted, table, np.ones(self.shape))) | parity}
        alphas = self.protocol.scored_alphas()
        weights = np.array([shifted_weights(self.protocol, alpha, table.sum(-1)) for alpha in alphas])
        scored: dict[float | None, Figures] = dict(
            zip(alphas, _by_mixture(self.metrics(part, predicted, table, weights)), strict=True)
        )
        scored[1.0] = scored.get(1.0, {}) | parity
        return scored

    def reference_weights(self, counts: np.ndarray) -> np.ndarray:
        """The mixture of the comparison table: balanced under `shift`, else the test rows as they are."""
        return balanced_weights(self.protocol, counts) if isinstance(self.protocol, Shift) else np.ones(counts.shape)

    def headline(
        self, predicted: Predicted, table: np.ndarray, copies: np.ndarray | float = 1.0
    ) -> dict[str, np.ndarray]:
        """Every metric on the test rows' reference mixture and, under `shift`, three more views of AUPRC."""
        part, counts, protocol = self.split.test, table.sum(-1), self.protocol
        figures = self.metrics(part, predicted, table, self.reference_weights(counts), copies) | self.parity(table)
        if isinstance(protocol, Shift) and (trained := self.split.draw.alpha_train):
            auprc, ranking = {}, Ranking(part.label, predicted.score)
            for alpha in {trained, *protocol.scored_alphas()}:
                weights = _by_row(shifted_weights(protocol, alpha, counts), part) * copies
                auprc[alpha] = ranking.auprc(weights)
            figures["auprc_unshifted"] = auprc[trained]
            figures["auprc_reversed"] = auprc[protocol.reciprocal(trained)]
            figures["auprc_worst"] = np.min([auprc[alpha] for alpha in protocol.scored_alphas()], axis=0)
        return figures


def _by_row(cells: np.ndarray, part: Part) -> np.ndarray:
    """From (..., classes, groups) to (..., rows), with each weighting's rows side by side in memory."""
    return cells.reshape(*cells.shape[:-2], -1).take(part.label * cells.shape[-1] + part.confounder, -1)


def _floats(metrics: dict[str, np.ndarray]) -> Figures:
    return {name: float(value) for name, value in metrics.items()}


def _by_mixture(metrics: dict[str, np.ndarray]) -> list[Figures]:
    return [dict(zip(metrics, values, strict=True)) for values in np.array(list(metrics.values())).T.tolist()]
