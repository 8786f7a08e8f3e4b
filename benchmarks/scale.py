"""Reading, splitting, scoring and reporting a study of Bias in Bios's size, with made-up predictions.

.venv/bin/python benchmarks/scale.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from deconfound import load_spec
from deconfound.study import prepare
from deconfound.sweep.machine import local_machine
from deconfound.sweep.plan import plan_pieces
from deconfound.sweep.store import Outcome, Predictions, Store

CLASSES = 28
# The peak comes from /proc: getrusage would report that of the process that started this one.
MEASURED = """
import pathlib, deconfound
assert deconfound.run_study(deconfound.load_spec("study.yaml"), quiet=True).trained == 0
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def write_study(folder, rows, variants):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, CLASSES + 1)
    label = rng.choice(CLASSES, rows, p=shares / shares.sum())
    texts = [f"Biography {row} " + "of a person who works and lives somewhere. " * 9 for row in range(rows)]
    gender = 1 * (rng.random(rows) < 0.2 + 0.6 * label / CLASSES)
    pd.DataFrame({"hard_text": texts, "profession": label, "gender": gender}).to_parquet(folder / "bios.parquet")
    (folder / "study.yaml").write_text(
        "data: {kind: bios, path: bios.parquet}\nsplit: {kind: holdout, balance: true}\n"
        f"methods: [{{kind: dfl, gamma: {{start: 1, stop: {variants // 4}}}, temperature: [1, 2, 4, 8]}}]\n"
    )
    inputs, store = prepare(load_spec(folder / "study.yaml")), Store(folder / ".deconfound")
    for piece in plan_pieces(inputs, local_machine(inputs)):
        found = [
            Predictions(
                np.where(rng.random(len(part)) < 0.8, part.label, rng.integers(CLASSES, size=len(part))),
                rng.random(len(part)),
            )
            for part in (piece.split.validation, piece.split.test)
        ]
        store.put(piece.key, Outcome(*found, []).to_bytes())


def measure(rows, variants):
    with tempfile.TemporaryDirectory() as folder:
        write_study(Path(folder), rows, variants)
        start = time.perf_counter()
        peak = subprocess.run([sys.executable, "-c", MEASURED], cwd=folder, check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - start
    print(f"{rows:,} rows, {variants} variants, 5 seeds: {seconds:.0f} s, {int(peak) / 1024**2:.1f} GB", flush=True)
    return seconds


if __name__ == "__main__":
    whole, fewer_rows, fewer_variants = measure(400_000, 40), measure(40_000, 40), measure(40_000, 4)
    print(
        f"Ten times the rows cost {whole / fewer_rows:.1f} times the time, "
        f"and ten times the variants {fewer_rows / fewer_variants:.1f}."
    )
