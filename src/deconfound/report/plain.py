"""The first screen: whether a model leans on the confounder, whom that harms, what to ship and what that costs.

It is in counts of 100 texts, for a reader who knows no statistics.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from deconfound.data.splits.split import Part
from deconfound.errors import counted, quoted
from deconfound.evaluation.audited import Audited, Cell
from deconfound.evaluation.breakdown import accuracy_by_cell
from deconfound.evaluation.comparison import Compared
from deconfound.evaluation.metrics import Predicted
from deconfound.evaluation.significance import LEVEL
from deconfound.report import flips
from deconfound.report.figures import style
from deconfound.report.settings import Setting
from deconfound.results.evaluated import Evaluated
from deconfound.results.recommendation import more_wrong, recommend

CELLS_NAMED = 2
CELLS_PLOTTED = 12


def about_model(audited: Audited, subject: str = "This model") -> list[str]:
    """Paragraphs on whether the model in `audited`, called `subject`, leans on the confounder, and whom that harms."""
    return list(_leaning(subject, audited, audited.cells))


def advice_on_model(audited: Audited, many_flips: bool = False) -> str:
    """What to do with the model in `audited`. `many_flips` says that a swap changes many of its answers."""
    if audited.collapsed:
        return "Do not ship it: it is no better than guessing."
    if _harmed(audited.cells):
        return "Before you ship it, try the remedies: deconfound auto compares them on your table, and trains the best."
    if many_flips:
        return "If the swapped words should not decide the answer, train it again with the method swap or scrub."
    if len(audited.groups) == 1:
        return "No groups were named, so this does not say whom it harms. For that, give --confounder."
    return "These rows give no reason to prefer another model. More rows of the smallest groups would say more."


def about_study(study: Evaluated) -> list[str]:
    """Paragraphs on whether plain training leans in `study`, whom that harms, what to ship, and what that costs."""
    advice = recommend(study)
    setting = Setting(study, advice.setting)
    paragraphs = []
    if 2 * (setting.collapsed("erm") + setting.diverged("erm")) > len(setting.splits):
        paragraphs.append("Plain training has not learned the task: it is near chance, so what follows says little.")
    if study.manifest.shape[1] > 1:
        audited = _each_row_once(setting)
        paragraphs += _leaning("Plain training", audited, _over_all_splits(audited, setting.compared))
    paragraphs += flips.paragraphs(setting, advice.method)
    if setting.alpha not in (None, 1):
        paragraphs.append(
            f"The skew that it was trained on is made up (alpha {setting.alpha:g}), and not the corpus's."
        )

    if advice.shown:
        paragraphs.append(f"Ship {advice.method}. {against_erm(study, setting.compared, advice.method)}")
    elif advice.method != "erm":
        paragraphs.append(
            f"No remedy is shown to help, but {advice.method} is the best bet: ship that. "
            + against_erm(study, setting.compared, advice.method)
        )
    else:
        paragraphs.append("No remedy is shown to help, so ship plain training (erm), the simplest.")
    if not advice.shown:
        paragraphs.append(_to_settle(setting, advice.seeds_to_settle))
    if cap := _cap(study):
        paragraphs.append(
            f"The study used {cap:,} of the {study.manifest.data.rows:,} rows. The model that ships learns from all of "
            "them, so it may do better than these counts. Its card has its own."
        )
    return paragraphs


def _cap(study: Evaluated) -> int | None:
    """The most rows that `study` used, if the corpus has more."""
    cap = study.protocol.row_limit
    return cap if cap and cap < study.manifest.data.rows else None


def against_erm(study: Evaluated, compared: Compared, method: str) -> str:
    """What `method` gains where plain training does worst, and what it costs, in the setting `compared` of `study`."""
    own, erm = (100 * accuracy_by_cell(compared.tests, name) for name in (method, "erm"))
    data = study.manifest.data

    def counts(cell: np.intp) -> str:
        label, group = np.unravel_index(cell, erm.shape)
        where = f" in the group {quoted(data.groups[group])}" if len(data.groups) > 1 else ""
        return (
            f"Of 100 {quoted(data.classes[label])} texts{where} it gets {own.flat[cell]:.0f} right, where plain "
            f"training gets {erm.flat[cell]:.0f}."
        )

    worst = np.nanargmin(erm)
    loser = np.nanargmin(own - erm)
    sentences = [counts(worst)]
    change = more_wrong(study, compared, method)
    if abs(change) < 0.5:
        sentences.append("Overall it gets as many wrong, to within 1 in 100.")
    else:
        sentences.append(f"Overall it gets {abs(change):.0f} in 100 {'more' if change > 0 else 'fewer'} wrong.")
    if loser != worst and round(own.flat[loser]) < round(erm.flat[loser]):
        sentences.append(f"Where it gives up most: {counts(loser).replace('Of', 'of', 1)}")
    return " ".join(sentences)


def _harmed(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.p < LEVEL and cell.accuracy.value < cell.elsewhere]


def _leaning(subject: str, audited: Audited, cells: list[Cell]) -> Iterator[str]:
    compared = [cell for cell in cells if not np.isnan(cell.p)]
    if not compared:
        yield "No class has rows in two groups, so nothing can be said of leaning on the confounder."
    elif harmed := _harmed(compared):
        yield f"{subject} leans on the confounder: on texts of one class, its answer depends on the group."
        sentences = [f"It harms the group {quoted(audited.groups[harmed[0].group])} most."]
        sentences += [_in_counts(audited, cell) for cell in harmed[:CELLS_NAMED]]
        yield " ".join(sentences)
    else:
        widest = max(compared, key=lambda cell: cell.elsewhere - cell.accuracy.value)
        yield (
            f"{subject} is not shown to lean on the confounder: the differences between groups are too close to call. "
            f"The largest is this one. {_in_counts(audited, widest)}"
        )


def _in_counts(audited: Audited, cell: Cell) -> str:
    rates = np.array([cell.accuracy.value, cell.elsewhere])
    total = 100 if np.ptp(np.round(100 * rates)) > 1 else 1000
    here, elsewhere = (f"{total * rate:,.0f}" for rate in rates)
    others = [name for code, name in enumerate(audited.groups) if code != cell.group]
    rest = f"the group {quoted(others[0])}" if len(others) == 1 else "the other groups"
    return (
        f"Of {total:,} {quoted(audited.classes[cell.label])} texts in the group {quoted(audited.groups[cell.group])} "
        f"it gets {here} right, against {elsewhere} in {rest}."
    )


def _each_row_once(setting: Setting) -> Audited:
    """ERM's test predictions over all splits. A row that several of them test counts once."""
    tests = setting.compared.tests
    parts = [scorer.split.test for scorer, _ in tests]
    first = np.unique(np.concatenate([part.row for part in parts]), return_index=True)[1]
    columns = ("row", "unit", "label", "confounder")
    rows = Part(*(np.concatenate([getattr(part, name) for part in parts])[first] for name in columns))
    prediction = np.concatenate([methods["erm"].prediction for _, methods in tests])[first]
    data = setting.study.manifest.data
    return Audited(rows, Predicted(prediction, np.zeros(len(rows))), data.classes, data.groups, scored=False)


