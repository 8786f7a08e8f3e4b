"""Several studies in one page and one table. Each keeps its own verdict, computed from its stored predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pandas as pd

from deconfound.errors import InputError, listed
from deconfound.evaluation.pooling import pooled
from deconfound.evaluation.references import REFERENCE_MODELS
from deconfound.files import atomic, require_writable
from deconfound.report.answer import Headline, answer
from deconfound.report.comparison_tables import FINDINGS, finding, gain_of
from deconfound.report.design import named
from deconfound.report.figures import gains
from deconfound.report.notebook import framed
from deconfound.report.page import Item, render
from deconfound.report.settings import Setting, settings_of
from deconfound.report.table import Table, between, number, p_value, spread, write_csv
from deconfound.results.evaluated import Evaluated, evaluate
from deconfound.results.manifest import NAME, is_result_folder, read_manifest
from deconfound.results.recommendation import main_setting
from deconfound.spec.load import restore_spec

PAGE = "report.html"
TABLE = "comparison.csv"
POOLED = "pooled.csv"
ABOUT = (
    "ERM is plain fine-tuning. Each study's verdict is against its own ERM, and allows for its own rivals alone: among "
    "many studies, one may show a gain by chance. The pooled verdict, where corpora differ, allows for that. No "
    "difference between two studies is tested."
)
# The sources whose rows are the user's own. Any other kind is one corpus, wherever its files are.
_OWN_FILES = ("table", "chat")
# Each setting of each study, under the study's name.
Columns = Sequence[tuple[str, Setting]]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several studies side by side."""

    folder: Path
    comparison: pd.DataFrame  # comparison.csv: each study's own, with `study`, `model` and `tries`
    headline: Headline
    trained: int = 0
    reused: int = 0
    pooled: pd.DataFrame = field(default_factory=pd.DataFrame)  # pooled.csv

    @property
    def report(self) -> Path:
        """The page."""
        return self.folder / PAGE

    def __repr__(self) -> str:
        return "\n".join([*self.headline.answers, f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        return framed(self.report)


def require_comparable(out: Path) -> None:
    """Refuses an `out` that has another report. It may hold the studies, and other files."""
    require_writable(out, "--out")
    ours = _starts(out / TABLE, b"study,model,")
    foreign = [name for name in (PAGE, TABLE) if (out / name).exists() and not ours]
    if (out / POOLED).exists() and not _starts(out / POOLED, b"method,corpora,ahead,"):
        foreign.append(POOLED)
    if foreign or is_result_folder(out):
        raise InputError(f"{out} has a {[*foreign, PAGE][0]} that is not from a comparison. Choose another --out.")


def _starts(path: Path, header: bytes) -> bool:
    return path.is_file() and path.read_bytes().startswith(header)


def write_comparison(folders: Mapping[str, Path], out: Path) -> Comparison:
    """Writes the page and the tables of these result `folders`, which are by name, to `out`."""
    require_comparable(out)
    read = {name: _evaluated(folder) for name, folder in folders.items()}
    columns = [(name, setting) for name, study in read.items() for setting in settings_of(study)]
    together = pooled(
        [[read[name].compared[main_setting(read[name])].ruling for name in names] for names in _corpora(read, folders)]
    )
    findings = [([f"{name}: {answer(setting)}" for name, setting in columns], _figures(columns))]
    if len(together):
        findings.insert(0, ([_pooled_answer(together)], _pooled_table(together)))
    headline = Headline(findings)
    table = pd.concat([_rows(name, setting) for name, setting in columns], ignore_index=True)
    first: Iterator[Item] = chain(gains.by_study(columns), headline.tables)
    page = render(
        "Studies side by side", headline.answers, ABOUT, {"The gains": first, "The studies": [_studies(read)]}
    )
    with atomic(out / PAGE) as new_page, atomic(out / TABLE) as new_table, atomic(out / POOLED) as new_pooled:
        new_page.write_text(page, "utf-8")
        write_csv(table, new_table)
        write_csv(together, new_pooled)
    return Comparison(out, table, headline, pooled=together)


def _corpora(read: Mapping[str, Evaluated], folders: Mapping[str, Path]) -> list[list[str]]:
    """The studies' names, by corpus. Two have one corpus if they share their rows, a file, or a named source."""
    corpora: list[tuple[list[str], set[str]]] = []
    for name, study in read.items():
        data = study.manifest.spec_for(folders[name])["data"]
        files = pd.json_normalize({"path": data.get("path")}).iloc[0].explode().dropna()
        marks = {study.manifest.data.sha256, *(files if data["kind"] in _OWN_FILES else [data["kind"]])}
        joined = [one for one in corpora if one[1] & marks]
        corpora = [one for one in corpora if one not in joined]
        corpora.append(([*chain(*(names for names, _ in joined)), name], marks.union(*(own for _, own in joined))))
    return [names for names, _ in corpora]


def _pooled_answer(together: pd.DataFrame) -> str:
    better, worse = (list(together["method"][together["verdict"] == one]) for one in ("better", "worse"))
    text = "Pooled over the corpora, no method is shown to beat ERM."
    if better:
        text = f"Pooled over the corpora, {named(better)} {'beats' if len(better) == 1 else 'beat'} ERM."
    return f"{text} {named(worse)} {'is' if len(worse) == 1 else 'are'} worse than ERM." if worse else text


def _pooled_table(together: pd.DataFrame) -> Table:
    rows = [
        [method, str(corpora), str(ahead), number(z, "+"), p_value(p), p_value(p_holm), FINDINGS[verdict]]
        for method, corpora, ahead, z, p, p_holm, verdict in together.itertuples(index=False)
    ]
    return Table(
        "pooled",
        "Each method over the corpora",
        ["method", "corpora", "ahead on", "Stouffer's z", "p", "Holm's p", "verdict"],
        rows,
        "Each study counts with its most confounded setting, and studies of one corpus count once, by their mean. A "
        "verdict says that a method does better or worse on these corpora taken together, and not on each.",
    )


def _evaluated(folder: Path) -> Evaluated:
    manifest = read_manifest(folder)
    return evaluate(folder, restore_spec(manifest.spec, folder / NAME, (), run_plugins=False), manifest)


def _rows(name: str, setting: Setting) -> pd.DataFrame:
    rows = setting.rows(setting.study.comparison)
    first = pd.DataFrame({"study": name, "model": setting.study.manifest.model.name}, rows.index)
    return first.join(rows).assign(tries=rows["method"].map(setting.tries))


def _figures(columns: Columns) -> Table:
    """A method's rows stand together, so that the studies can be read against each other."""
    rows = []
    for title in dict.fromkeys(setting.title for _, setting in columns):
        alike = [(name, setting) for name, setting in columns if setting.title == title]
        methods = dict.fromkeys(method for _, setting in alike for method in setting.study.methods_of())
        for method in (*methods, *REFERENCE_MODELS):
            rows += [_row(name, setting, method) for name, setting in alike if method in setting.shown]
    return Table(
        "side_by_side",
        "Each method in each study",
        ["setting", "method", "study", "metric", "score", "gain over ERM", "95% interval", "verdict", "variants"],
        rows,
        "The deciding metric on the test rows, as the mean ± SD over seeds. † Collapsed, or ‡ diverged, on some split.",
        list(_cautions(columns)),
        labels=4,
    )


def _row(name: str, setting: Setting, method: str) -> list[str]:
    study = setting.study
    gain = None if method == "erm" else gain_of(setting, method)
    figure = setting.figure(method, study.deciding) if setting.has(method, study.deciding) else None
    return [
        setting.title,
        setting.marked(method),
        name,
        study.label(study.deciding),
        spread(figure.mean, figure.sd) if figure else "n/a",
        *([number(gain.mean, "+"), between(gain.low, gain.high)] if gain else ["", ""]),
        finding(setting, method),
        str(setting.tries.get(method, "")),
    ]


def _cautions(columns: Columns) -> Iterator[str]:
    studies = {name: setting.study for name, setting in columns}
    first = next(iter(studies.values()))
    for what, differs in {
        "data": lambda study: study.manifest.data.sha256 != first.manifest.data.sha256,
        "splits or seeds": lambda study: (study.spec.split, study.spec.seeds) != (first.spec.split, first.spec.seeds),
        "deciding metric": lambda study: study.deciding != first.deciding,
    }.items():
        if others := [name for name, study in studies.items() if differs(study)]:
            yield f"Compare gains, not scores: {listed(others)} and {listed([*studies][:1])} differ in their {what}."


def _studies(read: Mapping[str, Evaluated]) -> Table:
    rows = [
        [
            name,
            study.manifest.model.name,
            study.spec.data.kind,
            study.spec.split.kind,
            *map("{:,}".format, (study.manifest.data.rows, *study.manifest.shape, len(study.spec.seeds))),
        ]
        for name, study in read.items()
    ]
    header = ["study", "model", "data", "protocol", "rows", "classes", "groups", "seeds"]
    return Table("studies", "What each study ran", header, rows, "Each has its own report in its folder.", labels=4)
