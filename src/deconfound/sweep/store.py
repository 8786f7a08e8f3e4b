"""The trial cache: one file for each finished piece, written atomically and checked when read."""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deconfound.files import atomic, digest, remove_abandoned
from deconfound.spec.method import TASK_FIT
from deconfound.sweep.plan import Piece

FORMAT = 1


class Predictions(NamedTuple):
    prediction: np.ndarray  # class codes
    score: np.ndarray  # P(class 1) for two classes, else the probability of the predicted class


class StoredDiagnostic(NamedTuple):
    name: str
    value: float
    layer: int | None
    matrix: str | None
    scope: str | None


@dataclass(frozen=True, eq=False)
class Outcome:
    validation: Predictions
    test: Predictions
    diagnostics: list[StoredDiagnostic]

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        np.savez(
            stream,
            about=np.frombuffer(json.dumps({"format": FORMAT, "diagnostics": self.diagnostics}).encode(), np.uint8),
            prediction=np.concatenate([self.validation.prediction, self.test.prediction]).astype(np.int16),
            validation_score=self.validation.score,
            test_score=self.test.score,
        )
        return stream.getvalue()


def task_weights(folder: Path, fit_key: str) -> Path:
    return folder / f"{digest(fit_key, TASK_FIT)}.pt"


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def weights(self) -> Path:
        return self.root / f"weights-v{FORMAT}"

    @property
    def pieces(self) -> Path:
        return self.root / f"pieces-v{FORMAT}"

    def open(self) -> None:
        self.pieces.mkdir(parents=True, exist_ok=True)
        # In the store's own folders only: the root may be one that the user keeps other things in.
        for folder in (self.pieces, self.weights):
            folder.mkdir(exist_ok=True)
            remove_abandoned(folder)
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("*\n")

    def missing(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [piece for piece in pieces if self.get(piece.key) is None]

    def put(self, key: str, content: bytes) -> None:
        with atomic(self.pieces / f"{key}.npz") as partial:
            partial.write_bytes(content)

    def get(self, key: str) -> Outcome | None:
        """None if the piece is absent or damaged (the zip's checksums tell); it is then made again."""
        try:
            with np.load(io.BytesIO((self.pieces / f"{key}.npz").read_bytes())) as file:
                about = json.loads(file["about"].tobytes())
                scores = file["validation_score"], file["test_score"]
                predictions = np.split(file["prediction"], [len(scores[0])])
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None
        diagnostics = [StoredDiagnostic(*fields) for fields in about["diagnostics"]]
        return Outcome(Predictions(predictions[0], scores[0]), Predictions(predictions[1], scores[1]), diagnostics)
