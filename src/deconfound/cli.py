"""The command line: arguments in, messages out. Each command imports what it needs, so errors come fast."""

import errno
import gc
import json
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deconfound.errors import InputError, TrialError
from deconfound.imports import lasting

if TYPE_CHECKING:
    from deconfound.spec.study import Spec
    from deconfound.study import Results

app = typer.Typer(
    help="Measure how much a text classifier leans on a confounder, and compare the remedies.\n\n"
    "`deconfound SPEC` is short for `deconfound run SPEC`. Try: deconfound quickstart",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SpecArgument = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a bundled spec.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")]
TableArgument = Annotated[str, typer.Argument(metavar="TABLE", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=YAML", help="Replace a dotted key's value. Repeatable."),
]
Cache = Annotated[Path, typer.Option(help="Where finished pieces and weights are kept.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Trials at once. By default, as many as fit.")]
Address = Annotated[str | None, typer.Option(help="HOST:PORT of a Ray cluster, or auto. By default, a local Ray.")]
Label = Annotated[str, typer.Option(help="The column of true classes.")]
Confounder = Annotated[str, typer.Option(help="The column of groups.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
DEFAULT_CACHE = Path(".deconfound")


@app.command()
def run(
    spec: SpecArgument,
    out: Annotated[Path | None, typer.Option(help="The result folder. By default results/<name>.")] = None,
    cache: Cache = DEFAULT_CACHE,
    overrides: Overrides = None,
    workers: Workers = None,
    address: Address = None,
    splits: Annotated[Path | None, typer.Option(help="Use the splits that `split` wrote to this folder.")] = None,
) -> None:
    """Run or resume a study."""
    loaded = _load(spec, overrides)
    with lasting():
        from deconfound.study import run_study

    results = run_study(loaded, out, cache, workers=workers, address=_cluster(address), splits=splits)
    _show_results(results)
    _show([f"{results.trained} fits trained, {results.reused} reused"])


@app.command()
def check(spec: SpecArgument, overrides: Overrides = None, cache: Cache = DEFAULT_CACHE) -> None:
    """Validate a spec against its data, and say what it would run."""
    loaded = _load(spec, overrides)
    from deconfound.commands.check import check

    _show(check(loaded, cache))


@app.command()
def fetch(spec: SpecArgument, overrides: Overrides = None) -> None:
    """Download the model and any open data, for use offline."""
    loaded = _load(spec, overrides)
    from deconfound.commands.stages import fetch

    _show(fetch(loaded))


@app.command()
def split(
    spec: SpecArgument,
    out: Annotated[Path, typer.Option(help="The folder for splits.parquet.")],
    overrides: Overrides = None,
) -> None:
    """Write a study's splits, and nothing else."""
    loaded = _load(spec, overrides)
    from deconfound.commands.stages import split

    _show(split(loaded, out))


@app.command(hidden=True)
def pin(params: Path, study: str, out: Annotated[Path, typer.Option()]) -> None:
    """The first stage of dvc.yaml."""
    from deconfound.commands.stages import pin

    pin(params, study, out)


@app.command()
def report(folder: Folder, overrides: Overrides = None) -> None:
    """Rebuild metrics, figures and the report from a result folder."""
    from deconfound.study import rebuild_report

    _show_results(rebuild_report(folder, overrides or ()))


@app.command()
def verify(
    folder: Folder,
    overrides: Overrides = None,
    cache: Annotated[Path, typer.Option(help="Where the empty, temporary cache is made.")] = DEFAULT_CACHE,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Retrain a result folder's study without the cache, and compare."""
    from deconfound.commands.verify import verify

    same, lines = verify(folder, overrides or (), cache, workers, _cluster(address))
    _show(lines)
    raise typer.Exit(0 if same else 1)


@app.command()
def export(
    folder: Folder,
    method: Annotated[str, typer.Option(help="The method's name in the study.")],
    to: Annotated[Path, typer.Option(help="The folder for the checkpoint.")],
    seed: Annotated[int | None, typer.Option(help="By default the first.")] = None,
    alpha_train: Annotated[float | None, typer.Option(help="Needed if the study has several.")] = None,
    variant: Annotated[str | None, typer.Option(help="Settings as JSON. By default the selected variant.")] = None,
    overrides: Overrides = None,
    cache: Cache = DEFAULT_CACHE,
) -> None:
    """Write a method's model as an ordinary transformers checkpoint."""
    from deconfound.commands.export import Choice, export

    _show(export(folder, Choice(method, seed, alpha_train, variant), to, overrides or (), cache))


@app.command()
def init(
    table: TableArgument,
    text: Annotated[str, typer.Option(help="The column of texts.")],
    label: Label,
    confounder: Confounder,
    unit: Annotated[str | None, typer.Option(help="A column (patient, author) whose rows stay together.")] = None,
    sheet: Sheet = None,
) -> None:
    """Print a commented spec, sized to a table."""
    from deconfound.commands.init import init
    from deconfound.spec.data import TableData

    source = TableData.model_construct(
        path=[table], text=text, label=label, confounder=confounder, unit=unit, sheet=sheet
    )
    with _keys_as_options():
        sys.stdout.write(init(source))


@app.command()
def audit(
    table: TableArgument,
    label: Label,
    confounder: Confounder,
    score: Annotated[str | None, typer.Option(help="The column of probabilities of the positive class.")] = None,
    prediction: Annotated[str | None, typer.Option(help="The column of predicted classes.")] = None,
    positive: Annotated[str | None, typer.Option(help="The positive class, unless classes are 0 and 1.")] = None,
    sheet: Sheet = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print {metric: value}.")] = False,
) -> None:
    """Score any model's predictions."""
    from deconfound.commands.audit import Columns, audit

    with _keys_as_options():
        found = audit(table, Columns(label, confounder, score, prediction), positive, sheet)
    for note in found.notes:
        print(note, file=sys.stderr)
    _show([json.dumps(found.metrics, indent=2) if as_json else found.table()])


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema."""
    from deconfound.spec.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _load(spec: str, overrides: list[str] | None) -> "Spec":
    with lasting():
        from deconfound.spec.load import load_spec

    return load_spec(spec, overrides or ())


def _cluster(address: str | None) -> str | None:
    """Under `ray job submit`, the job's own cluster."""
    return address or ("auto" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None)


@contextmanager
def _keys_as_options() -> Iterator[None]:
    """For the commands that take columns as options, where errors would name keys of a spec."""
    try:
        yield
    except InputError as error:
        name = (error.key or "").removeprefix("data.").partition(".")[0]
        raise InputError(f"--{name}: {error}" if name not in ("", "data", "path", "split") else str(error)) from None


def _show(items: Iterable[Any]) -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else 200)
    for item in items:
        if isinstance(item, str):
            print(_printable(item), flush=True)
        else:
            console.print(item.terminal())


def _show_results(results: "Results") -> None:
    for answer, table in zip(results.headline.answers, results.headline.tables, strict=True):
        _show(["", answer, "", table, *(f"Warning: {text}" for text in table.warnings)])
    _show([f"Report: {results.report}"])


def _printable(text: str) -> str:
    """A name from a user's file cannot send codes to the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def _fail(message: str, status: int) -> None:
    print(_printable(message), file=sys.stderr)
    sys.exit(status)


def _interrupt(*_: object) -> None:
    # A second signal must not cut short the stopping of Ray.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    print("\nInterrupted. All that finished is kept; the same command resumes.", file=sys.stderr)
    raise KeyboardInterrupt


def main() -> None:
    arguments = sys.argv[1:]
    commands = {command.callback.__name__ for command in app.registered_commands if command.callback}
    if arguments and arguments[0] not in commands and arguments[0] != "--help":
        arguments = ["--help"] if arguments[0] == "-h" else ["run", *arguments]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(arguments, prog_name="deconfound")
    except InputError as error:
        _fail(f"error: {error}", 2)
    except TrialError as error:
        _fail(f"error: {error}", 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail(
                "error: the disk is full. Free some space and run the same command; all that finished is kept.",
                1,
            )
        _fail(f"error: {error}", 2 if error.filename else 1)
    finally:
        gc.freeze()  # or the interpreter takes a second to exit
