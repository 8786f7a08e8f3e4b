"""What a second worker gains, and what Ray costs. Where there is a GPU, the workers share it.

.venv/bin/python benchmarks/workers.py [grid] [ray]

The run without Ray imports its libraries in the same quick way as the command does.
"""

import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deconfound.imports import lasting

with lasting():
    from deconfound import load_spec, run_study
    from deconfound.study import prepare
    from deconfound.sweep.machine import local_machine
    from deconfound.sweep.order import PieceDone, order_for
    from deconfound.sweep.plan import plan_pieces, plan_trials
    from deconfound.sweep.store import Store

GRID = ["--set", "methods=[{kind: dfl, detector: confounder}]", "--set", "seeds=0"]
TURNS = 3


def seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def in_turns(*commands):
    """Each command's times. They alternate, since a shared machine's speed drifts."""
    return zip(*([round(seconds(*line)) for line in commands] for _ in range(TURNS)), strict=True)


def without_ray():
    """The quickstart's trials and report, in two plain processes that take trials from one queue."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    spec, store = load_spec("quickstart"), Store(Path(".deconfound"))
    inputs = prepare(spec)
    machine, corpus = local_machine(inputs), inputs.corpus
    store.open()
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        running = [
            pool.submit(
                one_trial,
                order_for(trial, inputs, machine),
                (trial.split, corpus.row, corpus.text, inputs.checkpoint.folder, store.weights),
                store,
            )
            for trial in plan_trials(plan_pieces(inputs, machine))
        ]
        for trial in running:
            trial.result()
    assert run_study(spec).trained == 0
    gc.freeze()


def one_trial(order, materials, store):
    with lasting():
        from deconfound.sweep.trial import Materials, run_order

    run_order(
        order, Materials(*materials), lambda event: isinstance(event, PieceDone) and store.put(event.key, event.content)
    )


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["grid", "ray"]
    if "grid" in chosen:
        one, two = in_turns(*(("-m", "deconfound", "quickstart", *GRID, "--workers", count) for count in "12"))
        print(
            f"The 5 by 4 DFL grid: {one} s with one worker, {two} s with two: {sum(one) / sum(two):.2f} times as fast"
        )
    if "ray" in chosen:
        whole, bare = in_turns(("-m", "deconfound", "quickstart", "--workers", "2"), (Path(__file__).resolve(), "bare"))
        print(f"The quickstart: {whole} s, and {bare} s without Ray, which so costs {1 - sum(bare) / sum(whole):.0%}")
    if "bare" in chosen:
        without_ray()
