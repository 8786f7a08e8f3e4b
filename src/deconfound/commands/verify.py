"""`verify`: trains a stored study again from nothing, and compares."""

import tempfile
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from deconfound.commands.stored import maybe_moved, stored_spec
from deconfound.files import require_writable
from deconfound.results.columns import reading
from deconfound.results.manifest import Manifest, read_manifest
from deconfound.results.predictions import read_predictions
from deconfound.results.splits_file import read_splits
from deconfound.study import run_study
from deconfound.sweep.machine import LIBRARIES

# On other hardware rounding differs, and training amplifies it. These scores, as means over seeds, must agree.
TOLERANCE = 0.03
COMPARED = ("auprc", "auroc", "accuracy")


@maybe_moved()
def verify(
    folder: Path, overrides: Iterable[str], cache: Path, workers: int | None, address: str | None
) -> tuple[bool, list[str]]:
    """Whether the results agree, and what to say."""
    before, spec = stored_spec(folder, overrides)
    old = _metrics(folder)
    require_writable(cache, "--cache")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="verify-", dir=cache) as scratch:
        again = Path(scratch, "results")
        results = run_study(spec, again, Path(scratch, "cache"), workers=workers, address=address, fresh=True)
        after, new = read_manifest(again), _metrics(again)
        lines = [f"{results.trained} fits trained, {results.reused} reused", *_changes(before, after)]
        exact = _rounding(before) == _rounding(after)
        problem = (
            (_exact_difference(old, new) or _prediction_difference(folder, again))
            if exact
            else _loose_difference(old, new)
        )
    if before.data.sha256 != after.data.sha256:
        problem = problem or "the data is not the same."
    if problem:
        return False, [*lines, f"The results differ: {problem}"]
    if exact:
        return True, [*lines, f"Verified: all {len(old):,} metrics and every prediction are identical."]
    return True, [
        *lines,
        f"Verified within {TOLERANCE} on each variant's mean test {', '.join(COMPARED)}: "
        "the hardware or libraries differ.",
    ]


def _metrics(folder: Path) -> pd.DataFrame:
    with reading(folder / "metrics.csv", "`deconfound report` writes it again."):
        return pd.read_csv(folder / "metrics.csv", dtype=str, keep_default_na=False)


def _rounding(manifest: Manifest) -> list[object]:
    hardware = manifest.hardware
    libraries = [manifest.packages.get(name) for name in LIBRARIES]
    return [hardware.device, hardware.name, hardware.precision, hardware.threads, libraries]


def _changes(before: Manifest, after: Manifest) -> list[str]:
    changed = {
        "The data": before.data.sha256 != after.data.sha256,
        "The model": before.model.digest != after.model.digest,
    }
    changed |= {
        f"The code of {name}": one.code != after.methods.get(name, one).code for name, one in before.methods.items()
    }
    return [f"{what} has changed since that run." for what, differs in changed.items() if differs]


def _exact_difference(old: pd.DataFrame, new: pd.DataFrame) -> str | None:
    if old.shape != new.shape or list(old) != list(new):
        return f"metrics.csv has {len(old):,} rows, and the new run gives {len(new):,}."
    differing = np.flatnonzero((old != new).any(axis=1))
    if not len(differing):
        return None
    was, now = (", ".join(table.iloc[differing[0]]) for table in (old, new))
    return (
        f"{len(differing):,} of {len(old):,} rows of metrics.csv. Line {differing[0] + 2} is\n  {was}\nand now\n  {now}"
    )


def _prediction_difference(old: Path, new: Path) -> str | None:
    streams = [read_predictions(folder, {split.draw: split for split in read_splits(folder)}) for folder in (old, new)]
    for was, now in zip_longest(*streams):
        if not (was and now and was[0] == now[0] and all(map(np.array_equal, was[1:], now[1:]))):
            identity = (was or now)[0]
            return f"the predictions of {identity.method} {identity.variant} ({identity.draw})."
    return None


def _loose_difference(old: pd.DataFrame, new: pd.DataFrame) -> str | None:
    keys = ["method", "variant", "alpha_train", "alpha_test", "metric"]
    tested = (table[(table["split"] == "test") & table["metric"].isin(COMPARED)] for table in (old, new))
    was, now = (table.astype({"value": float}).groupby(keys)["value"].mean() for table in tested)
    distance = (was - now).abs().fillna(np.inf)
    if distance.max() <= TOLERANCE:
        return None
    return f"{', '.join(distance.idxmax())} moved by {distance.max():.3f}, and the tolerance is {TOLERANCE}."
