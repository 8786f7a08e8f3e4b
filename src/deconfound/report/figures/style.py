"""What all figures share: type, colours and panels."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

import matplotlib.style
import numpy as np
import pandas as pd
from fontTools.subset import Options
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from deconfound.report.settings import Setting, series
from deconfound.report.table import visible
from deconfound.results.evaluated import Evaluated

RC: Any = {
    "text.parse_math": False,  # names are text, whatever dollar signs they hold
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}
# Okabe and Ito's colours, then Paul Tol's: both sets are made for colour-blind readers.
PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#999933",
    "#882255",
    "#44AA99",
    "#AA4499",
    "#888888",
)
MARKERS = "osD^vP<>Xph"  # one fewer than the colours, so that no pair repeats
# More methods than this get a panel each.
MOST_OVERLAID = 6
DASHES = ("-", "--", ":", "-.")


@dataclass(frozen=True, eq=False)
class Picture:
    name: str  # its file's stem
    caption: str
    figure: Figure
    warnings: list[str] = field(default_factory=list)


@contextmanager
def drawing() -> Iterator[None]:
    """Figures are made and saved within this block."""
    # A PDF places each glyph itself. Cutting these tables down to its glyphs would be a third of the report's time.
    unused = [*Options().drop_tables, "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    with (
        matplotlib.style.context(["default", RC]),
        patch("fontTools.subset.Options", partial(Options, drop_tables=unused)),
        # A name in a script that the font lacks is drawn as boxes. The tables still have it.
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def look(study: Evaluated, method: str) -> dict[str, Any]:
    """One colour and marker for a method throughout. ERM is black."""
    return look_at(study.methods_of().index(method))


def look_at(index: int) -> dict[str, Any]:
    return {
        "color": PALETTE[(index - 1) % len(PALETTE)] if index else "black",
        "marker": MARKERS[index % len(MARKERS)],
    }


def short(text: str, limit: int = 40) -> str:
    return visible(text if len(text) <= limit else text[: limit - 3] + "...")


def grid(rows: int, columns: int, height: float = 2.7, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(6.0, 2.9 * columns + 0.6), height * rows + 0.8), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def panels(settings: Sequence[Setting], x: str, y: str, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    """A titled panel for each setting, three to a row."""
    columns = min(3, len(settings))
    figure, axes = grid(math.ceil(len(settings) / columns), columns, height, sharey=True)
    for index, panel in enumerate(axes.flat):
        if index < len(settings):
            panel.set(title=settings[index].title, xlabel=x, ylabel="" if index % columns else y)
        else:
            panel.remove()
    return figure, list(axes.flat[: len(settings)])


def multiples(
    titles: Sequence[str], x: str, y: str, columns: int = 4, height: float = 1.9
) -> tuple[Figure, list[Axes]]:
    """Small titled panels on common axes."""
    columns = min(columns, len(titles))
    figure, axes = grid(math.ceil(len(titles) / columns), columns, height, sharex=True, sharey=True)
    figure.set_figwidth(max(4.5, 2.1 * columns + 0.8))
    for index, panel in enumerate(axes.flat):
        if index >= len(titles):
            panel.remove()
            continue
        lowest = index + columns >= len(titles)
        panel.set(title=short(titles[index], 30), xlabel=x if lowest else "", ylabel="" if index % columns else y)
        panel.tick_params(labelbottom=lowest)
    return figure, list(axes.flat[: len(titles)])


def widened(limits: tuple[float, float], span: float = 0.2) -> tuple[float, float]:
    """An axis of a score must not zoom so far that noise fills it. It grows downward from 1."""
    high = max(limits[1], min(1.005, (sum(limits) + span) / 2))
    return min(limits[0], high - span), high


def no_zoom(figure: Figure) -> None:
    for panel in figure.axes:
        panel.set_ylim(widened(panel.get_ylim()))


def log_axis(panel: Axes, ticks: Sequence[float]) -> None:
    panel.set_xscale("log")
    shown = sorted(ticks)[:: math.ceil(len(ticks) / 7)]
    panel.set_xticks(shown, [f"{tick:.2g}" if tick < 100 else f"{tick:.0f}" for tick in shown])
    panel.xaxis.set_minor_locator(NullLocator())


def band(panel: Axes, x: Any, curve: pd.DataFrame, label: str = "", **style: Any) -> None:
    """A line through `mean`, within a band of one `sd`."""
    (line,) = panel.plot(np.asarray(x), curve["mean"].to_numpy(), **style)
    name(line, label)
    low, high = curve["mean"] - curve["sd"], curve["mean"] + curve["sd"]
    panel.fill_between(np.asarray(x), low, high, color=line.get_color(), alpha=0.12, linewidth=0)


def bands(panel: Axes, curve: pd.DataFrame, along: str, label: str, x: Any = None, **style: Any) -> None:
    """A band along one setting, with its own dashes for each value of the others. `x` places each variant."""
    for index, (others, points) in enumerate(series(curve.sort_values(along, kind="stable"), along).items()):
        at = points[along] if x is None else x[points.index]
        band(panel, at, points, f"{label} {others}".strip(), linestyle=DASHES[index % len(DASHES)], **style)


def baseline(panel: Axes, value: float, label: str = "erm (intact)") -> None:
    name(panel.axhline(value, color="black", linestyle=":", linewidth=1), label)


def name(artist: Any, label: str) -> None:
    """Puts an artist in the legend. matplotlib would hide a label that starts with an underscore."""
    if label:
        artist.set_label(" " + short(label, 60))


def legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = max(1, min(len(entries), int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, entries))))))
        figure.set_figheight(figure.get_figheight() + 0.2 * (math.ceil(len(entries) / columns) - 1))
        place: Any = "outside lower center"
        figure.legend(list(entries.values()), list(entries), loc=place, ncols=columns)


def tested_at(study: Evaluated) -> str:
    return "at alpha_test = 1 / alpha_train" if study.alphas else "on the test rows"
