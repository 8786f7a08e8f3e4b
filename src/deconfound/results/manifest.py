"""`manifest.json`: what was run, on what, and with what."""

import json
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from deconfound.errors import InputError
from deconfound.spec.method import fit_lengths
from deconfound.spec.study import Spec
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.run import Sweep

NAME = "manifest.json"
FORMAT = 1


class DataRecord(BaseModel):
    sha256: str
    rows: int
    classes: list[str]  # by code
    groups: list[str]


class ModelRecord(BaseModel):
    name: str
    revision: str | None
    digest: str
    layers: int


class MethodRecord(BaseModel):
    kind: str
    fits: int  # training runs that the whole grid needs on one split
    epochs: int  # of all those runs together
    reads_confounder: bool
    code: str  # the digest of its source


class Hardware(BaseModel):
    device: str
    name: str
    precision: str
    threads: int
    platform: str
    trials: dict[str, int]  # of the run that wrote the folder, by where they ran


class Manifest(BaseModel):
    tool: str = "deconfound"
    format_version: int = FORMAT
    spec: dict[str, Any]
    data: DataRecord
    model: ModelRecord
    methods: dict[str, MethodRecord]
    notes: list[str]
    packages: dict[str, str]
    git_commit: str | None
    hardware: Hardware

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.data.classes), len(self.data.groups)

    def write(self, folder: Path) -> None:
        (folder / NAME).write_text(self.model_dump_json(indent=2) + "\n", "utf-8")


def resolved(spec: Spec) -> dict[str, Any]:
    """With every default spelt out, so that a later release reads it the same way."""
    stored = spec.model_dump(mode="json")
    for entry, written in zip(spec.methods, stored["methods"], strict=True):
        written["select"] = entry.rule().model_dump(mode="json")
    return stored


def make_manifest(inputs: Inputs, sweep: Sweep) -> Manifest:
    spec, corpus, checkpoint, machine = inputs.spec, inputs.corpus, inputs.checkpoint, sweep.machine
    code = {piece.method: piece.code for piece in sweep.pieces}
    methods = {
        name: MethodRecord(
            kind=grid[0].kind,
            fits=len(fit_lengths(grid, spec.training.epochs)),
            epochs=sum(fit_lengths(grid, spec.training.epochs).values()),
            reads_confounder=any(point.reads_confounder() for point in grid),
            code=code[name],
        )
        for name, grid in inputs.grids.items()
    }
    own = {name: version(name) for name in ("deconfound", "ray", "pandas", "pydantic")}
    return Manifest(
        spec=resolved(spec),
        data=DataRecord(sha256=corpus.digest, rows=len(corpus.row), classes=[*corpus.classes], groups=[*corpus.groups]),
        model=ModelRecord(
            name=spec.model.name,
            revision=checkpoint.revision,
            digest=checkpoint.digest,
            layers=checkpoint.layers,
        ),
        methods=methods,
        notes=inputs.notes(),
        packages={"python": platform.python_version(), **own, **machine.worker.libraries},
        git_commit=_git_commit(),
        hardware=Hardware(
            device=machine.worker.device,
            name=machine.worker.name,
            precision=machine.precision,
            threads=machine.threads,
            platform=f"{platform.system()} {platform.machine()}",
            trials=dict(sorted(sweep.placements.items())),
        ),
    )


def _git_commit() -> str | None:
    """Of the current folder's repository, with `-dirty` if tracked files have changed."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    return None


def is_result_folder(folder: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / NAME).read_bytes()).get("tool") == "deconfound"
    return False


def read_manifest(folder: Path) -> Manifest:
    if not is_result_folder(folder):
        raise InputError(
            f"{folder} is not a result folder: it has no readable {NAME} of deconfound's. Give the --out of a run."
        )
    stored = json.loads((folder / NAME).read_bytes())
    if stored.get("format_version") != FORMAT:
        raise InputError(
            f"{folder / NAME} has format version {stored.get('format_version')}, and this release reads "
            f"{FORMAT}. Upgrade deconfound."
        )
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / NAME}: {where} is missing or wrong. Run the study again to rewrite it.") from None
