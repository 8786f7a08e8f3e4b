"""Whether a claim held, by rules that read nothing but the table."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.remedies.table import Figures, Row

HOLDS = 0.05  # a change in a score that is too small to count
# By study: held, contradicted, or None where its interval allows either, or it has none.
Outcomes = dict[str, bool | None]


@dataclass(frozen=True)
class Judge:
    figures: Figures

    def rises(self, method: str, metric: str) -> Outcomes:
        return self._each(method, metric, lambda row: _above(row, 0))

    def falls(self, method: str, metric: str, holding: str | None = None) -> Outcomes:
        """A fall that costs too much of the score `holding` contradicts the claim."""
        found = self._each(method, metric, lambda row: _below(row, 0))
        return {
            study: fell and not (holding and self.figures(study, method, holding).value <= -HOLDS)
            for study, fell in found.items()
        }

    def stays_below(self, method: str, metric: str) -> Outcomes:
        return self._each(method, metric, lambda row: _below(row, HOLDS))

    def stays_above(self, method: str, metric: str) -> Outcomes:
        return self._each(method, metric, lambda row: _above(row, -HOLDS))

    def _each(self, method: str, metric: str, rule: Callable[[Row], bool | None]) -> Outcomes:
        studies = [study for study in self.figures.rows if self.figures.has(study, method, metric)]
        return {study: rule(self.figures(study, method, metric)) for study in studies}


def in_words(outcomes: Outcomes) -> str:
    """The end of a sentence whose subject is the claim."""
    held, contradicted = ([study for study, found in outcomes.items() if found is wanted] for wanted in (True, False))
    count = len(outcomes)
    if len(held) == count:
        return f"**held in all {count} studies**."
    text = f"**held in {len(held) or 'none'} of {count} studies**"
    if len(held) > count / 2:
        text += f" (all but {_listed([study for study in outcomes if study not in held])})"
    elif held:
        text += f" ({_listed(held)})"
    return text + f", and was contradicted in {_listed(contradicted)}" * bool(contradicted) + "."


def _above(row: Row, level: float) -> bool | None:
    return True if row.low > level else False if row.high < level else None


def _below(row: Row, level: float) -> bool | None:
    return True if row.high < level else False if row.low > level else None


def _listed(studies: list[str]) -> str:
    return ", ".join(f"`{study}`" for study in studies)
