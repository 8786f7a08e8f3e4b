"""The whole pipeline: spec, corpus, splits, trials, predictions, evaluation, report."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import pandas as pd
from rich.console import Console

from deconfound.data.sources import read_corpus
from deconfound.data.splits import make_splits
from deconfound.errors import InputError
from deconfound.files import file_name, require_writable, vanishes_with_container
from deconfound.model.checkpoint import find_checkpoint
from deconfound.report.answer import Headline
from deconfound.results import predictions, splits_file
from deconfound.results.evaluated import Evaluated, evaluate
from deconfound.results.folder import link_or_copy, require_replaceable, staged
from deconfound.results.manifest import NAME, make_manifest, read_manifest, resolved
from deconfound.spec.load import restore_spec
from deconfound.spec.study import Spec
from deconfound.sweep.inputs import Inputs, checked_inputs
from deconfound.sweep.run import run_sweep
from deconfound.sweep.store import Store

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    folder: Path
    metrics: pd.DataFrame  # metrics.csv
    selection: pd.DataFrame  # selection.csv
    comparison: pd.DataFrame  # the selected variants against ERM
    diagnostics: pd.DataFrame
    headline: Headline
    trained: int = 0
    reused: int = 0

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def predictions(self) -> pd.DataFrame:
        """Read from disk on each use, since it can be large."""
        return pd.read_parquet(self.folder / predictions.PREDICTIONS)

    def __repr__(self) -> str:
        return "\n".join([*self.headline.answers, f"Report: {self.report}"])


def prepare(spec: Spec, splits: PathLike | None = None) -> Inputs:
    """Everything that can be wrong with a study, short of a failed trial, is found here."""
    corpus = read_corpus(spec)
    if splits is None:
        drawn = make_splits(corpus, spec.split, spec.seeds)
    else:
        drawn = splits_file.read_splits_for(Path(splits), spec, corpus)
    return checked_inputs(spec, corpus, drawn, find_checkpoint(spec.model))


def run_study(
    spec: Spec,
    out: PathLike | None = None,
    cache: PathLike = ".deconfound",
    *,
    workers: int | None = None,
    address: str | None = None,
    splits: PathLike | None = None,
    quiet: bool = False,
    fresh: bool = False,
) -> Results:
    """Runs or resumes a study, and writes its result folder (by default `results/<name>`).

    With `fresh`, no stored piece or weights are used, here or on any node.
    Raises `InputError` before any training, or `TrialError` with every finished piece kept in `cache`.
    """
    if not isinstance(spec, Spec):
        raise TypeError("run_study takes a spec, as in run_study(load_spec(path)).")
    folder = Path("results", file_name(spec.name)) if out is None else Path(out)
    console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with spec.located():
        _check_folders(folder, Path(cache))
        inputs = prepare(spec, splits)
        for note in inputs.notes():
            console.print(note)
        if vanishes_with_container(folder):
            console.print(
                f"{folder} will vanish with this container. "
                f'To keep it, add -v "$PWD/results:{folder.absolute().parent}".'
            )
        store = Store(Path(cache))
        sweep = run_sweep(inputs, store, workers, address, console, uuid4().hex if fresh else "")

    manifest = make_manifest(inputs, sweep)
    with staged(folder) as staging:
        splits_file.write_splits(staging, inputs.splits, spec, inputs.corpus)
        predictions.write_outcomes(staging, sweep.pieces, store)
        results = _finish(staging, folder, evaluate(staging, spec, manifest))
    return replace(results, trained=sweep.trained, reused=sweep.reused)


def rebuild_report(folder: Path, overrides: Iterable[str] = ()) -> Results:
    """From a result folder alone. Overrides may change only what needs no training."""
    manifest = read_manifest(folder)
    require_writable(folder, "a copy of the folder")
    stored, spec = (
        restore_spec(manifest.spec, folder / NAME, changes, run_plugins=False) for changes in ((), overrides)
    )
    free = {"name": True, "split": {"alpha_test"}, "methods": {"__all__": {"select"}}}
    if spec.model_dump(exclude=free) != stored.model_dump(exclude=free):  # type: ignore[arg-type]
        raise InputError("--set: a report can change only name, split.alpha_test and methods.NAME.select. Use `run`.")
    with spec.located():
        spec.require_defined_metrics(*manifest.shape)
    with staged(folder) as staging:
        for name in (splits_file.NAME, predictions.PREDICTIONS, predictions.DIAGNOSTICS):
            if not (folder / name).exists():
                raise InputError(f"{folder / name} is missing. Run the study again; what is cached is not retrained.")
            link_or_copy(folder / name, staging / name)
        return _finish(staging, folder, evaluate(folder, spec, manifest.model_copy(update={"spec": resolved(spec)})))


def _finish(staging: Path, folder: Path, study: Evaluated) -> Results:
    """`study` is always read back from the files, so `run` and `report` cannot differ."""
    from deconfound.report.build import write_report  # matplotlib, which the trials and `check` need not wait for

    headline = write_report(staging, study)
    study.manifest.write(staging)
    return Results(folder, study.metrics, study.selection, study.comparison, study.diagnostics, headline)


def _check_folders(out: Path, cache: Path) -> None:
    require_replaceable(out)
    require_writable(cache, "--cache")
    if cache.resolve().is_relative_to(out.resolve()):
        raise InputError(
            f"the cache {cache} is inside {out}, which each run replaces. Choose another --out or --cache."
        )
