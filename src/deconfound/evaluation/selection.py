"""Choosing one variant of a method on validation, and flagging those that have collapsed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconfound.data.cells import TIE
from deconfound.evaluation.counts import mean_defined
from deconfound.evaluation.epochs import TIE_BREAK
from deconfound.evaluation.metrics import METRICS, direction
from deconfound.evaluation.rules import AccuracyTolerance, Best, Dto, FairestWithin, Rule
from deconfound.evaluation.scoring import Coin, Figures

COLLAPSE_MARGIN = 0.02
# A guesser gets this many standard deviations above chance on about one split in 40.
COLLAPSE_SDS = 2
# Where less is better, a variant or a method needs this share of the highest balanced accuracy.
ACCURACY_SHARE = 0.95


def near_chance(score: float, coin: Coin) -> bool:
    """Whether a balanced accuracy, `score`, is about that of the `coin`."""
    return score - coin.mean <= max(COLLAPSE_MARGIN, COLLAPSE_SDS * coin.sd) + TIE


def lost_half(score: float, erm: float, coin: Coin) -> bool:
    """Whether a balanced accuracy, `score`, has at most half the lead over the `coin` that `erm` has, if it has one."""
    return not near_chance(erm, coin) and score - coin.mean <= (erm - coin.mean) / 2 + TIE


@dataclass(frozen=True)
class Candidate:
    """A variant's figures on validation."""

    drawn: Figures
    balanced: Figures
    coins: tuple[Coin, Coin]  # as drawn, and on the balanced mixture
    diverged: bool = False
    deciding: tuple[str, float] | None = None  # the name and value of the figure that decides the verdict
    without_z: str | None = None  # the metric that stands for that figure where z may not be read

    @property
    def drawn_accuracy(self) -> float:
        """On validation as drawn."""
        return self.drawn["accuracy"]

    @property
    def accuracy(self) -> float:
        """On the balanced mixture."""
        return self.balanced["accuracy"]

    @property
    def guessing(self) -> bool:
        """One that leans hard on z is near chance on the balanced mixture alone, and is not guessing."""
        scores = (self.drawn["balanced_accuracy"], self.balanced["balanced_accuracy"])
        return all(near_chance(score, coin) for score, coin in zip(scores, self.coins, strict=True))

    def may_have_collapsed(self, erm: "Candidate") -> bool:
        """Beside `erm`. That is enough to choose another variant."""
        halved = lost_half(self.balanced["balanced_accuracy"], erm.balanced["balanced_accuracy"], self.coins[1])
        return self.diverged or self.guessing or halved

    def collapsed(self, erm: "Candidate") -> bool:
        """Beside `erm`, and surely enough to say so. In a cell of a row or two, one mistake can halve the lead."""
        loss = erm.balanced["balanced_accuracy"] - self.balanced["balanced_accuracy"]
        beyond_noise = loss > COLLAPSE_SDS * self.coins[1].sd
        return self.diverged or self.guessing or (beyond_noise and self.may_have_collapsed(erm))

    def blind(self) -> "Candidate":
        """As one who has no z sees it."""
        figures = {name: np.nan if METRICS[name].reads_confounder else self.drawn[name] for name in self.balanced}
        deciding = (self.without_z, figures.get(self.without_z, np.nan)) if self.without_z else None
        return Candidate(figures, figures, (self.coins[0], self.coins[0]), self.diverged, deciding, self.without_z)


def averaged(candidates: Sequence[Candidate]) -> Candidate:
    """The mean of `candidates`, which are one variant under seeds that share a split."""

    def mean(figures: list[Figures]) -> Figures:
        means = mean_defined(np.array([[one.get(name, np.nan) for one in figures] for name in figures[0]]))
        return dict(zip(figures[0], means.tolist(), strict=True))

    deciding = [dict([one.deciding]) for one in candidates if one.deciding]
    return replace(
        candidates[0],
        drawn=mean([one.drawn for one in candidates]),
        balanced=mean([one.balanced for one in candidates]),
        diverged=any(one.diverged for one in candidates),
        deciding=mean(deciding).popitem() if deciding else None,
    )


