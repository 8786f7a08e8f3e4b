"""`init`: a commented spec. It reads the table, and then chooses the protocol, the model and the methods."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deconfound.api.arguments import Confounder, confounder_setting, table_settings, text_columns, with_unit
from deconfound.api.corpus import table_records
from deconfound.api.messages import messages
from deconfound.api.sizing import Size, sized
from deconfound.api.spec_text import comment, spec_text, summary
from deconfound.data.cells import MISSING, cell_counts, cell_units
from deconfound.data.corpus import Corpus, build_corpus
from deconfound.data.derived import TRAIT_NAME, Trait, WordGroups
from deconfound.data.options import TableOptions, validated
from deconfound.data.parts import files_by_part
from deconfound.data.source import Positive, Records
from deconfound.data.sources.table import TableData
from deconfound.data.splits.split import PARTS
from deconfound.errors import InputError, quoted, suggest
from deconfound.evaluation.words import giveaway_sentences, joined_texts
from deconfound.hub import pinned
from deconfound.model.checkpoint import find_checkpoint
from deconfound.model.notes import encoder_for
from deconfound.model.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Model
from deconfound.notes import Note, Notes, public, warnings_among
from deconfound.protocols.observed import Observed
from deconfound.protocols.shift import Shift
from deconfound.protocols.shift.draws import largest_fit
from deconfound.report.notebook import as_text
from deconfound.settings.document import parse
from deconfound.spec.load import load_spec
from deconfound.sweep.prepared import Prepared, checked
from deconfound.sweep.progress import duration
from deconfound.tables import TableLike

if TYPE_CHECKING:
    from deconfound.api.scan import Scan

SEEDS = list(range(10))
_PROTOCOLS = ("observed", "shift")
_NEXT = "# Save this as study.yaml. Then: deconfound check study.yaml, and deconfound run study.yaml."
_MAX_LENGTH = 512


@dataclass(frozen=True, repr=False)
class Draft:
    """What `init` wrote."""

    spec: str  # as YAML
    remarks: list[Note]  # its choices and the warnings, which may quote the data
    scan: "Scan | None"  # that found the confounder

    @property
    def notes(self) -> list[str]:
        return [*map(str, self.remarks)]

    def __repr__(self) -> str:
        return self.spec


def init(
    table: TableLike,
    text: str | Sequence[str],
    label: str,
    confounder: Confounder | None = None,
    *,
    unit: str | None = None,
    part: str | None = None,
    positive: str | int | None = None,
    minutes: float = 5,
    shipping: bool = False,
    protocol: str = "observed",
    cache: str | os.PathLike[str] = ".deconfound",
    quiet: bool = False,
    **options: Any,
) -> Draft:
    """Writes a spec that suits a table.

    Args:
        table: A path, several, or a DataFrame. A DataFrame's spec has no `path`, and is run with `data=`.
        text: The column of texts, or two for pairs.
        label: The column of classes.
        confounder: The column of groups, several to cross, `{"words": ...}` as in a spec, or a trait that `scan`
            shows for this table. By default, the riskiest column that `scan` finds.
        unit: The column whose rows belong together, or "none". By default it is looked for.
        part: A column of train, validation or test; or "none", to pool files that are named so.
        positive: The positive class, of two. By default the names decide, or else it is the rarer.
        minutes: The time that the study should take on this machine. It sets the encoder, its layers and the rows.
        shipping: Leaves room in that time to train a model on every row, as `auto` does.
        protocol: `observed`, or `shift` for a made-up skew in the table's own direction.
        cache: Where the texts that a trait encodes are kept.
        quiet: Show no progress.
        options: The keys of a spec's `data` that say how to read a table, such as `missing`, `bins` and `sheet`.
    """
    require_minutes(minutes)
    if protocol not in _PROTOCOLS:
        raise InputError(f"--protocol: init does not write {quoted(protocol)}. {suggest(protocol, _PROTOCOLS)}")
    reading = table_settings(TableOptions, options)
    told = Notes()
    found = None
    confounders: list[str] | WordGroups | Trait = confounder_setting(confounder)
    if not confounders:
        from deconfound.api.scan import scan  # scikit-learn is slow to import

        found = scan(table, text, label, unit, discover=False, quiet=quiet, **options)
        if found.riskiest is None or found.riskiest.settings is None:
            error = InputError(
                "the scan found no column to study. Name the one that you care about, or a trait of the texts that "
                "`deconfound scan --discover` shows.",
                "data.confounder",
            )
            error.hints[as_text(found.shown())] = None
            raise error
        confounders = [found.riskiest.column]
        reading = found.riskiest.settings
        told.add(
            f"The confounder is {quoted(confounders[0])}, the riskiest column in the scan. --confounder names another."
        )
    elif isinstance(confounders, list) and len(confounders) == 1 and TRAIT_NAME.fullmatch(confounders[0]):
        from deconfound.api.scan import trait_named
        from deconfound.api.traits import Reader

        reader = Reader(Path(cache), messages(quiet))
        confounders = trait_named(confounders[0], table, text, label, unit, reading, reader, told) or confounders

    source = validated(
        TableData,
        path=_path(table, by_part=part is None),
        text=text_columns(text),
        label=str(label),
        confounder=confounders,
        unit=unit,
        part=part,
        positive=Positive(label=None if positive is None else str(positive)),
        **reading.model_dump(exclude_defaults=True),
    )
    records = table_records(source, table if isinstance(table, pd.DataFrame) else None, Path(cache), quiet)
    source, corpus = _settled(source, records, protocol == "shift")
    with corpus.explaining():
        shift = _shift(corpus) if protocol == "shift" else None
        splits = (shift or Observed(kind="observed")).splits(corpus, SEEDS)
    told.extend(warnings_among(splits.notes))

    def written(size: Size) -> str:
        return spec_text(source, corpus, shift, size, SEEDS)

    size = _size(corpus, minutes, shipping, written, told)
    header = [*map(comment, [*told, *summary(corpus), *public(corpus.notes)]), _NEXT]
    chosen = ("data.unit", "data.positive.label", "data.confounder")
    told.extend(note for note in corpus.notes if note.level == "warning" or note.private or note.key in chosen)
    if shift:
        told.add(f"The study's skew has the table's own direction: {shift.explained(corpus.classes, corpus.groups)}")
    for sentence in [] if found else giveaway_sentences(corpus):
        told.warn(sentence, private=True)
    return Draft("\n".join([*header, written(size)]), list(told), found)


def require_minutes(minutes: float) -> None:
    """Refuses `minutes` that are no time."""
    if not 0 < minutes < math.inf:
        raise InputError(f"--minutes: give a time above 0, not {minutes:g}.")


def _path(table: TableLike, by_part: bool) -> Any:
    """As a spec's `path`, which does not depend on where the spec is saved."""
    if isinstance(table, pd.DataFrame):
        return None
    given = [os.fspath(one) for one in ([table] if isinstance(table, str | os.PathLike) else table)]
    paths = [pinned(one) if "://" in one else str(Path(one).resolve()) for one in given]
    return (by_part and files_by_part(paths)) or paths


