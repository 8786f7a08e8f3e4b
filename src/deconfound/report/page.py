"""One self-contained HTML page of sentences, tables and plots."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from deconfound.files import file_name
from deconfound.report.figures import style
from deconfound.report.table import Table
from deconfound.results.manifest import Manifest

Item = Table | style.Picture
DPI = 130


@dataclass(frozen=True)
class FirstScreen:
    """What stands above the statistics: paragraphs in plain words, and the means to draw one plot."""

    paragraphs: Sequence[str]
    draw: Callable[[], style.Picture]


@dataclass(frozen=True)
class _Image:
    caption: str
    warnings: list[str]
    png: str  # in base 64


def render(
    name: str,
    answers: Sequence[str],
    about: str,
    sections: Mapping[str, Iterable[Item]],
    manifest: Manifest | None = None,
    folder: Path | None = None,
    figures: bool = True,
    first: FirstScreen | None = None,
    pixels: bool = True,
) -> str:
    """The page's HTML.

    Args:
        name: Its heading.
        answers: The paragraphs that open the statistics.
        about: The small print under them.
        sections: Tables and plots by heading. A table with no rows is left out, and so is a heading with nothing
            under it. Give plots lazily: they are then drawn in the report's style, and one at a time is in memory.
        manifest: That of a study, whose notes and whose record of the run are then shown.
        folder: Each item is also written to its `tables` or `figures`, which must exist.
        figures: False if `sections` has no plots, which saves importing matplotlib.
        first: What stands above all that.
        pixels: False gives each plot its caption and an empty image, which is much quicker.
    """
    with style.drawing() if figures else nullcontext():
        plot = _shown(first.draw(), folder, pixels) if first and figures else None
        shown = {
            title: [_shown(item, folder, pixels) for item in items if not isinstance(item, Table) or item.rows]
            for title, items in sections.items()
        }
    templates = Environment(loader=PackageLoader("deconfound.report", ""), autoescape=True, undefined=StrictUndefined)
    spec = manifest and json.dumps(manifest.spec, indent=1, ensure_ascii=False)
    page = templates.get_template("page.html")
    return page.render(
        name=name, answers=answers, about=about, sections=shown, manifest=manifest, spec=spec, first=first, plot=plot
    )


def _shown(item: Item, folder: Path | None, pixels: bool) -> Table | _Image:
    stem = file_name(item.name)
    if isinstance(item, Table):
        if folder:
            (folder / "tables" / f"{stem}.md").write_text(item.markdown(), "utf-8")
            (folder / "tables" / f"{stem}.tex").write_text(item.latex(), "utf-8")
        return item
    if not pixels:
        return _Image(item.caption, item.warnings, "")
    item.figure.set_dpi(DPI)
    item.figure.get_layout_engine().execute(item.figure)  # type: ignore[union-attr]
    item.figure.set_layout_engine(None)  # laid out once, for both files
    item.figure.savefig(png := io.BytesIO(), dpi=DPI, format="png")
    if folder:
        (folder / "figures" / f"{stem}.png").write_bytes(png.getvalue())
        item.figure.savefig(folder / "figures" / f"{stem}.pdf", metadata={"CreationDate": None})
    return _Image(item.caption, item.warnings, base64.b64encode(png.getvalue()).decode())
