"""Writing a spec, and running it: through the real command, or in this process without Ray."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich.console import Console

from deconfound import load_spec, run_study
from deconfound.api.study import prepare
from deconfound.methods import BUILT_IN
from deconfound.sweep.machine import local_machine
from deconfound.sweep.plan import StudyData, plan_variants
from deconfound.sweep.run import run_sweep
from deconfound.sweep.runners import Placement
from deconfound.sweep.store import Store
from tests.support.corpora import notes
from tests.support.preloaded import run_preloaded

ROOT = Path(__file__).parents[2]
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
COMMAND = [sys.executable, "-m", "deconfound"]
DATA = {"kind": "table", "path": "notes.csv", "text": "note", "label": "y", "confounder": "z", "unit": "patient"}
RELEASED_METHODS = [
    {"kind": "ecf", "mask_percent": [0, 15]},
    {"kind": "dual_filter", "top_percent": [0, 5, 30]},
    {"kind": "dfl", "detector": ["success", "confounder", "control"], "gamma": [0, 2], "temperature": 1},
    {"kind": "inlp", "rounds": [1, 4]},
    {"kind": "rlace", "steps": 100},
    {"kind": "leace"},
    {"kind": "dfr", "penalty": [1, 10]},
    {"kind": "reweight"},
    {"kind": "logit_adjust"},
    {"kind": "group_dro"},
    {"kind": "jtt", "upweight": [2, 5]},
    {"kind": "adjusted_soup", "runs": 1, "strength": ["auto", 1.4]},
]
# A method that is not listed is tested at its defaults.
EVERY_METHOD = RELEASED_METHODS + [
    {"kind": kind} for kind in BUILT_IN if kind not in ("erm", *(method["kind"] for method in RELEASED_METHODS))
]


def write_spec(folder, model=SMALL_BERT, table=None, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (notes() if table is None else table).to_csv(folder / "notes.csv", index=False)
    spec = {
        "data": DATA,
        "split": {"kind": "shift", "alpha_train": 3, "train": 96, "validation": 48, "test": 80},
        "model": {"name": str(model), "max_length": 32},
        "training": {"epochs": 2, "batch_size": 16, "learning_rate": 3e-4 if model == SMALL_BERT else 5e-3},
        "seeds": [0],
        "resources": {"gpus_per_trial": 0},
    }
    (folder / "study.yaml").write_text(json.dumps(spec | changes, indent=1))
    return folder / "study.yaml"


def command(folder, *arguments, status=0, env=None, before=None):
    """With `env`, even an empty one, the command starts in a fresh interpreter, which takes seconds longer.

    Otherwise its process first calls `before`.
    """
    words = [*map(str, arguments)]
    if env is None:
        done = run_preloaded(folder, words, before)
    else:
        done = subprocess.run([*COMMAND, *words], cwd=folder, capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback (most" not in done.stderr
    return done


def planned(spec):
    study = prepare(spec)
    machine = local_machine(study)
    return study, machine, plan_variants(study, machine)


def trainer_for(path, overrides=(), weights=None):
    """The first split's trainer, and each method's grid on that split."""
    from deconfound.sweep.trainer import Trainer

    study, machine, variants = planned(load_spec(path, overrides))
    first = [variant for variant in variants if variant.draw == variants[0].draw]
    like = replace(first[0], rewording=first[-1].rewording)
    trainer = Trainer(like, StudyData.of(study, machine, weights or path.parent / "weights"))
    return trainer, [list(grid) for _, grid in groupby(first, key=lambda variant: variant.method)]


def fill_store(spec, cache):
    """Runs the missing trials here, and writes no result. Returns the number of fits trained."""
    return run_sweep(prepare(spec), Store(cache), Placement("inline"), Console(quiet=True)).trained


def run_here(path, overrides=(), out="out", figures=False):
    return run_study(
        load_spec(path, overrides),
        path.parent / out,
        path.parent / "cache",
        runner="inline",
        quiet=True,
        figures=figures,
    )
