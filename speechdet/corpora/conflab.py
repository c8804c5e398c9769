"""ConfLab's badges and speaking labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from framescore.corpora.corpus import Corpus, by_stem
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.errors import InputError, listing
from framescore.progress import track
from framescore.stream import frames_in
from framescore.tables.clock import read_seconds
from framescore.tables.reading import read_table
from speechdet.corpora import frames

RATE_HZ = Fraction(60_000, 1001)
# Start in seconds, and rows. Each segment overlaps the next a little, and the second by 3 s.
SEGMENTS = {
    "vid2_seg8": (0, 7200),
    "vid2_seg9": (120, 6000),
    **{f"vid3_seg{number + 1}": (217 + 120 * number, 7200) for number in range(6)},
}
_DATED_SECONDS = 86_400  # no clock that starts with the labels begins so late


def read(folder: Path, draft: Draft) -> None:
    starts = {}
    for name, path in track(by_stem(folder, "**/wearables/[0-9]*").items(), "Importing badges"):
        table = read_table(path)
        is_raw = "accelx" not in table.order
        columns = {"time": read_seconds(table, table.require("time"))}
        columns |= {a: table.numbers(table.require(a if is_raw else f"accel{a}")) for a in "xyz"}
        draft.add(_person(name), accel=draft.table(_person(name), "accel", columns))
        dated = columns["time"][columns["time"] > _DATED_SECONDS]
        if len(dated) and is_raw:
            draft.note(
                "Raw badges keep their dates. Set `accel_offset` to minus the labels' start."
            )
        elif len(dated):
            starts[_person(name)] = dated.min()
    for name in starts:
        draft.add(name, accel_offset=f"{-min(starts.values()):.6f}")
        draft.note("The badges' times are dates. The earliest is taken as the labels' start.")
    for name, parts in _label_parts(folder, draft).items():
        speaking = np.full(max(first + len(values) for first, values in parts), np.nan)
        for first, values in parts:
            known = np.flatnonzero(np.isfinite(values))
            speaking[first + known] = values[known]
        frames.add_speaking(draft, name, speaking, RATE_HZ)


def _person(name: str) -> str:
    return name.removesuffix(".0").lstrip("0") or "0"


def _label_parts(folder: Path, draft: Draft) -> dict[str, list[tuple[int, np.ndarray]]]:
    """For each person, the first frame and the labels of each segment, in order of time."""
    files = by_stem(folder, "**/speaking_status/processed/speaking/vid*")
    if unknown := [path for stem, path in files.items() if stem not in SEGMENTS]:
        raise InputError(f"{unknown[0]}: its start is unknown. Expected {listing(SEGMENTS)}.")
    pieces = [(path, SEGMENTS[stem][0], slice(None)) for stem, path in files.items()]
    if not files and (joined := by_stem(folder, "**/speaking_status/**/speaking.*")):
        path, first = next(iter(joined.values())), 0
        for start, count in SEGMENTS.values():
            pieces.append((path, start, slice(first, first + count)))
            first += count
        draft.note(f"{path.name} is cut into its segments, and each is placed at its own start.")
    tables = {path: read_table(path, header=True) for path in {piece[0] for piece in pieces}}
    parts = defaultdict(list)
    for path, start, rows in pieces:
        for name in tables[path].order:
            if _person(name).isdecimal() and len(values := frames.column(tables[path], name)[rows]):
                parts[_person(name)].append((frames_in(start, RATE_HZ), values))
    return parts


def export(scores: Sequence[ScoreFile]) -> Iterator[tuple[str, str]]:
    """A file a segment, with a column a person."""
    last = max(each.frames(RATE_HZ) for each in scores)
    for segment, (start, count) in SEGMENTS.items():
        if (first := frames_in(start, RATE_HZ)) < last:
            own = frames.centres(first + count, RATE_HZ)[first:]
            yield f"{segment}.csv", as_text({e.recording.id: e.at("speaking", own) for e in scores})


CONFLAB = Corpus("data_processed/wearables/ and annotations/", read, export)
