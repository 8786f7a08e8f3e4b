"""The tables of docs/reproduction.md. Each replaces what lies between its two comments there."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import isnan
from typing import Any

from ruamel.yaml import YAML

from benchmarks.papers.claims import FOCAL_LOSS, MASKING, STANDS_FOR
from benchmarks.papers.figures import DOCS, Figure, Figures, Key
from benchmarks.papers.rule import NOT_RUN, Claim
from deconfound.report.papers.published import PITT
from deconfound.report.table import p_value

PAGE = DOCS / "reproduction.md"
BLOCK = re.compile(r"(<!-- made from reproduction.csv: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
METRICS = {
    "fpr_gap": "FPR gap",
    "fpr_gap_matched": "matched FPR gap",
    "auprc": "AUPRC",
    "tpr_gap_rms": "TPR gap",
    "tpr_gap_rms_matched": "matched TPR gap",
    "balanced_accuracy": "accuracy",
    "sufficiency_blind": "sufficiency",
    "compression": "compression",
    "jaccard_attention_lead": "Jaccard",
    "jaccard_top_rise": "Jaccard",
}
CORPORA = {"bios_pair": "`bios_pair`", "davidson": "`davidson`"}
# By the end of a study's name. Any other trains the top block.
FORMS = {
    "all_layers": "all layers",
    "all_rows": "top block, all rows",
    "no_pooler": "top block, no pooler",
    "frozen": "frozen encoder",
    "longer": "top block, longer",
}

Line = Sequence[str]


def page(figures: Figures) -> str:
    tables = {
        "masking": claims(figures, MASKING),
        "focal_loss": claims(figures, FOCAL_LOSS),
        "studies": studies(figures),
        "masks": methods(figures, "fpr_gap", ("fpr_gap_matched", "auprc")),
        "alphas": alphas(figures),
        "detectors": methods(figures, "tpr_gap_rms", ("tpr_gap_rms_matched", "balanced_accuracy"), STANDS_FOR.values()),
        "modes": modes(figures),
        "weights": weights(figures),
    }
    return BLOCK.sub(lambda found: found[1] + markdown(*tables[found[2]]), PAGE.read_text("utf-8"))


def markdown(header: Line, *lines: Line) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *lines))


def shown(figure: Figure) -> str:
    """A bound keeps its sign where it rounds to 0, since that says whether the interval holds 0."""
    if isnan(figure.low):
        return f"{figure.value:.3f}"
    return f"{figure.value:+z.3f} ({figure.low:+.3f} to {figure.high:+.3f})"


def corpus_of(study: str) -> str:
    return next(name for name in CORPORA if study.startswith(name))


def described(study: str) -> str:
    form = next((words for ending, words in FORMS.items() if study.endswith(ending)), "top block")
    return f"{CORPORA[corpus_of(study)]}, {form}"


def claims(figures: Figures, listed: Iterable[Claim]) -> Iterator[Line]:
    yield "claim", "the paper's figure", "our data and model", "our figure", "outcome"
    last = ("", "")
    for claim in listed:
        if not claim.trials:
            yield claim.text, claim.published, "", "", NOT_RUN
        for trial in claim.trials:
            found = claim.found(trial, figures.rows)
            ours = (f"{METRICS[part.metric]} {shown(one)}" for part, one in zip(claim.parts, found, strict=False))
            text = "" if claim.text == last[0] else claim.text
            published = "" if (claim.text, claim.published) == last else claim.published
            outcome = re.sub(r"^\w+$", r"**\g<0>**", claim.outcome(found))
            yield text, published, described(trial.study), "<br>".join(ours), outcome
            last = (claim.text, claim.published)


def listed_studies() -> dict[str, dict[str, Any]]:
    return YAML(typ="safe").load(DOCS.parent / "params.yaml")["reproduction"]


def studies(figures: Figures) -> Iterator[Line]:
    names = ("train_rows", "validation_rows", "test_rows", "epochs", "batch_size", "learning_rate", "seeds")
    yield "study", *(name.replace("_", " ") for name in names)
    settings = {key.study: key.setting for key in figures.rows}
    for study, listed in listed_studies().items():
        sizes = ["not run", *[""] * (len(names) - 1)]
        if study in settings:
            sizes = [f"{figures.rows[Key(study, settings[study], '', name)].value:,g}" for name in names]
        yield f"[`{study}`](../{listed['spec']})", *sizes


def methods(figures: Figures, gap: str, others: Line, only: Iterable[str] = ()) -> Iterator[Line]:
    """Each selected method of the studies that have a control, or of `only` some."""
    metrics = (gap, *others)
    yield "data and model", "method", "variants", *(METRICS[name] for name in metrics), "Pitman's p"
    wanted = set(only) or {key.study for key in figures.rows if key.method == "random_mask"}
    for study, setting, method, metric, less in figures.rows:
        if study in wanted and metric == gap and "=" not in method and less in ("", "erm"):
            where = described(study) + (f", alpha {setting}" if setting else "")
            cells = (shown(figures.rows[Key(study, setting, method, name, less)]) for name in metrics)
            p = p_value(figures.rows[Key(study, setting, method, "pitman_p", less)].value) if less else ""
            variants = figures.rows[Key(study, setting, method, "variants")].value
            yield "" if less else where, f"`{method}`", f"{variants:g}", *cells, p


def alphas(figures: Figures) -> Iterator[Line]:
    """The top of the masking paper's Table 1, with a row for each of its columns."""
    study = "bios_pair_ecf"
    header = [f"{whose} {row}" for row in ("intact", "head masked", "top layer masked") for whose in ("Pitt,", "ours,")]
    yield "`alpha_train`", *header
    for alpha, (intact, *masked) in PITT.items() if figures.has(study) else ():
        line = [f"{alpha:g}", f"{intact:.3f}", shown(figures.rows[Key(study, f"{alpha:g}", "erm", "auprc")])]
        for depth in (0, 1):
            ours = figures.rows[Key(study, f"{alpha:g}", f"ecf depth={depth}", "auprc", "erm")]
            line += [f"{masked[depth] - intact:+.3f}", shown(ours)]
        yield line


