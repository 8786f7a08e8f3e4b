"""The docs that are made from docs/benchmark.csv: the benchmark's page, and one block of the README."""

import math
import re
from functools import partial
from pathlib import Path
from statistics import fmean

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.remedies.outcomes import HOLDS, Judge, in_words
from benchmarks.remedies.table import ROOT, Figures, Row, listed_studies, model_name

PAGE, README = ROOT / "docs/benchmark.md", ROOT / "README.md"
BLOCK = re.compile(r"(?<=<!-- made from docs/benchmark.csv -->\n).*(?=<!-- end -->)", re.DOTALL)


def pages(figures: Figures) -> dict[Path, str]:
    specs = {name: spec for name, spec in listed_studies().items() if name in figures.rows}
    default_model = next(iter(specs.values())).model.name
    small = [name for name, spec in specs.items() if spec.model.name == default_model]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": plain, "signed": signed, "interval": interval, "mean": mean}
    environment.globals |= {
        "f": figures,
        "specs": specs,
        "small": small,
        "larger": [name for name in specs if name not in small],
        "model": lambda study: model_name(specs[study]),
        "across": figures.across,
        "ranked": partial(ranked, figures),
        "cell": partial(cell, figures),
        "judge": Judge(figures),
        "outcome": in_words,
        "HOLDS": HOLDS,
    }
    page, block = (environment.get_template(f"{name}.md.jinja").render() for name in ("page", "readme"))
    return {PAGE: page, README: BLOCK.sub(lambda _: block, README.read_text("utf-8"))}


def ranked(figures: Figures, studies: list[str]) -> list[str]:
    """By mean gain, the largest first."""
    return sorted(figures.methods(studies), key=lambda method: -mean(figures.across(studies, method, "gain")).value)


def cell(figures: Figures, study: str, method: str) -> str:
    if not figures.has(study, method):
        return "not run"
    gain, won = figures(study, method, "gain"), figures(study, method, "won_back").value
    mark = {"better": "**", "worse": "*"}.get(gain.note, "")
    collapsed = " †" * bool(figures(study, method, "collapsed_splits").value)
    return f"{mark}{interval(gain)}{mark}" + f", {won:z.0%}" * (not math.isnan(won)) + collapsed


def plain(row: Row, digits: int = 2) -> str:
    return f"{row.value:z.{digits}f}"


def signed(row: Row) -> str:
    return f"{row.value:+z.2f}"


def interval(row: Row) -> str:
    """A bound keeps its sign where it rounds to 0, since that says whether the interval holds 0."""
    if math.isnan(row.low):
        return "n/a" if math.isnan(row.value) else plain(row)
    return f"{signed(row)} ({row.low:+.2f} to {row.high:+.2f})"


def mean(rows: list[Row]) -> Row:
    """Of the values that are defined. It has no interval."""
    values = [row.value for row in rows if not math.isnan(row.value)]
    return Row(rows[0].method, rows[0].metric, fmean(values) if values else math.nan)
