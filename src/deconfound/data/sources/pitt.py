"""The `pitt` source: {Control,Dementia}/cookie/NNN-V.cha, for participant NNN and visit V."""

import re

from deconfound.data.corpus import Records
from deconfound.data.sources.archive import members
from deconfound.data.sources.chat import read_transcripts
from deconfound.data.values import canonical
from deconfound.errors import InputError, quoted, suggest
from deconfound.spec.data import PittData

CLASSES = ("control", "dementia")
SEXES = ("male", "female")


def read(source: PittData) -> Records:
    files = [
        file
        for file in members(source.path, ".cha")
        if file.name.parent.name.lower() == "cookie" and file.name.parent.parent.name.lower() in CLASSES
    ]
    visits = []
    for file in files:
        if not (stem := re.fullmatch(r"(\d+)-(\d+)", file.name.stem)):
            raise InputError(f"{file.place}: a Pitt transcript is named NNN-V.cha. Rename or remove it.")
        visits.append((str(int(stem[1])), int(stem[2])))
    table = read_transcripts(files, source, "Control/cookie/*.cha or Dementia/cookie/*.cha")
    table["label"] = [file.name.parent.parent.name.lower() for file in files]
    table["diagnosis"] = table["group"]
    table["participant"] = [participant for participant, _ in visits]
    table["visit"] = [str(visit) for _, visit in visits]

    left_out = {}
    if source.visits == "last":
        last = table["visit"].astype(int).groupby(table["participant"]).idxmax()
        left_out["not the last visit"] = len(table) - len(last)
        table = table.loc[sorted(last)]
    if source.diagnoses:
        present = {canonical(name): name for name in table["diagnosis"]}
        if not any(canonical(name) in present for name in source.diagnoses):
            name = source.diagnoses[0]
            raise InputError(f"nobody has {quoted(name)}. {suggest(name, present.values())}", "data.diagnoses")
        counted = table["diagnosis"].map(canonical).isin([canonical(name) for name in source.diagnoses])
        other = (table["label"] == "dementia") & ~counted
        for name, count in table.loc[other, "diagnosis"].value_counts().sort_index().items():
            left_out[f"diagnosis {quoted(name)}"] = int(count)
        table = table[~other]
    return Records(table, "label", "sex", unit="participant", classes=CLASSES, groups=SEXES, left_out=left_out)
