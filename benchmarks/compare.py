"""The same studies three ways, on the same rows, model and cores: ours, a plain script, and decon-dtn-toolkit.

    .venv/bin/python benchmarks/compare.py [--only NAME ...] [--seeds N]

Ours runs as a user runs it, from an empty cache to the finished report. The others get one single-threaded
process for each core, with the seeds shared out, and are timed until they have their test scores. Ours runs before
and after the rival, and the mean counts, since a shared machine's speed drifts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from deconfound import load_spec
from deconfound.study import prepare
from deconfound.sweep.machine import cores, cpu_worker

HERE = Path(__file__).resolve().parent
TOOLKIT = HERE.parent / ".venv-toolkit"
# The rival, the method, and the number of seeds.
STUDIES = {
    "dual_filter": ("plain", {"kind": "dual_filter", "percent_of": "moved"}, 2),
    "ecf": ("plain", {"kind": "ecf", "mask_percent": [15, 25], "percent_of": "moved"}, 4),
    "erm": ("toolkit", {"kind": "erm"}, 5),
    # The toolkit learns z from all rows, so ours does too.
    "one_mask": (
        "toolkit",
        {"kind": "dual_filter", "mask": "difference", "top_percent": 1, "confounder_rows": "all"},
        5,
    ),
}


def overrides(method, seeds):
    return [f"methods={json.dumps([method])}", f"seeds={list(range(seeds))}", "resources.gpus_per_trial=0"]


def toolkit_python():
    if not (TOOLKIT / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", TOOLKIT], check=True)
        packages = ["torch==2.13.0", "decon-dtn-toolkit==0.1.1"]
        subprocess.run([TOOLKIT / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
        (TOOLKIT / "ready").touch()
    return TOOLKIT / "bin/python"


def timed(commands, folder):
    """Seconds until all the commands, started together, have ended."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        environment = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        running = [subprocess.Popen(line, cwd=folder, env=environment, stdout=log, stderr=log) for line in commands]
        if any([process.wait() for process in running]):  # noqa: C419 (wait for them all)
            sys.exit((folder / "log").read_text()[-3000:])
    return time.perf_counter() - start


def ours(method, seeds, folder):
    folder.mkdir()
    options = [part for change in overrides(method, seeds) for part in ("--set", change)]
    seconds = timed([[sys.executable, "-m", "deconfound", "quickstart", "--out", "out", *options]], folder)
    rows = pd.read_csv(folder / "out/metrics.csv")
    rows = rows[(rows["method"] == method["kind"]) & (rows["split"] == "test") & (rows["metric"] == "auprc")]
    return seconds, rows[rows["selected"] & (rows["alpha_test"] == 1)]["value"].to_numpy()


def rival(name, method, seeds, folder):
    inputs = prepare(load_spec("quickstart", overrides(method, seeds)))
    for split in inputs.splits.items:
        parts = {
            part: {
                "text": list(inputs.corpus.text[inputs.corpus.positions(rows.row)]),
                "y": rows.label.tolist(),
                "z": rows.confounder.tolist(),
            }
            for part, rows in split.parts()
        }
        task = {"seed": split.draw.seed, "model": str(inputs.checkpoint.folder), "method": method["kind"], **parts}
        (folder / f"{split.draw.seed}.json").write_text(json.dumps(task))
    python, processes = toolkit_python() if name == "toolkit" else sys.executable, min(cores(), seeds)
    shares = [[f"{seed}.json" for seed in range(first, seeds, processes)] for first in range(processes)]
    seconds = timed([[python, HERE / f"{name}.py", *share] for share in shares], folder)
    # The test pool has equal cells, so this is AUPRC at alpha_test 1.
    scores = (np.load(folder / f"{seed}.npy") for seed in range(seeds))
    return seconds, np.array(
        [average_precision_score(s.test.label, one) for s, one in zip(inputs.splits.items, scores, strict=True)]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seeds", type=int, help="in place of each study's own number")
    given = parser.parse_args()
    print(f"{cpu_worker().name}, {cores()} cores. AUPRC is at alpha_test 1, mean ± SD over seeds.")
    for study in given.only:
        name, method, seeds = STUDIES[study]
        seeds = given.seeds or seeds
        with tempfile.TemporaryDirectory() as folder:
            before, own_auprc = ours(method, seeds, Path(folder, "before"))
            theirs, their_auprc = rival(name, method, seeds, Path(folder))
            after, _ = ours(method, seeds, Path(folder, "after"))
        print(
            f"{study}, {seeds} seeds: ours {before:.0f} s and {after:.0f} s "
            f"(AUPRC {own_auprc.mean():.3f} ± {own_auprc.std(ddof=1):.3f}), "
            f"{name} {theirs:.0f} s ({their_auprc.mean():.3f} ± {their_auprc.std(ddof=1):.3f}): "
            f"{2 * theirs / (before + after):.1f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    main()
