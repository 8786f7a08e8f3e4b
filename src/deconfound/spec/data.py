"""The `data` section: where the rows come from."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from deconfound.spec.fields import PathText, Section, Text, one_or_many

if TYPE_CHECKING:
    Texts = list[str]
    Paths = list[str]
else:
    Texts, Paths = one_or_many(Text, ranges=False), one_or_many(PathText, ranges=False)

ReviewSource = Literal["movie", "product", "tweet", "editorial"]


class Positive(Section):
    """Which of two values is coded 1. Not needed where the values are 0 and 1."""

    label: Text | None = None
    """The class that is coded 1."""
    confounder: Text | None = None
    """The group that is coded 1."""


class Source(Section):
    positive: Positive = Positive()
    """Which class and which group are coded 1."""
    keep: dict[str, Texts] = {}
    """Only rows with these values, by column."""


class TableData(Source):
    """Your own table: CSV, TSV, JSON Lines, JSON, Parquet or xlsx."""

    kind: Literal["table"] = "table"
    """The kind of source."""
    path: Paths
    """A file, a folder of files, or a list of either; relative to the spec that names it."""
    text: Text
    """The column of texts."""
    label: Text
    """The column of classes to predict."""
    confounder: Text
    """The column of groups."""
    unit: Text | None = None
    """A column (patient, author) whose rows never cross splits."""
    part: Text | None = None
    """For `holdout`: a column of train, validation or test."""
    sheet: Text | None = None
    """The sheet of a workbook, where more than one has these columns."""


class ReviewsData(Source):
    """Open sentences rated for sentiment (Hutto and Gilbert 2014). The confounder is their source."""

    kind: Literal["reviews"]
    """The kind of source."""
    sources: list[ReviewSource] = Field(["movie", "product"], min_length=2, max_length=4)
    """The groups, in the order of their codes."""
    neutral: bool = False
    """Keep ratings between -0.5 and 0.5, as a third class."""


class Transcripts(Source):
    path: PathText
    """The corpus: a folder or a zip."""
    speaker: Text = "PAR"
    """The code of the speaker whose words are read."""


class ChatData(Transcripts):
    """Any CHAT transcripts. Columns are the speaker's @ID fields, `file`, `folder`, and those of `table`."""

    kind: Literal["chat"]
    """The kind of source."""
    label: Text = "group"
    """The column of classes to predict."""
    confounder: Text = "sex"
    """The column of groups."""
    unit: Text | None = None
    """A column whose transcripts never cross splits."""
    part: Text | None = None
    """For `holdout`: a column of train, validation or test."""
    table: PathText | None = None
    """A table of further columns, with one row for each transcript."""
    table_key: Text = "file"
    """The column of `table` that names the transcript."""


class PittData(Transcripts):
    """DementiaBank's Pitt corpus, Cookie Theft task. Dementia and female are coded 1."""

    kind: Literal["pitt"]
    """The kind of source."""
    diagnoses: Texts | None = None
    """The diagnoses of the Dementia folder that count, such as ProbableAD. By default, all do."""
    visits: Literal["last", "all"] = "last"
    """Which of a participant's transcripts are used."""


class AdressData(Transcripts):
    """The training transcripts of the ADReSS challenge. Dementia and female are coded 1."""

    kind: Literal["adress"]
    """The kind of source."""


class BiosData(Source):
    """Bias in Bios: occupation from a biography, by gender. Female is coded 1."""

    kind: Literal["bios"]
    """The kind of source."""
    path: PathText
    """The Parquet files, BIOS.pkl, or {train,dev,test}.pickle, or their folder."""


class MojiData(Source):
    """Moji: the sentiment of tweets, by dialect. Positive and African American English are coded 1."""

    kind: Literal["moji"]
    """The kind of source."""
    path: PathText
    """The folder of pos_pos, pos_neg, neg_pos and neg_neg."""


Data = Annotated[
    TableData | ReviewsData | ChatData | PittData | AdressData | BiosData | MojiData,
    Field(discriminator="kind"),
]
