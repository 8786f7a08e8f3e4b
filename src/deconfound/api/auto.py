"""`auto`: `init`, `run` and `train` in turn, from a table to a shipped model and its evidence."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from deconfound.api.arguments import Confounder
from deconfound.api.init import init, require_minutes
from deconfound.api.messages import messages, say
from deconfound.api.operating_point import OperatingPoint
from deconfound.api.shipped import Shipped, require_free
from deconfound.api.study import PathLike, Results, run_study
from deconfound.api.train import train
from deconfound.errors import InputError
from deconfound.files import atomic, digest, file_name, require_replaceable_file
from deconfound.report.notebook import as_text, inline
from deconfound.results.folder import require_replaceable
from deconfound.spec.load import load_spec
from deconfound.sweep.runners import Placement
from deconfound.tables import TableLike

_MARK = "# Written by deconfound auto, which resumes from this file, edits included:"


@dataclass(frozen=True, repr=False)
class Automatic:
    """What `auto` made. It stands for its model's folder, so it can be given to `predict` and `audit`."""

    spec: Path
    results: Results
    model: Shipped

    def shown(self) -> list[str]:
        """The answer, and where everything is."""
        return [
            *self.results.headline.plain,
            "",
            *self.model.lines,
            "",
            f"Report: {self.results.report}",
            f"Model card: {self.model.card}",
            f"To change the study, edit {self.spec} and run the same command, or: "
            + shlex.join(["deconfound", "run", str(self.spec), "--out", str(self.results.folder)]),
        ]

    def __fspath__(self) -> str:
        return os.fspath(self.model)

    def __repr__(self) -> str:
        return as_text(self.shown())

    def _repr_html_(self) -> str:
        return inline(self.shown())


def auto(
    table: TableLike,
    text: str | Sequence[str],
    label: str,
    confounder: Confounder | None = None,
    *,
    to: PathLike,
    out: PathLike | None = None,
    cache: PathLike = ".deconfound",
    address: str | None = None,
    minutes: float = 5,
    recall: float | None = None,
    fpr: float | None = None,
    threshold: float | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Automatic:
    """Studies the remedies on a table, and trains the one that the study recommends. The same call resumes.

    Args:
        table, text, label, confounder, options: As for `init`.
        to: The model's folder.
        out: The study's result folder; by default `results/NAME`, for a model in `NAME`. The spec is put beside it.
        cache: Where fits and encoded texts are kept.
        address: That of a Ray cluster, for the study and the training.
        minutes: The time for the study and the model together. The study keeps half of it, however large the table.
        recall, fpr, threshold, force: As for `train`.
        quiet: Prints no progress or notes.
    """
    require_minutes(minutes)
    OperatingPoint(recall, fpr, threshold)  # refuses a wrong one before the study, not after it
    Placement(address=address)  # and a missing Ray
    to = Path(to)
    out = Path("results", file_name(to.resolve().name)) if out is None else Path(out)
    if to.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(to.resolve()):
        raise InputError(f"the model's folder {to} and the study's {out} overlap. Choose another --to or --out.")
    require_free(to, Path(cache))
    require_replaceable(out)
    console = messages(quiet)
    frame = table if isinstance(table, pd.DataFrame) else None

    path = (out if out.name else out.resolve()).with_name(f"{out.resolve().name}.yaml")
    source = os.getcwd() + str(table) if frame is None else [*map(str, frame)]  # noqa: PTH109
    request = digest(source, text, label, confounder, minutes, repr(sorted(options.items())))[:12]
    if _written_for(path, request):
        say(console, [f"1 of 3: the spec is {path}, from an earlier run."])
    else:
        say(console, ["1 of 3: reading the table, and sizing the study."])
        draft = init(
            table, text, label, confounder, minutes=minutes, shipping=True, cache=cache, quiet=quiet, **options
        )
        say(console, draft.notes)
        with atomic(path) as partial:
            partial.write_text(f"{_MARK} {request} {digest(draft.spec)[:12]}\n{draft.spec}", "utf-8")
    spec = load_spec(path)

    say(console, ["2 of 3: comparing the remedies."])
    results = run_study(spec, out, cache, address=address, data=frame, quiet=quiet)
    assert isinstance(results, Results)
    say(console, [f"3 of 3: training the recommended method on all the rows. The study's report is {results.report}."])
    aim: dict[str, Any] = {"recall": recall, "fpr": fpr, "threshold": threshold}
    model = train(spec, to=to, from_=out, force=force, cache=cache, address=address, data=frame, quiet=quiet, **aim)
    return Automatic(path, results, model)


def _written_for(path: Path, request: str) -> bool:
    """Whether `auto` wrote this spec for the same arguments. Refuses to replace one that has the user's own work."""
    require_replaceable_file(path, "--out")
    if not path.exists():
        return False
    first, _, rest = path.read_text("utf-8", errors="replace").partition("\n")
    marks = first.removeprefix(_MARK).split()
    if first.startswith(_MARK) and marks[:1] == [request]:
        return True
    if first.startswith(_MARK) and marks[1:] == [digest(rest)[:12]]:
        return False
    raise InputError(f"{path} has your own edits, and these options need a new spec. Move it, or choose another --out.")
