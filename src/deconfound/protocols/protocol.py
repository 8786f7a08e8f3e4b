"""What a protocol declares: its splits, what is scored on them, and how the report speaks of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from deconfound.data.splits.split import Draw, Splits, tag_text
from deconfound.errors import InputError
from deconfound.files import file_name
from deconfound.notes import Notes, explained_by
from deconfound.protocols.sampling.hidden import with_hidden
from deconfound.protocols.sampling.mixtures import equal_groups
from deconfound.protocols.sampling.parts import TEST, only_rows
from deconfound.settings.fields import Section

if TYPE_CHECKING:
    from deconfound.data.corpus import Corpus

# The tags, as (name, value), that the splits of one setting share. Methods are compared within a setting.
SettingKey = tuple[tuple[str, Any], ...]
# The columns that the result files have beside the tags.
_TAKEN = {
    *("method", "variant", "alpha_test", "seed", "split", "selected", "metric", "value", "row", "unit", "label"),
    *("confounder", "prediction", "score", "probabilities", "fit", "epoch", "diagnostic", "layer", "matrix"),
    *("collapsed", "diverged", "rule", "floor", "group", "role", "mean", "sd", "seeds", "low", "high", "p", "verdict"),
}


def is_unset(value: object) -> bool:
    """For `exclude_if`: an optional key whose `value` is not given is no part of what a split was drawn from."""
    return value is None


class Cells(NamedTuple):
    """What the mixtures of a `View` may depend on. Both arrays are (classes, groups)."""

    draw: Draw
    counts: np.ndarray  # the rows of the split
    accuracy: np.ndarray  # of the model on the scored rows; NaN where a cell has none


@dataclass(frozen=True)
class View:
    """A protocol's own figure: the least value of one metric over some mixtures of the cells.

    Attributes:
        metric: The name of that metric.
        label: The figure, in words.
        mixtures: Gives P(y, z) of each mixture. Without it, the rows are scored as they are.
        fitted: Whether the mixtures follow the accuracies, and so their noise. Such a figure has a noise floor.
        worst_split: Whether a seed's figure is the least over its splits, and not their mean.
        as_trained: For a worst case, the view that scores the mixture of training.
        caption: What a table that shows the figure must say of it.
    """

    metric: str
    label: str
    mixtures: Callable[[Cells], Sequence[np.ndarray]] | None = None
    fitted: bool = False
    worst_split: bool = False
    as_trained: str | None = None
    caption: str = ""


class Wording(NamedTuple):
    """How the report names a setting."""

    title: str  # of its tables and panels
    where: str = ""  # within a sentence, as "at alpha_train 5". Empty where a study can have no other setting
    suffix: str = ""  # of its files' names


class Protocol(Section):
    """The base of every protocol. It needs `kind` and `divided`; by default the test rows are scored as they are.

    Counts and weights are (..., classes, groups), and a weight is that of one row of its cell.
    """

    # The tags whose values make separate settings, as `alpha_train` does. Figures are averaged over any others.
    setting_tags: ClassVar[tuple[str, ...]] = ()
    # The tag over whose values every row is tested once. The report then tests the gap between groups out of fold.
    fold_tag: ClassVar[str | None] = None
    # The tag with the code of the one group that a split tests. The report then gives each group's score, and no gaps.
    group_tag: ClassVar[str | None] = None
    # Whether `divided` keeps to the corpus's own splits. If not, it does not get the rows marked test.
    keeps_parts: ClassVar[bool] = False
    # Whether predictions are stored with the calibration and the decision rule that the model would ship with.
    as_shipped: ClassVar[bool] = False

    kind: str
    known_confounder: float | None = Field(None, gt=0, le=1, exclude_if=is_unset)
    """Hide the confounder on all but this share of the training units, and of the validation units."""
    marked_test: Literal["withhold", "pool"] = Field("withhold", exclude_if=lambda value: value == "withhold")
    """For a protocol that draws its own splits: whether the rows that the corpus marks as test are left unused, or
    divided with the rest and so trained on."""

    @property
    def hides(self) -> bool:
        """Whether some rows' groups are hidden."""
        return (self.known_confounder or 1) < 1

    @property
    def out_of_fold(self) -> bool:
        """Whether every row is tested."""
        return self.fold_tag is not None

    @property
    def has_gaps(self) -> bool:
        """Whether a test split holds several groups."""
        return self.group_tag is None

    @property
    def row_limit(self) -> int | None:
        """The most rows of the corpus that it uses, if it has such a setting."""
        return None

    def for_data(self, classes: Sequence[str], groups: Sequence[str]) -> Self:
        """This protocol, with any name that it holds looked up among the corpus's `classes` and `groups`."""
        return self

    def divided(self, corpus: "Corpus", seeds: list[int]) -> Splits:
        """The protocol's own splits of `corpus`: one or more for each of `seeds`, all with the same tags."""
        raise NotImplementedError

    def splits(self, corpus: "Corpus", seeds: list[int]) -> Splits:
        """Those of `divided` for `corpus` and `seeds`, under the keys that every protocol has."""
        notes = Notes()
        usable = corpus
        if corpus.part is not None and not self.keeps_parts and self.marked_test == "withhold":
            usable = self._without_test_rows(corpus, corpus.part == TEST, notes)
        with explained_by(notes):
            found = self.for_data(corpus.classes, corpus.groups).divided(usable, seeds)
        _require_sound_tags([split.draw for split in found.items])
        found = Splits(found.items, [*notes, *found.notes])
        return with_hidden(found, self.known_confounder or 1, corpus.unit.max() + 1) if self.hides else found

    def _without_test_rows(self, corpus: "Corpus", marked: np.ndarray, notes: Notes) -> "Corpus":
        withheld = np.isin(corpus.unit, corpus.unit[marked])
        text = (
            f"`{self.kind}` draws its own splits, so {withheld.sum():,} rows are not used: those marked test, and any "
            "others of their units. To test on them, use `kind: observed`. To divide them with the rest, set "
            "`split.marked_test: pool`."
        )
        if withheld.all():
            raise InputError(text, "split.marked_test")
        if withheld.any():
            notes.warn(text, "split.marked_test")
        return only_rows(corpus, ~withheld)

    def setting(self, draw: Draw) -> SettingKey:
        """The setting that `draw` belongs to."""
        names = dict.fromkeys(["alpha_train", *self.setting_tags])
        return tuple((name, draw.tag(name)) for name in names if draw.tag(name) is not None)

    def balanced_weights(self, counts: np.ndarray) -> np.ndarray:
        """For rows of these `counts`: each class keeps its P(y), shared equally among the groups that have it."""
        return equal_groups(counts.sum(-1, keepdims=True) / counts.sum((-2, -1), keepdims=True).clip(1), counts)

    def drawn_weights(self, alpha_train: float | None, counts: np.ndarray) -> np.ndarray:
        """For validation rows of these `counts`, as drawn at `alpha_train`."""
        return np.ones(counts.shape)

    def scored_alphas(self) -> list[float]:
        """The values of `alpha_test`, where the test rows are weighted to other mixtures."""
        return []

    def reciprocal(self, alpha_train: float | None) -> float | None:
        """The `alpha_test` that reverses `alpha_train`."""
        return None

    def test_weights(self, alpha_test: float | None, counts: np.ndarray) -> np.ndarray:
        """For test rows of these `counts`, at `alpha_test`; or for None, on the mixture on which methods compare."""
        return np.ones(counts.shape)

    def views(self, shape: tuple[int, int]) -> dict[str, View]:
        """The protocol's own figures by name, for a `shape` of so many classes and groups."""
        return {}

    def deciding_metric(self, shape: tuple[int, int]) -> str:
        """The metric or view that decides by default, for a `shape` of so many classes and groups."""
        return "worst_cell_accuracy"

    def epoch_mixtures(self, draw: Draw, counts: np.ndarray) -> Sequence[np.ndarray]:
        """The mixtures whose worst chooses the epoch, for a fit of `draw` that reads z. `counts` has no test rows."""
        view = self.views(counts.shape).get(self.deciding_metric(counts.shape))
        even = np.where(counts > 0, 1.0, np.nan)
        return view.mixtures(Cells(draw, counts, even)) if view and view.mixtures else []

    def shown_metrics(self, shape: tuple[int, int]) -> list[str]:
        """The metrics or views that the main table has beside the deciding one, for this `shape`."""
        return ["accuracy", "auprc" if shape[0] == 2 else "macro_f1"]

    def wording(self, tags: Mapping[str, Any]) -> Wording:
        """How the report names the setting that has these `tags`."""
        if not tags:
            return Wording("the held-out test rows")
        title = ", ".join(f"{name} {tag_text(value)}" for name, value in tags.items())
        suffix = "".join(f"_{name.removesuffix('_train')}_{tag_text(value)}" for name, value in tags.items())
        return Wording(title, f"at {title}", file_name(f"setting{suffix}").removeprefix("setting"))

    def explained(self, classes: Sequence[str], groups: Sequence[str]) -> str:
        """What a reader of the report must be told of its terms, for a corpus of these `classes` and `groups`."""
        return ""

    def limits(self, draw: Draw, classes: Sequence[str], groups: Sequence[str]) -> list[str]:
        """What the card must say of a model trained on `draw`, for a corpus of these `classes` and `groups`."""
        if draw.alpha_train is None:
            return []
        return [f"It was trained on a sample with a made-up skew, an alpha of {draw.alpha_train:g}."]


def _require_sound_tags(draws: Sequence[Draw]) -> None:
    names = {frozenset(draw.tags or ()) for draw in draws}
    if len(names) != 1 or len(set(draws)) < len(draws):
        raise ValueError("a protocol's draws must all have the same tags, and differ in a tag's value or in the seed.")
    if taken := _TAKEN & names.pop():
        raise ValueError(f"the result files already have a column {min(taken)!r}. Give the tag another name.")