def _over_all_splits(audited: Audited, compared: Compared) -> list[Cell]:
    """The cells with their tests, and with the means that the rest of the report shows. Least accurate first."""
    accuracy = accuracy_by_cell(compared.tests, "erm")
    rows = audited.rows.counts(audited.shape)
    cells = []
    for cell in (cell for cell in audited.cells if not np.isnan(cell.p)):
        others = np.where(np.arange(rows.shape[1]) == cell.group, 0, rows[cell.label])
        elsewhere = np.average(np.nan_to_num(accuracy[cell.label]), weights=others)
        here = cell.accuracy._replace(value=float(accuracy[cell.label, cell.group]))
        cells.append(cell._replace(accuracy=here, elsewhere=float(elsewhere)))
    return sorted(cells, key=lambda cell: cell.accuracy.value)


def _to_settle(setting: Setting, seeds: int | None) -> str:
    if not setting.ruling.rivals:
        return "To compare remedies with it, add them under `methods`."
    if setting.ruling.obstacle == "too_few_seeds":
        return "Ten seeds would say more."
    if seeds:
        return f"About {counted(max(seeds, setting.seeds + 1), 'seed')} would settle it."
    if _cap(setting.study):
        return "More seeds would not settle it. More rows might: raise `split.rows` in the study's spec."
    data = setting.study.manifest.data
    units = setting.units("test").mean(0)
    label, group = np.unravel_index(units.argmin(), units.shape)
    return (
        f"More seeds would not settle it. More rows might, above all of {quoted(data.classes[label])} texts in the "
        f"group {quoted(data.groups[group])}."
    )


def study_plot(study: Evaluated) -> style.Picture:
    """Plain training beside the method that `study` recommends."""
    advice = recommend(study)
    tests = study.compared[advice.setting].tests
    names = {"erm": "plain training"} | ({} if advice.method == "erm" else {advice.method: advice.method})
    series = {title: (accuracy_by_cell(tests, name), style.look(study, name)) for name, title in names.items()}
    return _cells_plot(series, study.manifest.data.classes, study.manifest.data.groups)


def model_plot(audits: Sequence[Audited], names: Sequence[str]) -> style.Picture:
    """The one or two models in `audits`, which have these `names`."""
    series = {}
    for place, (name, audited) in enumerate(zip(names, audits, strict=True)):
        accuracy = np.full(audits[0].shape, np.nan)
        for cell in audited.cells:
            accuracy[cell.label, cell.group] = cell.accuracy.value
        series[name if len(names) > 1 else ""] = (accuracy, style.look_at(place))
    return _cells_plot(series, audits[0].classes, audits[0].groups)


def _cells_plot(
    series: Mapping[str, tuple[np.ndarray, dict]], classes: Sequence[str], groups: Sequence[str]
) -> style.Picture:
    first = next(iter(series.values()))[0]
    present = int(np.isfinite(first).sum())
    cells = np.argsort(first, axis=None)[: min(present, CELLS_PLOTTED)]
    figure, ((panel,),) = style.grid(1, 1, 0.5 + 0.4 * len(cells))
    figure.set_figwidth(4.6)  # so that it can be read on a phone
    values = np.array([100 * accuracy.flat[cells] for accuracy, _ in series.values()])
    rows = np.arange(len(cells))
    panel.hlines(rows, values.min(0), values.max(0), color="lightgrey", linewidth=3)
    for (title, (_, look)), counts in zip(series.items(), values, strict=True):
        style.name(panel.plot(counts, rows, linestyle="none", markersize=7, **look)[0], title)
    places = zip(*np.unravel_index(cells, first.shape), strict=True)
    panel.set_yticks(rows, [f"{style.short(classes[y], 20)},\n{style.short(groups[z], 20)}" for y, z in places])
    panel.set(xlabel="texts right, of 100", ylim=(len(cells) - 0.5, -0.5))
    panel.set_xlim(10 * (min(values.min(), 80) // 10) - 2, 102)
    style.legend(figure)
    caption = "Each class in each group, with the worst at the top. Further right is better."
    if len(cells) < present:
        caption += f" These are the worst {len(cells)} of {present:,}."
    return style.Picture("first_screen", caption, figure)
