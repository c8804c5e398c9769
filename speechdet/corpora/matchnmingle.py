"""The mingle of MatchNMingle."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from framescore.corpora.corpus import Corpus, by_stem, only
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.errors import InputError
from framescore.names import VIDEO_SUFFIXES
from framescore.progress import track
from framescore.tables.reading import read_table
from speechdet.corpora import frames
from speechdet.corpora.frames import RATE_HZ

_ACTIONS, _SPEAKING = 9, 3  # a person's columns in LABELS.csv, and the one for speaking
_WIDTHS = {"LABELS": _ACTIONS, "DATA": 7, "CAMERA": 1, "LOST": 1}
_CORNERS = {"x1": 1, "y1": 2, "x2": 3, "y2": 4}
_FEWEST_GROUPS = 3  # to test, validate and train


def read(folder: Path, draft: Draft) -> None:
    listed = only(folder, "**/manual_annotations/participants.csv")
    people = _participants(listed)
    tables = {
        name: frames.read_people(only(listed.parent, f"{name}.csv"), len(people), width)
        for name, width in _WIDTHS.items()
    }
    if len(lengths := {t.cells.index.max() + 1 for t in tables.values()}) > 1:
        raise InputError(
            f"{listed.parent}: its tables have {min(lengths)} to {max(lengths)} rows, expected "
            "one for each frame in all. Copy them again."
        )
    mingle = listed.parents[1]
    accel = _by_numbers(by_stem(mingle, "**/day*_subject*"), r"day(\d+)_subject(\d+)")
    videos = by_stem(mingle, "videos/**/30min_day*_960x540.*", VIDEO_SUFFIXES)
    cameras = _by_numbers(videos, r"day(\d+)_cam(\d+)")
    by_day = len({day for day, _ in people}) >= _FEWEST_GROUPS
    if not by_day:
        draft.note("With fewer than three days, people who met are not kept in one fold.")
    seen = kept = 0
    for place, (day, number) in enumerate(track(people, "Importing people")):

        def own(name: str, offset: int = 0, place: int = place) -> np.ndarray:
            return frames.column(tables[name], tables[name].order[place * _WIDTHS[name] + offset])

        name, in_view = f"day{day}_subject{number}", own("LOST") != 1
        draft.add(name, group=f"day{day}" if by_day else None)
        speaking = np.where(in_view, own("LABELS", _SPEAKING), np.nan)
        frames.add_speaking(draft, name, speaking, RATE_HZ)
        if (day, number) in accel:
            frames.add_acceleration(draft, name, accel[day, number])
        box = {corner: own("DATA", offset) for corner, offset in _CORNERS.items()}
        boxed, camera = in_view & (box["x2"] > box["x1"]) & (box["y2"] > box["y1"]), own("CAMERA")
        # A recording has one video, and a box from another camera would show somebody else.
        shown = {v: boxed & (camera == c) for (d, c), v in cameras.items() if d == day}
        video = max(shown, key=lambda v: shown[v].sum(), default=None)
        if video and len(rows := np.flatnonzero(shown[video])):
            columns = {"frame": rows + 1} | {corner: box[corner][rows] for corner in box}
            draft.add(name, video=video, boxes=draft.table(name, "boxes", columns))
            seen, kept = seen + int(boxed.sum()), kept + len(rows)
    if kept < seen:
        draft.note(f"Each person's main camera is used, which has {kept / seen:.0%} of the boxes.")


def _participants(path: Path) -> list[tuple[int, int]]:
    table = read_table(path, header=False)
    pairs = np.stack([table.numbers(table.require(place)) for place in (0, 1)], axis=1)
    if np.isnan(pairs).any() or len(np.unique(pairs, axis=0)) < len(pairs):
        raise InputError(f"{path}: expected each person's day and id, once. Copy it again.")
    return [(int(day), int(number)) for day, number in pairs]


def _by_numbers(files: dict[str, Path], pattern: str) -> dict[tuple[int, int], Path]:
    matches = {path: re.search(pattern, stem, re.IGNORECASE) for stem, path in files.items()}
    return {(int(match[1]), int(match[2])): path for path, match in matches.items() if match}


def export(scores: Sequence[ScoreFile]) -> Iterator[tuple[str, str]]:
    """LABELS.csv with only the speaking columns filled, and whose they are."""
    times = frames.centres(max(each.frames(RATE_HZ) for each in scores), RATE_HZ)
    people = [re.findall(r"\d+", each.recording.id) for each in scores]
    columns = {
        (place, action): each.at("speaking", times) if action == _SPEAKING else times * np.nan
        for place, each in enumerate(scores)
        for action in range(_ACTIONS)
    }
    yield "LABELS.csv", as_text(columns, header=False)
    yield "PARTICIPANTS.csv", "".join(",".join(numbers) + "\n" for numbers in people)


MATCHNMINGLE = Corpus("Mingle/, with manual_annotations/ and videos/", read, export)
