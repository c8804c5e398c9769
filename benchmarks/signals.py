"""Features of simulated ECG, skin conductance and landmarks. No library gives the same ones."""

from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import emotion
from benchmarks.timing import Work
from emotion.demo.corpus import simulate
from framescore import Recording, Source

_FIRST_SECONDS = 60


def _features(source: Source, modality: str, minutes: int, folder: Path) -> Work:
    (role,) = source.roles
    simulate(folder, 1, _FIRST_SECONDS, [modality], seed=9)
    rows = pd.read_csv(folder / f"person01/{role}.csv").rename(columns=str.strip)
    rate = len(rows) / _FIRST_SECONDS
    rows = pd.concat([rows.drop(columns=["frame", "timestamp", "time"], errors="ignore")] * minutes)
    table = pa.Table.from_pandas(
        rows.copy().assign(time=np.arange(len(rows)) / rate), preserve_index=False
    )
    csv.write_csv(table, path := folder / "signal.csv")
    recording = Recording.of_files("a", **{role: path})
    written = sum(chunk.values.nbytes for chunk in source.read(recording))
    return Work(
        f"{minutes} min at {rate:g} Hz",
        lambda: deque(source.read(recording), 0),
        bytes=path.stat().st_size + written,
    )


def ecg(scale: int, folder: Path) -> Work:
    return _features(emotion.EcgFeatures(), "ecg", 60 * scale, folder)


def eda(scale: int, folder: Path) -> Work:
    return _features(emotion.EdaFeatures(), "eda", 60 * scale, folder)


def geometry(scale: int, folder: Path) -> Work:
    return _features(emotion.FaceGeometry(), "face", 15 * scale, folder)
