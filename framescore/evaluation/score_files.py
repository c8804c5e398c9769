"""Score files: CSV with `time`, then a column for each score, empty where there is none."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from framescore.evaluation.metrics import Outcome
from framescore.files import atomic
from framescore.stream import Stream


def write_scores(path: Path, scores: Stream | None, names: tuple[str, ...]) -> None:
    """Write one recording's scores. With none, the file has only its header."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(",".join(("time", *names)).encode() + b"\n")
        if scores is not None:
            columns = [scores.times.round(6), *scores.select(names).values.T]
            table = pa.RecordBatch.from_arrays(list(map(_with_nulls, columns)), ["time", *names])
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _with_nulls(column: np.ndarray) -> pa.Array:
    """NaN as null. `pa.array` would import pandas, which is slower than scoring a clip."""
    buffers = np.packbits(~np.isnan(column), bitorder="little"), column.astype(np.float64)
    return pa.Array.from_buffers(pa.float64(), len(column), list(map(pa.py_buffer, buffers)))


def write_outcomes(folder: Path, outcomes: Iterable[Outcome], names: tuple[str, ...]) -> None:
    for outcome in outcomes:
        own = names if outcome.scores is None else outcome.scores.names  # a fold may lack a rating
        write_scores(folder / f"{outcome.recording.id}.csv", outcome.scores, own)
