"""What a protocol returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deconfound.data.mixtures import MISSING, cell_counts
from deconfound.errors import InputError, listed

if TYPE_CHECKING:
    from deconfound.data.corpus import Corpus

PARTS = ("train", "validation", "test")


class Draw(NamedTuple):
    """What tells one split of a study from another. None where it does not apply."""

    alpha_train: float | None
    seed: int
    balanced: bool | None = None
    repeat: int | None = None
    fold: int | None = None
    held_out: int | None = None  # a group's code

    @property
    def setting(self) -> tuple[float | None, bool | None]:
        """Methods are compared over the splits that share it."""
        return self.alpha_train, self.balanced

    def columns(self) -> dict[str, float | None]:
        """Its columns in the result files. Every study has the first two."""
        return {name: value for name, value in self._asdict().items() if value is not None or name == "alpha_train"}

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.10g}" for name, value in self.columns().items() if value is not None)


@dataclass(frozen=True, eq=False)
class Part:
    """The rows of training, validation or test, in the order of the source."""

    row: np.ndarray
    unit: np.ndarray
    label: np.ndarray
    confounder: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    def known(self) -> "Part":
        """The rows that have a confounder."""
        known = self.confounder != MISSING
        return Part(self.row[known], self.unit[known], self.label[known], self.confounder[known])

    def counts(self, shape: tuple[int, int]) -> np.ndarray:
        return cell_counts(self.label, self.confounder, shape)


@dataclass(frozen=True, eq=False)
class Split:
    draw: Draw
    train: Part
    validation: Part
    test: Part

    @classmethod
    def of(cls, corpus: "Corpus", draw: Draw, positions: list[np.ndarray]) -> "Split":
        """`positions` index the corpus, for each of the three parts."""
        columns = (corpus.row, corpus.unit, corpus.label, corpus.confounder)
        parts = [Part(*(column[at] for column in columns)) for at in map(np.sort, positions)]
        for name, part in zip(PARTS, parts, strict=True):
            if len(np.unique(part.label)) < 2:
                raise InputError(
                    f"with {draw}, the {name} split has {len(part)} rows and fewer than two classes. "
                    "Use more rows, or more units of each class.",
                    "split",
                )
        return cls(draw, *parts)

    def parts(self) -> Iterator[tuple[str, Part]]:
        return zip(PARTS, (self.train, self.validation, self.test), strict=True)


@dataclass(frozen=True)
class Splits:
    items: list[Split]
    # What the protocol left out or moved, as sentences.
    notes: list[str]


def left_out_note(corpus: "Corpus") -> list[str]:
    """For a protocol that uses only the rows that are in a cell."""
    unknown = int((corpus.confounder == MISSING).sum())
    return [f"{unknown:,} rows are left out: empty confounder."] if unknown else []


def require_binary(corpus: "Corpus", what: str, remedy: str, key: str) -> None:
    for role, values in (("classes", corpus.classes), ("groups", corpus.groups)):
        if len(values) != 2:
            raise InputError(
                f"{what} needs two {role}, and the data has {len(values)}: {listed(values)}. "
                f"Name two under `data.keep`, or {remedy}.",
                key,
            )
