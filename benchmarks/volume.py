"""Simulated corpora of any size: everyone has one person's 10 s pieces, in their own order."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import soundfile
from pyarrow import csv
from scipy.signal import resample_poly

import emotion.demo.corpus
import speechdet.demo.corpus
from emotion.demo.speech import write_phone_corpus

_PIECE_SECONDS = 10
Writer = Callable[[Path, np.ndarray], None]  # from a path and the order of the pieces


def _table(rows: pd.DataFrame, seconds: int) -> Writer:
    rows = rows.rename(columns=str.strip).drop(columns="frame", errors="ignore")
    clock = "time" if "time" in rows else "timestamp"
    pieces = np.arange(len(rows)).reshape(seconds // _PIECE_SECONDS, -1)
    table = pa.Table.from_pandas(rows.drop(columns=clock))
    return lambda path, order: csv.write_csv(
        table.take(pieces[order].ravel()).add_column(0, clock, [rows[clock]]), path
    )


def _sound(path: Path, seconds: int) -> Writer:
    samples = resample_poly(soundfile.read(path)[0], 2, 1).clip(-1, 1)
    pieces = (32767 * samples).astype(np.int16).reshape(seconds // _PIECE_SECONDS, -1)
    return lambda path, order: soundfile.write(path, pieces[order].ravel(), 16_000)


def _corpus(folder: Path, people: int, seconds: int, writers: dict[str, Writer]) -> Path:
    rng, rows = np.random.default_rng(0), []
    for person in range(people):
        order, row = rng.permutation(seconds // _PIECE_SECONDS), {"id": person, "subject": person}
        for role, write in writers.items():
            row[role] = f"{role}_{person}.{'wav' if role == 'audio' else 'csv'}"
            write(folder / row[role], order)
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def badges(folder: Path, people: int, seconds: int) -> Path:
    """Acceleration at 50 Hz, and speaking labels at 20 Hz. Returns the manifest."""
    speechdet.demo.corpus.simulate(first := folder / "first", 1, seconds, with_video=False, seed=9)
    times = np.arange(20 * seconds) / 20
    start, end = pd.read_csv(first / "labels/person01.csv").to_numpy().T
    speaking = np.searchsorted(start, times, "right") > np.searchsorted(end, times, "right")
    writers = {
        "accel": _table(pd.read_csv(first / "accel/person01.csv"), seconds),
        "labels": _table(pd.DataFrame({"time": times, "speaking": 1 * speaking}), seconds),
    }
    return _corpus(folder, people, seconds, writers)


def rated(folder: Path, people: int, seconds: int, roles: Collection[str]) -> Path:
    """Six raters' curves, with any of `audio` at 16 kHz, `ecg`, `eda` and `landmarks`."""
    modalities = ["face" if role == "landmarks" else role for role in roles]
    emotion.demo.corpus.simulate(folder / "first", 1, seconds, modalities, seed=9)
    first, writers = folder / "first/person01", {}
    for role in (*roles, "arousal_raters", "valence_raters"):
        writers[role] = (
            _sound(first / "audio.wav", seconds)
            if role == "audio"
            else _table(
                pd.read_csv(first / f"{role}.csv", sep=";" if "_" in role else ","), seconds
            )
        )
    return _corpus(folder, people, seconds, writers)


def phones(folder: Path, minutes: int) -> Path:
    """Utterances of 15 s with their phone times: eight, at ever lower levels."""
    rows = pd.read_csv(write_phone_corpus(folder, np.random.default_rng(9), seconds=15))
    rows = rows.drop(columns="split").iloc[np.arange(4 * minutes) % len(rows)]
    for number, name in enumerate(rows.audio):
        samples, rate = soundfile.read(folder / name)
        soundfile.write(folder / f"{number}.wav", samples * (1 - number / len(rows) / 2), rate)
    numbers = np.arange(len(rows))
    rows = rows.assign(id=numbers, subject=numbers % 200, audio=[f"{n}.wav" for n in numbers])
    rows.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