def _settled(source: TableData, records: Records, for_shift: bool) -> tuple[TableData, Corpus]:
    """The source with its unit and its `positive` written in, and its corpus."""
    records = replace(records, unit_is_open=False)
    open_roles: set[str] = set()
    corpus, unit = with_unit(
        records,
        lambda one: build_corpus(one, source, lambda role, _: open_roles.add(role)),
        look="unit" not in source.model_fields_set,
    )
    label = corpus.classes[1] if "label" in open_roles or source.positive.label else None
    group = corpus.groups[1] if "confounder" in open_roles else None
    if for_shift and corpus.shape == (2, 2) and not corpus.confounders and _excess(corpus)[1, 1] < 0:
        # alpha makes the positive class commoner in the group that is coded 1.
        group = corpus.groups[0]
        recoded = np.where(corpus.confounder == MISSING, MISSING, 1 - corpus.confounder)
        corpus = replace(corpus, confounder=recoded, groups=corpus.groups[::-1])
    corpus = replace(corpus, notes=tuple(note for note in corpus.notes if note.key != "data.positive.confounder"))
    changes = {"positive": Positive(label=label, confounder=group)} | ({"unit": unit} if unit else {})
    return source.model_copy(update=changes), corpus


def _excess(corpus: Corpus) -> np.ndarray:
    """How many more rows each cell has than it would with no tie between class and group."""
    counts = cell_counts(corpus.label, corpus.confounder, corpus.shape)
    return counts - np.outer(counts.sum(1), counts.sum(0)) / counts.sum()


