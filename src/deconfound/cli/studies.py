"""The commands that take a spec or a result folder."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from deconfound.cli.app import (
    DEFAULT_CACHE,
    Address,
    Cache,
    Folder,
    Overrides,
    SpecArgument,
    TrustPlugins,
    Workers,
    app,
    cluster,
    load,
    show,
)
from deconfound.imports import lasting

if TYPE_CHECKING:
    from deconfound.api.study import Results
    from deconfound.report.side_by_side import Comparison


@app.command()
def run(
    spec: SpecArgument,
    out: Annotated[Path | None, typer.Option(help="The result folder. By default results/NAME.")] = None,
    cache: Cache = DEFAULT_CACHE,
    overrides: Overrides = None,
    workers: Workers = None,
    address: Address = None,
    runner: Annotated[
        Literal["auto", "inline", "ray"],
        typer.Option(help="auto uses this machine's cores without Ray; inline, this process alone."),
    ] = "auto",
    splits: Annotated[Path | None, typer.Option(help="Use the splits that `split` wrote to this folder.")] = None,
) -> None:
    """Run or resume a study."""
    loaded = load(spec, overrides)
    with lasting():
        from deconfound.api.study import run_study

    results = run_study(loaded, out, cache, workers=workers, address=cluster(address), runner=runner, splits=splits)
    _show_results(results)
    show([f"{results.trained} fits trained, {results.reused} reused"])


@app.command()
def check(spec: SpecArgument, overrides: Overrides = None, cache: Cache = DEFAULT_CACHE) -> None:
    """Validate a spec against its data, and time a few steps to forecast its run."""
    loaded = load(spec, overrides)
    from deconfound.api.check import check

    show(check(loaded, cache))


@app.command()
def fetch(spec: SpecArgument, overrides: Overrides = None) -> None:
    """Download the model and any open data, for use offline."""
    loaded = load(spec, overrides)
    from deconfound.api.stages import fetch

    show(fetch(loaded))


@app.command()
def split(
    spec: SpecArgument,
    out: Annotated[Path, typer.Option(help="The folder for splits.parquet.")],
    overrides: Overrides = None,
) -> None:
    """Write a study's splits, and nothing else."""
    loaded = load(spec, overrides)
    from deconfound.api.stages import split

    show(split(loaded, out))


@app.command(hidden=True)
def pin(params: Path, study: str, out: Annotated[Path, typer.Option()], under: str = "studies") -> None:
    """The first stage of dvc.yaml."""
    from deconfound.api.stages import pin

    pin(params, study, out, under)


@app.command()
def report(folder: Folder, overrides: Overrides = None) -> None:
    """Rebuild metrics, figures and the report from a result folder."""
    from deconfound.api.study import rebuild_report

    _show_results(rebuild_report(folder, overrides or ()))


@app.command()
def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Result folders.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html and comparison.csv.")],
) -> None:
    """Set studies side by side."""
    from deconfound.api.compare import compare

    _show_results(compare(folders, out))


@app.command()
def verify(
    folder: Folder,
    overrides: Overrides = None,
    cache: Annotated[Path, typer.Option(help="Where the empty, temporary cache is made.")] = DEFAULT_CACHE,
    workers: Workers = None,
    address: Address = None,
    trust_plugins: TrustPlugins = False,
) -> None:
    """Check a result folder's tables, train its study again without the cache, and compare."""
    from deconfound.api.verify import verify

    same, lines = verify(folder, overrides or (), cache, workers, cluster(address), trust_plugins=trust_plugins)
    show(lines)
    raise typer.Exit(0 if same else 1)


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema."""
    from deconfound.spec.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _show_results(results: "Results | Comparison") -> None:
    for paragraphs, table in results.headline.findings:
        show(["", "\n\n".join(paragraphs), "", table, *(f"Warning: {text}" for text in table.warnings)])
    for table in results.headline.extra_tests:
        show(["", table])
    if results.headline.plain:
        show(["", *results.headline.plain, ""])
    show([f"Report: {results.report}"])
