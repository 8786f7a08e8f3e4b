"""Whether a result folder's tables and report follow from its stored predictions. Nothing is trained."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deconfound.errors import InputError, counted
from deconfound.results.evaluated import evaluate
from deconfound.results.manifest import Manifest
from deconfound.spec.study import Spec

_PAGE = "report.html"
_PICTURE = re.compile(r'src="data:image/[^"]*"')
# Format 1 has other wording, a narrower interval for `won_back`, and none of the later rows and columns.
_KEPT_FROM_FORMAT_1 = ("metrics.csv", "selection.csv", "comparison.csv", "plot.csv", "summary.json")
_REVISED = ("won_back", "won_back_low", "won_back_high")


def inconsistency(folder: Path, spec: Spec, manifest: Manifest, scratch: Path, format_1: bool) -> str | None:
    """The first thing in `folder` that does not follow from its predictions, in words.

    The report of `spec` and `manifest` is written again to the new folder `scratch`. Of a folder in `format_1`, the
    numbers and findings of the CSV files and the summary are compared, but no wording.
    """
    from deconfound.report.build import write_report

    scratch.mkdir()
    has_plots = not format_1 and (folder / _PAGE).is_file() and bool(_PICTURE.search(_text(folder / _PAGE)))
    try:
        write_report(scratch, evaluate(folder, spec, manifest), has_plots, pixels=False)
    except InputError as error:
        return str(error)
    if format_1:
        names = [name for name in _KEPT_FROM_FORMAT_1 if name == "metrics.csv" or (folder / name).exists()]
        if manifest.made_as is None:  # the earliest folders' summaries mean something else by `best`
            names = [name for name in names if name != "summary.json"]
    else:
        tables = {f"tables/{path.name}" for suffix in ("md", "tex") for path in scratch.glob(f"tables/*.{suffix}")}
        names = [path.name for path in sorted(scratch.iterdir()) if path.is_file()] + sorted(tables)
    for name in names:
        if not (folder / name).is_file():
            return f"{name} is missing."
        if problem := _difference(folder / name, scratch / name, format_1):
            return f"{name} {problem}"
    return None


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def _difference(stored: Path, again: Path, format_1: bool) -> str | None:
    try:
        if stored.suffix == ".csv":
            return table_difference(read_cells(stored), read_cells(again), format_1, 1e-9)
        if stored.suffix == ".json":
            return _json_difference(json.loads(stored.read_bytes()), json.loads(again.read_bytes()), format_1)
    except ValueError:
        return "is empty or damaged."
    was, now = (_PICTURE.sub("", _text(path)).strip().splitlines() for path in (stored, again))
    for number, (old, new) in enumerate(zip(was, now, strict=False), 1):
        if old != new:
            return f"has on line {number}\n  {old[:400]}\nwhere they give\n  {new[:400]}"
    return None if len(was) == len(now) else f"has {counted(len(was), 'line')}, where they give {len(now):,}."


def read_cells(path: Path) -> pd.DataFrame:
    """The CSV file `path`, with every cell as text."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def table_difference(old: pd.DataFrame, new: pd.DataFrame, may_have_grown: bool, tolerance: float) -> str | None:
    """How `old` differs from `new`, beyond `tolerance` in a number. If it `may_have_grown`, `new` may have more."""
    if may_have_grown and len(old) and set(old) <= set(new):
        new = new.loc[new["metric"].isin(old["metric"]) if "metric" in old else new.index, list(old)]
    if old.shape != new.shape or list(old) != list(new):
        return (
            f"has {counted(len(old), 'row')} and {len(old.columns)} columns, not {len(new):,} and {len(new.columns)}."
        )
    was, now = (table.apply(pd.to_numeric, errors="coerce").to_numpy(float) for table in (old, new))
    same = (old.to_numpy() == new.to_numpy()) | np.isclose(was, now, rtol=tolerance, atol=tolerance)
    if same.all():
        return None
    row, column = np.argwhere(~same)[0]
    return (
        f"differs in {(~same).any(1).sum():,} of {counted(len(old), 'row')}. Line {row + 2} is\n"
        f"  {', '.join(old.iloc[row])}\nand its {old.columns[column]} should be {new.iloc[row, column] or 'empty'}."
    )


def _json_difference(old: Any, new: Any, format_1: bool, where: str = "") -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old if key not in _REVISED] if format_1 and old else old | new
        found = (_json_difference(old.get(key), new.get(key), format_1, f"{where}/{key}") for key in keys)
        return next(filter(None, found), None)
    # Its numbers are rounded to six places.
    close = isinstance(old, float) and isinstance(new, float) and abs(old - new) < 2e-6
    return None if close or old == new else f"has {old!r:.60} at {where or '/'}, where they give {new!r:.60}."
