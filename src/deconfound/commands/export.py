"""`export`: one variant as an ordinary transformers checkpoint."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deconfound.commands.stored import maybe_moved, stored_spec
from deconfound.data.splits.split import Draw
from deconfound.errors import InputError, TrialError, listed, quoted, suggest
from deconfound.evaluation.scoring import Predicted, Scorer, VariantId
from deconfound.evaluation.variants import score_variants
from deconfound.files import partial_beside, require_writable
from deconfound.results.manifest import Manifest
from deconfound.results.predictions import read_predictions
from deconfound.results.splits_file import read_splits
from deconfound.spec.study import Spec
from deconfound.study import prepare
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import local_machine
from deconfound.sweep.order import order_for
from deconfound.sweep.plan import Trial, plan_pieces
from deconfound.sweep.store import Store

FORMAT = 1
ABOUT = "deconfound.json"
# The rebuilt model's scores may differ from the stored ones by the rounding of another batch or a folded head.
SCORE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Choice:
    method: str
    seed: int | None
    alpha_train: float | None
    variant: str | None


@maybe_moved()
def export(folder: Path, choice: Choice, to: Path, overrides: Iterable[str], cache: Path) -> list[str]:
    manifest, spec = stored_spec(folder, overrides)
    require_writable(to, "--to")
    require_writable(cache, "--cache")
    if to.exists() and any(to.iterdir()) and not (to / ABOUT).is_file():
        raise InputError(f"{to} is not empty, and is not an earlier export. Choose another --to.")
    identity, collapsed, stored = _find(folder, spec, manifest, choice)
    with spec.located():
        inputs = prepare(spec)
        if (inputs.corpus.digest, inputs.checkpoint.digest) != (manifest.data.sha256, manifest.model.digest):
            raise InputError(
                f"the data or the model is not the one that made {folder}. Restore it, or run the study again."
            )
        staging = partial_beside(to)
        try:
            trained, distance = _save(inputs, identity, stored, Store(cache), staging)
            about = {
                "format_version": FORMAT,
                "study": spec.name,
                "method": identity.method,
                "variant": json.loads(identity.variant),
            }
            about |= {**identity.draw.columns(), "collapsed": collapsed, "largest_score_difference": distance}
            (staging / ABOUT).write_text(json.dumps(about, indent=2) + "\n")
            shutil.copytree(staging, to, dirs_exist_ok=True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    lines = [f"{identity.method} {identity.variant} ({identity.draw}) is in {to}. {trained} fits trained."]
    if collapsed:
        lines.append("Warning: this variant has collapsed to near chance on validation.")
    if distance > SCORE_TOLERANCE:
        raise TrialError(
            f"{lines[0]}\nIts test scores differ from the stored ones by up to {distance:.3f}: it was retrained on "
            "other hardware or with other code. Run the study here, and export from that folder."
        )
    return lines


def _find(folder: Path, spec: Spec, manifest: Manifest, choice: Choice) -> tuple[VariantId, bool, Predicted]:
    """The variant, whether it has collapsed, and its stored test predictions."""
    rules = {entry.title: entry.rule() for entry in spec.methods}
    if choice.method not in rules:
        raise InputError(f"--method: the study has no {quoted(choice.method)}. {suggest(choice.method, rules)}")
    splits = {split.draw: split for split in read_splits(folder)}
    draw = _draw(list(splits), choice)
    scorers = {one: Scorer(split, spec.split, manifest.shape) for one, split in splits.items()}
    rules = {name: rules[name] for name in ("erm", choice.method)}
    relevant = (found for found in read_predictions(folder, splits) if found[0].method in rules)
    rows = score_variants(scorers, relevant, rules).selection
    rows = rows[rows["method"] == choice.method]
    for name, value in draw.columns().items():
        rows = rows if value is None else rows[rows[name] == value]
    row = (
        rows[rows["selected"]]
        if choice.variant is None
        else rows[rows["variant"] == _variant(choice.variant, list(rows["variant"]))]
    ).iloc[0]
    identity = VariantId(draw, choice.method, row["variant"])
    return identity, bool(row["collapsed"]), next(read_predictions(folder, splits, {identity}))[2]


def _draw(draws: list[Draw], choice: Choice) -> Draw:
    alphas = list(dict.fromkeys(draw.alpha_train for draw in draws))
    if choice.alpha_train is None and len(alphas) > 1:
        raise InputError(
            f"the study has several values of alpha_train. Pass --alpha-train with one of {listed(alphas)}."
        )
    for option, name, wanted in (
        ("--alpha-train", "alpha_train", choice.alpha_train),
        ("--seed", "seed", choice.seed),
    ):
        present = list(dict.fromkeys(getattr(draw, name) for draw in draws))
        if wanted is not None and wanted not in present:
            raise InputError(f"{option}: the study has {listed(present)}, not {wanted:g}.")
        draws = [draw for draw in draws if wanted in (None, getattr(draw, name))]
    return draws[0]


def _variant(text: str, labels: list[str]) -> str:
    """The one label that has all the given settings."""
    try:
        wanted = json.loads(text).items()
    except (ValueError, AttributeError):
        raise InputError(f"--variant takes settings as JSON, such as '{labels[0]}'.") from None
    matches = [label for label in labels if all(item in json.loads(label).items() for item in wanted)]
    if len(matches) != 1:
        raise InputError(f"--variant matches {len(matches)} variants. Give one, such as '{(matches or labels)[0]}'.")
    return matches[0]


def _save(inputs: Inputs, identity: VariantId, stored: Predicted, store: Store, folder: Path) -> tuple[int, float]:
    """Runs the method for that one point, from cached weights where they remain. Returns the fits trained, and
    the largest difference between the saved model's test scores and the stored ones."""
    from transformers import AutoTokenizer

    from deconfound.sweep.trial import Bench, Materials
    from deconfound.sweep.workbench import predictions

    machine, corpus = local_machine(inputs), inputs.corpus
    pieces = [p for p in plan_pieces(inputs, machine) if (p.split.draw, p.method, p.settings.label()) == identity]
    if not pieces:
        raise InputError("--set has removed this variant from the study. Override paths only.")
    order, fits = order_for(Trial(pieces), inputs, machine), []
    store.open()
    materials = Materials(pieces[0].split, corpus.row, corpus.text, inputs.checkpoint.folder, store.weights)
    bench = Bench(order, materials, lambda: fits.append(1))
    for _, variant in bench.variants(order.jobs[0]):
        model, test = variant.classifier.model, bench.context.test
        scores = predictions(variant.classifier.predict(test), len(test), len(corpus.classes)).score
        model.config.id2label = dict(enumerate(corpus.classes))
        model.config.label2id = {name: code for code, name in enumerate(corpus.classes)}
        model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(inputs.checkpoint.folder, model_max_length=order.max_length).save_pretrained(folder)
    return len(fits), float(np.abs(scores - stored.score).max())
