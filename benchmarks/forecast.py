"""`check`'s forecast for some specs, against the time that each then takes from an empty cache.

.venv/bin/python benchmarks/forecast.py SPEC ...

Both use the cores that this process may. With `taskset -c 0` before the command, that is one.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(command, spec, folder):
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "deconfound", command, spec]
    done = subprocess.run(arguments, cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout, time.perf_counter() - start


if __name__ == "__main__":
    for spec in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            checked, _ = timed("check", spec.resolve(), folder)
            _, seconds = timed("run", spec.resolve(), folder)
        (forecast,) = (line for line in checked.splitlines() if line.startswith("Time: "))
        print(f"{spec.stem} took {seconds / 60:.1f} min. {forecast}", flush=True)
