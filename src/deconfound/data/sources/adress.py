"""The `adress` source: transcription/{cc,cd}/S###.cha, with gender from {cc,cd}_meta_data.txt."""

from deconfound.data.corpus import Records
from deconfound.data.sources.archive import members
from deconfound.data.sources.chat import read_transcripts
from deconfound.data.sources.pitt import CLASSES, SEXES
from deconfound.data.sources.sheets import Wanted, parse_delimited
from deconfound.data.values import canonical
from deconfound.errors import InputError
from deconfound.spec.data import AdressData

_LABELS = dict(zip(("cc", "cd"), CLASSES, strict=True))


def read(source: AdressData) -> Records:
    files = [file for file in members(source.path, ".cha") if file.name.parent.name.lower() in _LABELS]
    table = read_transcripts(files, source, "transcription/cc/*.cha or transcription/cd/*.cha")
    genders: dict[str, str] = {}
    for file in members(source.path, ".txt"):
        if file.name.name.lower() in ("cc_meta_data.txt", "cd_meta_data.txt"):
            wanted = [Wanted("ID", "data.path"), Wanted("gender", "data.path")]
            genders |= {canonical(name): gender for name, gender in parse_delimited(file.text(), wanted, file.place)}
    for file in files:
        if canonical(file.name.stem) not in genders:
            raise InputError(
                f"{file.place} has no line in {file.name.parent.name}_meta_data.txt. Point to the folder that "
                "holds both the transcripts and that file.",
                "data.path",
            )
    table["label"] = [_LABELS[folder.lower()] for folder in table["folder"]]
    table["sex"] = [genders[canonical(name)] for name in table["file"]]
    return Records(table, "label", "sex", unit="file", classes=CLASSES, groups=SEXES)
