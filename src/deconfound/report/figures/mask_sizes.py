"""The masking paper's Figure 6: the size of each Dual Filter mask against k."""

from collections.abc import Iterator

from deconfound.report.figures import style
from deconfound.report.figures.style import Picture
from deconfound.report.settings import Setting, series


def draw(settings: list[Setting]) -> Iterator[Picture]:
    study = settings[0].study
    for method in study.methods_of("dual_filter"):
        figure, panels = style.panels(settings, "k (top_percent)", "ablated, % of tracked weights")
        for setting, panel in zip(settings, panels, strict=True):
            curve = setting.curve(method, "mask_share_tracked")
            curve[["mean", "sd"]] *= 100
            for index, (label, points) in enumerate(series(curve, "top_percent").items()):
                look = {
                    "color": style.look(study, method)["color"],
                    "linestyle": style.DASHES[index % len(style.DASHES)],
                }
                style.band(
                    panel,
                    points["top_percent"],
                    points,
                    label or method,
                    marker="." if len(points) < 20 else "",
                    **look,
                )
        style.legend(figure)
        yield Picture(
            f"mask_sizes_{method}",
            f"The size of each mask of {method} (mean and one SD over splits).",
            figure,
        )