def reads_confounder(rule: Rule) -> bool:
    """Whether selecting by `rule` reads z."""
    return not isinstance(rule, AccuracyTolerance)


def accuracy_floor(rule: Rule, grid: Sequence[Candidate], erm: Candidate) -> float | None:
    """The least accuracy that `rule` allows a variant of `grid` beside `erm`, if it sets one."""
    if isinstance(rule, AccuracyTolerance):
        return rule.tolerance * max(one.drawn_accuracy for one in (*grid, erm))
    return erm.accuracy - rule.within if isinstance(rule, FairestWithin) else None


def watched(rule: Rule, candidate: Candidate) -> tuple[str, float]:
    """The name and value of the score that `rule` reads of `candidate`."""
    if isinstance(rule, AccuracyTolerance):
        return "accuracy", candidate.drawn_accuracy
    name = "accuracy"
    if isinstance(rule, Best):
        if not rule.metric and candidate.deciding:
            return candidate.deciding
        name = rule.metric or ("auprc" if "auprc" in candidate.balanced else name)
    return name, candidate.balanced.get(name, np.nan)


def choose(rule: Rule, grid: Sequence[Candidate], erm: Candidate) -> int:
    """The position that `rule` picks beside `erm`. `grid` runs from the weakest intervention to the strongest."""
    floor = (accuracy_floor(rule, grid, erm) or 0) - TIE
    finished = {index: one for index, one in enumerate(grid) if not one.diverged} or dict(enumerate(grid))
    if isinstance(rule, AccuracyTolerance):
        # Where one class is common, a constant model is accurate. Balanced accuracy as drawn shows it without z.
        sound = {index: one for index, one in finished.items() if not one.blind().may_have_collapsed(erm.blind())}
        allowed = {index: one.drawn_accuracy for index, one in sound.items() if one.drawn_accuracy >= floor}
        accurate = {index: -one.drawn_accuracy for index, one in sound.items()}
        return _least(
            allowed or accurate or {index: -one.drawn["balanced_accuracy"] for index, one in finished.items()}
        )
    sound = {index: one for index, one in finished.items() if not one.may_have_collapsed(erm)}
    costs = _costs(rule, {index: one for index, one in sound.items() if one.accuracy >= floor}, erm)
    defined = {index: cost for index, cost in costs.items() if not np.isnan(cost)}
    return _least(defined or {index: -one.accuracy for index, one in (sound or finished).items()})


def _costs(rule: Best | Dto | FairestWithin, grid: dict[int, Candidate], erm: Candidate) -> dict[int, float]:
    if isinstance(rule, Dto):
        return dict(zip(grid, distances_to_utopia(rule, [*grid.values(), erm]), strict=False))
    if isinstance(rule, FairestWithin):
        return {index: abs(one.balanced.get(rule.gap, np.nan)) for index, one in grid.items()}
    less = direction(watched(rule, erm)[0]) < 0
    values = {index: watched(rule, one)[1] for index, one in grid.items()}
    costs = {index: abs(value) if less else -value for index, value in values.items()}
    if rule.metric:
        return costs
    # As in the verdict, a small gap counts only with the accuracy kept. Ties are common where one cell decides.
    accuracy = {index: one.balanced["balanced_accuracy"] for index, one in grid.items()}
    least = ACCURACY_SHARE * max([erm.balanced["balanced_accuracy"], *accuracy.values()]) if less else 0
    return {index: cost - TIE_BREAK * accuracy[index] for index, cost in costs.items() if accuracy[index] >= least}


def distances_to_utopia(rule: Dto, points: Sequence[Candidate]) -> list[float]:
    """How far each of the `points` is from the best accuracy with none of the gaps of `rule`."""
    accuracy = np.array([one.accuracy for one in points])
    gaps = np.abs([[one.balanced[name] for name in rule.gaps] for one in points])
    largest = np.fmax.reduce(gaps, 0)
    gap = mean_defined(gaps / np.where(largest > TIE, largest, np.inf))
    return np.hypot(1 - accuracy / (accuracy.max() or 1), gap).tolist()


def _least(costs: dict[int, float]) -> int:
    least = min(costs.values())
    return next(index for index, cost in costs.items() if cost <= least + TIE)