def _at_gamma_16(figures: Figures) -> list[Key]:
    return [key for key in figures.rows if key.method.endswith(" gamma=16") and key[3:] == ("tpr_gap_rms", "erm")]


def modes(figures: Figures) -> Iterator[Line]:
    metrics = ("tpr_gap_rms", "tpr_gap_rms_matched", "balanced_accuracy")
    yield "data and model", "ERM's TPR gap", "detector", *(METRICS[name] for name in metrics)
    last = ""
    for key in _at_gamma_16(figures):
        erm = shown(figures.rows[key._replace(method="erm", less="")])
        cells = (shown(figures.rows[key._replace(metric=name)]) for name in metrics)
        yield *(("", "") if key.study == last else (described(key.study), erm)), _detector(key.method), *cells
        last = key.study


def weights(figures: Figures) -> Iterator[Line]:
    metrics = ("relative_weight", "error", "weighted_error")
    yield "corpus", "detector", "gamma", "of the rows", "of the weight", "of the gradient", "of the weighted gradient"
    for study in filter(figures.has, STANDS_FOR.values()):
        rows = f"{figures.rows[Key(study, '', '', 'rare_share')].value:.0%}"
        for method in (f"dfl_{name} gamma={gamma}" for name in ("confounder", "success") for gamma in (1, 16)):
            shares = (f"{figures.rows[Key(study, '', method, f'rare_share_of_{name}')].value:.0%}" for name in metrics)
            yield CORPORA[corpus_of(study)], _detector(method), method.rpartition("=")[2], rows, *shares


def _detector(method: str) -> str:
    return f"`{method.split()[0].removeprefix('dfl_')}`"
