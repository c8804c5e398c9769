"""Corpora of any size. In most, all have one simulated person's 10 s pieces, in their own order."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import soundfile
from pyarrow import csv
from scipy.signal import resample_poly

import emotion.demo.corpus
import speechdet.demo.corpus
from benchmarks.front_end import write_speech
from benchmarks.timing import DATA
from emotion.demo.speech import write_phone_corpus
from framescore.media.video import write_video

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


long_badges = partial(badges, seconds=22 * 60)
voices = partial(rated, seconds=300, roles=["audio"])
sensors = partial(rated, seconds=300, roles=["ecg", "eda", "landmarks"])


def videos(folder: Path, people: int) -> Path:
    return speechdet.demo.corpus.simulate(folder, people // 3, seed=9)


def avec(folder: Path, people: int) -> None:
    """`corpus/` in AV+EC 2015's layout, with rated test rows. Its features are noise."""
    rows, rng = pd.read_csv(rated(folder, people, 300, ["eda"])), np.random.default_rng(9)
    for part in ("recordings_physio/filtered", "features_audio"):
        (folder / "corpus" / part).mkdir(parents=True)
    columns = ["frameTime", *(f"f{n}" for n in range(102))]
    header = (
        "@relation features\n" + "".join(f"@attribute {c} numeric\n" for c in columns) + "@data"
    )
    for row in rows.itertuples():
        name = f"{('train', 'train', 'test')[row.id % 3]}_{row.id}"
        for dimension in ("arousal", "valence"):
            (part := folder / "corpus/ratings_individual" / dimension).mkdir(
                parents=True, exist_ok=True
            )
            (folder / getattr(row, f"{dimension}_raters")).rename(part / f"{name}.csv")
        # As in the challenge, the column's name is not the role's, so each file is converted.
        skin = pd.read_csv(folder / row.eda).set_axis(["time", "EDA_filtered"], axis=1)
        skin.to_csv(folder / f"corpus/recordings_physio/filtered/{name}.csv", sep=";", index=False)
        features = np.c_[np.arange(7500) / 25, rng.normal(size=(7500, 102))]
        path = folder / f"corpus/features_audio/{name}.arff"
        np.savetxt(path, features, "%.6f", ",", header=header, comments="")
    (folder / "manifest.csv").unlink()


def microphones(folder: Path, minutes: int) -> None:
    """Three wearers, who speak for 10 s in turn and are 15 dB down in each other's microphones."""
    voice = soundfile.read(folder / pd.read_csv(rated(folder, 1, 60, ["audio"])).audio[0])[0]
    speaker = np.arange(len(voice)) // (16_000 * _PIECE_SECONDS) % 3
    for wearer in range(3):
        with soundfile.SoundFile(folder / f"{wearer}.wav", "w", 16_000, 1) as file:
            for _ in range(minutes):
                file.write(voice * np.where(speaker == wearer, 1, 0.18))
    rows = "".join(f"{wearer},{wearer},all,{wearer}.wav\n" for wearer in range(3))
    (folder / "manifest.csv").write_text("id,subject,group,audio\n" + rows)


def speech(folder: Path, seconds: int) -> None:
    """Real speech."""
    write_speech(folder / "speech.wav", 16_000, seconds)
    (folder / "manifest.csv").write_text("id,subject,audio\nspeech,1,speech.wav\n")


def dialogue(folder: Path, seconds: int) -> None:
    """The start of a real video of two people, with their boxes."""
    with av.open(DATA / "dialogue/test.mp4") as source:
        frames = (frame.to_ndarray(format="rgb24") for frame in source.decode(video=0))
        rate = source.streams.video[0].average_rate
        write_video(folder / "dialogue.mp4", islice(frames, count := round(seconds * rate)), rate)
    boxes = pd.read_csv(DATA / "dialogue/boxes.txt", header=None)
    boxes[boxes[0] <= count].to_csv(folder / "boxes.txt", header=False, index=False)
    rows = "".join(f"{key},{key},dialogue.mp4,boxes.txt,{key}\n" for key in boxes[1].unique())
    (folder / "manifest.csv").write_text("id,subject,video,boxes,boxes_key\n" + rows)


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
