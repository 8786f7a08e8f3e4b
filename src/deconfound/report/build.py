"""Writes everything that derives from the predictions: the CSV files, tables, plots and the page."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from deconfound.report import comparison_tables, extra_tests, fairness_tables, flips, plain
from deconfound.report.answer import Headline, answer
from deconfound.report.figures import gains, performance, shift, variants
from deconfound.report.figures.style import Picture
from deconfound.report.page import FirstScreen, Item, render
from deconfound.report.papers import focal_loss, masking
from deconfound.report.papers.published import published_tables
from deconfound.report.settings import Setting, settings_of
from deconfound.report.summary import plot_points, summary
from deconfound.report.table import Table, write_csv
from deconfound.results.evaluated import Evaluated


def _sections(settings: list[Setting], comparisons: list[Table], figures: bool) -> dict[str, Iterable[Item]]:
    """The page's contents, by heading. They are made lazily, so that one plot at a time is in memory."""

    def plots(*kinds: Callable[[list[Setting]], Iterator[Picture]]) -> Iterator[Picture]:
        return (picture for draw in kinds if figures for picture in draw(settings))

    def tables(*kinds: Callable[[Setting], Table]) -> Iterator[Table]:
        return (table(setting) for table in kinds for setting in settings)

    gaps = tables(
        fairness_tables.each_confounder,
        fairness_tables.fairness,
        comparison_tables.matched_gaps,
        fairness_tables.noise_floors,
    )
    return {
        "The verdict": chain(plots(gains.over_erm), tables(comparison_tables.gains), comparisons),
        "Swapped words": flips.tables(settings),
        "Extra tests": extra_tests.tables(settings),
        "In detail": chain(
            plots(shift.by_alpha, shift.unseen_groups),
            tables(comparison_tables.unseen_groups),
            plots(performance.cells, performance.pareto),
            published_tables(settings),
            plots(performance.groups),
            [fairness_tables.groups(settings)],
            tables(comparison_tables.differences),
        ),
        "Fairness": gaps if settings[0].study.protocol.has_gaps else [],
        "Calibration": chain(plots(performance.reliability), tables(fairness_tables.calibration)),
        "Training and selection": chain(
            plots(variants.training_curves), tables(comparison_tables.choices), plots(variants.selection)
        ),
        "The methods' own plots": plots(variants.declared),
        "Weight masking": chain(masking.depth_tables(settings), plots(masking.plots)),
        "Debiased focal loss": plots(focal_loss.plots),
        "The data": tables(fairness_tables.cells),
    }


def write_report(folder: Path, study: Evaluated, figures: bool = True, pixels: bool = True) -> Headline:
    """Writes the report of `study` into `folder`. Returns what a terminal shows.

    It has plots only if `figures`, and without `pixels` only their captions.
    """
    settings = settings_of(study)
    headline = Headline(
        [([answer(setting)], comparison_tables.comparison(setting)) for setting in settings],
        plain.about_study(study),
        [*extra_tests.tables(settings)],
    )
    write_csv(study.metrics, folder / "metrics.csv")
    write_csv(study.selection, folder / "selection.csv")
    write_csv(study.comparison, folder / "comparison.csv")
    if len(study.extra_tests):
        write_csv(study.extra_tests, folder / "extra_tests.csv")
    write_csv(plot_points(settings), folder / "plot.csv")
    (folder / "summary.json").write_text(json.dumps(summary(settings), indent=2) + "\n")

    for name in ("tables", "figures"):
        (folder / name).mkdir()
    about = (
        "ERM is plain fine-tuning, and z is the confounder. "
        f"{study.protocol.explained(study.manifest.data.classes, study.manifest.data.groups)} Variants are chosen on "
        "validation. The verdict is on test rows, and is corrected for the number of rivals within each setting."
    )
    first = FirstScreen(headline.plain, lambda: plain.study_plot(study))
    sections = _sections(settings, headline.tables, figures)
    page = render(study.spec.name, headline.answers, about, sections, study.manifest, folder, figures, first, pixels)
    (folder / "report.html").write_text(page, "utf-8")
    return headline
