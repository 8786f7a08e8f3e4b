"""`check`: what a study would run, and what that would cost."""

from itertools import product
from pathlib import Path

from deconfound.commands.estimate import Remaining, disk_estimate, time_estimate
from deconfound.data.corpus import PARTS, Corpus
from deconfound.data.mixtures import cell_counts, cell_units
from deconfound.data.splits.split import Part
from deconfound.report.table import Table
from deconfound.spec.method import TASK_FIT
from deconfound.spec.study import Spec
from deconfound.study import prepare
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import planned_machine
from deconfound.sweep.plan import Piece, fit_names, plan_pieces, plan_trials
from deconfound.sweep.store import Store, task_weights


def check(spec: Spec, cache: Path) -> list[str | Table]:
    with spec.located():
        inputs = prepare(spec)
        machine = planned_machine(inputs)
    pieces = plan_pieces(inputs, machine)
    remaining = _remaining(pieces, Store(cache))
    methods = [
        [name, str(len(grid)), str(len(fit_names(piece for piece in pieces if piece.method == name)))]
        for name, grid in inputs.grids.items()
    ]
    return [
        *inputs.notes(),
        _cells(inputs),
        Table("", f"Methods, on {len(inputs.splits.items)} splits", ["method", "variants", "fits"], methods),
        f"{len(remaining.fits)} fits to run, of {len(fit_names(pieces))} in the study (methods share the task "
        f"fit), in {len(plan_trials(remaining.pieces))} trials.",
        time_estimate(inputs, machine, remaining),
        disk_estimate(inputs, pieces),
    ]


def _remaining(pieces: list[Piece], store: Store) -> Remaining:
    missing = store.missing(pieces)
    # A file of weights may hold an interrupted fit, but not once a piece has been made from it.
    finished = fit_names(set(pieces) - set(missing))
    kept = {(key, name) for key, name in finished if name == TASK_FIT and task_weights(store.weights, key).is_file()}
    return Remaining(missing, fit_names(missing) - kept)


def _cells(inputs: Inputs) -> Table:
    """The corpus, and the first split of each `alpha_train`."""
    corpus, shape = inputs.corpus, inputs.corpus.shape
    firsts = {(split.draw.alpha_train, split.draw.balanced): split for split in reversed(inputs.splits.items)}

    def cells(part: Corpus | Part) -> list[str]:
        counts = cell_counts(part.label, part.confounder, shape)
        units = cell_units(part.label, part.confounder, part.unit, shape)
        return [f"{count} ({unit})" for count, unit in zip(counts.flat, units.flat, strict=True)]

    names, whole = list(product(corpus.classes, corpus.groups)), cells(corpus)
    rows = [
        [str(split.draw), *name, *figures]
        for split in reversed(firsts.values())
        for name, *figures in zip(names, whole, *(cells(part) for _, part in split.parts()), strict=True)
    ]
    return Table("", "Rows (units) per cell", ["split", "class", "group", "corpus", *PARTS], rows, labels=3)
