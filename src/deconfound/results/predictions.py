"""`predictions.parquet` and `diagnostics.parquet`. Predictions stream both ways, so a study of any size fits."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from deconfound.data.splits.split import Draw, Split
from deconfound.errors import InputError, TrialError
from deconfound.evaluation.scoring import Predicted, VariantId
from deconfound.results.columns import draw_columns, draw_of, reading
from deconfound.sweep.plan import Piece
from deconfound.sweep.store import Outcome, Store

PREDICTIONS, DIAGNOSTICS = "predictions.parquet", "diagnostics.parquet"
_ROWS_AT_ONCE = 500_000
_REMEDY = "Run the study again; what is in the cache is not retrained."


def write_outcomes(folder: Path, pieces: Iterable[Piece], store: Store) -> None:
    diagnostics: dict[tuple[object, ...], dict[str, object]] = {}
    draw_names: list[str] = []

    def tables() -> Iterator[pa.Table]:
        for piece in pieces:
            if (outcome := store.get(piece.key)) is None:
                raise TrialError(f"A piece vanished from {store.pieces} during the run. {_REMEDY}")
            draw, label = piece.split.draw, piece.settings.label()
            draw_names[:] = draw.columns()
            for found in outcome.diagnostics:
                row = {"method": piece.method, "variant": found.scope or label, **draw.columns()}
                row |= {"diagnostic": found.name, "layer": found.layer, "matrix": found.matrix}
                diagnostics[tuple(row.values())] = row | {"value": found.value}
            yield from _prediction_tables(piece, label, outcome)

    _write_stream(folder / PREDICTIONS, tables())
    columns = ["method", "variant", *draw_names, "diagnostic", "layer", "matrix", "value"]
    table = pd.DataFrame(list(diagnostics.values()), columns=columns)
    table.astype({"alpha_train": float, "layer": "Int64", "matrix": "str"}).to_parquet(
        folder / DIAGNOSTICS, index=False
    )


def _prediction_tables(piece: Piece, label: str, outcome: Outcome) -> Iterator[pa.Table]:
    for name, part, found in (
        ("validation", piece.split.validation, outcome.validation),
        ("test", piece.split.test, outcome.test),
    ):
        yield pa.table(
            {"method": pa.repeat(piece.method, len(part)), "variant": pa.repeat(label, len(part))}
            | draw_columns(piece.split.draw, len(part))
            | {"split": pa.repeat(name, len(part)), "row": part.row}
            | {"prediction": found.prediction.astype(np.int64), "score": found.score}
        )


def _write_stream(path: Path, tables: Iterator[pa.Table]) -> None:
    waiting, rows = [next(tables)], 0
    with ExitStack() as stack:
        repeated = [name for name in waiting[0].column_names if name != "score"]
        writer = stack.enter_context(
            pq.ParquetWriter(path, waiting[0].schema, compression="zstd", use_dictionary=repeated)
        )
        for table in tables:
            if rows >= _ROWS_AT_ONCE:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
            waiting.append(table)
            rows += len(table)
        writer.write_table(pa.concat_tables(waiting))


def read_diagnostics(folder: Path) -> pd.DataFrame:
    with reading(folder / DIAGNOSTICS, _REMEDY):
        return pd.read_parquet(folder / DIAGNOSTICS)


def read_predictions(
    folder: Path, splits: Mapping[Draw, Split], only: Container[VariantId] | None = None
) -> Iterator[tuple[VariantId, Predicted, Predicted]]:
    """Each variant's validation and test predictions, in the order of its split's rows, as soon as it is whole."""
    path = folder / PREDICTIONS
    waiting: dict[VariantId, list[np.ndarray]] = defaultdict(list)
    with reading(path, _REMEDY):
        for batch in _batches(path):
            keys = [name for name in ("method", "variant", *Draw._fields) if name in batch]
            values = np.array([batch["split"] == "test", batch["row"], batch["prediction"], batch["score"]], np.float64)
            group = batch.groupby(keys, dropna=False, sort=False, observed=True).ngroup().to_numpy()
            order = np.argsort(group, kind="stable")
            for at in np.split(order, np.cumsum(np.bincount(group))[:-1]):
                first = {name: batch[name].iat[at[0]] for name in keys}
                identity = VariantId(draw_of(first), first["method"], first["variant"])
                if only is None or identity in only:
                    waiting[identity].append(values[:, at])
                    split = splits[identity.draw]
                    if sum(chunk.shape[1] for chunk in waiting[identity]) >= len(split.validation) + len(split.test):
                        yield identity, *_aligned(np.hstack(waiting.pop(identity)), split, path)
    if waiting:
        identity = next(iter(waiting))
        raise InputError(f"{path} lacks rows of {identity.method} {identity.variant} ({identity.draw}). {_REMEDY}")


def _batches(path: Path) -> Iterator[pd.DataFrame]:
    if path.is_dir():
        batches = pyarrow.dataset.dataset(path, partitioning="hive").to_batches(fragment_readahead=1, batch_readahead=1)
    else:
        file = pq.ParquetFile(path, read_dictionary=["method", "variant", "split"], pre_buffer=False)
        batches = (file.read_row_group(index) for index in range(file.num_row_groups))
    return (batch.to_pandas() for batch in batches if len(batch))


def _aligned(values: np.ndarray, split: Split, path: Path) -> tuple[Predicted, Predicted]:
    _, row, prediction, score = values[:, np.lexsort((values[1], values[0]))]
    if not np.array_equal(row, np.concatenate([split.validation.row, split.test.row])):
        raise InputError(f"{path} does not have the rows of splits.parquet ({split.draw}). {_REMEDY}")
    cut, classes = len(split.validation), prediction.astype(np.int64)
    return Predicted(classes[:cut], score[:cut]), Predicted(classes[cut:], score[cut:])
