"""`check`: what a study would run, and what that would cost."""

from pathlib import Path

from deconfound.commands.estimate import estimate
from deconfound.data.corpus import PARTS, Corpus
from deconfound.data.mixtures import cell_counts, cell_units
from deconfound.data.splits.split import Part
from deconfound.report.table import Table
from deconfound.spec.study import Spec
from deconfound.study import prepare
from deconfound.sweep.inputs import Inputs
from deconfound.sweep.machine import planned_machine
from deconfound.sweep.plan import fit_names, plan_pieces, plan_trials
from deconfound.sweep.store import Store


def check(spec: Spec, cache: Path) -> list[str | Table]:
    with spec.located():
        inputs = prepare(spec)
        machine = planned_machine(inputs)
    pieces, store = plan_pieces(inputs, machine), Store(cache)
    missing = [piece for piece in pieces if store.get(piece.key) is None]
    methods = [
        [name, str(len(grid)), str(len(fit_names(piece for piece in pieces if piece.method == name)))]
        for name, grid in inputs.grids.items()
    ]
    return [
        *inputs.notes(),
        _cells(inputs),
        Table("", f"Methods, on {len(inputs.splits.items)} splits", ["method", "variants", "fits"], methods),
        f"{len(fit_names(missing))} fits to run, of {len(fit_names(pieces))} in the study (methods share the task "
        f"fit), in {len(plan_trials(missing))} trials.",
        *estimate(inputs, machine, pieces, missing),
    ]


def _cells(inputs: Inputs) -> Table:
    """The corpus, and the first split of each `alpha_train`."""
    corpus, shape = inputs.corpus, inputs.corpus.shape
    firsts = {(split.draw.alpha_train, split.draw.balanced): split for split in reversed(inputs.splits.items)}
    rows = []
    for split in reversed(firsts.values()):
        parts: list[Corpus | Part] = [corpus, *(part for _, part in split.parts())]
        counts = [cell_counts(part.label, part.confounder, shape) for part in parts]
        units = [cell_units(part.label, part.confounder, part.unit, shape) for part in parts]
        rows += [
            [
                str(split.draw),
                label,
                group,
                *(f"{n[y, z]} ({u[y, z]})" for n, u in zip(counts, units, strict=True)),
            ]
            for y, label in enumerate(corpus.classes)
            for z, group in enumerate(corpus.groups)
        ]
    return Table("", "Rows (units) per cell", ["split", "class", "group", "corpus", *PARTS], rows, labels=3)
