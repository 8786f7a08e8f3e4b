"""Replaces the rows of the given result folders in docs/benchmark.csv, and rewrites all that is made from that file.

.venv/bin/python -m benchmarks.remedies [FOLDER ...]
"""

import sys
from pathlib import Path

from benchmarks.remedies import page, picture
from benchmarks.remedies.measure import measure
from benchmarks.remedies.table import Figures
from deconfound import InputError

try:
    figures = Figures.read()
    if folders := [*map(Path, sys.argv[1:])]:
        figures = figures.replaced({folder.resolve().name: measure(folder) for folder in folders})
        figures.write()
        figures = Figures.read()  # as rounded
    for path, text in page.pages(figures).items():
        path.write_text(text, "utf-8")
    picture.save(figures)
except InputError as error:
    sys.exit(f"error: {error}")
