"""RECOLA: as it was released, and as AV+EC 2015 and AVEC 2016 laid it out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from emotion.corpora.feature_sets import (
    Columns,
    add_set,
    features_role,
    name_default_sets,
    numeric_columns,
)
from emotion.ratings import DIMENSIONS
from framescore.corpora.corpus import Corpus, by_stem, walk
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.errors import InputError, listing
from framescore.media.video import Video
from framescore.names import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from framescore.progress import track
from framescore.recordings.manifest import SPLITS
from framescore.role_files import RoleFile
from framescore.tables.clock import read_seconds, time_columns
from framescore.tables.columns import choose_columns
from framescore.tables.reading import read_table
from framescore.tables.signals import ZERO_ROW_CHANNELS
from framescore.tables.table import Table

RATE_HZ = 25
FRAMES = 7501
_PHYSIOLOGY_HZ = 1000
_TOLERATED_SECONDS = 0.5  # far less than raters' delays differ by
_ARFF_HEADER = (
    "@relation GOLDSTANDARD\n\n@attribute Instance_name string\n@attribute frameTime numeric\n"
    "@attribute GoldStandard numeric\n\n\n@data\n\n"
)


def read_avec(folder: Path, draft: Draft) -> None:
    def files(pattern: str, *suffixes: Sequence[str]) -> dict[str, Path]:
        found = by_stem(folder, f"{pattern}/*", *suffixes)
        return {k: v for k, v in found.items() if re.fullmatch(r"(train|dev|test)_\d+", k)}

    for dimension in DIMENSIONS:
        _add(draft, dimension, files(f"ratings_gold_standard/{dimension}"))
        _add(draft, f"{dimension}_raters", files(f"ratings_individual/{dimension}"))
    for name in (path.name for path in walk(folder, "features_*")):
        # 2016 computes each set twice, over windows that suit arousal or valence.
        arousal, valence = (files(f"{name}/{dimension}") for dimension in DIMENSIONS)
        _add_features(draft, features_role(name), files(name) or arousal or valence)
        if arousal and valence:
            _add_features(draft, f"{features_role(name)}_valence", valence)
            draft.note(
                "`features_*` hold the arousal windows, and `features_*_valence` the others."
            )
    _add(draft, "audio", files("recordings_audio", AUDIO_SUFFIXES))
    videos = files("recordings_video", VIDEO_SUFFIXES)
    _add_videos(draft, videos, files("recordings_video_frame_time"))
    _add_physiology(draft, files("recordings_physio/filtered"))
    for name in list(draft.rows):
        draft.add(name, split=SPLITS[name.partition("_")[0]])
    name_default_sets(draft)


def read_raw(folder: Path, draft: Draft) -> None:
    def files(part: str, *suffixes: Sequence[str]) -> dict[str, Path]:
        return by_stem(folder, f"RECOLA-{part}/P[0-9]*", *suffixes)

    for dimension in DIMENSIONS:
        _add(draft, f"{dimension}_raters", files(f"Annotation/emotional_behaviour/{dimension}"))
    _add_features(draft, "features_audio", files("Audio-features"))
    _add_features(draft, "features_video_geometric", files("Video-features"))
    _add(draft, "audio", files("Audio-recordings", AUDIO_SUFFIXES))
    _add_videos(draft, files("Video-recordings", VIDEO_SUFFIXES), files("Video-tim*"))
    _add_physiology(draft, files("Biosignals-recordings"))
    name_default_sets(draft)


def _add(draft: Draft, role: str, files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        draft.add(name, **{role: path})


def _add_features(draft: Draft, role: str, files: Mapping[str, Path]) -> None:
    def features(table: Table) -> list[str]:
        return choose_columns(table, RoleFile(table.path, role), one_channel=False)

    def is_readable(table: Table) -> bool:
        hides_lost_faces = "video" in role and len(features(table)) < ZERO_ROW_CHANNELS
        return bool(time_columns(table)) and not hides_lost_faces

    def convert(table: Table) -> Columns:
        names = features(table)
        values = np.stack([table.numbers(name) for name in names])
        if "video" in role:
            values[:, ~values.any(axis=0)] = np.nan
        return {"time": _seconds(table, RATE_HZ), **dict(zip(names, values, strict=True))}

    add_set(draft, role, files, is_readable, convert)


def _seconds(table: Table, rate_hz: int) -> np.ndarray:
    clocks = time_columns(table)
    return read_seconds(table, clocks[0]) if clocks else table.cells.index.to_numpy() / rate_hz


def _add_physiology(draft: Draft, files: Mapping[str, Path]) -> None:
    if not files:
        return
    first = read_table(next(iter(files.values())))
    for role in ("ecg", "eda"):
        column = next((name for name in numeric_columns(first) if role in name), None)
        if column is None:
            draft.note(f"{first.path} has no {role} column, only {listing(first.order)}.")
            continue

        def convert(table: Table, role: str = role, column: str = column) -> Columns:
            values = table.numbers(table.require(column))
            return {"time": _seconds(table, _PHYSIOLOGY_HZ), role: values}

        if not time_columns(first):
            draft.note(f"{first.path.parent} has no times, and is taken to be at 1 kHz.")
        if column == role and time_columns(first):
            _add(draft, role, files)
        else:
            add_set(draft, role, files, lambda _: False, convert)


def _add_videos(draft: Draft, videos: Mapping[str, Path], times: Mapping[str, Path]) -> None:
    """The cameras dropped frames, so a video runs early. Offset and drift fit its true times."""
    _add(draft, "video", videos)
    for name in track([name for name in videos if name in times], "Timing videos"):
        try:
            table, stored = read_table(times[name]), Video.open(videos[name]).timestamps
            named = [column for column in table.cells if "time" in column]
            true = read_seconds(table, (named or list(table.cells))[-1])
        except InputError as fault:
            draft.note(f"The video of {name} keeps its own clock. {fault}")
            continue
        stored, true = stored[: len(true)], true[: len(stored)]
        usable = len(true) > 1 and np.isfinite(true).all()
        drift, offset = np.polyfit(stored, true - stored, 1) if usable else (np.inf, 0)
        if abs(drift) > 0.1:
            draft.note(f"The video of {name} keeps its own clock: {times[name]} does not fit it.")
            continue
        draft.add(name, video_offset=f"{offset:.3f}", video_drift=f"{drift:.6f}")
        if (error := np.abs(offset + (1 + drift) * stored - true).max()) > _TOLERATED_SECONDS:
            draft.note(f"Dropped frames leave the video of {name} up to {error:.1f} s off.")


def _export(scores: Sequence[ScoreFile], as_arff: bool) -> Iterator[tuple[str, str]]:
    for each in scores:
        name, frames = each.recording.id, each.frames(RATE_HZ)
        if each.recording.split == "test" and abs(frames - FRAMES) < 2 * RATE_HZ:
            frames = FRAMES  # as the withheld ratings have
        times = np.arange(frames) / RATE_HZ
        for dimension in each.among(*DIMENSIONS):
            columns = {"time": np.char.mod("%.2f", times), dimension: each.at(dimension, times)}
            if as_arff:
                rows = as_text({"name": [name] * frames, **columns}, header=False, missing="?")
                yield f"{dimension}/{name}.arff", _ARFF_HEADER + rows
            else:
                yield f"{dimension}/{name}.csv", as_text(columns, separator=";")


AVEC = Corpus(
    "ratings_gold_standard/, features_*/ and recordings_*/",
    read_avec,
    partial(_export, as_arff=True),
)
RECOLA = Corpus(
    "RECOLA-Annotation/, RECOLA-Audio-recordings/ and the like",
    read_raw,
    partial(_export, as_arff=False),
)
