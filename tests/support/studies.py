"""Writing a spec, and running it: through the real command, or in this process without Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

from deconfound import load_spec, run_study
from deconfound.study import prepare
from deconfound.sweep.machine import local_machine
from deconfound.sweep.order import Failed, FitTrained, PieceDone, order_for
from deconfound.sweep.plan import Trial, plan_pieces, plan_trials
from deconfound.sweep.store import Store
from tests.support.corpora import notes

ROOT = Path(__file__).parents[2]
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
COMMAND = [sys.executable, "-m", "deconfound"]
DATA = {"kind": "table", "path": "notes.csv", "text": "note", "label": "y", "confounder": "z", "unit": "patient"}
EVERY_METHOD = [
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


def command(folder, *arguments, status=0, env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback (most" not in done.stderr
    return done


def planned(spec):
    inputs = prepare(spec)
    machine = local_machine(inputs)
    return inputs, machine, plan_pieces(inputs, machine)


def _materials(inputs, trial, weights):
    from deconfound.sweep.trial import Materials

    return Materials(trial.split, inputs.corpus.row, inputs.corpus.text, inputs.checkpoint.folder, weights)


def bench_for(path, overrides=(), weights=None):
    """The first split's bench, with a job for each method."""
    from deconfound.sweep.trial import Bench

    inputs, machine, pieces = planned(load_spec(path, overrides))
    trial = Trial([piece for piece in pieces if piece.split is pieces[0].split])
    materials = _materials(inputs, trial, weights or path.parent / "weights")
    return Bench(order_for(trial, inputs, machine), materials, lambda: None)


def fill_store(spec, cache):
    """Runs the missing trials here. Returns the number of fits trained."""
    from deconfound.sweep.trial import run_order

    inputs, machine, pieces = planned(spec)
    store, events = Store(cache), []
    store.open()
    for trial in plan_trials(store.missing(pieces)):
        run_order(order_for(trial, inputs, machine), _materials(inputs, trial, store.weights), events.append)
    for event in events:
        assert not isinstance(event, Failed), f"{event.cause}\n{event.traceback}"
        if isinstance(event, PieceDone):
            store.put(event.key, event.content)
    return sum(isinstance(event, FitTrained) for event in events)


def run_here(path, overrides=(), out="out"):
    spec = load_spec(path, overrides)
    fill_store(spec, path.parent / "cache")
    return run_study(spec, path.parent / out, path.parent / "cache", quiet=True)