def _shift(corpus: Corpus) -> Shift:
    """The largest that fits, up to a size that a laptop runs in minutes. Its skew has the corpus's own direction."""
    if cell_units(corpus.label, corpus.confounder, corpus.unit, corpus.shape).min() < len(PARTS):
        raise InputError("--protocol shift needs three units in every cell. Leave it out, or use `data.pool`.")
    favours = {}
    if corpus.shape != (2, 2) or corpus.confounders:
        for name, excess in zip(corpus.classes, _excess(corpus), strict=True):
            if groups := [group for group, rows in zip(corpus.groups, excess, strict=True) if rows > 1e-6]:
                favours[name] = groups
    cells = math.prod(corpus.shape)
    size = max(500, 15 * cells)
    wanted = Shift(alpha_train=[1.0, 5.0], train=3 * size, validation=size, test=3 * size, favours=favours or None)
    wanted = wanted.for_data(corpus.classes, corpus.groups)
    fit = largest_fit(corpus, wanted, SEEDS)
    if fit is None or fit.train < max(200, 12 * cells):
        size = max(100, 8 * cells)
        fit = wanted.model_copy(update={"train": 3 * size, "validation": size, "test": 2 * size, "replace": True})
    return fit


def _model(corpus: Corpus, notes: Notes) -> Model:
    """An encoder that can read the corpus, with its top block trained."""
    try:
        name = encoder_for(list(corpus.text))
    except InputError:  # a spec can be written where there is no network, and `run` makes the same check
        name = DEFAULT_ENCODER
        notes.add(f"{name} could not be fetched. If the texts are not English, name {MULTILINGUAL_ENCODER}.")
    if name != DEFAULT_ENCODER:
        notes.add(f"Many of the texts are not English, so the model is {name}.")
    return Model(name=name, train_layers=1, max_length=_max_length(joined_texts(corpus)))


def _max_length(texts: list[str]) -> int:
    """Enough for 95% of the texts. Bytes count as well as words, which some scripts do not set apart."""
    tokens = np.percentile([max(1.4 * len(text.split()), len(text.encode()) / 4) for text in texts], 95)
    return int(np.clip(16 * np.ceil((tokens + 2) / 16), 32, _MAX_LENGTH))


def _size(corpus: Corpus, minutes: float, shipping: bool, written: Callable[[Size], str], notes: Notes) -> Size:
    """`written` gives the spec for a size."""
    model = _model(corpus, notes)

    def plan(model: Model, rows: int | None) -> Prepared:
        spec = load_spec(parse(written(Size(model, rows)), "the spec", Path.cwd()).plain())
        protocol = spec.split.for_data(corpus.classes, corpus.groups)
        spec = spec.model_copy(update={"split": protocol})
        return checked(spec, corpus, protocol.splits(corpus, SEEDS), find_checkpoint(spec.model))

    try:
        size = sized(model, len(corpus.row), minutes, plan, shipping)
    except InputError as error:
        if error.key != "model.name":
            raise
        notes.add("The model could not be fetched, so the study is not sized to this machine.")
        return Size(model)
    if size.model.name != model.name:
        notes.add(f"To fit the time, the encoder is {size.model.name}. {model.name} is better, and twice as slow.")
    if size.seconds is not None:
        notes.add(f"The study should take about {duration(size.seconds)} here. --minutes allows more or less.")
    return size
