"""The `chat` source: any folder of CHAT transcripts, labelled from @ID fields or from a table."""

from pathlib import PurePosixPath

import pandas as pd

from deconfound.data.corpus import Records
from deconfound.data.sources.archive import Member, members
from deconfound.data.sources.sheets import Wanted
from deconfound.data.sources.table import read_table
from deconfound.data.sources.transcript import parse_transcript
from deconfound.data.values import canonical, header_key
from deconfound.errors import InputError, quoted, suggest
from deconfound.spec.data import ChatData, Transcripts


def read_transcripts(files: list[Member], source: Transcripts, layout: str) -> pd.DataFrame:
    """A row a file: `text`, `file` (its stem), `folder` and the speaker's @ID fields."""
    if not files:
        raise InputError(f"{source.path} has no {layout}. Point to the corpus's folder or zip.", "data.path")
    rows = []
    for file in files:
        transcript = parse_transcript(file.text(), source.speaker, file.place)
        rows.append(
            {
                "text": transcript.text,
                "file": file.name.stem,
                "folder": file.name.parent.name,
                **transcript.fields,
            }
        )
    if not any(row["text"] for row in rows):
        raise InputError(
            f"no transcript has words from {quoted(source.speaker)}. Give the code that follows the * of a line.",
            "data.speaker",
        )
    return pd.DataFrame(rows, dtype=object)


def read(source: ChatData) -> Records:
    files = members(source.path, ".cha")
    table = read_transcripts(files, source, ".cha files")
    roles = {role: name for role in ("label", "confounder", "unit", "part") if (name := getattr(source, role))}
    wanted = [Wanted(name, f"data.{role}") for role, name in roles.items()]
    wanted += [Wanted(name, f"data.keep.{name}") for name in source.keep]
    for column in wanted:
        table[column.name] = _column(table, files, source, column)
    return Records(table, **roles)


def _column(table: pd.DataFrame, files: list[Member], source: ChatData, column: Wanted) -> list[str]:
    """From the table beside the transcripts if it has this column, else from the headers."""
    own = header_key(column.name)
    if source.table:
        try:
            beside = read_table([source.table], [Wanted(source.table_key, "data.table_key"), column])
        except InputError as error:
            if error.key != column.key or own not in table:
                raise
        else:
            return _joined(beside[source.table_key], beside[column.name], files, source.table)
    if own not in table:
        raise InputError(
            f"transcripts have no field {quoted(column.name)}. {suggest(own, table.columns)} "
            "Other columns can come from `data.table`.",
            column.key,
        )
    return list(table[own])


def _joined(keys: pd.Series, values: pd.Series, files: list[Member], place: str) -> list[str]:
    """A key is a file's stem, with as many of its folders as it takes to be unique."""
    by_key: dict[str, str] = {}
    for key, value in zip(keys, values, strict=True):
        name = canonical(key).replace("\\", "/").removesuffix(".cha")
        if name and canonical(by_key.setdefault(name, value)) != canonical(value):
            raise InputError(f"{place}: two rows for {quoted(key)} disagree. Keep one.", "data.table")
    matched: dict[str, Member] = {}
    column = []
    for file in files:
        parts = file.name.with_suffix("").parts
        endings = (canonical(str(PurePosixPath(*parts[start:]))) for start in range(len(parts)))
        name = next((ending for ending in endings if ending in by_key), "")
        if name and matched.setdefault(name, file) is not file:
            raise InputError(
                f"{place}: {quoted(name)} names both {matched[name].name} and {file.name}. Add the folder to it.",
                "data.table",
            )
        column.append(by_key[name] if name else "")
    return column
