"""docs/benchmark.png: won back against cost, with a panel for each model."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.isotonic import isotonic_regression

from benchmarks.remedies.claims import DETECTORS, FILTERS
from benchmarks.remedies.table import ROOT, Figures, listed_studies, model_name
from deconfound.report.figures import style

PICTURE = ROOT / "docs/benchmark.png"
FAMILIES = ("the two papers' methods", "trained with the groups", "trained without the groups")
LINES = 36  # of labels, in a panel's height


class Point(NamedTuple):
    method: str
    family: int
    cost: float
    shares: list[float]  # won back, in each study that defines it

    @property
    def share(self) -> float:
        return fmean(self.shares)


def points(figures: Figures, studies: Sequence[str]) -> list[Point]:
    found = []
    for method in figures.methods(studies):
        own = [name for name in studies if figures.has(name, method)]
        if own := [name for name in own if not math.isnan(figures(name, method, "won_back").value)]:
            blind = "training" not in figures(own[0], method, "tries").note
            family = 0 if method in (*FILTERS, *DETECTORS) else 2 if blind else 1
            cost = fmean(figures(name, method, "cost").value for name in own)
            found.append(Point(method, family, cost, [figures(name, method, "won_back").value for name in own]))
    return sorted(found, key=lambda point: point.share)


def save(figures: Figures, path: Path = PICTURE) -> None:
    by_model: dict[str, list[str]] = {}
    for name, spec in listed_studies().items():
        if name in figures.rows:
            by_model.setdefault(model_name(spec), []).append(name)
    drawn = {model: points(figures, studies) for model, studies in by_model.items()}
    every = [point for own in drawn.values() for point in own]
    shares = [0, 1, *(share for point in every for share in point.shares)]
    with style.drawing():
        figure = Figure(figsize=(3.7 * len(drawn), 5.8), layout="constrained")
        panels = figure.subplots(1, len(drawn), sharex=True, sharey=True, squeeze=False)[0]
        style.log_axis(panels[0], [1, 2, 4, 8])
        panels[0].set(xlim=(0.7, 1.15 * max(point.cost for point in every)), ylabel="won back")
        panels[0].set_ylim(min(shares) - 0.05, max(shares) + 0.05)
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
        for panel, (model, own) in zip(panels, drawn.items(), strict=True):
            panel.set(title=model, xlabel="cost of all tries, in ERM fits")
            _draw(panel, own)
        style.legend(figure)
        figure.savefig(path, dpi=110, metadata={"Software": None})


def _draw(panel: Axes, drawn: Sequence[Point]) -> None:
    for level in (0, 1):
        panel.axhline(level, color="black", linestyle=":", linewidth=0.8)
    low, high = panel.get_ylim()
    # The heights nearest to the points' own that keep their order and stay a line apart.
    spacing = np.arange(len(drawn)) * (high - low) / LINES
    wanted = np.array([point.share for point in drawn]) - spacing
    heights = isotonic_regression(wanted, y_min=low, y_max=high - spacing[-1]) + spacing if drawn else []
    for point, height in zip(drawn, heights, strict=True):
        look = style.look_at((2, 1, 3)[point.family])
        panel.vlines(point.cost, min(point.shares), max(point.shares), look["color"], linewidth=1, alpha=0.35)
        style.name(panel.plot(point.cost, point.share, linestyle="", markersize=5.5, **look)[0], FAMILIES[point.family])
        panel.annotate(
            point.method,
            (point.cost, point.share),
            (1.04, height),
            textcoords=panel.get_yaxis_transform(),
            color=look["color"],
            fontsize=8,
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.8", "linewidth": 0.5, "relpos": (0, 0.5)},
            zorder=0,
        )
